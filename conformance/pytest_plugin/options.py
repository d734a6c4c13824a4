"""Reads the command-line options into settings, and rejects invalid values."""

from __future__ import annotations

import re
from pathlib import Path

import pytest

from conformance.checks.levels import parse_level
from conformance.config.errors import ConfigError
from conformance.config.profile import load_profile
from conformance.config.settings import DEFAULT_TIMEOUT, RunSettings, WorkerSettings, parse_seconds
from conformance.config.skiplist import listed_defects_for, read_skiplist, read_waivers
from conformance.runner.autodetect import parse_device, shipped_profile

_DEFAULT_SHRINK_TIME = 120.0
_DEFAULT_PROGRESS = 30.0


def read_worker_settings(config: pytest.Config) -> WorkerSettings:
    """Read the options that a worker needs: the device, its profile and the level."""
    option = config.option
    name, index = parse_device(option.conformance_device)
    profile_file = option.conformance_profile
    profile = (
        load_profile(name, _path(config, profile_file)) if profile_file else shipped_profile(name)
    )
    in_process = is_debugging(config) or getattr(option, "numprocesses", None) == 0
    return WorkerSettings(
        profile=profile,
        folder=profile.folder,
        index=index,
        supervised=not in_process,
        counts_kernels=option.conformance_kernels,
        level=parse_level(option.conformance_level or "core"),
    )


def names_signature_files(config: pytest.Config) -> bool:
    """Return whether the arguments are files of signatures. It is an error if only some are."""
    given = config.args if config.args_source is pytest.Config.ArgsSource.ARGS else []
    are_files = {arg.partition("::")[0].lower().endswith(".json") for arg in given}
    if len(are_files) > 1:
        raise ConfigError("a file of signatures is a suite of its own; run other tests separately")
    return are_files == {True}


def is_debugging(config: pytest.Config) -> bool:
    return bool(config.getoption("usepdb", False) or config.getoption("trace", False))


def read_options(config: pytest.Config) -> RunSettings:
    """Read all the options of a run, and load the skip-lists that they name."""
    option = config.option
    worker = read_worker_settings(config)
    entries = [] if option.conformance_no_skiplist else read_waivers(worker.profile)
    for name in option.conformance_skiplist or ():
        entries += read_skiplist(_path(config, name))
    if option.conformance_only_skipped and not option.conformance_skiplist:
        raise ConfigError("--conformance-only-skipped needs a --conformance-skiplist")
    return RunSettings(
        worker=worker,
        out=_path(config, option.conformance_out or "conformance-report"),
        entries=entries,
        waivers=not option.conformance_no_skiplist,
        nondeterministic=listed_defects_for(worker.profile),
        exact=option.conformance_exact,
        timeout=_timeout(option.conformance_timeout),
        shrink_time=_seconds_or_zero(
            "shrink-time", option.conformance_shrink_time, _DEFAULT_SHRINK_TIME
        ),
        shard=_shard(option.conformance_shard),
        resume=option.conformance_resume,
        runs_suite=not (option.conformance_no_suite or option.conformance_only_skipped),
        supervises_all=option.conformance_supervise,
        only_skipped=option.conformance_only_skipped,
    )


def read_progress_interval(config: pytest.Config) -> float:
    """Read the seconds between two lines of progress. With 0, no progress is shown."""
    return _seconds_or_zero("progress", config.option.conformance_progress, _DEFAULT_PROGRESS)


def _path(config: pytest.Config, name: str) -> Path:
    return config.invocation_params.dir / Path(name).expanduser()


def _timeout(text: str | None) -> float:
    return DEFAULT_TIMEOUT if text is None else parse_seconds("--conformance-timeout", text)


def _seconds_or_zero(name: str, text: str | None, default: float) -> float:
    if text is not None and not re.fullmatch(r"\d{1,9}(\.\d*)?", text):
        raise ConfigError(f"--conformance-{name} takes a number of seconds, not {text!r}")
    return default if text is None else float(text)


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if match is None or not 1 <= int(match[1]) <= int(match[2]):
        raise ConfigError(f"--conformance-shard takes I/N with I from 1 to N, not {text!r}")
    return int(match[1]), int(match[2])
