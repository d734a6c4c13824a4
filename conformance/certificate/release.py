"""Records what each release of the kit required and waived, so that later ones can verify it."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import Field

from conformance import __version__
from conformance.config.defects import Defect, defects
from conformance.config.document import Section
from conformance.config.errors import ConfigError
from conformance.config.profile import Profile, load_profile
from conformance.config.shipped import shipped
from conformance.config.skiplist import Entry, LocatedDefect, read_listed_defects, read_skiplist
from conformance.model import Case, Mode, Record, Run

RELEASES = Path(__file__).with_name("releases")
# These wrote no checksum on a report's first line, and could pass a case without judging a call.
BEFORE_0_3 = ("0.1.0", "0.2.0")

# The keys of a profile that decide which cases run.
_DECISIVE = {"schema_version", "name", "device_type", "configurations", "unsupported", "compile"}
# The keys of a defect that `verify` compares a result's evidence with.
_EVIDENCE = {"name", "reason", "spoils_reference", "scope", "wrong", "rtol", "raises"}


class Block(Record):
    """The cases of one check: each of these operators, in each dtype and each mode."""

    check: str
    ops: list[str]
    dtypes: list[str]
    modes: list[Mode]

    @property
    def cases(self) -> list[Case]:
        return [Case(self.check, *rest) for rest in product(self.ops, self.dtypes, self.modes)]


class ShippedProfile(Record):
    digest: str
    waivers: list[str] = Field(description="The names of its skip-lists, other than common.")
    settings: Profile


class Release(Record):
    """The contents of one file in releases/."""

    levels: list[str]
    core: list[Block]
    profiles: list[ShippedProfile]
    waivers: dict[str, list[Entry]] = Field(description="By the name of the skip-list.")
    defects: list[Defect] = []
    nondeterministic: dict[str, list[LocatedDefect]] = Field(
        {}, description="The defects listed by device and version, by skip-list."
    )

    @property
    def cases(self) -> list[Case]:
        return [case for block in self.core for case in block.cases]

    def profile_of(self, run: Run) -> ShippedProfile | None:
        """Return the shipped profile that the run used, or None if it used a vendor's own.

        Profiles are matched by digest, so the name does not matter.
        """
        return next((p for p in self.profiles if p.digest == run.profile_digest), None)

    def waivers_for(self, run: Run) -> dict[str, list[Entry]]:
        """Give the entries that hold for the run's profile, by the name of their file."""
        return {f"{name}.yaml": self.waivers.get(name, []) for name in self._skiplists_for(run)}

    def nondeterministic_for(self, run: Run) -> set[str]:
        """Name the defects that are listed for the run's device and version, with no witness."""
        listed = (
            each
            for name in self._skiplists_for(run)
            for each in self.nondeterministic.get(name, ())
        )
        return {each.name for each in listed if each.when.hold(run.environment)}

    def _skiplists_for(self, run: Run) -> set[str]:
        """Name the shipped skip-lists that the run may have used.

        A vendor's own profile may extend any shipped one of its device type.
        """
        known = self.profile_of(run)
        names = {"common"}
        for profile in [known] if known else self.profiles:
            if profile.settings.device_type == run.environment.device_type:
                names.update(profile.waivers)
        return names


def load_release(version: str) -> Release:
    records = {path.stem: path for path in sorted(RELEASES.glob("*.json"))}
    if version not in records:
        raise ConfigError(
            f"the report is from release {version!r:.60} of the kit, and this one knows only "
            f"{', '.join(records)}; upgrade torch-conformance"
        )
    return Release.model_validate_json(records[version].read_bytes())


def release_record(core: Iterable[Case], levels: Sequence[str]) -> tuple[Path, str]:
    """Return the path of the current release's record, and the text that it should have."""
    profiles = [load_profile(name) for name in shipped("device_profiles")]
    record = {
        "levels": levels,
        "core": [block.plain() for block in blocks(core)],
        "profiles": [
            {"digest": p.digest, "waivers": p.waivers, "settings": _brief(p, _DECISIVE)}
            for p in profiles
        ],
        "waivers": {
            name: [_brief(listed.entry) for listed in read_skiplist(path, waiver=True)]
            for name, path in shipped("skiplists").items()
        },
        "defects": [_brief(defect, _EVIDENCE) for defect in defects().values()],
        "nondeterministic": {
            name: [*map(_brief, read_listed_defects(name))] for name in shipped("skiplists")
        },
    }
    return RELEASES / f"{__version__}.json", f"{laid_out(record)}\n"


def blocks(cases: Iterable[Case]) -> list[Block]:
    """Compress cases into blocks, by merging over modes, then dtypes, then operators."""
    rows: list[tuple[Any, ...]] = sorted((c.check, c.op, c.dtype, c.mode) for c in cases)
    for position in (3, 2, 1):
        folded = defaultdict(list)
        for row in rows:
            folded[row[:position], row[position + 1 :]].append(row[position])
        rows = [(*before, tuple(values), *after) for (before, after), values in folded.items()]
    return [Block.model_validate(dict(zip(Block.model_fields, row, strict=True))) for row in rows]


def _brief(section: Section, keys: set[str] | None = None) -> dict[str, Any]:
    return section.model_dump(mode="json", by_alias=True, include=keys, exclude_defaults=True)


def laid_out(value: Any, indent: str = "") -> str:
    """Format JSON with a line for each block, profile and waiver, so that diffs are readable."""
    inner = f"{indent}  "
    if isinstance(value, dict):
        lines = [f"{inner}{json.dumps(k)}: {laid_out(v, inner)}" for k, v in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if value and isinstance(value[0], dict):
        return "[\n" + ",\n".join(f"{inner}{json.dumps(item)}" for item in value) + f"\n{indent}]"
    return json.dumps(value)
