"""A device profile: how to start a backend, and what it declares about itself."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, create_model, model_validator

from conformance.config.conventions import CONVENTIONS, Convention
from conformance.config.document import Document, Section
from conformance.config.errors import ConfigError, one_of, suggestion
from conformance.config.selector import OneOrMore, Selector, matches
from conformance.config.shipped import shipped
from conformance.model import Case, Environment

BASES = ("measured", "source", "assumed")


def _shaped(pattern: str, description: str) -> AfterValidator:
    def validate(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(f"{text!r} is not {description}")
        return text

    return AfterValidator(validate)


_Name = Annotated[str, _shaped(r"\w[\w.+-]*", "a name of letters, digits and . _ + -")]
_Module = Annotated[str, _shaped(r"\w+(\.\w+)*", "a module name")]
_Function = Annotated[str, _shaped(r"\w+(\.\w+)*:\w+(\.\w+)*", "of the form module:function")]


class Declaration(Selector):
    """The value of a convention for the selected cases."""

    value: tuple[str, ...]
    basis: Annotated[str, AfterValidator(lambda word: one_of(word, BASES, "basis"))] = "assumed"
    note: str = ""


def _declarations_of(convention: Convention) -> Any:
    """The type of a profile's entry for the convention: a value, a declaration or a list."""

    def known(value: str) -> str:
        return one_of(value, convention.values, f"{convention.name} value")

    value = Annotated[str, AfterValidator(known)]
    # A device may follow any of several choices, but has to name its one deviation.
    count = Field(min_length=1, max_length=1 if convention.exact else None)
    model = create_model(
        convention.name,
        __base__=Declaration,
        value=(Annotated[tuple[value, ...], count, OneOrMore], ...),
    )
    spelled_out = BeforeValidator(lambda given: {"value": given} if type(given) is str else given)
    return Annotated[tuple[Annotated[model, spelled_out], ...], OneOrMore]  # type: ignore[valid-type]


_fields: dict[str, Any] = {name: (_declarations_of(c), ()) for name, c in CONVENTIONS.items()}
_Conventions: Any = create_model("Conventions", __base__=Section, **_fields)


class Disclaimer(Selector):
    """Cases that the device does not claim to support."""

    reason: str

    @model_validator(mode="after")
    def _spare_eager_float32(self) -> Disclaimer:
        if matches("float32", self.dtype) and matches("eager", self.mode):
            raise ValueError("eager float32 cannot be disclaimed; narrow `dtype` or `mode`")
        return self


def _typed(text: Any) -> Any:
    """Compiler options have no schema, so their text decides their type."""
    if str(text).lower() in ("true", "false"):
        return str(text).lower() == "true"
    for number in (int, float):
        try:
            return number(text) if isinstance(text, str) else text
        except ValueError:
            continue
    return text


class Compile(Section):
    """The arguments for torch.compile."""

    backend: str = "inductor"
    options: dict[str, Annotated[Any, BeforeValidator(_typed)]] = {}


def _compile_switch(given: Any) -> Any:
    if not isinstance(given, str):
        return given
    switches = {"true": {}, "yes": {}, "on": {}, "false": None, "no": None, "off": None}
    if given.lower() not in switches:
        raise ValueError(f"`compile` is false or a mapping, such as {{backend: {given}}}")
    return switches[given.lower()]


class Profile(Section):
    schema_version: Literal["1"] = Field(alias="schema")
    name: _Name
    extends: str | None = None
    description: str = ""
    device_type: _Name = ""
    imports: Annotated[tuple[_Module, ...], OneOrMore] = ()
    setup: _Function | None = None
    environment: dict[str, str] = {}
    compile: Annotated[Compile | None, BeforeValidator(_compile_switch)] = Compile()
    unsupported: Annotated[tuple[Disclaimer, ...], OneOrMore] = ()
    conventions: _Conventions = _Conventions()

    # Private, so that no file can set them.
    _waivers: tuple[str, ...] = ()
    _folder: Path | None = None

    @property
    def waivers(self) -> tuple[str, ...]:
        """The shipped profiles whose waivers apply."""
        return self._waivers

    @property
    def folder(self) -> Path | None:
        """Where a vendor's own profile lies. Its `imports` may lie beside it."""
        return self._folder

    @property
    def digest(self) -> str:
        """Of the settings after inheritance, so comments and file names do not count."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    def declarations(self, convention: Convention) -> tuple[Declaration, ...]:
        return getattr(self.conventions, convention.name)

    def declared(self, convention: Convention, case: Case, environment: Environment) -> list[str]:
        """The values declared for the case. The last declaration that applies wins."""
        for declaration in reversed(self.declarations(convention)):
            if declaration.applies(case, environment):
                return list(declaration.value)
        return []

    def disclaimer(self, case: Case, environment: Environment) -> str | None:
        """Why the device does not claim the case, if it does not."""
        if self.compile is None and case.mode != "eager":
            return "the profile disclaims torch.compile"
        return next((d.reason for d in self.unsupported if d.applies(case, environment)), None)


def load_profile(name: str, path: Path | None = None) -> Profile:
    """Load the shipped profile of that name or, given a path, a vendor's own."""
    profiles = shipped("device_profiles")
    if path is None and name not in profiles:
        raise ConfigError(
            f"no profile {name!r} ships with the kit; {suggestion(name, profiles)} "
            "(give a profile of your own with --conformance-profile=FILE)"
        )
    document = Document(path or profiles[name])
    profile = _resolve(document, ())
    if profile.name != name:
        message = f"this profile is named {profile.name!r}, but --device asks for {name!r}"
        raise document.error(message, "name")
    return profile


def _resolve(document: Document, children: tuple[Path, ...]) -> Profile:
    profile = document.parse(Profile)
    path = document.path.resolve()
    waivers: tuple[str, ...] = ()
    if profile.extends:
        lineage = (*children, path)
        parent = _resolve(Document(_parent_path(document, profile.extends, lineage)), lineage)
        profile = _inherit(profile, parent)
        if profile.device_type == parent.device_type:
            waivers = parent.waivers
    if not profile.device_type:
        raise document.error("the key 'device_type' is missing, and no parent gives it")
    is_shipped = path in shipped("device_profiles").values()
    profile._waivers = (*waivers, profile.name) if is_shipped else waivers
    profile._folder = None if is_shipped else path.parent
    return profile


def _parent_path(document: Document, parent: str, lineage: tuple[Path, ...]) -> Path:
    profiles = shipped("device_profiles")
    path = profiles.get(parent) or (document.path.parent / parent).resolve()
    if not path.is_file():
        message = f"{parent!r} is neither a shipped profile nor a file"
        raise document.error(f"{message}; {suggestion(parent, profiles)}", "extends")
    if path in lineage:
        cycle = " -> ".join(step.name for step in (*lineage, path))
        raise document.error(f"`extends` goes round in a cycle: {cycle}", "extends")
    return path


def _inherit(child: Profile, parent: Profile) -> Profile:
    """A child's key replaces its parent's, but conventions and environment are added to."""
    settings = {key: getattr(child, key) for key in (*child.model_fields_set, "description")}
    settings["environment"] = parent.environment | child.environment
    settings["conventions"] = _Conventions.model_construct(
        **{name: parent.declarations(c) + child.declarations(c) for name, c in CONVENTIONS.items()}
    )
    return parent.model_copy(update=settings)
