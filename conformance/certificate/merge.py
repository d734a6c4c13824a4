"""Joins the shards of a run into the report that one run would have written."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from conformance.certificate.directory import ReportDirectory
from conformance.certificate.journal import RESULTS, read_unedited
from conformance.certificate.minimum import in_brief, unlisted
from conformance.certificate.model import Certificate
from conformance.certificate.privacy import Scrubber
from conformance.certificate.release import BEFORE_0_3
from conformance.certificate.rendering.render import CERTIFICATE
from conformance.certificate.scripts import read_scripts
from conformance.certificate.supervised.changes import merged_tests
from conformance.certificate.supervised.results import read_unedited_tests
from conformance.certificate.text import one_line
from conformance.certificate.verdict import cases
from conformance.certificate.verify import misstated_facts
from conformance.config.errors import ConfigError
from conformance.model import Result, Run, Status

IN_WORDS = {
    "profile_digest": "the profile's settings",
    "required": "the list of cases",
    "custom": "the list of custom cases",
    "left_out": "what is left out",
}


def require_alike(first: Run, second: Run, refusal: str) -> None:
    """Raise a ConfigError that starts with `refusal` if the runs' settings or cases differ."""
    if first.level != second.level:
        levels = f"{first.level!r:.40} and {second.level!r:.40}"
        raise ConfigError(f"{refusal}: the runs are of different levels ({levels})")
    first, second = map(Scrubber().run, (first, second))  # a stored run is already scrubbed
    differences = [
        IN_WORDS.get(name) or f"{name} ({one!r} and {other!r})"
        for name, (one, other) in first.differences(second).items()
    ]
    if differences:
        raise ConfigError(f"{refusal}: the runs differ in {', '.join(differences)}")


def _read_shard(shard: Path) -> tuple[Run, Sequence[Result]]:
    run, results = read_unedited(shard, "merge")
    # An old first line has no checksum, but a shard that finished repeats it in its certificate.
    can_compare = run.kit in BEFORE_0_3 and (shard / CERTIFICATE).exists()
    if can_compare and (difference := next(misstated_facts(shard, run), None)):
        raise ConfigError(f"cannot merge {shard}, which was edited: {one_line(difference)}")
    return run, results


def _is_settled(result: Result) -> bool:
    return result.status is not Status.ERROR and not result.provisional


def _outcome(result: Result) -> str:
    return f"a waived {result.status}" if result.waived else str(result.status)


def merge(shards: Sequence[Path], out: Path) -> tuple[Certificate, list[Result]]:
    """Merge the shards' reports into `out`, and return its certificate and results.

    A shard that left no results is ignored, and its cases count as not run.
    """
    shards = [shard for shard in shards if (shard / RESULTS).exists()] or shards
    journals = [_read_shard(shard) for shard in shards]
    results: dict[str, tuple[Result, Path]] = {}
    scripts: dict[str | None, str] = {}
    for shard, (run, found) in zip(shards, journals, strict=True):
        if shard.resolve() == out.resolve():
            raise ConfigError(f"{out} is one of the shards; merge into another directory")
        require_alike(journals[0][0], run, f"cannot merge {shards[0]} with {shard}")
        scripts.update(read_scripts(shard, found))
        for result in found:
            earlier, source = results.setdefault(result.id, (result, shard))
            # A second result may replace an error or a provisional one, but cannot hide a failure.
            settled = {_outcome(each) for each in (earlier, result) if _is_settled(each)}
            if len(settled) > 1:
                raise ConfigError(
                    f"cannot merge {source} with {shard}: {result.id} is "
                    f"{_outcome(earlier)} in one and {_outcome(result)} in the other"
                )
            if result.flaky or not (_is_settled(earlier) or result.status is Status.ERROR):
                results[result.id] = result, shard
    if lacking := unlisted(first := journals[0][0]):
        raise ConfigError(
            f"cannot merge {shards[0]}: its list lacks {cases(len(lacking))} that release "
            f"{first.kit} requires at the {first.level} level, {in_brief(lacking)}"
        )
    tests = merged_tests(
        {
            shard: read_unedited_tests(shard, run, "merge")
            for shard, (run, _) in zip(shards, journals, strict=True)
        }
    )
    started = min(run.started for run, _ in journals)
    # The host with the fewest devices accounts for the cases that had too few.
    devices = min((run.environment.devices for run, _ in journals), key=lambda count: count or 0)
    environment = first.environment.model_copy(update={"devices": devices})
    whole = first.model_copy(update={"shard": None, "started": started, "environment": environment})
    merged = sorted((result for result, _ in results.values()), key=lambda result: result.id)
    with closing(ReportDirectory(out)) as directory:
        directory.open()
        merged = [directory.link(result, scripts.get(result.repro)) for result in merged]
        directory.begin(whole, merged, tests)
        return directory.finish(whole, merged, tests), merged
