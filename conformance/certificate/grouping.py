"""Groups a run's failures by cause, from the evidence in their results alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from conformance.certificate.missing_kernels import missing_kernel
from conformance.config.conventions import CONVENTIONS
from conformance.model import FAILING, SPECIAL_VALUES, Condition, Observation, Result, Status

COPIES, VIEWS, WRITES = "ground.copies", "ground.views", "ground.writes_through_views"
_COMPILED = {Condition.COMPILED, Condition.SYMBOLIC}
_TOO_COMMON = {*_COMPILED, Condition.VALUES, Condition.LONG}  # to suggest one fault in two kernels
_PLACEMENTS = ("fallback", "no-fallback")  # the symptoms that say nothing of the values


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

    @property
    def needs_special_values(self) -> bool:
        return not self.conditions.isdisjoint(SPECIAL_VALUES)


@dataclass
class Group:
    """The failures of one cause. The `plainest` show it under the fewest conditions."""

    key: Key
    plainest: list[Result]
    others: list[Result] = field(default_factory=list)
    further_subjects: list[str] = field(default_factory=list)

    @property
    def results(self) -> list[Result]:
        return [*self.plainest, *self.others]

    @property
    def subjects(self) -> list[str]:
        return sorted({self.key.subject, *self.further_subjects})


def groups(results: Iterable[Result]) -> list[Group]:
    """Group the failures that no waiver excuses. The time grows in step with their number."""
    failures = sorted((r for r in results if r.status in FAILING and not r.waived), key=_id)
    broken = {(r.check, r.dtype) for r in failures if _shows_broken_ground(r)}
    on_the_ground: dict[str, Group] = {}
    by_key: dict[Key, list[Result]] = defaultdict(list)
    for result in failures:
        if check := _broken_ground(result, broken):
            group = on_the_ground.setdefault(check, Group(Key(Basis.GROUND, check), []))
            (group.plainest if result.check == check else group.others).append(result)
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
    symptom, diagnosis, shown = symptom_of(result), result.diagnosis, result.symptom
    if symptom == "value" and (seen := _undeclared_convention(result)):
        return Key(Basis.CONVENTION, seen.convention, detail=seen.measured[0])
    if diagnosis:
        subject, conditions = diagnosis.kernel or result.op, diagnosis.conditions
    else:  # a generated program goes by the operators that it shrank to
        subject = shown.manner if shown and shown.program else result.op
        conditions = [Condition.COMPILED] if result.mode.is_compiled else []
    has_detail = symptom in ("exception", *_PLACEMENTS)
    detail = shown.detail_without_numbers if shown and has_detail else ""
    return Key(Basis.KERNEL, subject, symptom, detail, frozenset(conditions))


def _undeclared_convention(result: Result) -> Observation | None:
    """Return a convention of which the device follows a named value, but no allowed one."""
    for seen in result.conventions:
        allowed = CONVENTIONS[seen.convention].allowed(seen.declared)
        if seen.measured and set(seen.measured).isdisjoint(allowed):
            return seen
    return None


def symptom_of(result: Result) -> str:
    """Give the kind of a failure's symptom, with every kind of wrong value as `value`."""
    if result.status is not Status.FAIL:
        return str(result.status)
    kind = result.symptom.kind if result.symptom else "value"
    return "value" if kind in ("spread", "parity", "inconsistency") else kind


def _shows_broken_ground(result: Result) -> bool:
    is_of_the_ground = result.check in (COPIES, VIEWS, WRITES)
    return is_of_the_ground and not result.flaky and symptom_of(result) not in _PLACEMENTS


def _broken_ground(result: Result, broken: set[tuple[str, str]]) -> str:
    """Name the first broken check of the ground that the failed call stands on, if there is one."""
    is_apart = missing_kernel(result) or symptom_of(result) in _PLACEMENTS
    if is_apart and not _shows_broken_ground(result):
        return ""
    if result.diagnosis:
        is_strided = Condition.STRIDED in result.diagnosis.conditions
    else:
        is_strided = bool(result.symptom and "strided" in result.symptom.manner)
    stands_on = {
        COPIES: True,
        VIEWS: is_strided or result.check in (VIEWS, WRITES),
        WRITES: result.check == WRITES or (is_strided and result.symptom and result.symptom.writes),
    }
    return next((c for c, does in stands_on.items() if does and (c, result.dtype) in broken), "")


def _under_least_conditions(by_key: dict[Key, list[Result]]) -> list[Group]:
    """Put each failure with the first group that explains it, in the order of their evidence."""
    found: list[Group] = []
    by_name: dict[tuple[str, str], list[Group]] = defaultdict(list)  # by kernel or operator, dtype
    for key in sorted(by_key, key=lambda key: _best_evidence_first(key, by_key[key])):
        own = Group(key, [])
        for result in by_key[key]:
            names = dict.fromkeys([key.subject, *([] if _has_kernel(result) else [result.op])])
            near = (group for name in names for group in by_name[name, result.dtype])
            if group := next((g for g in near if _explains(g.key, key, result)), None):
                group.others.append(result)
            else:
                own.plainest.append(result)
        found += [own] if own.plainest else []
        for place in {(name, r.dtype) for r in own.plainest for name in (key.subject, r.op)}:
            by_name[place].append(own)
    return found


def _best_evidence_first(key: Key, results: Sequence[Result]) -> tuple[object, ...]:
    """Order the keys so that one with a known kernel and few conditions can explain later ones."""
    is_diagnosed = any(result.diagnosis for result in results)
    has_kernel = any(map(_has_kernel, results))
    return (
        not is_diagnosed,
        not has_kernel,
        len(key.conditions),
        key.needs_special_values,
        _id(results[0]),
    )


def _explains(cause: Key, key: Key, result: Result) -> bool:
    """Return whether the cause's conditions are among those that the failure needs."""
    if (cause.symptom, cause.detail) != (key.symptom, key.detail):
        return False
    if result.diagnosis is None:  # nothing is known of its conditions but for its mode
        return result.mode.is_compiled or cause.conditions.isdisjoint(_COMPILED)
    if cause.conditions & _COMPILED != key.conditions & _COMPILED:
        return False
    return cause.conditions <= key.conditions | (
        {Condition.VALUES} if key.needs_special_values else set()
    )


def _joined(found: Sequence[Group]) -> Iterator[Group]:
    """Join the groups of different kernels that share a likeness, such as amax and amin on NaN."""
    firsts: dict[Hashable, Group] = {}  # for each likeness, the first group that has it
    for group in found:
        likenesses = _likenesses(group)
        first = next((firsts[each] for each in likenesses if each in firsts), group)
        firsts |= {each: first for each in likenesses if each not in firsts}
        if first is group:
            yield group
        else:
            first.plainest += group.plainest
            first.others += group.others
            first.further_subjects.append(group.key.subject)


def _likenesses(group: Group) -> list[Hashable]:
    """List what another kernel must share: a check, the dtypes, the symptom and the conditions."""
    key = group.key._replace(subject="")
    if key.symptom == "fallback":  # each is an operator to write or to declare, so one list
        return [key]
    is_telling = key.detail or key.symptom == "form" or not key.conditions <= _TOO_COMMON
    if not is_telling:
        return []
    dtypes = frozenset(result.dtype for result in group.plainest)
    return [(key, dtypes, check) for check in sorted({result.check for result in group.plainest})]


def _has_kernel(result: Result) -> bool:
    return bool(result.diagnosis and result.diagnosis.kernel)


def _id(result: Result) -> str:
    return result.id
