"""Turns what the sampled cases showed into a profile's declarations."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from conformance.config.conventions import (
    DYNAMIC_GRAPHS,
    FLOAT8_ACCUMULATOR,
    FLOAT8_OVERFLOW,
    LERP_FORM,
    Convention,
)
from conformance.config.selector import matches
from conformance.model import Mode, Observation, Result

# For each convention, the checks that are designed to tell its values apart. The probe ignores
# other checks, which may fail for unrelated reasons.
MEASURING_CHECKS = {
    "renorm_epsilon": "max_norm.epsilon",
    "normalize_epsilon": "max_norm.rows_below_eps",
    "square_range": "*.squares_out_of_range",
    "centring": "welford.constant_rows",
    "subnormals": "*.subnormals",
    "welford_combine": "welford.combine",
    "lerp_form": "arithmetic.form_with_*",
    "float8_overflow": "casts.overflow",
    "float8_accumulator": "scaled_products.accumulator",
    "dynamic_graphs": "totals.every_shape",
}

Observed = tuple[Result, Observation]


@dataclass
class Line:
    """A declaration with its evidence. `values` is empty if no named value fits the behaviour."""

    values: tuple[str, ...]
    evidence: str
    selector: dict[str, Any] = field(default_factory=dict)


def declarations(convention: Convention, results: Sequence[Result]) -> list[Line]:
    """Declare the commonest value for every case, and then override it where it does not fit."""
    observed = [
        (result, seen)
        for result in results
        if matches(result.check, [MEASURING_CHECKS[convention.name]])
        for seen in result.conventions
        if seen.convention == convention.name
    ]
    groups = list(_grouped(convention, observed))
    lines = [
        (_line(convention, selector, group), _values_that_fit(group)) for selector, group in groups
    ]
    named = [(line, fitting) for line, fitting in lines if line.values]
    unnamed = [line for line, _ in lines if not line.values]
    # What one operator or format shows of these two says nothing of another.
    if not named or convention in (DYNAMIC_GRAPHS, FLOAT8_OVERFLOW):
        return [line for line, _ in lines]
    deviating = [line for line, _ in named if line.values != (convention.exact,)]
    candidates = deviating or [line for line, _ in named]
    ((commonest, _),) = Counter(line.values for line in candidates).most_common(1)
    example = next(line for line in candidates if line.values == commonest)
    others = [line for line, fitting in named if not fitting.issuperset(commonest)]
    others.sort(key=lambda line: "arithmetic.end_points" in line.selector.get("check", ()))
    return [Line(commonest, example.evidence), *others, *unnamed]


def _grouped(
    convention: Convention, observed: Sequence[Observed]
) -> Iterator[tuple[dict[str, Any], list[Observed]]]:
    """Group the observations by operator, mode and check, and yield each group with its selector.

    A group that no single value explains is split by dtype.
    """
    groups = defaultdict(list)
    for result, seen in observed:
        groups[result.op, result.mode, result.check].append((result, seen))
    for (op, mode, check), group in groups.items():
        selector: dict[str, Any] = {"op": op, "mode": mode.value}
        if mode is Mode.COMPILED:
            selector["mode"] = [each.value for each in Mode if each.is_compiled]
        if convention is FLOAT8_OVERFLOW:  # naming the operator would load the full level
            del selector["op"]
        if convention is LERP_FORM:  # scalar and tensor weights take different paths
            selector["check"] = [check]
        is_uniform = _values_that_fit(group) or not any(seen.measured for _, seen in group)
        if is_uniform and convention is not FLOAT8_OVERFLOW:
            yield selector, group
        else:
            yield from ((selector | {"dtype": each[0].dtype}, [each]) for each in group)


def _values_that_fit(group: Sequence[Observed]) -> set[str]:
    """Return the convention's values that explain every observation in the group."""
    return set.intersection(*(set(seen.measured) for _, seen in group))


def _line(convention: Convention, selector: dict[str, Any], group: Sequence[Observed]) -> Line:
    values = tuple(value for value in convention.values if value in _values_that_fit(group))
    if convention.exact or convention in (DYNAMIC_GRAPHS, FLOAT8_ACCUMULATOR):  # strictest first
        values = values[:1]
    if any("one-sided" in value for value in values):  # such a lerp is also inexact at weight 1
        selector = selector | {"check": [*selector["check"], "arithmetic.end_points"]}
    result, seen = max(group, key=lambda each: (bool(each[1].detail), bool(each[0].message)))
    figures = [line for line in result.message.splitlines() if line.startswith(("expected", "act"))]
    if seen.detail or figures:
        shown = seen.detail or ", ".join(" ".join(line.split()) for line in figures)
    elif convention is DYNAMIC_GRAPHS:
        shown = f"{result.graphs} graph(s) for {result.calls} calls"
    else:
        shown = convention.values[values[0]] if values else "no value fits"
    return Line(values, f"{result.id}: {shown}", selector)
