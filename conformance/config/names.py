"""The operators and checks that a selector can name, and what a wrong name may have meant."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Iterator

from conformance.config.errors import suggestion
from conformance.config.families import families_up_to
from conformance.config.selector import Selector, folded, matches
from conformance.model import Case

_FIELDS = ("op", "check")
_LISTINGS = {"op": "coverage", "check": "checks"}
_CORE_CHECKS = tuple(f"{family.name}." for family in families_up_to("core"))
_USUAL_LIKENESS = 0.6  # as for any other suggestion


class Names:
    """`left_out` is what the level omits. Each begins with its name, which is no misspelling."""

    def __init__(self, cases: Iterable[Case], left_out: Iterable[str] = ()) -> None:
        pairs = {(case.op, case.check) for case in cases}
        ops = {op for op, _ in pairs} | {what.partition(" ")[0] for what in left_out}
        self._names = {"op": sorted(ops), "check": sorted({check for _, check in pairs})}
        self._folded = {field: set(map(folded, names)) for field, names in self._names.items()}

    def has(self, field: str, pattern: str) -> bool:
        names = self._folded[field]
        return folded(pattern) in names or any(matches(name, [pattern]) for name in names)

    def unknown(self, selector: Selector) -> Iterator[tuple[str, str]]:
        """Each field and pattern that matches no name."""
        for field in _FIELDS:
            yield from ((field, p) for p in getattr(selector, field) if not self.has(field, p))

    def is_near(self, field: str, pattern: str, likeness: float = _USUAL_LIKENESS) -> bool:
        return bool(difflib.get_close_matches(pattern, self._names[field], 1, likeness))

    def complaint(self, field: str, pattern: str) -> str:
        advice = f"`conformance list {_LISTINGS[field]}` has them all"
        if field == "check" and self.has(field, family := f"{pattern}.*"):
            advice = f"did you mean {family!r}?"
        elif self.is_near(field, pattern):
            advice = suggestion(pattern, self._names[field])
        return f": unknown {field} {pattern!r}; {advice}"

    def misspelling(self, selector: Selector) -> str:
        return next((self.complaint(*name) for name in self.unknown(selector)), "")


def keeps_to_the_core(selector: Selector) -> bool:
    """Whether it plainly selects no case of a higher level, which saves loading one."""
    return all(pattern.lower().startswith(_CORE_CHECKS) for pattern in selector.check)
