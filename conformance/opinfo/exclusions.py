"""Lists what is in torch's databases but is not tested by the full level, with the reasons."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from conformance.model import DTYPE_NAMES
from conformance.opinfo import database, modules, optimizers, overrides
from conformance.opinfo.database import Entry

_NO_DTYPE = "The database lists no dtype for it on {} in which the CPU can give an answer."
_NO_GRADIENT = "Its gradient is not unique, as when the signs or order of factors are unspecified."
_NO_FORM = "Its result is not unique, or the call also changes other tensors, a shape or a storage."
_TRUSTING = "It does not check its operands' shapes, so the CPU cannot tell which calls are valid."
_NO_SUCH_DTYPE = "The kit has no such dtype. The database lists it for {} of the operators."


@cache
def left_out(device_type: str) -> dict[str, str]:
    """Map what is not tested to the reason. A key is a name, or a part of one: `svd (gradient)`."""
    operators = database.entries()
    found = dict(
        pair for name in sorted(operators) for pair in _exclusions_of(operators[name], device_type)
    )
    claimed = [
        {dtype for entry in entries for dtype in entry.claimed(device_type)}
        for entries in operators.values()
    ]
    for dtype in sorted(set().union(*claimed) - set(DTYPE_NAMES)):
        found[f"{dtype} (dtype)"] = _NO_SUCH_DTYPE.format(sum(dtype in each for each in claimed))
    return found | modules.left_out() | optimizers.left_out()


def _exclusions_of(variants: list[Entry], device_type: str) -> Iterator[tuple[str, str]]:
    name = variants[0].name
    reasons = [_reason_to_exclude(entry, device_type) for entry in variants]
    if reasons[0] and len(set(reasons)) == 1:
        is_tested = overrides.selects(overrides.WITH_A_FAMILY_OF_THEIR_OWN, variants[0])
        yield f"{name} (general checks)" if is_tested else name, reasons[0]
        return
    for entry, reason in zip(variants, reasons, strict=True):
        variant = f"variant {entry.variant or 'default'}"
        if reason:
            yield f"{name} ({variant})", reason
        elif overrides.selects(overrides.NO_UNIQUE_GRADIENT, entry) and entry.dtypes(
            device_type, True
        ):
            part = f"gradient of {variant}" if variants[1:] else "gradient"
            yield f"{name} ({part})", _NO_GRADIENT
    offered = [entry for entry, reason in zip(variants, reasons, strict=True) if not reason]
    if any(map(_lacks_a_form, offered)):
        yield f"{name} (in-place or out= samples)", _NO_FORM
    if any(overrides.selects(overrides.TRUSTS_ITS_SHAPES, entry) for entry in offered):
        yield f"{name} (empty and invalid samples)", _TRUSTING
    if untraced := next(filter(None, map(overrides.why_not_traced, offered)), None):
        yield f"{name} (compiled samples)", untraced


def _lacks_a_form(entry: Entry) -> bool:
    """Return whether an in-place or out= form that the database lists goes untested."""
    listed, judged = entry.operator, overrides.judged(entry)
    return (listed.in_place, listed.takes_out) != (judged.in_place, judged.takes_out)


def _reason_to_exclude(entry: Entry, device_type: str) -> str | None:
    if reason := overrides.why_left_out(entry):
        return reason
    return None if entry.dtypes(device_type) else _NO_DTYPE.format(device_type)
