"""Checks of generated programs, which belong to the families `programs` and `more_programs`.

The package `conformance.programs` generates, judges and shrinks them.
"""

from __future__ import annotations

from conformance.checks.kinds.programs import generated_programs


@generated_programs()
def inference() -> None:
    """A compiled program returns the right tensors, and leaves its inputs as eager mode does."""


@generated_programs(backward=True)
def training() -> None:
    """A compiled program's backward pass gives the right gradient for each input."""


@generated_programs(autocast=True)
def autocast() -> None:
    """Under autocast, a compiled program returns the right values, in eager mode's dtypes."""


@generated_programs(backward=True, autocast=True)
def autocast_training() -> None:
    """Under autocast, a compiled program's backward pass gives the right gradients."""
