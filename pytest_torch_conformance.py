"""The entry point that pytest loads in every project. It only adds the command-line options.

It lies outside the package because a project may have a `conformance` package of its own.
"""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

_DEVICE: dict[str, Any] = {"dest": "conformance_device", "metavar": "NAME[:INDEX]"}
_OPTIONS: dict[str, dict[str, Any]] = {
    "device": _DEVICE | {"help": "run the suite on this device; --device does the same"},
    "profile": {"metavar": "FILE", "help": "your own profile, whose name --device gives"},
    "skiplist": {"metavar": "FILE", "action": "append", "help": "your own skip-list; repeatable"},
    "no-skiplist": {"action": "store_true", "help": "fail on stock PyTorch's defects too"},
    "exact": {"action": "store_true", "help": "accept no deviation from the documentation"},
    "level": {"metavar": "LEVEL", "help": "smoke, core (the default), full or exhaustive"},
    "out": {"metavar": "DIR", "help": "the report directory (default: conformance-report)"},
    "timeout": {"metavar": "SECONDS", "help": "the time limit for one case (default: 300)"},
    "shrink-time": {
        "metavar": "SECONDS",
        "help": "for reproducers, and again for causes (default: 120)",
    },
    "progress": {
        "metavar": "SECONDS",
        "help": "between lines of progress; 0 for none (default: 30)",
    },
    "kernels": {"action": "store_true", "help": "record the overloads that eager calls reach"},
    "shard": {"metavar": "I/N", "help": "run the I-th of N shards, counted from 1"},
    "resume": {"action": "store_true", "help": "run only what the report directory lacks"},
    "no-suite": {"action": "store_true", "help": "run only the files of tests that are given"},
    "supervise": {"action": "store_true", "help": "run every given file in a supervised worker"},
    "only-skipped": {"action": "store_true", "help": "run the files' tests that skip-lists skip"},
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("conformance", "torch-conformance")
    for name, settings in _OPTIONS.items():
        group.addoption(f"--conformance-{name}", **settings)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None]:
    """Claim --device only if it was given, and no plugin or conftest has defined it."""
    if _only_workers_need_conftests(early_config, parser, args):
        early_config.known_args_namespace.noconftest = True
    yield
    if any(arg.partition("=")[0] == "--device" for arg in args):
        _, unknown = parser.parse_known_and_unknown_args(args)
        if any(arg.partition("=")[0] == "--device" for arg in unknown):
            parser.getgroup("conformance").addoption("--device", **_DEVICE)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    """Load the kit early, before pytest-xdist asks its plugins what `-n auto` means."""
    _load_if_asked(config)
    return (yield)


def _only_workers_need_conftests(
    config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> bool:
    """Say whether the kit is given only device-generic files, under PyTorch's own conftest.

    That conftest imports torch and its test framework. In a process that runs no test, this would
    cost seconds, and might open the device before the profile is applied.
    """
    is_asked = any(arg.partition("=")[0] in ("--device", "--conformance-device") for arg in args)
    if not is_asked or config.pluginmanager.has_plugin("conformance-file-session"):
        return False
    known, unknown = parser.parse_known_and_unknown_args(args)
    device = args[args.index("--device") + 1 :][:1] if "--device" in args else []
    is_ours = known.conformance_device or unknown
    if not is_ours or any(arg.partition("=")[0] not in ("--device", *device) for arg in unknown):
        return False  # another plugin owns --device, or the conftest may have to define an option
    names = [name.partition("::")[0] for name in known.file_or_dir if [name] != device]
    files = [config.invocation_params.dir / name for name in names]
    above = {folder / "conftest.py" for file in files for folder in file.resolve().parents}
    conftests = [conftest.read_bytes() for conftest in above if conftest.is_file()]
    return (
        bool(conftests)
        and all(b"parse_cmd_line_args" in text and b"--device" not in text for text in conftests)
        and all(f.is_file() and b"instantiate_device_type_tests(" in f.read_bytes() for f in files)
    )


def _load_if_asked(config: pytest.Config) -> None:
    if config.option.conformance_device is not None:
        _import_the_kit()
        config.pluginmanager.import_plugin("conformance.plugin")
        return
    for name in _OPTIONS:
        if config.getoption(f"--conformance-{name}"):
            raise pytest.UsageError(
                f"--conformance-{name} needs --device=NAME "
                "(or --conformance-device=NAME, where another plugin owns --device)"
            )


def _import_the_kit() -> None:
    """Make `conformance` the package beside this file, whatever else has that name."""
    ours = Path(__file__).resolve().with_name("conformance") / "__init__.py"
    loaded = getattr(sys.modules.get("conformance"), "__file__", None)
    if loaded and Path(loaded).resolve() == ours:
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == "conformance"]:
        del sys.modules[name]
    spec = importlib.util.spec_from_file_location("conformance", ours)
    assert spec is not None
    assert spec.loader is not None
    sys.modules["conformance"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["conformance"])
