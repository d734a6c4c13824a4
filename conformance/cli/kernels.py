"""Formats the output of `conformance list kernels`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from conformance.certificate.journal import read_journal
from conformance.config.errors import ConfigError
from conformance.devices.launch import load_no_extensions

_FLAG = "--conformance-kernels"


def lines(report: Path | None) -> Iterator[str]:
    """Yield a line for each overload with a kernel on CUDA, and then their counts."""
    largest = _reached(report) if report else {}
    load_no_extensions()
    from conformance.opinfo import overloads

    kernels, counts = overloads.with_cuda_kernels(), Counter[str]()
    width = max(map(len, kernels))
    for name, callers in sorted(kernels.items()):
        if sizes := [largest[caller] for caller in callers if caller in largest]:
            state, detail = "reached", f"with up to {max(sizes):,} elements"
        elif detail := overloads.why_left_out(name):
            state = "left out"
        else:
            state = "not reached" if report else "to be reached"
        counts[state] += 1
        yield f"{name:{width}}  {state:13}  {detail}".rstrip()
    shares = (f"{n} {state} ({n / len(kernels):.1%})" for state, n in sorted(counts.items()))
    yield ""
    yield f"Of {len(kernels)} overloads with a kernel of their own on CUDA: {', '.join(shares)}."
    if not report:
        yield f"To see what a run reaches, give it {_FLAG}, and name its directory with --report."


def _reached(report: Path) -> dict[str, int]:
    _, results = read_journal(report)
    largest: dict[str, int] = {}
    for name, size in (pair for result in results for pair in result.kernels.items()):
        largest[name] = max(size, largest.get(name, 0))
    if not largest:
        raise ConfigError(f"{report} lists no kernels; run its eager cases with {_FLAG}")
    return largest
