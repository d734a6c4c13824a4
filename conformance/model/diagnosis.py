"""What further tries of a failing call showed, from which failures are grouped by cause."""

from __future__ import annotations

from pydantic import Field

from conformance.model.record import Record, Word


class Condition(Word):
    """Something that a call needs in order to fail. Each reads on from the word "when"."""

    COMPILED = "compiled"
    SYMBOLIC = "compiled with symbolic sizes"
    EARLIER_CALLS = "other calls came first"
    BACKWARD = "differentiated"
    IN_PLACE = "called in place"
    OUT = "given out="
    STRIDED = "a tensor has strides or an offset"
    NAN = "an input holds NaN"
    INFINITY = "an input holds an infinity"
    SUBNORMAL = "an input holds a subnormal number"
    VALUES = "the inputs hold particular values"
    LONG = "an axis is long"


SPECIAL_VALUES = (Condition.NAN, Condition.INFINITY, Condition.SUBNORMAL)


class Diagnosis(Record):
    """The kernel that a failure comes from, and the least that a call needs to show it."""

    kernel: str = Field("", description="The ATen operator at fault, if one could be singled out.")
    conditions: list[str] = Field(
        [], description="Without any one of these, the call was right. An option is `given NAME=`."
    )
