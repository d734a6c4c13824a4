"""`conformance --version` names the release."""

from helpers.reports import command

from conformance import __version__


def test_it_needs_no_command():
    shown = command("--version")
    assert (shown.exit_code, shown.output) == (0, f"torch-conformance {__version__}\n")
