"""The parts that a profile is made of."""

from __future__ import annotations

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from conformance.config.capabilities import CAPABILITIES
from conformance.config.conventions import CONVENTIONS, Convention
from conformance.config.document import BadKeyError, Section
from conformance.config.errors import suggestion
from conformance.config.selector import ANYTHING, OneOrMore, Patterns, Selector, known, matches

BASES = ("measured", "source", "assumed")
KERNEL_PATHS = ("simd", "simt_template", "simt_only", "simd_simt_mix")  # of Ascend's Inductor
PLACES = ("cpu", "eager", "aten", *KERNEL_PATHS)

_Basis = Annotated[str, known(BASES, "basis")]


def shaped(pattern: str, description: str) -> AfterValidator:
    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {description}")
        return text

    return AfterValidator(validate)


def _typed(text: Any) -> Any:
    if str(text).lower() in ("true", "false"):
        return str(text).lower() == "true"
    for number in (int, float):
        try:
            return number(text) if isinstance(text, str) else text
        except ValueError:
            continue
    return text


# A value for torch, which has no schema of ours, so that its text decides its type.
Setting = Annotated[Any, BeforeValidator(_typed)]


class Declaration(Selector):
    """The value of a convention for the selected cases."""

    value: tuple[str, ...]
    basis: _Basis = "assumed"
    note: str = ""


def _declarations_of(convention: Convention) -> Any:
    """The type of a profile's entry for the convention: a value, a declaration or a list."""
    value: Any = Annotated[str, known(convention.values, f"{convention.name} value")]
    # A device may follow any of several choices, but has to name its one deviation.
    count = Field(min_length=1, max_length=1 if convention.exact else None)
    model = create_model(
        convention.name,
        __base__=Declaration,
        value=(Annotated[tuple[value, ...], count, OneOrMore], ...),
    )

    def spelled_out(given: Any) -> Any:
        """A value, or a list of nothing but values, is one declaration for every case."""
        items = given if isinstance(given, list | tuple) else [given]
        is_bare = items and all(isinstance(item, str) for item in items)
        return [{"value": items}] if is_bare else items

    return Annotated[tuple[model, ...], BeforeValidator(spelled_out)]


_fields: dict[str, Any] = {name: (_declarations_of(c), ()) for name, c in CONVENTIONS.items()}
Conventions: Any = create_model("Conventions", __base__=Section, **_fields)


class UnsupportedRule(Selector):
    """Cases that the device does not claim to support."""

    reason: str

    @model_validator(mode="after")
    def _spare_eager_float32(self) -> UnsupportedRule:
        if matches("float32", self.dtype) and matches("eager", self.mode):
            raise ValueError("eager float32 cannot be disclaimed; narrow `dtype` or `mode`")
        return self


def _reasons_by_capability(given: Any) -> Any:
    if not isinstance(given, dict):
        raise ValueError("give each capability with its reason, such as {backward: Inference only}")
    reasons = {}
    for key, reason in given.items():
        name = key.lower().replace("-", "_").removeprefix("torch.")
        if name not in CAPABILITIES:
            raise BadKeyError(key, f"unknown capability {key!r}; {suggestion(name, CAPABILITIES)}")
        # `backward: false` could mean either, and says nothing to the profile's reader.
        if not isinstance(reason, str) or reason.lower() in ("", "true", "false", "yes", "no"):
            raise BadKeyError(key, f"{key!r} needs the reason why the device lacks it")
        reasons[name] = reason
    return reasons


DisclaimedCapabilities = Annotated[dict[str, str], BeforeValidator(_reasons_by_capability)]


class FallbackRule(Selector):
    """Whether the selected cases may, must or must not run in that place."""

    to: Annotated[str, known(PLACES, "place")]
    rule: Annotated[str, known(("allow", "require", "forbid"), "rule")] = "allow"
    reason: str = "the profile declares it"
    basis: _Basis = "assumed"


class Configuration(Selector):
    """The selected cases run once more, in a process with these environment variables."""

    environment: dict[str, str]


class Hardware(Section):
    """What the profile is for. Anything else refuses it."""

    build: Annotated[str, known(("cuda", "hip", "xpu"), "build")] | None = None
    chip: Patterns = ANYTHING
    except_chip: Annotated[tuple[str, ...], OneOrMore] = ()

    def fits(self, chip: str) -> bool:
        return matches(chip, self.chip) and not matches(chip, self.except_chip)


class Compile(Section):
    """The arguments for torch.compile."""

    backend: str = "inductor"
    options: dict[str, Setting] = {}
