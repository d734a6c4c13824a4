"""A case, and the words that its id is made of."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from conformance.model.record import Word

LEVELS = ("smoke", "core", "full", "exhaustive")
# These need no OpInfo, so each release fixes their cases, whatever torch is installed.
FIXED_LEVELS = ("smoke", "core")
FLOAT_NAMES = ("float16", "bfloat16", "float32", "float64")
INTEGER_NAMES = ("int8", "uint8", "int16", "int32", "int64")
COMMON_DTYPE_NAMES = (*FLOAT_NAMES, *INTEGER_NAMES, "bool", "complex64", "complex128")
FLOAT8_NAMES = (
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
)
# PyTorch has few operators for these, so each is also a capability that a device may lack.
OPTIONAL_DTYPE_NAMES = (
    *("complex32", "uint16", "uint32", "uint64"),
    *FLOAT8_NAMES,
    "float4_e2m1fn_x2",
)
DTYPE_NAMES = (*COMMON_DTYPE_NAMES, *OPTIONAL_DTYPE_NAMES)

_CASE_ID = re.compile(r"(\w+)::(\w+)\[([^-]+)-(\w+)-(\w+)(?:\+([\w-]+))?\]")


def levels_within(level: str) -> tuple[str, ...]:
    """Name the levels whose cases a run of this one has: all before it, but core lacks smoke's."""
    if level not in LEVELS:
        return ()
    return (level,) if level == "core" else LEVELS[: LEVELS.index(level) + 1]


class Mode(Word):
    """Says how an operator is called."""

    EAGER = "eager"
    COMPILED = "compiled"  # through torch.compile, with static sizes
    DYNAMIC = "dynamic"  # compiled once with symbolic sizes, and called at many

    @property
    def is_compiled(self) -> bool:
        """Whether the call goes through torch.compile."""
        return self is not Mode.EAGER

    @property
    def has_symbolic_sizes(self) -> bool:
        return self is Mode.DYNAMIC

    @property
    def cost(self) -> int:
        """How long a case takes in this mode, relative to the others."""
        return 3 if self.is_compiled else 2


MODES = tuple(Mode)
MODE_NAMES = tuple(mode.value for mode in Mode)


class Area(Word):
    """A part of PyTorch, which gets a verdict of its own on the certificate, or `custom`."""

    OPERATORS = "operators"
    ERRORS = "errors"
    COMPILER = "compiler"
    TRAINING = "training"
    RUNTIME = "runtime"
    QUANTISED = "quantised"
    DISTRIBUTED = "distributed"
    MODELS = "models"
    CUSTOM = "custom"  # a vendor's own checks, which get no verdict


@dataclass(frozen=True)
class Case:
    """One check of one operator, in one dtype and one mode."""

    check: str
    op: str
    dtype: str
    mode: Mode
    configuration: str = ""  # one of the profile's named configurations, if it runs under one

    def __post_init__(self) -> None:
        if type(self.mode) is not Mode:
            object.__setattr__(self, "mode", Mode(self.mode))

    @cached_property
    def family(self) -> str:
        return self.check.partition(".")[0]

    @cached_property
    def id(self) -> str:
        return f"{self.check.replace('.', '::')}[{self.op}-{self.dtype}-{self.setting}]"

    @property
    def setting(self) -> str:
        """The mode, and the configuration if there is one, as the id spells them."""
        return f"{self.mode}+{self.configuration}" if self.configuration else self.mode.value

    @property
    def plain(self) -> Case:
        """The same case under no named configuration, as the catalogue has it."""
        return replace(self, configuration="")

    @classmethod
    @lru_cache(maxsize=2**17)  # collection and each part of a report parse all the level's ids
    def from_id(cls, case_id: str) -> Case | None:
        """Parse an id. Return None if it is not a case's, as for a vendor's own test."""
        match = _CASE_ID.fullmatch(case_id)
        if match is None or match[5] not in MODE_NAMES:
            return None
        family, name, op, dtype, mode, configuration = match.groups("")
        return cls(f"{family}.{name}", op, dtype, Mode(mode), configuration)

    @classmethod
    def parse(cls, case_id: str) -> Case:
        """Parse an id that must be a case's."""
        case = cls.from_id(case_id)
        if case is None:
            raise ValueError(f"{case_id!r} is not the id of a case")
        return case
