"""Ends a command cleanly on input that the user has to correct."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from conformance.certificate.text import without_control_codes
from conformance.config.errors import ConfigError

_USAGE_ERROR = 4  # pytest's exit status for a usage error


@contextmanager
def usage_errors() -> Iterator[None]:
    """Print a ConfigError from the block without a traceback, and exit with status 4."""
    try:
        yield
    except ConfigError as error:
        typer.echo(f"ERROR: {without_control_codes(str(error))}", err=True)
        raise typer.Exit(_USAGE_ERROR) from None
