"""The sections of a profile, as pydantic models."""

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
    """Make a validator that requires text to match the pattern, which `description` names."""

    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {description}")
        return text

    return AfterValidator(validate)


def _typed(text: Any) -> Any:
    """Convert text to a bool, an int or a float if it reads as one."""
    if str(text).lower() in ("true", "false"):
        return str(text).lower() == "true"
    for number in (int, float):
        try:
            return number(text) if isinstance(text, str) else text
        except ValueError:
            continue
    return text


# A value that is passed on to torch. No schema gives its type, so that is inferred from its text.
Setting = Annotated[Any, BeforeValidator(_typed)]


class Declaration(Selector):
    """The value of a convention for the selected cases."""

    value: tuple[str, ...]
    basis: _Basis = "assumed"
    note: str = ""


def _declarations_of(convention: Convention) -> Any:
    """Build the type of a convention's entry in a profile: a value, a declaration or a list."""
    value: Any = Annotated[str, known(convention.values, f"{convention.name} value")]
    # Where the choice is open, a profile may list several values. A deviation has to be just one.
    count = Field(min_length=1, max_length=1 if convention.exact else None)
    model = create_model(
        convention.name,
        __base__=Declaration,
        value=(Annotated[tuple[value, ...], count, OneOrMore], ...),
    )

    def spelled_out(given: Any) -> Any:
        """Expand a bare value, or a list of bare values, into one declaration for every case."""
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
    def _require_eager_float32(self) -> UnsupportedRule:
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
        # `backward: false` could mean supported or unsupported, and gives the reader no reason.
        if not isinstance(reason, str) or reason.lower() in ("", "true", "false", "yes", "no"):
            raise BadKeyError(key, f"{key!r} needs the reason why the device lacks it")
        reasons[name] = reason
    return reasons


DisclaimedCapabilities = Annotated[dict[str, str], BeforeValidator(_reasons_by_capability)]


class FallbackRule(Selector):
    """Says whether the selected cases may, must or must not fall back to the target in `to`."""

    to: Annotated[str, known(PLACES, "place")]
    rule: Annotated[str, known(("allow", "require", "forbid"), "rule")] = "allow"
    reason: str = "the profile declares it"
    basis: _Basis = "assumed"


class Configuration(Selector):
    """The selected cases run once more, in a process with these environment variables."""

    environment: dict[str, str]


class Hardware(Section):
    """The hardware that the profile is for. A run on any other is refused."""

    build: Annotated[str, known(("cuda", "hip", "xpu"), "build")] | None = None
    chip: Patterns = ANYTHING
    except_chip: Annotated[tuple[str, ...], OneOrMore] = ()

    def fits(self, chip: str) -> bool:
        return matches(chip, self.chip) and not matches(chip, self.except_chip)


class Distributed(Section):
    """Says how the ranks of the distributed cases differ from the device's usual ones."""

    backend: str | None = None  # by default, the one that PyTorch has for the device
    share_devices: bool = False  # whether several ranks may use one device

    @property
    def details(self) -> dict[str, str]:
        """What a certificate must say of these settings, since they narrow what it shows."""
        said = [self.backend, "ranks may share a device" if self.share_devices else None]
        return {"distributed": ", ".join(filter(None, said))} if any(said) else {}


class Compile(Section):
    """The arguments for torch.compile."""

    backend: str = "inductor"
    options: dict[str, Setting] = {}
