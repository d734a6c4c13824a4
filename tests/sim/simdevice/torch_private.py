"""Every use of torch's private API, so that a new release breaks this file alone.

A tensor on the device is a plain tensor whose storage is labelled with the device and points at
host memory. A kernel sees CPU tensors over the same memory, and its results are labelled back.
"""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.utils import backend_registration

aten = torch.ops.aten
_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
_HOST = torch.device("cpu")
# Their CPU kernels touch only sizes and strides, so they serve any device.
_METADATA_OPS = {
    "as_strided",
    "view",
    "_reshape_alias",
    "unfold",
    "view_as_real",
    "view_as_complex",
    "is_set_to",
    "set_.source_Tensor",
    "set_.source_Storage",
    "set_.source_Storage_storage_offset",
}
_EXACT = {float: torch.float64, complex: torch.complex128}
_library = torch.library.Library("aten", "IMPL")
_fallback = torch.library.Library("_", "IMPL")
_registered: set[str] = set()
_kernels: dict[object, Callable] = {}
_decompositions: dict[object, Callable] = {}
_launchers: list[Callable] = []


@dataclass(frozen=True)
class Launch:
    """A kernel that is about to run. `run` takes its arguments by name, as CPU tensors."""

    name: str
    run: Callable
    arguments: dict
    written: list[str]  # the names of the arguments that it writes to
    on_host: list[str]  # the names of those that are the CPU's own tensors


def register_device(name: str) -> None:
    backend_registration._setup_privateuseone_for_python_backend(name, _DeviceModule())
    # The engine's device thread would take the GIL while the interpreter shuts down.
    torch.autograd.set_multithreading_enabled(False)
    _fallback.fallback(_run_on_host, "PrivateUse1")
    # The fallback alone is not enough: torch prefers its generic decomposition of an op.
    for qualified in torch._C._dispatch_get_registrations_for_dispatch_key("CPU"):
        namespace, _, overload = qualified.partition("::")
        if namespace == "aten":
            _register(overload)
    # These have no CPU kernel of their own, and their generic one serves only known devices.
    for overload in ("copy_", "convolution", "convolution_backward"):
        _register(overload)
    _allocate_storages(name)
    _hide_from_dynamo(_run_on_host, _run_on_metadata, _run_composite)


def register_backend(name: str, compiler_for: Callable) -> None:
    """`compiler_for` sees each graph that Dynamo captures; its result compiles the ATen graphs."""
    from torch._dynamo import register_backend
    from torch._dynamo.backends.common import aot_autograd

    def backend(graph, inputs, **_options):
        from functorch.compile import make_boxed_func

        first = torch._guards.CompileContext.current_compile_id().frame_compile_id == 0
        compiler = compiler_for(graph, inputs, first)
        return aot_autograd(
            fw_compiler=lambda g, _: make_boxed_func(compiler(g)), decompositions=_decompositions
        )(graph, inputs)

    register_backend(backend, name)


def stand_in_for_inductor(backend: str, code_for: Callable | None) -> None:
    """Inductor does not run on this device. `code_for` gives the code to report for a graph."""
    from torch._decomp import get_decompositions
    from torch._dynamo import lookup_backend
    from torch._inductor import compile_fx
    from torch._inductor.graph import GraphLowering

    def compile_graph(module, inputs, **_options):
        if code_for and GraphLowering.save_output_code:
            GraphLowering.save_output_code(code_for(module.graph))
        return lookup_backend(backend)(module, inputs)

    compile_fx.compile_fx = compile_graph
    # No backend needs a kernel for these, since Inductor always takes them apart.
    norms = "_native_batch_norm_legit", "_native_batch_norm_legit_functional"
    _decompositions.update(get_decompositions([getattr(aten, name) for name in norms]))


def suppress_compile_errors() -> None:
    """Dynamo then runs a function eagerly when its backend raises."""
    import torch._dynamo

    torch._dynamo.config.suppress_errors = True


def wrap_kernel(overload: str, wrapper: Callable) -> None:
    """From now on `wrapper(previous, arguments)` runs the overload, with arguments by name."""
    op = _op(overload)
    composite = op.has_kernel_for_dispatch_key("CompositeImplicitAutograd")
    stock = op.decompose if composite else op
    previous = _kernels.get(op) or functools.partial(_call_by_name, op, stock)
    _kernels[op] = functools.partial(wrapper, previous)
    if not composite:
        _register(overload)
    elif overload not in _registered:
        _registered.add(overload)
        _library.impl(op, functools.partial(_run_composite, op), "AutogradPrivateUse1")


def launch_through(launcher: Callable[[Launch], object]) -> None:
    """From now on the launcher decides when each kernel runs, and returns its results."""
    _launchers.append(launcher)


def on_device(host: torch.Tensor) -> torch.Tensor:
    """Return the device's tensor over the memory of one that a kernel was given."""
    return _to_device(host)


def to_cpu(tensors: list[torch.Tensor]) -> list[torch.Tensor]:
    """Download the tensors through the operator that PyTorch's boxed fallback uses."""
    return aten._to_cpu(tensors)


def unrecorded(function: Callable) -> Callable:
    """Hide the function's operators from the profiler, which sees none inside a real kernel.

    Reading them back from the kit's execution trace would take longer than running them.
    """

    def run(*args):
        torch.autograd._enable_record_function(False)
        try:
            return function(*args)
        finally:
            torch.autograd._enable_record_function(True)

    return run


class _DeviceModule(backend_registration._DummyBackendModule):
    def get_device_name(self, index=None) -> str:
        return "simulated"

    def get_amp_supported_dtype(self) -> list[torch.dtype]:
        return [torch.float16, torch.bfloat16]

    def get_rng_state(self, device=None) -> torch.Tensor:
        return torch.get_rng_state()  # the kernels draw from the CPU's generator

    def set_rng_state(self, state: torch.Tensor, device=None) -> None:
        torch.set_rng_state(state)

    def synchronize(self, device=None) -> None:
        pass

    def device(self, device) -> contextlib.AbstractContextManager:
        return contextlib.nullcontext()


def _allocate_storages(name: str) -> None:
    """Torch has no allocator for the device, so deepcopy and torch.load would crash."""

    def new(cls, *args, **kwargs):
        if torch.device(kwargs.get("device") or _HOST).type != name:
            return torch._C.StorageBase.__new__(cls, *args, **kwargs)
        return torch.empty(*args or [0], dtype=torch.uint8, device=name).untyped_storage()

    torch.UntypedStorage.__new__ = new


def _op(overload: str):
    packet, _, name = overload.partition(".")
    return getattr(getattr(aten, packet), name or "default")


def _register(overload: str) -> None:
    if overload not in _registered:
        _registered.add(overload)
        run = _run_on_metadata if overload in _METADATA_OPS else _run_on_host
        _library.impl(overload, functools.partial(run, _op(overload)), "PrivateUse1")


def _hide_from_dynamo(*functions: Callable) -> None:
    """A compiled function that falls back to eager would otherwise get its kernels traced."""
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
    for function in functions:
        frames.set_code_exec_strategy(function.__code__, skip)


def _run_on_metadata(op, /, *args, **kwargs):
    return op.redispatch(_CPU, *args, **kwargs)


def _run_composite(op, /, *args, **kwargs):
    """Above autograd, so the kernel gets the device's own tensors and is differentiated."""
    if type(args[0]) is not torch.Tensor:  # being traced
        return op.decompose(*args, **kwargs)
    return _kernels[op](_by_name(op, args, kwargs))


def _run_on_host(op, /, *args, **kwargs):
    given = _by_name(op, args, kwargs)
    _refuse_data_on_the_host(op, given)
    hosted = _hosted(given)
    run = _kernels.get(op) or functools.partial(_call_by_name, op, op)
    _, written, returned = _signature(op)
    if _launchers:
        on_host = [name for name, x in given.items() if isinstance(x, torch.Tensor) and x.is_cpu]
        result = _launchers[-1](Launch(op.overloadpacket.__name__, run, hosted, written, on_host))
    else:
        result = run(hosted)
    values = list(result) if len(returned) > 1 else [result] * len(returned)
    for i, name in enumerate(returned):
        # A replacement may just return its values, even for an in-place or out= overload.
        if name and values[i] is not hosted[name]:
            hosted[name].resize_(values[i].shape).copy_(values[i])
        values[i] = given[name] if name else _each(_to_device, values[i])
    for name in written:
        for tensor, host in zip(_listed(given[name]), _listed(hosted[name]), strict=True):
            if tensor is not host and _geometry(tensor) != _geometry(host):
                _point_at(tensor, host)
            if tensor is not host:
                _copy_flags(tensor, host)
    return tuple(values) if len(values) > 1 else next(iter(values), None)


@unrecorded
def _hosted(given: dict) -> dict:
    seen = {}  # a tensor that is given twice stays one tensor

    def to_host(x):
        if id(x) not in seen:
            seen[id(x)] = _to_host(x)
        return seen[id(x)]

    return {name: _each(to_host, value) for name, value in given.items()}


def _refuse_data_on_the_host(op, given: dict) -> None:
    """As on a GPU, only a copy, an index or a 0-dim tensor may involve the CPU."""
    for x in given.values():
        is_on_host = isinstance(x, torch.Tensor) and x.is_cpu and x.ndim and x.is_floating_point()
        if is_on_host and not op.__name__.startswith(("copy_", "_copy_", "_foreach_")):
            raise RuntimeError("Expected all tensors to be on the same device")


@functools.cache
def _signature(op) -> tuple[list, list[str], list[str | None]]:
    """The parameters, the names of those written to, and the one that each result aliases."""
    parameters = op._schema.arguments
    written = [p for p in parameters if p.alias_info and p.alias_info.is_write]
    by_alias = {frozenset(p.alias_info.before_set): p.name for p in written}
    returned = [
        by_alias.get(frozenset(r.alias_info.before_set)) if r.alias_info else None
        for r in op._schema.returns
    ]
    table = [(p.name, p.kwarg_only, p.default_value) for p in parameters]
    return table, [p.name for p in written], returned


def _by_name(op, args, kwargs) -> dict:
    defaults = {name: default for name, _, default in _signature(op)[0]}
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs


def _call_by_name(op, function: Callable, arguments: dict):
    parameters = _signature(op)[0]
    arguments = _numbers_as_tensors(op, arguments)
    return function(
        *(arguments[name] for name, keyword, _ in parameters if not keyword),
        **{name: arguments[name] for name, keyword, _ in parameters if keyword},
    )


def _numbers_as_tensors(op, arguments: dict) -> dict:
    """`x % 2` reaches remainder.Tensor with a Python number, which few ops take back."""
    for name in _strict_tensors(op):
        if isinstance(number := arguments[name], int | float | complex):
            partner = next(x for x in arguments.values() if isinstance(x, torch.Tensor))
            exact = torch.tensor(number, dtype=_EXACT.get(type(number)))
            arguments = arguments | {name: exact.to(torch.result_type(partner, number))}
    return arguments


@functools.cache
def _strict_tensors(op) -> list[str]:
    if torch._C._should_allow_numbers_as_tensors(op.overloadpacket.__name__):
        return []
    return [p.name for p in op._schema.arguments if isinstance(p.type, torch.TensorType)]


def _each(convert: Callable, value):
    return [convert(x) for x in value] if isinstance(value, (list, tuple)) else convert(value)


def _listed(value) -> list | tuple:
    return value if isinstance(value, (list, tuple)) else [value]


def _geometry(tensor: torch.Tensor) -> tuple:
    storage = tensor.untyped_storage()
    return storage.data_ptr(), tensor.storage_offset(), tensor.shape, tensor.stride()


def _to_host(value):
    if isinstance(value, torch.device):
        return _HOST
    if not isinstance(value, torch.Tensor) or value.is_cpu:
        return value
    host = torch.empty(0, dtype=value.dtype)
    host.set_(value.untyped_storage().host, value.storage_offset(), value.shape, value.stride())
    _copy_flags(host, value)
    return host


def _copy_flags(target: torch.Tensor, source: torch.Tensor) -> None:
    torch._C._set_conj(target, source.is_conj())
    torch._C._set_neg(target, source.is_neg())


@unrecorded
def _to_device(value):
    if not isinstance(value, torch.Tensor) or not value.is_cpu:
        return value
    if value._is_zerotensor():  # autograd's zeros that have no memory
        value = torch.zeros(value.shape, dtype=value.dtype)
    tensor = torch._C._acc.create_empty_tensor((0,), value.dtype)
    _point_at(tensor, value)
    _copy_flags(tensor, value)
    return tensor


def _point_at(tensor: torch.Tensor, host: torch.Tensor) -> None:
    memory = host.untyped_storage()
    storage = torch._C._construct_storage_from_data_pointer(
        memory.data_ptr(), tensor.device, memory.nbytes()
    )
    storage.host = memory  # keeps the memory alive for as long as any view of it
    view = host.storage_offset(), host.shape, host.stride()
    aten.set_.source_Storage_storage_offset.redispatch(_CPU, tensor, storage, *view)
