"""Checks the operator and check names in a selector, and suggests corrections."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator

from conformance.config.errors import suggestion
from conformance.config.families import CUSTOM, families_up_to
from conformance.config.selector import Selector, folded, matches
from conformance.model import Case

_FIELDS = ("op", "check")
_LISTINGS = {"op": "coverage", "check": "checks"}
_CORE_CHECKS = tuple(f"{family.name}." for family in families_up_to("core"))
_USUAL_LIKENESS = 0.6  # difflib's default, which the other suggestions use too


class Names:
    """The operator and check names that a selector can use.

    `left_out` describes what the level omits. Each description begins with an operator's name,
    which counts as known although it has no case.
    """

    def __init__(self, cases: Iterable[Case], left_out: Iterable[str] = ()) -> None:
        pairs = {(case.op, case.check) for case in cases}
        ops = {op for op, _ in pairs} | {what.partition(" ")[0] for what in left_out}
        self._names = {"op": sorted(ops), "check": sorted({check for _, check in pairs})}
        self._folded = {field: set(map(folded, names)) for field, names in self._names.items()}

    def has(self, field: str, pattern: str) -> bool:
        """Say whether the pattern matches any name of the field, which is `op` or `check`."""
        names = self._folded[field]
        return folded(pattern) in names or any(matches(name, [pattern]) for name in names)

    def unknown(self, selector: Selector) -> Iterator[tuple[str, str]]:
        """Yield each of the selector's patterns that matches nothing, after its field."""
        for field in _FIELDS:
            yield from ((field, p) for p in getattr(selector, field) if not self.has(field, p))

    def is_near(self, field: str, pattern: str, likeness: float = _USUAL_LIKENESS) -> bool:
        """Say whether the pattern is spelt almost like a known name."""
        return bool(difflib.get_close_matches(pattern, self._names[field], 1, likeness))

    def complaint(self, field: str, pattern: str) -> str:
        """Describe an unknown name, with advice. The text starts with `: `, to end a message."""
        advice = f"`conformance list {_LISTINGS[field]}` has them all"
        if field == "check" and self.has(field, family := f"{pattern}.*"):
            advice = f"did you mean {family!r}?"
        elif self.is_near(field, pattern):
            advice = suggestion(pattern, self._names[field])
        return f": unknown {field} {pattern!r}; {advice}"

    def misspelling(self, selector: Selector) -> str:
        """Return the complaint about the selector's first unknown name, or "" if it has none."""
        custom = f"{CUSTOM.name}.*"
        if all(matches(each, [custom]) for each in selector.check) and not self.has(
            "check", custom
        ):
            return ": give the profile that names its module under `checks`"
        return next((self.complaint(*name) for name in self.unknown(selector)), "")


def selects_only_core(selector: Selector) -> bool:
    """Say whether the selector names only core checks, so that no higher level need be loaded."""
    return all(pattern.lower().startswith(_CORE_CHECKS) for pattern in selector.check)
