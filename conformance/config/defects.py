"""The known defects of stock PyTorch: which calls each affects, and how to recognise it.

A defect's witness is a few lines of PyTorch that show whether a device has the defect.
"""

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
from conformance.model import SYMPTOMS, Answer, Record, Stage, Symptom

# The properties of a call that a scope's `calls` can require. A result records those of its call,
# so that `verify` can check the match.
TRAITS = (
    *("out", "in-place", "gradient", "huge"),
    *("strided-input", "strided-target", "strided-grad-output"),
)

_Texts = Annotated[tuple[str, ...], OneOrMore]


class Scope(Selector):
    """A set of calls that a defect affects, and the symptoms that it causes in them."""

    calls: Annotated[tuple[Annotated[str, known(TRAITS, "trait")], ...], OneOrMore] = ()
    condition: str = Field("", alias="if")  # an expression about the call
    shows: Annotated[tuple[Annotated[str, known(SYMPTOMS, "symptom")], ...], OneOrMore] = ("value",)
    where: str = ""  # an expression for the elements that are wrong, and for what they hold
    raises: str = ""  # replaces the defect's own `raises` in this scope
    detail: str = ""  # a pattern for the symptom's detail, such as a wrong dtype's name
    stage: Stage | None = None  # at which a generated program must first go wrong


class Defect(Section):
    """One known defect of stock PyTorch.

    It is deterministic if its witness always gives the `wrong` values, or always raises the
    exception that `raises` describes.
    """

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
    def is_deterministic(self) -> bool:
        """Whether the witness decides if a device has the defect. If not, its skip-list does."""
        return bool(self.wrong or self.raises)

    def is_live(self, answer: Answer) -> bool:
        """Say whether the witness gave the wrong answer that stock PyTorch gives."""
        if answer.raised:
            return not self.wrong and bool(quote(answer.raised, self.raises))
        return bool(self.wrong) and _are_close(answer.values, self.wrong, self.rtol)

    def is_fixed(self, answer: Answer) -> bool:
        """Say whether the witness gave the right answer."""
        return not answer.raised and _are_close(answer.values, self.right, self.rtol)

    def shows_as(self, scope: Scope, symptom: Symptom) -> bool:
        """Say whether the symptom is one that the scope describes."""
        if symptom.kind not in scope.shows or scope.stage not in (None, symptom.stage):
            return False
        if symptom.kind == "exception":
            return bool(quote(symptom.detail, scope.raises or self.raises))
        return re.search(scope.detail, symptom.detail) is not None


class DefectList(Section):
    """The contents of one file in skiplists/defects/."""

    schema_version: Literal["1"] = Field(alias="schema")
    title: str
    defects: tuple[Defect, ...]


class KnownDefects(Record):
    """Tells a worker which defects of stock PyTorch to allow for when it runs cases.

    A control run repeats a device's failed case on the CPU, to see whether stock PyTorch gives the
    same wrong answer.
    """

    on_device: frozenset[str] = frozenset()  # the known defects that the device may have
    on_host: frozenset[str] = frozenset()  # those that the CPU reference may have
    exact: bool = False  # whether the run is under --conformance-exact
    control_log: Path | None = None  # the file of the wrong answers that a control run found
    inputs_for: str = ""  # in a control run, the device type whose samples the CPU is to repeat

    @property
    def is_control(self) -> bool:
        """Whether this is a control run on the CPU."""
        return bool(self.inputs_for)


NOTHING_KNOWN = KnownDefects()


@cache
def defect_lists() -> list[DefectList]:
    """Read the files of known defects that ship with the kit."""
    return [Document(path).parse(DefectList) for path in shipped("skiplists/defects").values()]


@cache
def defects() -> dict[str, Defect]:
    """Give the defects that ship with the kit, by name."""
    return {defect.name: defect for each in defect_lists() for defect in each.defects}


@cache
def scopes_of(op: str) -> list[tuple[Defect, Scope]]:
    """List the scopes that select the operator, each with its defect."""
    return [(d, scope) for d in defects().values() for scope in d.scope if matches(op, scope.op)]


def quote(exception: str, raises: str) -> str:
    """Return the part of an exception that matches `raises`, or "" if it does not match.

    Both arguments have the form `Type: message`. In `raises`, each half is a regular expression.
    """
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
        if a.lstrip("-").isdigit() and b.lstrip("-").isdigit():  # too large for a float, maybe
            return int(a) == int(b)
        return cmath.isclose(x, y, rel_tol=rtol) or (cmath.isnan(x) and cmath.isnan(y))

    return len(ours) == len(theirs) and all(map(is_close, ours, theirs))
