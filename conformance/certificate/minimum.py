"""Records the cases outside the core level that a release requires, whatever torch is installed.

The higher levels are built from torch's OpInfo database, which a backend's import can prune and a
nightly can change. The minimum is the set of cases that every supported torch gives.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import cache

from packaging.version import Version
from pydantic import Field

from conformance.certificate.release import RELEASES, Block, blocks, laid_out
from conformance.certificate.text import short_list
from conformance.config.families import level_of
from conformance.model import Case, Record, Run, levels_within

MINIMUMS = RELEASES / "minimum"
# The database lists dtypes for these, and any other device type has the CPU's.
DEVICE_TYPES = ("cpu", "cuda", "xpu", "mps")


class Minimum(Record):
    """The contents of one file in releases/minimum/."""

    torch: list[str] = Field(description="The releases of torch that each give all of these cases.")
    variants: dict[str, list[str]] = Field(
        {}, description="The OpInfo variants that must be tested, for operators with several."
    )
    everywhere: list[Block]
    further: dict[str, list[Block]] = Field(
        {}, description="The further cases of each device type."
    )


@cache
def load_minimum(kit: str) -> Minimum:
    """Read a release's minimum. That of a release with only the core level is empty."""
    # The name comes from a report, so it is compared and never made into a path.
    for path in MINIMUMS.glob("*.json"):
        if path.stem == kit:
            return Minimum.model_validate_json(path.read_bytes())
    return Minimum(torch=[], everywhere=[])


def minimum_cases(kit: str, level: str, device_type: str) -> list[Case]:
    """Return the level's cases, other than the core level's, that the release always requires."""
    higher = {*levels_within(level)} - {"core"}
    if not higher:
        return []
    minimum = load_minimum(kit)
    further = minimum.further.get(device_type if device_type in DEVICE_TYPES else "cpu", [])
    wanted = (block for block in (*minimum.everywhere, *further) if _level_of(block) in higher)
    return [case for block in wanted for case in block.cases]


def _level_of(block: Block) -> str:
    return level_of(Case(block.check, block.ops[0], block.dtypes[0], block.modes[0]))


def unlisted(run: Run) -> list[Case]:
    """Return the cases of the release's minimum that the run's own list lacks."""
    listed = set(run.required)
    least = minimum_cases(run.kit, run.level, run.environment.device_type)
    return [case for case in least if case.id not in listed]


def in_brief(cases: Collection[Case]) -> str:
    """Name the operators of some cases, and the first few of their ids."""
    ops = [op for op, _ in Counter(case.op for case in cases).most_common()]
    return f"of {short_list(ops)}: {short_list(sorted(case.id for case in cases))}"


def minimum_record(
    torches: Iterable[str], cases: Mapping[str, set[Case]], variants: set[tuple[str, str]]
) -> str:
    """Return the text of a minimum's file.

    `cases` is keyed by device type, and `variants` has pairs of an operator and an OpInfo variant.
    """
    by_operator = defaultdict(list)
    for name, variant in sorted(variants):
        by_operator[name].append(variant)
    everywhere = set.intersection(*cases.values())
    minimum = Minimum(
        torch=sorted(torches, key=Version),
        variants={name: found for name, found in by_operator.items() if len(found) > 1},
        everywhere=blocks(everywhere),
        further={kind: blocks(own - everywhere) for kind, own in cases.items()},
    )
    return f"{laid_out(minimum.plain())}\n"
