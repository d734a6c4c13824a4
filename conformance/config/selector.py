"""Selects cases by their fields, and runs by their environment."""

from __future__ import annotations

from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Annotated, Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version
from pydantic import AfterValidator, BeforeValidator, Field

from conformance.config.document import Section
from conformance.config.errors import one_of
from conformance.model import DTYPE_NAMES, MODES, Case, Environment

CASE_FIELDS = ("check", "op", "dtype", "mode")


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _known(names: Iterable[str], what: str) -> AfterValidator:
    def validate(pattern: str) -> str:
        matched = any(fnmatchcase(name, pattern) for name in names)
        return pattern if matched else one_of(pattern, names, what)

    return AfterValidator(validate)


def _version_range(text: str) -> str:
    """A bare `2.10` means every release of that series."""
    specifier = f"=={text.removesuffix('.*')}.*" if text[:1].isdigit() else text
    try:
        SpecifierSet(specifier)
    except InvalidSpecifier:
        raise ValueError(f"{text!r} is not a version range, such as '>=2.11,<2.14'") from None
    return specifier


OneOrMore = BeforeValidator(_listed)
Patterns = Annotated[tuple[str, ...], Field(min_length=1), OneOrMore]
_Dtype = Annotated[str, _known(DTYPE_NAMES, "dtype")]
_Mode = Annotated[str, _known(MODES, "mode")]
_System = Annotated[str, AfterValidator(str.lower), _known(("linux", "macos", "windows"), "os")]


def matches(value: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(value, pattern) for pattern in patterns)


class Conditions(Section):
    """Facts about a run. All that are given must hold."""

    torch: Annotated[str, AfterValidator(_version_range)] = ""
    chip: Patterns = ("*",)
    cpu_capability: Patterns = ("*",)
    os: Annotated[tuple[_System, ...], Field(min_length=1), OneOrMore] = ("*",)
    backend: Patterns = ("*",)

    def hold(self, environment: Environment) -> bool:
        # A nightly or a source build counts as the release that it leads to.
        release = Version(environment.torch).base_version
        return release in SpecifierSet(self.torch) and all(
            matches(str(getattr(environment, fact)).lower(), map(str.lower, getattr(self, fact)))
            for fact in ("chip", "cpu_capability", "os", "backend")
        )


class Selector(Section):
    """Each field takes a name, a glob or a list of them. One left out matches everything."""

    check: Patterns = ("*",)
    op: Patterns = ("*",)
    dtype: Annotated[tuple[_Dtype, ...], Field(min_length=1), OneOrMore] = ("*",)
    mode: Annotated[tuple[_Mode, ...], Field(min_length=1), OneOrMore] = ("*",)
    when: Conditions = Conditions()

    def selects(self, case: Case) -> bool:
        return all(matches(getattr(case, field), getattr(self, field)) for field in CASE_FIELDS)

    def applies(self, case: Case, environment: Environment) -> bool:
        return self.selects(case) and self.when.hold(environment)
