"""What torch's operator database has and the full level does not test, with the reasons."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from conformance.model import DTYPE_NAMES
from conformance.opinfo import database, overrides
from conformance.opinfo.database import Entry

_NO_DTYPE = "The database lists no dtype for it on {} in which the CPU can give an answer."
_NO_GRADIENT = "There is no one right gradient, as where the signs or order of factors are open."
_NO_FORM = "Its result is not unique, or that form writes more, or other, than its values."
_NO_SUCH_DTYPE = "The kit has no such dtype. The database lists it for {} of the operators."


@cache
def left_out(device_type: str) -> dict[str, str]:
    """Each key is a name, perhaps followed by the part that is meant: `svd (gradient)`."""
    operators = database.entries()
    found = dict(pair for name in sorted(operators) for pair in _of(operators[name], device_type))
    claimed = [
        {dtype for entry in entries for dtype in entry.claimed(device_type)}
        for entries in operators.values()
    ]
    for dtype in sorted(set().union(*claimed) - set(DTYPE_NAMES)):
        found[f"{dtype} (dtype)"] = _NO_SUCH_DTYPE.format(sum(dtype in each for each in claimed))
    return found


def _of(variants: list[Entry], device_type: str) -> Iterator[tuple[str, str]]:
    name = variants[0].name
    reasons = [_why(entry, device_type) for entry in variants]
    if reasons[0] and len(set(reasons)) == 1:
        yield name, reasons[0]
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


def _lacks_a_form(entry: Entry) -> bool:
    listed, judged = entry.operator, overrides.judged(entry)
    return (listed.in_place, listed.takes_out) != (judged.in_place, judged.takes_out)


def _why(entry: Entry, device_type: str) -> str | None:
    if reason := overrides.why_left_out(entry):
        return reason
    return None if entry.dtypes(device_type) else _NO_DTYPE.format(device_type)
