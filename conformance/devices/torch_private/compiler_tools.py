"""Recognises the errors by which torch.compile says that the host lacks a tool."""

from __future__ import annotations

import re
from importlib import metadata

_CXX = "a C++ compiler; install g++ or clang++, or name one in CXX"
_TRITON_ASCEND = "Triton for Ascend; install triton-ascend"
_MISSING_TOOLS = {
    r"InvalidCxxCompiler|No working C\+\+ compiler|Failed to find C\+\+ compiler": _CXX,
    r"Compiler: .{1,260} is not found": f"{_CXX} (on Windows, put MSVC's cl on the PATH)",
    "Failed to find C compiler": "a C compiler for Triton; install gcc, or name one in CC",
    r"Python\.h'?:? (No such file|file not found)": "Python's headers; install its -dev package",
    r"omp\.h'?:? (No such file|file not found)": "OpenMP's headers; install libomp",
    r"(torch\.compile|Dynamo) is not supported on Python": "a Python that this torch can compile",
    "GPUTooOldForTriton|too old to be supported by the triton": "a GPU that Triton supports",
    "triton-ascend is not installed": _TRITON_ASCEND,
    "TritonMissing|Cannot find a working triton|No module named 'triton'|TritonUnavailableError": (
        "Triton; install the build that matches this torch"
    ),
}
# Without its Triton, torch_npu only warns, and registers nothing with Inductor.
_NPU_UNREGISTERED = "Device npu not supported|Unsupported device type: npu"


def missing_tool(error: BaseException) -> str | None:
    """Return what the host lacks, if that is why torch.compile raised."""
    text = f"{type(error).__name__} {error}"
    if re.search(_NPU_UNREGISTERED, text) and not any(metadata.distributions(name="triton-ascend")):
        return _TRITON_ASCEND
    return next((tool for sign, tool in _MISSING_TOOLS.items() if re.search(sign, text)), None)
