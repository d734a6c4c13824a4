"""A device profile: how to start a backend, and what it declares about itself."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer
from pydantic.json_schema import SkipJsonSchema

from conformance.config.conventions import CONVENTIONS, Convention
from conformance.config.document import Document, Section
from conformance.config.errors import ConfigError, suggestion
from conformance.config.sections import (
    Compile,
    Configuration,
    Conventions,
    Declaration,
    DisclaimedCapabilities,
    Distributed,
    FallbackRule,
    Hardware,
    Setting,
    UnsupportedRule,
    shaped,
)
from conformance.config.selector import OneOrMore, Selector, applying, known
from conformance.config.shipped import shipped
from conformance.model import Case, CpuFallback, Environment

AUTO = "auto"  # as --device: the shipped profile that fits the machine

_DOTTED = r"\w+(\.\w+)*"
_Name = Annotated[str, shaped(r"\w[\w.+-]*", "a name of letters, digits and . _ + -")]
_Label = Annotated[str, shaped(r"(?!default$)[\w-]+", "a new name of letters, digits, _ and -")]
_Module = Annotated[str, shaped(_DOTTED, "a module name")]
_Function = Annotated[str, shaped(f"{_DOTTED}:{_DOTTED}", "of the form module:function")]
_Attribute = Annotated[str, shaped(rf"\w+\.{_DOTTED}", "a dotted name, such as torch.backends.x.y")]
_Query = Annotated[str, shaped(rf"{_DOTTED}(\(\w*\))?", "a dotted name, or a call of one")]
_SWITCH: dict[str, Any] = {"true": {}, "yes": {}, "on": {}, "false": None, "no": None, "off": None}


def _compile_switch(given: Any) -> Any:
    """Read `compile: true` as the default settings, and `compile: false` as None."""
    if not isinstance(given, str | bool):
        return given
    if str(given).lower() not in _SWITCH:
        raise ValueError(f"`compile` is false or a mapping, such as {{backend: {given}}}")
    return _SWITCH[str(given).lower()]


def regular_expression(text: str) -> str:
    """Return the text if it is a valid regular expression, or raise a ValueError."""
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"{text!r} is not a regular expression: {error}") from None
    return text


_Compile = Annotated[
    Compile | None,
    BeforeValidator(_compile_switch),
    PlainSerializer(lambda settings: settings or False),
]


class Profile(Section):
    """Says how to start a backend, and what it declares about its device."""

    derived_keys = ("inherits_device_type",)

    schema_version: Literal["1"] = Field(alias="schema")
    name: _Name
    extends: str | None = None
    description: str = ""
    device_type: Annotated[_Name, AfterValidator(str.lower)] = ""
    hardware: Hardware = Hardware()
    same_release_as_torch: Annotated[tuple[_Name, ...], OneOrMore] = ()
    imports: Annotated[tuple[_Module, ...], OneOrMore] = ()
    setup: _Function | None = None
    checks: Annotated[tuple[_Module, ...], OneOrMore] = ()  # modules of the vendor's own checks
    environment: dict[str, str] = {}
    configurations: dict[_Label, Configuration] = {}
    switches: dict[_Attribute, Setting] = {}
    details: dict[str, _Query] = {}
    compile: _Compile = Compile()
    distributed: Distributed = Distributed()
    unsupported: Annotated[tuple[UnsupportedRule, ...], OneOrMore] = ()
    unsupported_capabilities: DisclaimedCapabilities = {}
    conventions: Conventions = Conventions()
    cpu_fallback: Annotated[str, known(get_args(CpuFallback), "cpu_fallback")] = "unknown"
    fallback_warning: Annotated[str, AfterValidator(regular_expression)] | None = None
    fallback_counter: _Function | None = None
    fallbacks: Annotated[tuple[FallbackRule, ...], OneOrMore] = ()
    traits: dict[str, str] = {}  # what the probe saw, for the reader; no check depends on it
    inherits_device_type: SkipJsonSchema[bool] = False  # if only a shipped parent sets it

    # Private, so that no file can set them.
    _waivers: tuple[str, ...] = ()
    _folder: Path | None = None
    _origins: tuple[tuple[Selector, str], ...] = ()

    @property
    def waivers(self) -> tuple[str, ...]:
        """The names of the shipped profiles whose skip-lists apply to this one."""
        return self._waivers

    @property
    def folder(self) -> Path | None:
        """The folder of a vendor's own profile, where its `imports` may be. None if shipped."""
        return self._folder

    @property
    def digest(self) -> str:
        """The SHA-256 of the settings after inheritance. Comments and file names do not count."""
        # These keys are newer than some stored digests.
        unused = {"checks": not self.checks, "distributed": not self.distributed.details}
        left_out = {*self.derived_keys, *(key for key in unused if unused[key])}
        settings = self.model_dump(mode="json", exclude=left_out)
        return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()

    @property
    def origins(self) -> tuple[tuple[Selector, str], ...]:
        """Each selector that a vendor wrote, with its file and line."""
        return self._origins

    def declarations(self, convention: Convention) -> tuple[Declaration, ...]:
        return getattr(self.conventions, convention.name)

    def declared(self, convention: Convention, case: Case, environment: Environment) -> list[str]:
        """Return the values declared for the case. The last declaration that applies wins."""
        found = [*applying(self.declarations(convention), case, environment)]
        return list(found[-1].value) if found else []

    def fallback_rules(self, case: Case, environment: Environment) -> dict[str, FallbackRule]:
        """Return the last rule that applies to the case for each target, such as `cpu`."""
        return {rule.to: rule for rule in applying(self.fallbacks, case, environment)}

    def repeats(self, case: Case, environment: Environment) -> Iterator[Case]:
        """Yield a copy of the case for each named configuration that selects it."""
        for name, configuration in self.configurations.items():
            if configuration.applies(case, environment):
                yield replace(case, configuration=name)

    def variables(self, configuration: str = "") -> dict[str, str]:
        """Return the environment variables to set. A named configuration's take precedence."""
        named = self.configurations[configuration].environment if configuration else {}
        return self.environment | named

    def unsupported_reason(self, case: Case, environment: Environment) -> str | None:
        """Return the reason why the profile declares the case unsupported, or None."""
        if self.compile is None and case.mode.is_compiled:
            return "the profile disclaims torch.compile"
        return next((d.reason for d in applying(self.unsupported, case, environment)), None)


def load_profile(name: str, path: Path | None = None) -> Profile:
    """Load the shipped profile of that name or, given a path, a vendor's own."""
    profiles = shipped("device_profiles")
    if path is None and name.lower() not in profiles:
        raise ConfigError(
            f"no profile {name!r} ships with the kit; {suggestion(name, profiles)} "
            "(give a profile of your own with --conformance-profile=FILE)"
        )
    document = Document(path or profiles[name.lower()])
    profile = _resolve(document, ())
    if name.lower() not in (profile.name.lower(), AUTO):
        message = f"this profile is named {profile.name!r}, but --device asks for {name!r}"
        raise document.error(message, "name")
    return profile


def _resolve(document: Document, children: tuple[Path, ...]) -> Profile:
    """Parse a profile and merge in those that it extends. `children` is for finding cycles."""
    profile = document.parse(Profile)
    path = document.path.resolve()
    origins = tuple(_origins(profile, document))
    is_shipped = path in shipped("device_profiles").values()
    waivers: tuple[str, ...] = ()
    if profile.extends:
        lineage = (*children, path)
        parent = _resolve(Document(_parent_path(document, profile.extends, lineage)), lineage)
        from_the_kit = parent.folder is None or parent.inherits_device_type
        inherits = from_the_kit and not (is_shipped or profile.device_type)
        profile = inherit(profile, parent).model_copy(update={"inherits_device_type": inherits})
        origins = parent._origins + origins
        if profile.device_type == parent.device_type:
            waivers = parent.waivers
    if not profile.device_type:
        raise document.error("the key 'device_type' is missing, and no parent gives it")
    profile._waivers = (*waivers, profile.name) if is_shipped else waivers
    profile._folder = None if is_shipped else path.parent
    profile._origins = () if is_shipped else origins
    return profile


def _origins(profile: Profile, document: Document) -> Iterator[tuple[Selector, str]]:
    lists: dict[tuple[str, ...], Sequence[Selector]] = {
        ("fallbacks",): profile.fallbacks,
        ("unsupported",): profile.unsupported,
        **{("conventions", name): profile.declarations(c) for name, c in CONVENTIONS.items()},
        **{("configurations", name): [each] for name, each in profile.configurations.items()},
    }
    for location, selectors in lists.items():
        for position, selector in enumerate(selectors):
            yield selector, f"{document.path}:{document.line(*location, position)}"


def _parent_path(document: Document, parent: str, lineage: tuple[Path, ...]) -> Path:
    profiles = shipped("device_profiles")
    path = profiles.get(parent.lower()) or (document.path.parent / parent).resolve()
    if not path.is_file():
        message = f"{parent!r} is neither a shipped profile nor a file"
        raise document.error(f"{message}; {suggestion(parent, profiles)}", "extends")
    if path in lineage:
        cycle = " -> ".join(step.name for step in (*lineage, path))
        raise document.error(f"`extends` goes round in a cycle: {cycle}", "extends")
    return path


def inherit(child: Profile, parent: Profile) -> Profile:
    """Merge a profile with the one that it extends.

    The child's keys replace the parent's, except that `environment`, `configurations`, `switches`,
    `details`, `fallbacks` and `conventions` are added to the parent's.
    """
    if child.device_type not in ("", parent.device_type):
        parent = _without_its_hardware(parent)
    settings = {key: getattr(child, key) for key in (*child.model_fields_set, "description")}
    for key in ("environment", "configurations", "switches", "details"):
        settings[key] = getattr(parent, key) | getattr(child, key)
    settings["fallbacks"] = parent.fallbacks + child.fallbacks
    both = {name: parent.declarations(c) + child.declarations(c) for name, c in CONVENTIONS.items()}
    settings["conventions"] = parent.conventions.model_copy(update=both)
    return parent.model_copy(update=settings)


def _without_its_hardware(profile: Profile) -> Profile:
    """Remove the claims of a profile that another type of device must not inherit."""
    fallback = "unknown" if profile.cpu_fallback == "never" else profile.cpu_fallback
    return profile.model_copy(update={"hardware": Hardware(), "cpu_fallback": fallback})
