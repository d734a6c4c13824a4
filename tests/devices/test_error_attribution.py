"""The kit's own trouble, a full memory and a missing compiler are not the device's failures."""

import subprocess
import sys

import pytest
import torch
import torch._dynamo
from torch._dynamo.output_graph import OutputGraph
from torch._inductor.graph import GraphLowering

from conformance.devices import torch_private
from conformance.devices.call import DeviceError, on_device
from conformance.devices.torch_private import PrivateApiError

OUT_OF_MEMORY = [
    "XPU out of memory. Tried to allocate 2.00 GiB",
    "UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY",
    "Native API returns: 40 (UR_RESULT_ERROR_OUT_OF_RESOURCES)",
    "[Error]: Failed to apply for memory.",
    "[Error]: The memory on the device is exhausted.",
    "call aclnnAdd failed, error code is 207001",
    "CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    "HIPBLAS_STATUS_ALLOC_FAILED",
    "miopenStatusAllocFailed",
    "hipErrorOutOfMemory",
    "DefaultCPUAllocator: not enough memory: you tried to allocate 8 bytes.",
    "DefaultCPUAllocator: can't allocate memory",
    "RESOURCE_EXHAUSTED: Error allocating device buffer",
    "std::bad_alloc",
    "bad allocation",
    "CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    "rocblas_status_memory_error",
    "HSA_STATUS_ERROR_OUT_OF_RESOURCES",
    "ACL_ERROR_RT_MEMORY_ALLOCATION",
    "[Errno 28] No space left on device",
]
FAULTS = [
    "an illegal memory access was encountered",
    "out of resource: shared memory, Required: 131072",
    "failed to allocate a register",
    "index 207001 is out of bounds",
]


@pytest.mark.parametrize("text", OUT_OF_MEMORY + FAULTS)
def test_out_of_memory_in_any_vendors_words(text):
    with pytest.raises(DeviceError) as caught, on_device():
        raise RuntimeError(text)
    assert caught.value.out_of_memory == (text in OUT_OF_MEMORY)


@pytest.mark.parametrize(
    ("text", "tool"),
    [
        ("AssertionError: Device npu not supported", "triton-ascend"),
        ("Unsupported device type: npu", "triton-ascend"),
        ("Failed to find C++ compiler. Please specify via CXX environment variable.", "C++"),
        ("Compiler: cl is not found.", "C++"),
        ("Failed to find C compiler.", "a C compiler"),
        ("Cannot find a working triton installation.", "Triton"),
        ("ModuleNotFoundError: No module named 'triton'", "Triton"),
        ("fatal error: Python.h: No such file or directory", "Python's headers"),
        ("fatal error: 'omp.h' file not found", "OpenMP"),
        ("torch.compile is not supported on Python 3.15+", "a Python"),
        ("GPUTooOldForTriton: Found GTX 1080", "a GPU"),
        ("AssertionError: Device lazy not supported", None),
        ("CppCompileError: C++ compile error", None),
        ("No module named 'triton.backends.mine'", None),
    ],
)
def test_a_missing_compiler_in_any_vendors_words(text, tool):
    found = torch_private.missing_tool(DeviceError(text))
    assert tool in found if tool else found is None


def test_an_npu_that_has_its_triton_is_to_blame(tmp_path, monkeypatch):
    (tmp_path / "triton_ascend-3.2.dist-info").mkdir()
    (tmp_path / "triton_ascend-3.2.dist-info" / "METADATA").write_text("Name: triton-ascend\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert torch_private.missing_tool(DeviceError("Device npu not supported")) is None


def compile_under_watch(on_graph=lambda graph: None):
    torch.compiler.reset()
    with on_device(), torch_private.watching_the_compiler(on_graph, print):
        x = torch.ones(3)
        torch_private.mark_symbolic(x, 0)
        torch.compile(lambda x: -x, backend="eager")(x)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (torch._dynamo, "maybe_mark_dynamic"),
        (torch._dynamo.utils, "counters"),
        (OutputGraph, "call_user_compiler"),
        (GraphLowering, "save_output_code"),
    ],
)
def test_a_private_name_that_moved_is_not_the_devices_error(monkeypatch, owner, name):
    monkeypatch.delattr(owner, name)
    with pytest.raises(PrivateApiError, match=name):
        compile_under_watch()


def test_nor_is_a_counter_that_no_longer_counts(monkeypatch):
    monkeypatch.setattr(torch_private.compiler, "compile_counts", lambda: (0, 0))
    with pytest.raises(PrivateApiError, match="unique_graphs"):
        compile_under_watch()


def test_nor_is_an_exception_in_the_kits_hook():
    with pytest.raises(PrivateApiError, match="no_such_field"):
        compile_under_watch(lambda graph: graph.no_such_field)


def test_a_private_operator_that_is_gone_costs_only_its_own_calls():
    script = """
import torch
del torch._foreach_lerp, torch.autograd._enable_record_function
import conformance.checks.core.arithmetic
from conformance.devices import call, torch_private
with torch_private.unrecorded():
    print("the others run", flush=True)
with call.on_device():
    torch_private.foreach_lerp([], [], 0.5)
"""
    command = [sys.executable, "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout == "the others run\n"
    assert (
        "PrivateApiError: the kit cannot call torch._foreach_lerp" in done.stderr.splitlines()[-1]
    )
