"""One entry of a skip-list, as a file spells it."""

from __future__ import annotations

import os
import re
from datetime import date
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from conformance.config.document import BadKeyError
from conformance.config.profile import regular_expression
from conformance.config.selector import (
    ANYTHING,
    CASE_FIELDS,
    Conditions,
    OneOrMore,
    Patterns,
    Selector,
    known,
    matches,
)
from conformance.config.supervised import NAME_FIELDS, ByName, Dtypes, Exclusion
from conformance.model import DTYPE_NAMES, FAILING, SYMPTOMS, Environment, Result, Status

_SUPERVISED_KEYS = "`file`, `class`, `method`, `name`, `stem` or `keyword`"


def _status(word: Any) -> Any:
    """Read `xfail: true` as `xfail: fail`."""
    return "fail" if str(word).lower() in ("true", "yes") else word


def _day(text: Any) -> Any:
    try:
        return date.fromisoformat(text) if isinstance(text, str) else text
    except ValueError:
        raise ValueError(f"{text!r} is not a date of the form 2027-03-31") from None


_Status = Annotated[str, BeforeValidator(_status), known([*map(str, FAILING)], "status")]


class EntryConditions(Conditions):
    """A profile's conditions, and the further ones that other projects' skip-lists have."""

    selecting_keys = (*Conditions.selecting_keys, "device", "except_chip", "details", "variable")

    device: Patterns = ANYTHING
    except_chip: Patterns = ()
    details: dict[str, Patterns] = {}
    variable: str = ""  # an environment variable that must be 1

    def hold(self, environment: Environment) -> bool:
        return (
            super().hold(environment)
            and matches(environment.device_type, self.device)
            and not matches(environment.chip, self.except_chip)
            and all(matches(environment.details.get(n, ""), p) for n, p in self.details.items())
            and (not self.variable or os.environ.get(self.variable) == "1")
        )


ALWAYS = EntryConditions()


class Entry(Selector, ByName):
    """One entry of a skip-list: the cases or tests that it skips or expects to fail, and why."""

    selecting_keys = (*Selector.selecting_keys, *ByName.selecting_keys, "except", "test")

    dtype: Dtypes = ANYTHING
    when: EntryConditions = Field(default_factory=lambda: ALWAYS)  # a default would be copied
    exclusions: Annotated[tuple[Exclusion, ...], OneOrMore] = Field((), alias="except")
    test: Annotated[tuple[str, ...], OneOrMore] = ()  # node ids of a vendor's own tests
    xfail: _Status | None = None
    strict: bool = True
    skip: bool = False
    symptom: Annotated[tuple[Annotated[str, known(SYMPTOMS, "symptom")], ...], OneOrMore] = ()
    message: Annotated[str, AfterValidator(regular_expression)] = ""
    reason: str
    issue: str | None = None
    expires: Annotated[date | None, BeforeValidator(_day)] = None

    @model_validator(mode="after")
    def _one_action_and_a_reason(self) -> Entry:
        if self.skip and self.xfail:
            raise ValueError("an entry has either `xfail` or `skip`, not both")
        if (self.skip or self.test) and (self.symptom or self.message):
            raise ValueError("`symptom` and `message` are for the kit's cases that are run")
        if not self.reason.strip():
            raise ValueError("an entry needs a reason")
        if self.test and any(getattr(self, name) != ANYTHING for name in CASE_FIELDS):
            raise ValueError("an entry selects either your own `test` or the kit's cases, not both")
        return self

    @model_validator(mode="after")
    def _keys_of_one_kind(self) -> Entry:
        if self.is_for_supervised_tests:
            for key in ("check", "mode", "configuration", "symptom", "test"):
                if getattr(self, key) not in (ANYTHING, ()):
                    raise BadKeyError(key, f"`{key}` does not go with {_SUPERVISED_KEYS}")
        elif self.exclusions or not self.strict:
            key = "except" if self.exclusions else "strict"
            raise BadKeyError(key, f"`{key}` is for an entry with {_SUPERVISED_KEYS}")
        else:
            for dtype in self.dtype:
                if dtype not in DTYPE_NAMES and not any(matches(n, [dtype]) for n in DTYPE_NAMES):
                    raise BadKeyError("dtype", f"none of the kit's cases has the dtype {dtype!r}")
        return self

    @property
    def is_for_supervised_tests(self) -> bool:
        return any(getattr(self, name) for name in NAME_FIELDS)

    @property
    def is_for_cases(self) -> bool:
        return not (self.test or self.is_for_supervised_tests)

    def names(self, nodeid: str) -> bool:
        """Say whether `test` has the node id, its file, its function, or a glob that matches it."""
        return any(
            nodeid == name
            or nodeid.startswith((f"{name}::", f"{name}["))
            or matches(nodeid, [name])
            for name in self.test
        )

    def unmet_by(self, result: Result) -> str:
        """Describe the symptom that the entry expects and the failure lacks, or return ""."""
        kind = result.symptom.kind if result.symptom else str(result.status)
        if self.symptom and kind not in self.symptom:
            return " or ".join(self.symptom)
        return self.unmet_by_message(result.message)

    def unmet_by_message(self, message: str) -> str:
        return "" if re.search(self.message, message) else f"a message with {self.message!r}"

    @property
    def expects(self) -> Status:
        return Status.SKIPPED if self.skip else Status(self.xfail or "fail")

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires < date.today()
