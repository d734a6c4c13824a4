"""The table of check families, with what can be known of each without importing torch.

The pytest plugin schedules cases, the runner supervises them, and `verify` audits them from this
table alone.
"""

from __future__ import annotations

from dataclasses import replace

from conformance.config.family import (
    FOR_CHOSEN_OPERATORS,
    Batching,
    CheckOptions,
    Duration,
    Family,
)
from conformance.model import EVERY_FLOAT32, Area, Case, levels_within

_FOR_LOWERINGS = CheckOptions(opinfo_dtypes=True)
_FOR_FULL_SIZE = CheckOptions(
    opinfo_dtypes=True, eager_strides=True, round_first_length=True, batch_sliced_layout=True
)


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
    return replace(_of_calls(module, area), options=CheckOptions(opinfo_dtypes=True))


def _of_altered_calls(family: Family) -> Family:
    """Adapt a family whose calls are invalid, or wrapped in a transform."""
    return replace(family, judges_fallbacks=False, can_shrink=False)


def _only_recorded(family: Family, batches: int = 1) -> Family:
    """Adapt a family that decides nothing. It has few batches, since each may start a process."""
    return replace(family, is_binding=False, batching=Batching.BY_HASH, batches=batches)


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
    replace(_core("max_norm"), cost=2),
    _core("welford"),
    _core("extremes"),
    _core("totals"),
    _core("arithmetic"),
    replace(_core("optimizers", Area.TRAINING), cost=3),
    Family("unary", "ops.unary"),
    Family("binary", "ops.binary"),
    Family("reductions", "ops.reductions"),
    Family("scans", "ops.scans"),
    Family("softmax", "ops.softmax"),
    Family("sorting", "ops.sorting", cost=8),
    Family("products", "ops.products"),
    Family("windows", "ops.conv_pool", cost=4),
    # It builds a plan for each shape, even eagerly.
    Family("attention", "ops.attention", cost=20, duration=Duration.LONG),
    Family("indexing", "ops.indexing"),
    Family("foreach", "ops.foreach"),
    Family("programs", "ops.fusion", area=Area.COMPILER, cost=8),
    _GENERATED_PROGRAMS,
    replace(_GENERATED_PROGRAMS, name="more_programs", checks=(), level="exhaustive"),
    Family("sundry", "ops.fft_linalg_losses"),
    Family("draws", "ops.random_ops"),
    Family("opinfo", "ops.opinfo"),
    Family(
        "meta",
        "compiler.meta",
        area=Area.COMPILER,
        since="0.3.0",
        can_shrink=False,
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
    _only_recorded(_of_scenarios("runtime.habits", Area.RUNTIME)),
    _of_scenarios("training.essentials", Area.TRAINING, "smoke"),
    _of_scenarios("training.autocast", Area.TRAINING),
    _only_recorded(_of_scenarios("training.autocast_lists", Area.TRAINING)),
    _of_scenarios("training.recomputation", Area.TRAINING),
    replace(_of_calls("training.modules", Area.TRAINING), can_shrink=False),
    replace(_of_calls("training.optim", Area.TRAINING), can_shrink=False),
    _of_altered_calls(_of_calls("errors.mistakes", Area.ERRORS, "smoke")),
    _of_altered_calls(_from_opinfo("errors.refusals", Area.ERRORS)),
    _only_recorded(_of_altered_calls(_from_opinfo("errors.invalid_calls", Area.ERRORS)), batches=4),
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
