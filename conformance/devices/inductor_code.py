"""Parses Inductor's generated code to find how each node of a graph was implemented.

A node's target is "aten" if it was handed to an ATen or extern kernel, or else the
`npu_kernel_type` of the Ascend kernel that computes it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

_SOURCE_NODES = re.compile(r"# (?:Topologically Sorted )?Source Nodes: \[(.*?)\]")
_HANDED_OVER = re.compile(r"\s*(?:\w+ = )?(?:torch\.ops\.)?((?:aten|extern_kernels)\.[\w.]+)\(")
_KERNEL = re.compile(r"(\w+) = async_compile\.")
_KERNEL_PATH = re.compile(r"""npu_kernel_type['"]: ['"](\w+)""")
_LAUNCH = re.compile(r"\s+(\w+)\.run\(")


def sign_of(target: str) -> str:
    """Return a regular expression that finds the target in generated code."""
    if target == "aten":
        return f"(?m)^{_HANDED_OVER.pattern}"
    return rf"npu_kernel_type\W+{target}\b"


def routes(code: str) -> Iterator[tuple[str, str, str]]:
    """Yield each node's name, its target, and the name of the kernel or operator that runs it."""
    nodes: list[str] = []
    kernel = ""
    paths: dict[str, str] = {}
    for line in code.splitlines():
        if comment := _SOURCE_NODES.search(line):
            nodes = re.findall(r"\w+", comment[1])
        elif defined := _KERNEL.match(line):
            kernel = defined[1]
        elif path := _KERNEL_PATH.search(line):
            paths[kernel] = path[1]
        elif call := _HANDED_OVER.match(line):
            yield from ((node, "aten", call[1]) for node in nodes)
            nodes = []
        elif (launch := _LAUNCH.match(line)) and launch[1] in paths:
            # Identical kernels are defined only once, so only a launch shows which nodes it serves.
            yield from ((node, paths[launch[1]], launch[1]) for node in nodes)
