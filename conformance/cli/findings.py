"""Writes docs/findings.md from the known defects."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator, Sequence

from conformance.config.defects import Defect, defect_lists

_WIDTH = 110
_INTRODUCTION = """\
# Defects of stock PyTorch

<!-- Generated from skiplists/defects/ by `python -m conformance.cli.regenerate`. -->

The suite finds these in PyTorch itself. Each is [waived](known-defects.md), so it shows
on the certificate as an exception and does not fail a run. `--conformance-no-skiplist` makes them
fail. The exceptions are a few that spoil or crash the CPU's reference, whose calls are left out.

Each script is the defect's witness. It needs only `torch`, and `F` for `torch.nn.functional`, with
the device under test as the default one. `python benchmarks/findings.py DEVICE` runs them, and says
which are live. Where no version is given, "the CPU" is x86-64 with torch 2.13, and "CUDA" an H100
or an H200 with 2.11.

Departures that PyTorch makes on purpose, such as `renorm`'s epsilon, are
[conventions](profiles.md#conventions) and not listed here."""


def findings_page() -> str:
    blocks = [_INTRODUCTION]
    for each in defect_lists():
        blocks.append(f"## {each.title}")
        blocks.extend(block for defect in each.defects for block in _section(defect))
    return "\n\n".join(blocks) + "\n"


def _section(defect: Defect) -> Iterator[str]:
    sentences = [
        re.sub(r"(?<!\w)_(?=\w)|(?<=\w)_(?!\w)|\*", r"\\\g<0>", defect.reason),
        defect.notes,
        f"Seen on {defect.seen}.",
        _link(defect.issue) if defect.issue else "",
    ]
    if defect.wrong:
        stock = f"stock PyTorch gives {_listed(defect.wrong)}"
    elif defect.raises:
        stock = f"stock PyTorch raises {defect.raises}"
    else:
        stock = "stock PyTorch has no repeatable answer"
    yield f"### {defect.name}"
    text = " ".join(filter(None, sentences))
    yield textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
    yield f"```python\n{defect.witness}\n# right: {_listed(defect.right)}\n# {stock}\n```"


def _listed(values: Sequence[str]) -> str:
    return ", ".join(values)


def _link(address: str) -> str:
    *_, project, _, number = address.split("/")
    return f"[{project}#{number}]({address})"
