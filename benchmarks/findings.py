"""Runs the scripts of docs/findings.md, and says which defects are live in the installed torch.

    python benchmarks/findings.py [DEVICE] [WORD...]

Words choose the findings by their titles. Each script gets a process, since some of them crash.
"""

import multiprocessing
import os
import re
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch

FINDINGS = Path(__file__).parents[1] / "docs" / "findings.md"


def scripts(device: str) -> Iterator[tuple[str, str]]:
    for section in re.split(r"(?m)^## ", FINDINGS.read_text(encoding="utf-8"))[1:]:
        if section.lower().startswith(("every device", device)):
            for finding in re.split(r"(?m)^### ", section)[1:]:
                title = finding.partition("\n")[0]
                yield from (
                    (title, code) for code in re.findall(r"(?s)```python\n(.*?)```", finding)
                )


def run(title: str, code: str, device: str) -> None:
    warnings.simplefilter("ignore")
    if device != "cpu":
        torch.set_default_device(device)
    try:
        exec(code, {"torch": torch, "F": torch.nn.functional, "__name__": "__main__"})
    except ImportError as error:
        print(f"not run {title}: {error}", flush=True)
    except Exception as error:
        print(
            f"live    {title}: {type(error).__name__} {' '.join(str(error).split())[:110]}",
            flush=True,
        )
    else:
        print(f"mended  {title}", flush=True)
    os._exit(0)


def main(device: str = "cpu", *words: str) -> None:
    for title, code in scripts(device):
        if not words or any(word in title for word in words):
            process = multiprocessing.get_context("fork").Process(
                target=run, args=(title, code, device)
            )
            process.start()
            process.join()
            if process.exitcode:
                print(f"live    {title}: the process ended with {process.exitcode}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
