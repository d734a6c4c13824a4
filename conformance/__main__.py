"""Runs the `conformance` command for `python -m conformance`."""

from conformance.cli import app

app(prog_name="conformance")
