"""Print the `fallbacks` of a profile, given the vendor's list of kernels for each release.

    python -m tools.fallbacks 2.13=old/XPUFallback.template 2.14=new/XPUFallback.cpp

A list is Intel's XPUFallback.cpp or .template, PyTorch's MPSFallback.mm, a torch-npu wheel's
npu_native_functions_by_codegen.yaml, or a .txt file of the overloads that run on the CPU.
"""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from packaging.version import Version

from tools.fallbacks.backends import Backend, read_backend
from tools.fallbacks.rules import rules
from tools.fallbacks.trace import trace


def _release(argument: str) -> tuple[str, Backend]:
    release, separator, path = argument.partition("=")
    try:
        if not separator:
            raise ValueError("expected RELEASE=PATH")
        Version(release)
        return release, read_backend(Path(path))
    except (ValueError, OSError) as error:
        raise argparse.ArgumentTypeError(f"{argument}: {error}") from None


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m tools.fallbacks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    option = parser.add_argument
    option("lists", nargs="+", type=_release, metavar="RELEASE=PATH")
    option("--package", default="torch", help="whose releases they are: torch, or one of `details`")
    option("--reason", default="The backend runs a kernel that it calls on the CPU.")
    option("--level", default="full", choices=("core", "full"))
    option("--op", action="append", help="trace only these operators; takes a glob")
    option("--cache", type=Path, default=Path(".trace_cache"), help="where the trace is kept")
    options = parser.parse_args(arguments)
    traced = trace(options.level, options.op or ["*"], options.cache)
    if not traced:
        parser.error(f"the {options.level} level has no operator {' or '.join(options.op)}")
    print(rules(traced, dict(options.lists), options.package, options.reason))


if __name__ == "__main__":
    os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler logs each start and stop
    main()
