"""Puts each group of failures into words, and ranks the causes by the harm that they do."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable

from conformance.certificate import grouping
from conformance.certificate.grouping import Basis, Group
from conformance.certificate.minimum import minimum_cases
from conformance.certificate.missing_kernels import missing_kernel
from conformance.certificate.model import Cause, Harm
from conformance.certificate.text import one_line, short_list, shortened
from conformance.config.conventions import CONVENTIONS
from conformance.config.families import subject_of
from conformance.model import DTYPE_NAMES, FLOAT_NAMES, INTEGER_NAMES, Condition, Result, Run

_LONGEST_QUOTE = 160
_GROUND = {
    grouping.COPIES: "Copies to the device and back are broken",
    grouping.VIEWS: "Views are broken",
    grouping.WRITES: "Writes through views are broken",
}
_SYMPTOMS = {
    "value": ("wrong", Harm.WRONG),
    "form": ("gives a wrong dtype, shape or device", Harm.WRONG),
    "strides": ("gives wrong strides", Harm.OTHER),
    "view": ("shares memory wrongly", Harm.DAMAGE),
    "damage": ("changes memory that it should leave alone", Harm.DAMAGE),
    "resize": ("resizes an input", Harm.DAMAGE),
    "crash": ("crashes", Harm.DAMAGE),
    "timeout": ("hangs", Harm.DAMAGE),
    "exception": ("raises", Harm.RAISES),
    "fallback": ("falls back, undeclared, to", Harm.OTHER),
    "no-fallback": ("does not take the declared path", Harm.OTHER),
    "accepted": ("accepts an invalid call", Harm.OTHER),
    "graphs": ("is compiled too often", Harm.OTHER),
}
# An error of up to so many ULPs leaves half of a type's digits right, and counts as inaccuracy.
_HALF_THE_DIGITS = {"bfloat16": 2**4, "float16": 2**5, "float32": 2**12, "float64": 2**26}
_NAMED_SETS = {"every float type": FLOAT_NAMES, "every integer type": INTEGER_NAMES}


def causes(run: Run, results: Iterable[Result]) -> list[Cause]:
    """List the causes of the failures that no waiver excuses, the worst first."""
    groups = grouping.groups(results)
    everyday = minimum_cases(run.kit, "smoke", "cpu") if groups else []
    common = {case.op for case in everyday}
    found = [_cause(group, common) for group in groups]
    return sorted(found, key=lambda cause: ([*Harm].index(cause.harm), -cause.cases, cause.ids))


def _cause(group: Group, common: Collection[str]) -> Cause:
    results, basis = group.results, group.key.basis
    harm = min((_harm(result, basis, common) for result in results), key=[*Harm].index)
    blocked = Counter(map(missing_kernel, results) if basis is Basis.MISSING else ())
    # The failure to show is one that needs no more than the cause says, and that has a script.
    example = min(
        group.plainest,
        key=lambda r: (
            -blocked[missing_kernel(r)],
            not r.repro,
            r.mode.is_compiled,
            r.dtype != "float32",
        ),
    )
    dtypes = {result.dtype for result in (group.plainest if basis is Basis.GROUND else results)}
    return Cause(
        harm=harm,
        title=one_line(_title(group, harm, example, len(blocked))),
        dtypes=[name for name in DTYPE_NAMES if name in dtypes],
        ops=sorted({subject_of(result.case) for result in results}),
        cases=len(results),
        ids=sorted(result.id for result in results),
        follow=sorted(result.id for result in group.others) if basis is Basis.GROUND else [],
        missing=dict(sorted(blocked.items(), key=lambda item: (-item[1], item[0]))),
        example=example.id,
        repro=example.repro,
    )


def _harm(result: Result, basis: Basis, common: Collection[str]) -> Harm:
    fixed = {
        Basis.GROUND: Harm.GROUND,
        Basis.MISSING: Harm.MISSING,
        Basis.CONVENTION: Harm.ACCURACY,
    }
    if basis in fixed:
        return fixed[basis]
    _, harm = _SYMPTOMS.get(grouping.symptom_of(result), ("", Harm.OTHER))
    if harm is not Harm.WRONG:
        return harm
    is_close = result.error is not None and result.error <= _HALF_THE_DIGITS.get(result.dtype, -1)
    # An index or a copy has no bound, and the figures of a wrong shape are an earlier call's.
    if is_close and result.bound and grouping.symptom_of(result) == "value":
        return Harm.ACCURACY
    return Harm.WRONG if result.op in common or not common else Harm.WRONG_ELSEWHERE


def _title(group: Group, harm: Harm, example: Result, missing: int) -> str:
    key = group.key
    if key.basis is Basis.GROUND:
        return f"{_GROUND[key.subject]}: {_quoted(example.message)}"
    if key.basis is Basis.MISSING:
        return "1 kernel is missing" if missing == 1 else f"{missing} kernels are missing"
    if key.basis is Basis.LISTED:
        return f"Known to the vendor: {_quoted(key.subject)}"
    if key.basis is Basis.CONVENTION:
        meaning = CONVENTIONS[key.subject].values[key.detail]
        return f"The profile does not declare {key.subject}: {key.detail} ({meaning})"
    verb, _ = _SYMPTOMS.get(key.symptom, (key.symptom, None))
    words = ["inaccurate" if harm is Harm.ACCURACY else verb]
    if key.detail and example.symptom:
        words.append(_quoted(example.symptom.detail))
    if key.conditions:
        order = {condition.value: place for place, condition in enumerate(Condition)}
        named = sorted(
            key.conditions, key=lambda name: (order.get(name, order[Condition.OUT]), name)
        )
        words.append(f"when {' and '.join(named)}")
    return f"{short_list(group.subjects, 6)}: {' '.join(words)}"


def _quoted(text: str) -> str:
    return shortened(re.split("\n|; its last output", text.strip())[0], _LONGEST_QUOTE)


def dtypes_in_words(cause: Cause) -> str:
    """Name the dtypes in which a cause shows, such as `every float type, int64`."""
    left, parts = cause.dtypes, []
    for words, members in _NAMED_SETS.items():
        if {*members} <= {*left}:
            parts.append(words)
            left = [name for name in left if name not in members]
    return ", ".join([*parts, *left])
