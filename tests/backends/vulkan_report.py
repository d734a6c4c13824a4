"""Exits 0 if a run on torchvulkan showed its bfloat16 fallback, and only known failures."""

import sys
from pathlib import Path

from conformance.certificate.journal import read_journal
from conformance.config.skiplist import read_skiplist

causes = [listed.entry for listed in read_skiplist(Path(__file__).with_name("vulkan-known.yaml"))]
_, results = read_journal(Path(sys.argv[1]))
problems = [
    f"{result.id}: {result.status} for no known cause"
    for result in results
    if result.unexpected and not any(cause.selects(result.case) for cause in causes)
]
fell_back = {result.dtype for result in results if result.ran_on == "cpu"}
if fell_back != {"bfloat16"}:
    problems.append(f"bfloat16 alone should fall back to the CPU, and these did: {fell_back}")
sys.exit("\n".join(problems) or 0)
