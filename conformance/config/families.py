"""The table of check families, with what can be known of each without importing torch.

The pytest plugin schedules cases, the runner supervises them, and `verify` audits them from this
table alone.
"""

from __future__ import annotations

import zlib
from dataclasses import dataclass, replace
from enum import Enum, auto

from packaging.version import Version

from conformance.model import EVERY_FLOAT32, FLOAT_NAMES, Area, Case, levels_within

# A skip-list does not say which release it was written for, so it is taken to know this one's
# families. An entry without `check` may select a passing case of a later family without an error.
_BASELINE_RELEASE = "0.2.0"

PROGRAMS_IN_A_GRAPH = 8


@dataclass(frozen=True)
class CheckOptions:
    """Switches of a check. A family's row gives the defaults for its checks."""

    # Make cases only in the dtypes that torch's OpInfo database lists for the device.
    opinfo_dtypes: bool = False
    # Compile only a few dtypes, since compiling each kernel is slow.
    few_compiled_dtypes: bool = False
    # Require a compiled result to have the strides of the eager one.
    eager_strides: bool = False
    # Limit how often the dynamic mode may recompile. PyTorch itself picks the kernels of some
    # operators by their sizes, so this is only for operators that are known not to.
    graph_limit: bool = False
    # Compile the dynamic mode's graph at a round length first, to catch a compiler that assumes
    # that the later lengths are round too.
    round_first_length: bool = False
    # Add a slice along the batch axis to the layouts.
    batch_sliced_layout: bool = False


FOR_CHOSEN_OPERATORS = CheckOptions(graph_limit=True)
FOR_ANY_OPERATOR = CheckOptions(
    opinfo_dtypes=True,
    few_compiled_dtypes=True,
    eager_strides=True,
    round_first_length=True,
    batch_sliced_layout=True,
)
_FOR_LOWERINGS = CheckOptions(opinfo_dtypes=True)
_FOR_FULL_SIZE = CheckOptions(
    opinfo_dtypes=True, eager_strides=True, round_first_length=True, batch_sliced_layout=True
)


class Batching(Enum):
    """Says which of a family's cases go to one worker, and share a graph if they are compiled."""

    BY_PRECISION = auto()  # three batches: 16-bit floats, wider floats, and other dtypes
    BY_DTYPE = auto()  # eager cases share no graph, so they go by operator instead
    BY_OPERATOR = auto()
    BY_HASH = auto()  # `Family.batches` for each dtype, by a hash of the operator's name
    BY_NUMBER = auto()  # runs of PROGRAMS_IN_A_GRAPH, by the number that ends the operator's name
    BY_CASE = auto()
    ONE_BATCH = auto()


class Duration(Enum):
    """Says how long a family's eager cases take. With many workers, the short ones start last."""

    FIRST = auto()  # short, but all else stands on them
    SHORT = auto()
    USUAL = auto()
    LONG = auto()


@dataclass(frozen=True)
class Family:
    """A group of checks that are defined in one module and scheduled alike."""

    name: str  # the first word of its cases' ids
    module: str  # under conformance.checks
    # If given, the row describes only these checks, and another row of its name describes the rest.
    checks: tuple[str, ...] = ()
    level: str = "full"
    area: Area = Area.OPERATORS  # of its eager cases
    options: CheckOptions = FOR_ANY_OPERATOR
    # Whether a call may take or return a dtype other than its case's, as a cast does. Such a call
    # is dropped if the profile disclaims that dtype.
    mixes_dtypes: bool = True
    # The release that added the family, or 0.2.0 if that release already had it.
    since: str = _BASELINE_RELEASE
    # Whether a failed case can be repeated on the CPU, to see if stock PyTorch has its defect.
    can_inherit_defects: bool = True
    # Whether PyTorch promises what its checks expect. If not, a difference is only recorded.
    is_binding: bool = True
    # Whether an undeclared fallback fails a case. A profile declares them by operator, so they are
    # not judged where a call runs other kernels than its operator's, or none.
    judges_fallbacks: bool = True
    can_shrink: bool = True  # whether a reproducer's inputs can be made smaller
    can_shrink_crashes: bool = False  # whether a crash can be, with a new worker after each try
    # Whether a case needs most of the device's memory. On a small device it is unsupported.
    fills_device: bool = False
    ranks: int = 0  # how many processes run each case together, and so how many devices it needs
    takes_all_devices: bool = False  # whether it has more ranks if there are more devices
    swept_inputs: int = 0  # how many inputs a case must have tried in order to pass
    batching: Batching = Batching.BY_DTYPE
    batches: int = 1  # for Batching.BY_HASH
    cost: int = 1  # of a case, relative to other families'
    duration: Duration = Duration.USUAL
    slow_operators: frozenset[str] = frozenset()  # those that are slow in a SHORT family
    subject: str = ""  # if its cases' `op` is no operator, the one name that a certificate shows

    @property
    def may_postdate_skiplists(self) -> bool:
        """Whether a skip-list entry may have been written before the family existed."""
        return Version(self.since) > Version(_BASELINE_RELEASE)

    def world_size(self, devices: int) -> int:
        """Return how many ranks run a case on a host with that many devices."""
        return max(self.ranks, devices) if self.takes_all_devices else self.ranks


def _core(name: str, area: Area = Area.OPERATORS) -> Family:
    return Family(
        name,
        f"core.{name}",
        level="core",
        area=area,
        options=FOR_CHOSEN_OPERATORS,
        mixes_dtypes=False,
        batching=Batching.BY_PRECISION,
    )


def _of_calls(module: str, area: Area, level: str = "full") -> Family:
    """Describe a family of samples that is named as its module, and lists its own dtypes."""
    name = module.partition(".")[2]
    return Family(name, module, level=level, area=area, options=CheckOptions(), since="0.3.0")


def _of_scenarios(module: str, area: Area, level: str = "full") -> Family:
    return replace(_of_calls(module, area, level), can_inherit_defects=False, can_shrink=False)


def _from_opinfo(module: str, area: Area) -> Family:
    """Describe a family that makes its calls from OpInfo's samples."""
    options = CheckOptions(opinfo_dtypes=True)
    return replace(_of_calls(module, area), options=options, duration=Duration.SHORT)


def _of_altered_calls(family: Family) -> Family:
    """Adapt a family whose calls are invalid, or wrapped in a transform."""
    return replace(family, judges_fallbacks=False, can_shrink=False)


def _on_ranks(name: str, ranks: int) -> Family:
    """Describe the distributed checks at one world size. One batch keeps its ranks running."""
    family = _of_scenarios("distributed.collectives", Area.DISTRIBUTED)
    return replace(family, name=name, ranks=ranks, batching=Batching.ONE_BATCH, cost=4)


def _of_products(module: str) -> Family:
    """Describe a family whose operands' shapes depend on each other, and so cannot be shrunk."""
    return replace(_of_calls(module, Area.QUANTISED), can_shrink=False)


def _of_attention(module: str, cost: int) -> Family:
    """Describe a family whose every case builds kernels of its own."""
    return replace(_of_calls(module, Area.QUANTISED), batching=Batching.BY_CASE, cost=cost)


_SLOW_EVEN_WHEN_TINY = frozenset(
    {
        "nn.functional.scaled_dot_product_attention",
        "nn.functional.multi_head_attention_forward",
        "nn.functional.grid_sample",
        "grid_sampler_2d",
        "grid_sampler_3d",
        "quantile",
        "nanquantile",
        "linalg.eig",
        "linalg.eigvals",
    }
)

_GENERATED_PROGRAMS = Family(
    "programs",
    "compiler.generated",
    checks=("inference", "training", "autocast", "autocast_training"),
    area=Area.COMPILER,
    options=CheckOptions(),
    since="0.3.0",
    can_shrink=False,  # a program is shrunk as it runs, to match it with the known defects
    can_shrink_crashes=True,
    batching=Batching.BY_NUMBER,
    cost=8,
    subject="generated programs",
)

_NETWORKS = replace(
    _of_scenarios("models.networks", Area.MODELS),
    judges_fallbacks=False,
    batching=Batching.BY_CASE,
    cost=100,
    subject="whole networks",
)

_TABLE = [
    Family(
        "ground",
        "smoke.ground",
        level="smoke",
        area=Area.RUNTIME,
        since="0.3.0",
        can_inherit_defects=False,
        can_shrink=False,
        batching=Batching.ONE_BATCH,
        duration=Duration.FIRST,
    ),
    _of_calls("smoke.founding", Area.OPERATORS, "smoke"),
    _of_calls("smoke.everyday", Area.OPERATORS, "smoke"),
    _of_calls("smoke.updates", Area.TRAINING, "smoke"),
    _core("max_norm"),
    _core("welford"),
    _core("extremes"),
    _core("totals"),
    _core("arithmetic"),
    _core("optimizers", Area.TRAINING),
    Family("unary", "ops.unary"),
    Family("binary", "ops.binary"),
    Family("reductions", "ops.reductions"),
    Family("scans", "ops.scans"),
    Family("softmax", "ops.softmax"),
    Family("sorting", "ops.sorting", cost=8),
    Family("products", "ops.products"),
    Family("windows", "ops.conv_pool", cost=4),
    Family("attention", "ops.attention", cost=20),  # it builds a plan for each shape, even eagerly
    Family("indexing", "ops.indexing"),
    Family("foreach", "ops.foreach"),
    Family("programs", "ops.fusion", area=Area.COMPILER, cost=8),
    _GENERATED_PROGRAMS,
    replace(_GENERATED_PROGRAMS, name="more_programs", checks=(), level="exhaustive"),
    Family("sundry", "ops.fft_linalg_losses"),
    Family("draws", "ops.random_ops"),
    Family("opinfo", "ops.opinfo", duration=Duration.SHORT, slow_operators=_SLOW_EVEN_WHEN_TINY),
    Family(
        "meta",
        "compiler.meta",
        area=Area.COMPILER,
        since="0.3.0",
        can_shrink=False,
        duration=Duration.SHORT,
    ),
    Family(
        "lowerings",
        "compiler.lowerings",
        level="exhaustive",
        options=_FOR_LOWERINGS,
        since="0.3.0",
        batching=Batching.BY_HASH,
        batches=32,
    ),
    Family(
        "more_lowerings",
        "compiler.lowerings",
        level="exhaustive",
        options=_FOR_LOWERINGS,
        since="0.3.0",
        batching=Batching.BY_HASH,
        batches=32,
    ),
    _of_scenarios("runtime.generators", Area.RUNTIME, "smoke"),
    _of_scenarios("runtime.checkpoints", Area.RUNTIME, "smoke"),
    _of_scenarios("runtime.devices", Area.RUNTIME),
    _of_scenarios("runtime.streams", Area.RUNTIME),
    _of_scenarios("runtime.side_streams", Area.RUNTIME),
    _of_scenarios("runtime.memory", Area.RUNTIME),
    _of_scenarios("runtime.capture", Area.RUNTIME),
    _of_scenarios("runtime.randomness", Area.RUNTIME),
    _of_scenarios("runtime.saving", Area.RUNTIME),
    _of_scenarios("runtime.aliasing", Area.RUNTIME),
    replace(_of_scenarios("runtime.habits", Area.RUNTIME), is_binding=False),
    _of_scenarios("training.essentials", Area.TRAINING, "smoke"),
    _of_scenarios("training.autocast", Area.TRAINING),
    replace(_of_scenarios("training.autocast_lists", Area.TRAINING), is_binding=False),
    _of_scenarios("training.recomputation", Area.TRAINING),
    replace(_of_calls("training.modules", Area.TRAINING), can_shrink=False),
    replace(_of_calls("training.optim", Area.TRAINING), can_shrink=False),
    _of_altered_calls(_of_calls("errors.mistakes", Area.ERRORS, "smoke")),
    _of_altered_calls(_from_opinfo("errors.refusals", Area.ERRORS)),
    replace(_of_altered_calls(_from_opinfo("errors.invalid_calls", Area.ERRORS)), is_binding=False),
    _from_opinfo("ops.empties", Area.OPERATORS),
    _of_calls("ops.overloads", Area.OPERATORS),
    replace(_from_opinfo("ops.optional_dtypes", Area.OPERATORS), name="rare_dtypes"),
    replace(_from_opinfo("ops.optional_dtypes", Area.QUANTISED), name="small_floats"),
    _of_calls("quantised.casts", Area.QUANTISED),
    _of_altered_calls(replace(_of_calls("sparse.checks", Area.OPERATORS), name="sparse")),
    _of_altered_calls(_from_opinfo("training.derivatives", Area.TRAINING)),
    _on_ranks("one_rank", 1),
    _on_ranks("two_ranks", 2),
    _on_ranks("three_ranks", 3),
    replace(_on_ranks("all_ranks", 4), takes_all_devices=True),
    _of_products("quantised.integer_products"),
    _of_products("quantised.grouped_products"),
    _of_products("quantised.scaled_products"),
    _of_attention("quantised.attention_backends", cost=20),
    # Each try at shrinking would compile a kernel, which takes many seconds.
    replace(_of_attention("quantised.flex", cost=100), can_shrink=False),
    replace(_NETWORKS, name="first_networks", level="smoke"),
    _NETWORKS,
    Family(
        "sweeps",
        "exhaustive.every_float32",
        level="exhaustive",
        options=_FOR_FULL_SIZE,
        can_inherit_defects=False,
        swept_inputs=EVERY_FLOAT32,
        batching=Batching.BY_OPERATOR,
        duration=Duration.LONG,
    ),
    replace(
        _of_calls("quantised.every_float32", Area.QUANTISED, "exhaustive"),
        name="cast_sweeps",
        can_inherit_defects=False,
        swept_inputs=EVERY_FLOAT32,
        batching=Batching.BY_CASE,
        duration=Duration.LONG,
    ),
    Family(
        "huge",
        "exhaustive.large_tensors",
        level="exhaustive",
        options=_FOR_FULL_SIZE,
        can_inherit_defects=False,
        can_shrink=False,
        fills_device=True,
        batching=Batching.ONE_BATCH,
        cost=100,
        duration=Duration.LONG,
    ),
]
# The checks of the modules that a profile names. They run at every level, and belong to none.
CUSTOM = Family(
    "custom",
    module="",
    level="smoke",
    area=Area.CUSTOM,
    options=CheckOptions(eager_strides=True, round_first_length=True, batch_sliced_layout=True),
    since="0.3.0",
    can_inherit_defects=False,
    batching=Batching.BY_OPERATOR,
    duration=Duration.LONG,
)
FAMILIES = {family.name: family for family in _TABLE if not family.checks}
_BY_CHECK = {f"{family.name}.{check}": family for family in _TABLE for check in family.checks}

# A compiled case belongs to the compiler's area, unless its family is of one of these.
_AREAS_WITH_COMPILED_CASES = (Area.QUANTISED, Area.DISTRIBUTED, Area.MODELS, Area.CUSTOM)


def families_up_to(level: str) -> list[Family]:
    """List the families of that level and of the levels within it."""
    return [family for family in _TABLE if family.level in levels_within(level)]


def family_of(case: Case) -> Family:
    """Look up a case's family. An unknown one, from a later release's report, gets the defaults."""
    if case.family == CUSTOM.name:
        return CUSTOM
    return _BY_CHECK.get(case.check) or FAMILIES.get(case.family) or Family(case.family, module="")


def is_custom(case_id: str) -> bool:
    """Say whether the id is that of a case of a vendor's own checks."""
    return case_id.startswith(f"{CUSTOM.name}::")


def level_of(case: Case) -> str:
    """Give the lowest level that has the case."""
    return family_of(case).level


def area_of(case: Case) -> Area:
    """Give the area of the certificate that the case counts towards."""
    area = family_of(case).area
    if case.mode.is_compiled and area not in _AREAS_WITH_COMPILED_CASES:
        return Area.COMPILER
    return area


def subject_of(case: Case) -> str:
    """Name the row of a certificate that the case counts towards. That is mostly its operator."""
    return family_of(case).subject or case.op


def batch_of(case: Case) -> str:
    """Name the batch of cases that go to one worker together with this one."""
    family = family_of(case)
    batching = family.batching
    if batching is Batching.ONE_BATCH:
        return case.family
    if batching is Batching.BY_CASE:
        return case.id
    if batching is Batching.BY_PRECISION:
        part = _precision(case.dtype)
    elif batching is Batching.BY_DTYPE and case.mode.is_compiled:
        part = case.dtype
    elif batching is Batching.BY_HASH:
        part = f"{case.dtype}-{zlib.crc32(case.op.encode()) % family.batches}"
    elif batching is Batching.BY_NUMBER:
        number = int(case.op.rpartition("_")[2])
        part = f"{case.check}-{case.dtype}-{number // PROGRAMS_IN_A_GRAPH}"
    else:
        part = case.op
    return f"{case.setting}-{case.family}-{part}"


def _precision(dtype: str) -> str:
    if dtype not in FLOAT_NAMES:
        return "integer"
    return "narrow" if dtype in ("float16", "bfloat16") else "wide"
