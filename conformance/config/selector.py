"""Selects cases by their fields, and runs by their environment."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from typing import Annotated, Any, TypeVar

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version
from pydantic import AfterValidator, BeforeValidator, Field

from conformance.config.document import BadKeyError, Section
from conformance.config.errors import one_of
from conformance.config.globs import matcher
from conformance.model import DTYPE_NAMES, MODE_NAMES, Case, Environment

CASE_FIELDS: tuple[str, ...] = ("check", "op", "dtype", "mode", "configuration")
SYSTEMS = ("linux", "macos", "windows")
_FACTS: tuple[str, ...] = ("chip", "cpu_capability", "os", "backend")

_SPELLINGS = {
    "float16": ("fp16", "f16", "half"),
    "bfloat16": ("bf16",),
    "float32": ("fp32", "f32", "float", "single"),
    "float64": ("fp64", "f64", "double"),
    "complex64": ("cfloat", "c64"),
    "complex128": ("cdouble", "c128"),
    "int16": ("short",),
    "int32": ("int",),
    "int64": ("long",),
    "macos": ("mac", "darwin"),
    "windows": ("win", "win32"),
}
_STANDARD = {other: name for name, others in _SPELLINGS.items() for other in others}


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _standard(name: str) -> str:
    return name.lower().removeprefix("torch.")


@dataclass(frozen=True)
class Vocabulary:
    """Validates a name from a fixed set, and returns its standard spelling.

    It accepts any letter case, and the usual aliases such as `fp16`.
    """

    names: tuple[str, ...]
    what: str
    globs: bool

    @property
    def spellings(self) -> list[str]:
        return [word for name in self.names for word in (name, *_SPELLINGS.get(name, ()))]

    def __call__(self, given: str) -> str:
        word = _STANDARD.get(_standard(given), _standard(given))
        if word in self.names or (self.globs and any(fnmatchcase(n, word) for n in self.names)):
            return word
        return one_of(word, self.names, self.what)


def known(names: Iterable[str], what: str, globs: bool = False) -> AfterValidator:
    """Make a validator that accepts only these names. `what` names their kind in its error."""
    return AfterValidator(Vocabulary(tuple(names), what, globs))


@cache
def _version_range(text: str) -> str:
    """Turn text into a version specifier. A bare `2.10` means every release of that series."""
    specifier = f"=={text.removesuffix('.*')}.*" if text[:1].isdigit() else text
    try:
        SpecifierSet(specifier)
    except InvalidSpecifier:
        raise ValueError(f"{text!r} is not a version range, such as '>=2.11,<2.14'") from None
    return specifier


@cache
def _in_range(version: str, specifier: str) -> bool:
    try:
        parsed = Version(version)
    except InvalidVersion:
        return False
    # A nightly or a source build counts as the release that it leads to.
    release = parsed.base_version if parsed.is_prerelease else parsed.public
    return release in SpecifierSet(specifier)


def _no_blank_ranges(versions: Any) -> Any:
    if not isinstance(versions, dict):
        return versions
    for name, text in versions.items():
        if text in (None, ""):
            raise BadKeyError(name, f"{name!r} is blank; give it a version range, or remove it")
    return versions


def _one_or_more(item: Any) -> Any:
    return Annotated[tuple[item, ...], Field(min_length=1), OneOrMore]


OneOrMore = BeforeValidator(_listed)
Patterns = Annotated[tuple[str, ...], Field(min_length=1), OneOrMore]
Ops: Any = _one_or_more(Annotated[str, AfterValidator(lambda op: op.removeprefix("torch."))])
_Checks: Any = _one_or_more(Annotated[str, AfterValidator(lambda name: name.replace("::", "."))])
_Dtypes: Any = _one_or_more(Annotated[str, known(DTYPE_NAMES, "dtype", globs=True)])
_Modes: Any = _one_or_more(Annotated[str, known(MODE_NAMES, "mode", globs=True)])
_Systems: Any = _one_or_more(Annotated[str, known(SYSTEMS, "os", globs=True)])
_Range = Annotated[str, AfterValidator(lambda text: _version_range(text))]
_Ranges = Annotated[dict[str, _Range], BeforeValidator(_no_blank_ranges)]
ANYTHING = ("*",)


def folded(name: str) -> str:
    """Lower a name's case for matching. `T` is kept, since `T` and `t` are two operators."""
    return name if name == "T" else name.lower()


def matches(value: str, patterns: Iterable[str]) -> bool:
    """Say whether any of the globs matches the value, in any letter case."""
    return any(p == "*" or fnmatchcase(folded(value), folded(p)) for p in patterns)


class Conditions(Section):
    """Conditions on a run's environment. All that are given must hold."""

    selecting_keys = ("torch", "versions", *_FACTS, "lacks")

    torch: _Range = ""
    versions: _Ranges = {}  # of the profile's `details`, such as a driver
    chip: Patterns = ANYTHING
    cpu_capability: Patterns = ANYTHING
    os: _Systems = ANYTHING
    backend: Patterns = ANYTHING
    lacks: Annotated[str, known(DTYPE_NAMES, "dtype")] | None = None

    def hold(self, environment: Environment) -> bool:
        return (
            (not self.torch or _in_range(environment.torch, self.torch))
            and all(_in_range(environment.details.get(n, ""), r) for n, r in self.versions.items())
            and self.lacks in (None, *environment.lacks)
            and all(matches(str(getattr(environment, f)), getattr(self, f)) for f in _FACTS)
        )


class Selector(Section):
    """Selects cases. Each field takes a name, a glob or a list; one left out matches everything."""

    selecting_keys = (*CASE_FIELDS, "when")

    check: _Checks = ANYTHING
    op: Ops = ANYTHING
    dtype: _Dtypes = ANYTHING
    mode: _Modes = ANYTHING
    configuration: Patterns = ANYTHING
    when: Conditions = Conditions()

    def selects(self, case: Case) -> bool:
        return all(matches(field_of(case, name), getattr(self, name)) for name in CASE_FIELDS)

    def applies(self, case: Case, environment: Environment) -> bool:
        """Say whether it selects the case, and its `when` conditions hold too."""
        return self.selects(case) and self.when.hold(environment)


def field_of(case: Case, name: str) -> str:
    """Return a field of the case as plain text. No named configuration reads as `default`."""
    return str(getattr(case, name)) or "default"


class Index:
    """Finds the selectors that select a case, without trying each of thousands.

    A set of selectors is held as an integer, in which bit i stands for selector i.
    """

    def __init__(self, selectors: Sequence[Selector]) -> None:
        # For each field and pattern, the positions of the selectors that have that pattern.
        self._positions: dict[str, dict[str, list[int]]] = {
            f: defaultdict(list) for f in CASE_FIELDS
        }
        for position, selector in enumerate(selectors):
            for name, positions in self._positions.items():
                for pattern in getattr(selector, name):
                    positions[folded(pattern)].append(position)
        self._globs = {
            name: [pattern for pattern in positions if re.search(r"[*?[]", pattern)]
            for name, positions in self._positions.items()
        }
        self._accepting: dict[tuple[str, str], int] = defaultdict(int)

    def selecting(self, case: Case) -> int:
        """Return the bit set of the selectors that select the case."""
        found = -1
        for name in CASE_FIELDS:
            found &= self._that_accept(name, folded(field_of(case, name)))
        return found

    def _that_accept(self, name: str, value: str) -> int:
        """Return the bit set of the selectors whose field `name` matches the value."""
        if (name, value) not in self._accepting:
            globs = [glob for glob in self._globs[name] if matcher(glob)(value)]
            positions = (
                i for pattern in (value, *globs) for i in self._positions[name].get(pattern, ())
            )
            self._accepting[name, value] = as_bits(positions)
        return self._accepting[name, value]


Chosen = TypeVar("Chosen", bound=Selector)
# Keyed by id(), since selectors cannot be hashed. Each sequence is kept, so its id is not reused.
_INDEXES: dict[int, tuple[Sequence[Selector], Index]] = {}


def as_bits(positions: Iterable[int]) -> int:
    """Return the integer in which the bits at these positions are set."""
    octets = bytearray()
    for position in positions:
        octets.extend(bytes(max(0, position // 8 + 1 - len(octets))))
        octets[position // 8] |= 1 << position % 8
    return int.from_bytes(octets, "little")


def applying(
    selectors: tuple[Chosen, ...], case: Case, environment: Environment
) -> Iterator[Chosen]:
    """Yield the selectors that apply to the case, in their order.

    It uses an index, because a profile may have a rule for each of 700 operators.
    """
    if not selectors:
        return
    if id(selectors) not in _INDEXES:
        _INDEXES[id(selectors)] = selectors, Index(selectors)
    bits = _INDEXES[id(selectors)][1].selecting(case)
    while bits:
        selector = selectors[(bits & -bits).bit_length() - 1]
        bits &= bits - 1
        if selector.when.hold(environment):
            yield selector
