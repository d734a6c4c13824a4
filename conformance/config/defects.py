"""The known defects of stock PyTorch, as data: where each shows, and how to recognise it."""

from __future__ import annotations

import cmath
import re
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, model_validator

from conformance.config.document import Document, Section
from conformance.config.selector import OneOrMore, Selector, known, matches
from conformance.config.shipped import shipped
from conformance.model import SYMPTOMS, Answer, Record

# What a scope can require of a call. A result records them, so that `verify` can check it.
TRAITS = (
    *("out", "in-place", "gradient", "huge"),
    *("strided-input", "strided-target", "strided-grad-output"),
)

_Texts = Annotated[tuple[str, ...], OneOrMore]


class Scope(Selector):
    """Some calls that a defect reaches, and how it shows in them."""

    calls: Annotated[tuple[Annotated[str, known(TRAITS, "trait")], ...], OneOrMore] = ()
    condition: str = Field("", alias="if")  # an expression about the call
    shows: Annotated[tuple[Annotated[str, known(SYMPTOMS, "symptom")], ...], OneOrMore] = ("value",)
    where: str = ""  # an expression for the elements that are wrong, and for what they hold
    raises: str = ""  # as for the defect, whose own it replaces
    detail: str = ""  # a pattern for the symptom's detail, such as the dtype of a wrong form


class Defect(Section):
    """One defect. It is steady if its witness always gives the `wrong` values, or `raises`."""

    name: str
    reason: str
    issue: str | None = None
    seen: str = ""  # on which devices and versions
    notes: str = ""
    spoils_reference: bool = False  # whether the CPU has it in eager calls on dense tensors
    scope: Annotated[tuple[Scope, ...], OneOrMore]
    witness: str = ""  # statements that set `answer`
    right: _Texts = ()
    wrong: _Texts = ()
    rtol: float = 0
    raises: str = ""  # patterns for an exception's type and its message, as `Type: message`

    @model_validator(mode="after")
    def _tells_right_from_wrong(self) -> Defect:
        if self.wrong and self.right and self.is_live(Answer(values=list(self.right))):
            raise ValueError("the right answer passes for the wrong one")
        return self

    @property
    def is_steady(self) -> bool:
        """Say whether a witness decides. Otherwise the device's skip-list does."""
        return bool(self.wrong or self.raises)

    def is_live(self, answer: Answer) -> bool:
        """Say whether the witness gave the wrong answer that stock PyTorch gives."""
        if answer.raised:
            return not self.wrong and bool(quote(answer.raised, self.raises))
        return bool(self.wrong) and _are_close(answer.values, self.wrong, self.rtol)

    def is_mended(self, answer: Answer) -> bool:
        return not answer.raised and _are_close(answer.values, self.right, self.rtol)

    def shows_as(self, scope: Scope, kind: str, detail: str) -> bool:
        if kind not in scope.shows:
            return False
        if kind == "exception":
            return bool(quote(detail, scope.raises or self.raises))
        return re.search(scope.detail, detail) is not None


class DefectList(Section):
    schema_version: Literal["1"] = Field(alias="schema")
    title: str
    defects: tuple[Defect, ...]


class Known(Record):
    """What a worker is told about the defects of stock PyTorch, beside the cases to run."""

    on_device: frozenset[str] = frozenset()  # the known defects that the device may have
    on_host: frozenset[str] = frozenset()  # and those that the CPU may have, as the reference
    exact: bool = False
    control_log: Path | None = None  # the wrong answers of stock PyTorch on the CPU
    inputs_for: str = ""  # for that control: the device type whose calls it is to make

    @property
    def is_control(self) -> bool:
        return bool(self.inputs_for)


NOTHING_KNOWN = Known()


@cache
def defect_lists() -> list[DefectList]:
    return [Document(path).parse(DefectList) for path in shipped("skiplists/defects").values()]


@cache
def defects() -> dict[str, Defect]:
    """Give the defects that ship with the kit, by name."""
    return {defect.name: defect for each in defect_lists() for defect in each.defects}


@cache
def scopes_of(op: str) -> list[tuple[Defect, Scope]]:
    return [(d, scope) for d in defects().values() for scope in d.scope if matches(op, scope.op)]


def quote(exception: str, raises: str) -> str:
    """Cut an exception down to the words that match `raises`. Gives nothing if none do."""
    kind, _, pattern = raises.partition(": ")
    name, _, message = exception.partition(": ")
    found = re.search(pattern, message) if raises and re.fullmatch(kind, name) else None
    return f"{name}: {found[0]}" if found else ""


def _are_close(ours: list[str], theirs: tuple[str, ...], rtol: float) -> bool:
    def is_close(a: str, b: str) -> bool:
        try:
            x, y = complex(a), complex(b)
        except ValueError:  # such as the name of a dtype
            return a == b
        if a.lstrip("-").isdigit() and b.lstrip("-").isdigit():  # a float may not hold them
            return int(a) == int(b)
        return cmath.isclose(x, y, rel_tol=rtol) or (cmath.isnan(x) and cmath.isnan(y))

    return len(ours) == len(theirs) and all(map(is_close, ours, theirs))
