"""Reads Inductor's generated code for where each node of a graph ended up."""

from __future__ import annotations

import re
from collections.abc import Iterator

_SOURCE_NODES = re.compile(r"# (?:Topologically Sorted )?Source Nodes: \[(.*?)\]")
_HANDED_OVER = re.compile(r"\s*(?:\w+ = )?(?:torch\.ops\.)?((?:aten|extern_kernels)\.[\w.]+)\(")
_KERNEL = re.compile(r"(\w+) = async_compile\.")
_KERNEL_PATH = re.compile(r"""npu_kernel_type['"]: ['"](\w+)""")
_LAUNCH = re.compile(r"\s+(\w+)\.run\(")


def sign_of(place: str) -> str:
    """A pattern that finds the place in generated code."""
    if place == "aten":
        return f"(?m)^{_HANDED_OVER.pattern}"
    return rf"npu_kernel_type\W+{place}\b"


def routes(code: str) -> Iterator[tuple[str, str, str]]:
    """The name of a node, the place that it went to, and the kernel or operator there."""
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
            # Equal kernels are defined once, so only the launch tells whose each is.
            yield from ((node, paths[launch[1]], launch[1]) for node in nodes)
