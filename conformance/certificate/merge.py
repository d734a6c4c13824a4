"""Joins the shards of a run into the report that one run would have written."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from conformance.certificate.directory import ReportDirectory
from conformance.certificate.journal import RESULTS, read_journal
from conformance.certificate.model import Certificate
from conformance.certificate.privacy import Scrubber
from conformance.certificate.scripts import read_scripts
from conformance.config.errors import ConfigError
from conformance.model import Result, Run, Status

IN_WORDS = {
    "profile_digest": "the profile's settings",
    "required": "the list of cases",
    "left_out": "what is left out",
}


def require_alike(first: Run, second: Run, refusal: str) -> None:
    if first.level != second.level:
        levels = f"{first.level!r:.40} and {second.level!r:.40}"
        raise ConfigError(f"{refusal}: the runs are of different levels ({levels})")
    first, second = map(Scrubber().run, (first, second))  # one may come from a report
    differences = [
        IN_WORDS.get(name) or f"{name} ({one!r} and {other!r})"
        for name, (one, other) in first.differences(second).items()
    ]
    if differences:
        raise ConfigError(f"{refusal}: the runs differ in {', '.join(differences)}")


def merge(shards: Sequence[Path], out: Path) -> tuple[Certificate, list[Result]]:
    """A shard that left no results is passed over, and shows as cases that did not run."""
    shards = [shard for shard in shards if (shard / RESULTS).exists()] or shards
    journals = [read_journal(shard) for shard in shards]
    results: dict[str, tuple[Result, Path]] = {}
    scripts: dict[str | None, str] = {}
    for shard, (run, found) in zip(shards, journals, strict=True):
        if shard.resolve() == out.resolve():
            raise ConfigError(f"{out} is one of the shards; merge into another directory")
        require_alike(journals[0][0], run, f"cannot merge {shards[0]} with {shard}")
        scripts.update(read_scripts(shard, found))
        for result in found:
            earlier, source = results.setdefault(result.id, (result, shard))
            # A second run may settle what was unknown, but cannot paper over a failure.
            if len({earlier.status, result.status} - {Status.ERROR}) > 1:
                raise ConfigError(
                    f"cannot merge {source} with {shard}: "
                    f"{result.id} is {earlier.status} in one and {result.status} in the other"
                )
            if result.flaky or earlier.status is Status.ERROR:
                results[result.id] = result, shard
    started = min(run.started for run, _ in journals)
    whole = journals[0][0].model_copy(update={"shard": None, "started": started})
    merged = sorted((result for result, _ in results.values()), key=lambda result: result.id)
    with closing(ReportDirectory(out)) as directory:
        directory.open()
        merged = [directory.link(result, scripts.get(result.repro)) for result in merged]
        directory.begin(whole, merged)
        return directory.finish(whole, merged), merged
