"""Groups a run's failures by cause, from the evidence in their results alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from conformance.certificate.missing_kernels import missing_kernel
from conformance.config.conventions import CONVENTIONS
from conformance.model import FAILING, SPECIAL_VALUES, Condition, Result, Status

COPIES, VIEWS, WRITES = "ground.copies", "ground.views", "ground.writes_through_views"
_COMPILED = {Condition.COMPILED, Condition.SYMBOLIC}


class Basis(Enum):
    """Says what the failures of a group have in common."""

    GROUND = auto()  # a check of the ground fails, and the others follow from it
    MISSING = auto()  # each lacks some kernel
    LISTED = auto()  # the reason of a vendor's skip-list entry
    CONVENTION = auto()  # the device follows a convention that its profile does not declare
    KERNEL = auto()  # a kernel, or else an operator, goes wrong in one way


class Key(NamedTuple):
    """What a failure's own result says of its cause."""

    basis: Basis
    subject: str = ""
    symptom: str = ""
    detail: str = ""  # for an exception, its message without numbers
    conditions: frozenset[str] = frozenset()


@dataclass
class Group:
    """The failures of one cause. `core` are those that show it under the fewest conditions."""

    key: Key
    core: list[Result]
    others: list[Result] = field(default_factory=list)
    further_subjects: list[str] = field(default_factory=list)

    @property
    def results(self) -> list[Result]:
        return [*self.core, *self.others]

    @property
    def subjects(self) -> list[str]:
        return sorted({self.key.subject, *self.further_subjects})


def groups(results: Iterable[Result]) -> list[Group]:
    """Group the failures that no waiver excuses. The time grows in step with their number."""
    failures = sorted((r for r in results if r.status in FAILING and not r.waived), key=_id)
    broken = {(r.check, r.dtype) for r in failures if r.check in (COPIES, VIEWS, WRITES)}
    on_the_ground: dict[str, Group] = {}
    by_key: dict[Key, list[Result]] = defaultdict(list)
    for result in failures:
        if check := _broken_ground(result, broken):
            group = on_the_ground.setdefault(check, Group(Key(Basis.GROUND, check), []))
            (group.core if result.check == check else group.others).append(result)
        else:
            by_key[key_of(result)].append(result)
    settled = [Group(key, found) for key, found in by_key.items() if key.basis is not Basis.KERNEL]
    of_kernels = {key: found for key, found in by_key.items() if key.basis is Basis.KERNEL}
    return [*on_the_ground.values(), *settled, *_joined(_under_least_conditions(of_kernels))]


def key_of(result: Result) -> Key:
    if missing_kernel(result):
        return Key(Basis.MISSING)
    if result.excuse and result.excused:
        return Key(Basis.LISTED, result.excuse.reason)
    symptom, diagnosis = symptom_of(result), result.diagnosis
    for seen in result.conventions if symptom == "value" else ():
        if seen.measured and not {*seen.measured} & {
            *CONVENTIONS[seen.convention].allowed(seen.declared)
        }:
            return Key(Basis.CONVENTION, seen.convention, detail=seen.measured[0])
    subject = (diagnosis and diagnosis.kernel) or result.op
    conditions = frozenset(diagnosis.conditions if diagnosis else ())
    shown = result.symptom
    if shown and shown.program:
        subject, conditions = shown.manner, frozenset([Condition.COMPILED])
    if not diagnosis and result.mode.is_compiled:
        conditions = frozenset([Condition.COMPILED])
    has_detail = shown and symptom in ("exception", "fallback", "no-fallback")
    detail = shown.detail_without_numbers if shown and has_detail else ""
    return Key(Basis.KERNEL, subject, symptom, detail, conditions)


def symptom_of(result: Result) -> str:
    """Give the kind of a failure's symptom, with every kind of wrong value as `value`."""
    if result.status is not Status.FAIL:
        return str(result.status)
    kind = result.symptom.kind if result.symptom else "value"
    return "value" if kind in ("spread", "parity", "inconsistency") else kind


def _broken_ground(result: Result, broken: set[tuple[str, str]]) -> str:
    """Name the first broken check of the ground that the failed call stands on, if there is one."""
    if result.diagnosis:
        is_strided = Condition.STRIDED in result.diagnosis.conditions
    else:
        is_strided = bool(result.symptom and "strided" in result.symptom.manner)
    stands_on = {
        COPIES: not missing_kernel(result),
        VIEWS: is_strided or result.check in (VIEWS, WRITES),
        WRITES: result.check == WRITES or (is_strided and result.symptom and result.symptom.writes),
    }
    return next((c for c, does in stands_on.items() if does and (c, result.dtype) in broken), "")


def _under_least_conditions(by_key: dict[Key, list[Result]]) -> list[Group]:
    """Put each failure with the first group that explains it, in the order of their evidence."""
    found: list[Group] = []
    by_name: dict[tuple[str, str], list[Group]] = defaultdict(list)  # by kernel or operator, dtype
    for key in sorted(by_key, key=lambda key: _weakness_first(key, by_key[key])):
        own = Group(key, [])
        for result in by_key[key]:
            names = dict.fromkeys([key.subject, *([] if _has_kernel(result) else [result.op])])
            near = (group for name in names for group in by_name[name, result.dtype])
            if group := next((g for g in near if _explains(g.key, key, result)), None):
                group.others.append(result)
            else:
                own.core.append(result)
        found += [own] if own.core else []
        for place in {(name, r.dtype) for r in own.core for name in (key.subject, r.op)}:
            by_name[place].append(own)
    return found


def _weakness_first(key: Key, results: Sequence[Result]) -> tuple[object, ...]:
    is_diagnosed = any(result.diagnosis for result in results)
    is_special = not key.conditions.isdisjoint(SPECIAL_VALUES)
    has_kernel = any(map(_has_kernel, results))
    return not is_diagnosed, not has_kernel, len(key.conditions), is_special, _id(results[0])


def _explains(cause: Key, key: Key, result: Result) -> bool:
    """Return whether the cause's conditions are among those that the failure needs."""
    if (cause.symptom, cause.detail) != (key.symptom, key.detail):
        return False
    if result.diagnosis is None:  # nothing is known of its conditions but for its mode
        return result.mode.is_compiled or cause.conditions.isdisjoint(_COMPILED)
    if cause.conditions & _COMPILED != key.conditions & _COMPILED:
        return False
    is_special = not key.conditions.isdisjoint(SPECIAL_VALUES)
    return cause.conditions <= key.conditions | ({Condition.VALUES} if is_special else set())


def _joined(found: Sequence[Group]) -> Iterator[Group]:
    """Join kernels that fail one check alike, in the same dtypes and for the same condition."""
    firsts: dict[object, Group] = {}
    for group in found:
        key, dtypes = group.key, frozenset(result.dtype for result in group.core)
        is_telling = key.detail or key.conditions - _COMPILED - {Condition.VALUES, Condition.LONG}
        checks = sorted({result.check for result in group.core}) if is_telling else []
        places = [(key._replace(subject=""), dtypes, check) for check in checks]
        if key.symptom == "fallback":  # each is an operator to write or to declare, so one list
            places = [(key._replace(subject=""), frozenset(), "")]
        first = next((firsts[place] for place in places if place in firsts), group)
        firsts |= {place: first for place in places if place not in firsts}
        if first is group:
            yield group
        else:
            first.core += group.core
            first.others += group.others
            first.further_subjects.append(key.subject)


def _has_kernel(result: Result) -> bool:
    return bool(result.diagnosis and result.diagnosis.kernel)


def _id(result: Result) -> str:
    return result.id
