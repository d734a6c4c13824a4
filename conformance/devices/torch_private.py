"""Holds every use of torch's private API, so that a new release can break only this file."""

from __future__ import annotations

import inspect
import logging
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial, wraps
from importlib import metadata, resources
from types import FunctionType
from typing import Any
from unittest import SkipTest, mock

import torch


class PrivateApiError(Exception):
    """A private name of torch is not what the kit expects, which is no fault of the device."""


@contextmanager
def _private(purpose: str) -> Iterator[None]:
    """Turn errors from a changed private API into a PrivateApiError, in a block or a function.

    The guarded code must run nothing on the device, or a device's error would be misreported.
    """
    try:
        yield
    except (AttributeError, ImportError, LookupError, TypeError) as error:
        raise PrivateApiError(
            f"the kit cannot {purpose} with torch {torch.__version__}, whose private API has "
            f"changed ({type(error).__name__}: {error}); upgrade torch-conformance"
        ) from error


def _operator(name: str) -> Callable[..., Any]:
    """Return a private operator. If it is gone, only the cases that call it are lost."""

    def missing(*args: Any, **kwargs: Any) -> Any:
        with _private(f"call torch.{name}"):
            raise AttributeError(f"module 'torch' has no attribute {name!r}")

    return getattr(torch, name, missing)


foreach_lerp = _operator("_foreach_lerp")
foreach_lerp_ = _operator("_foreach_lerp_")
int_mm = _operator("_int_mm")
scaled_mm = _operator("_scaled_mm")
weight_int8pack_mm = _operator("_weight_int8pack_mm")


def weight_int4pack_mm(
    x: torch.Tensor, pairs: torch.Tensor, group: int, scales: torch.Tensor, inner_k_tiles: int
) -> torch.Tensor:
    """Multiply by 4-bit weights, two to a byte, after the device's own packer has laid them out."""
    if x.is_cpu:
        codes = torch.stack([pairs >> 4, pairs & 15], dim=-1).flatten(1).int()
        packed = torch._convert_weight_to_int4pack_for_cpu(codes, inner_k_tiles)
        return torch._weight_int4pack_mm_for_cpu(x, packed, group, scales)
    if x.is_xpu:  # its packer takes the first weight of a byte from the low half
        pairs = pairs >> 4 | pairs << 4
    packed = torch._convert_weight_to_int4pack(pairs, inner_k_tiles)
    return torch._weight_int4pack_mm(x, packed, group, scales)


# Source for reproducers, which cannot import this module.
MARK_SYMBOLIC = "torch._dynamo.maybe_mark_dynamic"
GRAPH_COUNT = "torch._dynamo.utils.counters['stats']['unique_graphs']"
CAPTURE_SCALARS = "torch._dynamo.config.capture_scalar_outputs = True"
KEEP_CODE = """\
from torch._inductor.graph import GraphLowering
generated = []
GraphLowering.save_output_code = generated.append"""
FAKE_MODE = "torch._subclasses.FakeTensorMode()"
OPINFO = "torch.testing._internal.common_methods_invocations"
IMPORT_OPINFO = f"from {OPINFO} import op_db"

MODULE_CALL = "_call_impl"  # the method in which a Module runs its hooks and its `forward`

_KINDS = {"UnaryUfuncInfo": "unary", "BinaryUfuncInfo": "binary", "ForeachFuncInfo": "foreach"}
_DERIVATIVES = {
    "forward": "supports_forward_ad",
    "reverse over reverse": "supports_gradgrad",
    "forward over reverse": "supports_fwgrad_bwgrad",
}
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
_GENERIC_KEYS = (
    "CompositeImplicitAutograd",
    "CompositeExplicitAutograd",
    "CompositeExplicitAutogradNonFunctional",
)


@_private("mark a size as symbolic")
def mark_symbolic(tensor: torch.Tensor, axis: int) -> None:
    """Mark a dim as dynamic. The compiler may still specialise, which shows in the graph count."""
    import torch._dynamo

    torch._dynamo.maybe_mark_dynamic(tensor, axis)


def control_flow_imports() -> dict[str, str]:
    """Return the import of each function that directs the compiler, if this torch has it.

    Before 2.11, the control flow operators were prototypes that lacked gradients.
    """
    operators = {
        "cond": "from torch import cond",
        "while_loop": "from torch import while_loop",
        "scan": "from torch._higher_order_ops.scan import scan",
    }
    has_operators = torch.__version__ >= "2.11.0a0"
    return {"graph_break": "from torch._dynamo import graph_break"} | (
        operators if has_operators else {}
    )


@_private("import the control flow operators")
def control_flow() -> dict[str, Any]:
    names: dict[str, Any] = {}
    exec("\n".join(control_flow_imports().values()), {}, names)
    return names


def capturing_scalars() -> AbstractContextManager[Any]:
    """Let Dynamo trace `.item()`, which Inductor needs for `scan`, and for a loop's gradient."""
    with _private("capture scalars"):
        import torch._dynamo

        return torch._dynamo.config.patch(capture_scalar_outputs=True)


@_private("ask the guard of the fused optimizers")
def refuses_fused_optimizers(tensor: torch.Tensor) -> bool:
    """Return whether torch.optim refuses `fused=True` for the tensor's device.

    This calls the private check, since a public optimizer would load Dynamo and run the kernel.
    """
    from torch.optim.optimizer import _device_dtype_check_for_fused

    try:
        _device_dtype_check_for_fused(tensor)
    except RuntimeError:
        return True
    return False


@_private("ask the dispatcher for its sparse kernels")
def lacks_sparse_kernel(layouts: str, operator: str, tensor: torch.Tensor) -> bool:
    """Return whether the tensor's device has no such kernel for `Sparse` or `SparseCsr` layouts."""
    key = layouts + torch._C._dispatch_key_for_device(tensor.device.type)
    kernels = torch._C._dispatch_dump(f"aten::{operator}").splitlines()
    return not any(line.startswith(f"{key}:") for line in kernels)


def require_fused_guard() -> None:
    """Raise a PrivateApiError if the kit cannot tell whether PyTorch refuses fused optimizers."""
    refuses_fused_optimizers(torch.empty(0))


@_private("count compiled graphs")
def compile_counts() -> tuple[int, int]:
    """Return how many graphs Dynamo has captured in this process, and how many graph breaks."""
    from torch._dynamo.utils import counters

    return counters["stats"]["unique_graphs"], sum(counters["graph_break"].values())


def keep_pytest_out_of_the_trace_log() -> None:
    """Detach pytest's handlers from the compiler's trace log, and leave that of TORCH_TRACE.

    Any handler there turns tracing on, and a failed case would print thousands of empty records.
    """
    trace_log = logging.getLogger("torch.__trace")
    for handler in list(trace_log.handlers):
        if type(handler).__module__.startswith("_pytest"):
            trace_log.removeHandler(handler)


@contextmanager
def watching_the_compiler(
    on_graph: Callable[[torch.fx.Graph], None], on_code: Callable[[str], None]
) -> Iterator[None]:
    """Pass each graph that Dynamo captures to `on_graph`, and Inductor's code to `on_code`.

    Code that comes from Inductor's cache is passed too.
    """
    hook_errors: list[Exception] = []
    compiled: list[Any] = []

    @contextmanager
    def hook() -> Iterator[None]:
        # Dynamo would report an exception from here as the backend's, so it is raised later.
        try:
            yield
        except Exception as error:
            hook_errors.append(error)

    def call_user_compiler(self: Any, *args: Any, **kwargs: Any) -> Any:
        with hook():
            given = (*args, *kwargs.values())
            module: Any = next((x for x in given if isinstance(x, torch.fx.GraphModule)), None)
            on_graph(module.graph)
        compiled.append(original(self, *args, **kwargs))
        return compiled[-1]

    def save_output_code(*args: Any, **kwargs: Any) -> None:
        with hook():
            on_code((*args, *kwargs.values())[0])

    with ExitStack() as stack:
        with _private("watch the compiler"):
            from torch._dynamo.output_graph import OutputGraph
            from torch._inductor.graph import GraphLowering

            original = OutputGraph.call_user_compiler
            for owner, each in (
                (OutputGraph, call_user_compiler),
                (GraphLowering, save_output_code),
            ):
                stack.enter_context(mock.patch.object(owner, each.__name__, each))
        graphs, _ = compile_counts()
        yield
    with _private("watch the compiler"):
        if hook_errors:
            raise hook_errors[0]
        # Dynamo's counters give 0 for an unknown key, so a renamed key would look like an eager
        # run.
        if compiled and compile_counts()[0] == graphs:
            raise KeyError("unique_graphs")


@contextmanager
def recorded_operators() -> Iterator[set[str]]:
    """Collect the names of the operators called. The public profiler takes seconds to parse."""
    autograd: Any = torch.autograd
    names: set[str] = set()
    with _private("record operators"):
        settings, stop = torch._C._profiler._ExperimentalConfig(), autograd._disable_profiler_legacy
        state = autograd.ProfilerState.CPU
        autograd._enable_profiler_legacy(autograd.ProfilerConfig(state, *[False] * 5, settings))
    try:
        yield names
    finally:
        with _private("record operators"):
            names.update(event.name() for thread in stop() for event in thread)


@contextmanager
def unrecorded() -> Iterator[None]:
    """Hide the block's operators from `recorded_operators`, if this torch supports that."""
    enable = getattr(torch.autograd, "_enable_record_function", lambda on: None)
    enable(False)
    try:
        yield
    finally:
        enable(True)


def intercepting_kernels(handler: Callable[[Any, Any, Any], Any]) -> AbstractContextManager[Any]:
    """Within the block, call `handler(kernel, args, kwargs)` in place of each ATen kernel."""
    with _private("intercept kernels"):
        from torch.utils._python_dispatch import TorchDispatchMode

    class Intercepting(TorchDispatchMode):
        def __torch_dispatch__(
            self, kernel: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return handler(kernel, args, kwargs or {})

    return Intercepting()


@dataclass(frozen=True)
class Schema:
    """The declaration of one overload of an operator."""

    namespace: str
    parameters: tuple[str, ...]
    positional: int  # how many of the parameters may be given by position
    defaults: dict[str, Any]
    written: tuple[str, ...]  # the parameters that it changes, without the out= ones
    outs: tuple[str, ...]
    returns_a_view: bool
    returns_new_tensors: bool


@_private("read an operator's schema")
def schema_of(overload: Any) -> Schema | None:
    """Return the overload's schema, or None for anything else, such as a higher-order operator."""
    if not isinstance(overload, torch._ops.OpOverload):
        return None
    arguments, returns = overload._schema.arguments, overload._schema.returns
    return Schema(
        overload.namespace,
        tuple(each.name for each in arguments),
        sum(not each.kwarg_only for each in arguments),
        {each.name: each.default_value for each in arguments if each.has_default_value()},
        tuple(a.name for a in arguments if a.alias_info and a.alias_info.is_write and not a.is_out),
        tuple(each.name for each in arguments if each.is_out),
        any(each.alias_info and not each.alias_info.is_write for each in returns),
        any("Tensor" in str(each.type) and not each.alias_info for each in returns),
    )


@_private("read an operator's schema")
def parameter_types(overload: Any) -> list[str]:
    return [str(each.type) for each in overload._schema.arguments]


@_private("look up a kernel")
def is_dispatched(overload: Any) -> bool:
    """Return whether the overload has kernels, unlike TorchScript's built-ins such as `save`."""
    return torch._C._dispatch_has_kernel(overload.name())


@_private("look up a kernel")
def composite_kernel(overload: Any, device_type: str) -> Callable[..., Any] | None:
    """Return the kernel that runs the overload as other operators, if the device uses one.

    Autograd usually runs such a kernel before a dispatch mode sees the call. In inference mode it
    does not.
    """
    implicit = torch._C.DispatchKey.CompositeImplicitAutograd
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, overload.name())
    key = torch._C._dispatch_key_for_device(device_type)
    if not is_dispatched(overload) or not has_kernel(implicit) or has_kernel(key):
        return None
    was_autocast = False
    with suppress(RuntimeError):  # not every device has a key for autocast
        was_autocast = has_kernel(f"Autocast{key}")

    def kernel(*args: Any, **kwargs: Any) -> Any:
        # A mode runs with autocast off. The parts need it back, unless it has cast the whole.
        with torch.overrides.enable_reentrant_dispatch(), ExitStack() as stack:
            if was_autocast:
                stack.enter_context(torch._C._DisableAutocast())
            return overload._op_dk(implicit, *args, **kwargs)

    return kernel


def watching_kernels(handler: Callable[[Any, Any, Any], Any]) -> AbstractContextManager[Any]:
    """Do what `intercepting_kernels` does, but let torch.compile go on compiling.

    Under an ordinary dispatch mode it runs eagerly. Use this within `wrapping_compiled_graphs`.
    """
    with _private("intercept kernels"):
        from torch.utils._python_dispatch import TorchDispatchMode

    class Watching(TorchDispatchMode):
        supports_higher_order_operators = True

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return True

        def __torch_dispatch__(
            self, kernel: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return handler(kernel, args, kwargs or {})

    return Watching()


@contextmanager
def unwatched() -> Iterator[None]:
    """Suspend the innermost dispatch mode, if `watching_kernels` made it."""
    with _private("suspend a dispatch mode"):
        from torch.utils import _python_dispatch as modes

        is_ours = type(modes._get_current_dispatch_mode()).__module__ == __name__
    with modes._pop_mode_temporarily() if is_ours else nullcontext():
        yield


def is_capturing_a_graph() -> bool:
    """Return whether calls are being recorded, as by make_fx, or made with fake tensors."""
    keys = torch._C._TorchDispatchModeKey
    return any(torch._C._get_dispatch_mode(key) is not None for key in (keys.PROXY, keys.FAKE))


def is_view(tensor: torch.Tensor) -> bool:
    return tensor._is_view()


def in_compiled_backward() -> bool:
    """Return whether autograd is running the backward pass of a compiled graph."""
    node = torch._C._current_autograd_node()
    return node is not None and node.name() == "CompiledFunctionBackward"


def backward_number() -> int | None:
    """Return the number of the autograd node that is running, if there is one."""
    node = torch._C._current_autograd_node()
    return None if node is None else node._sequence_nr()


def forward_number() -> int:
    """Return the number of this thread's newest autograd node."""
    return torch.autograd._get_sequence_nr() - 1


Compiled = Callable[..., Any]


@contextmanager
def wrapping_compiled_graphs(
    wrap: Callable[[torch.fx.GraphModule, Callable[..., Compiled], Compiled], Compiled],
) -> Iterator[None]:
    """Have Dynamo call `wrap(graph, backend, compiled)` in place of each graph that it compiles.

    The graph is a copy from before the backend, which may rewrite its own.
    """

    def call_user_compiler(self: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        graph = torch.fx.Graph()
        graph.output(graph.graph_copy(module.graph, {}))
        copy = torch.fx.GraphModule(module, graph)
        return wrap(copy, self.compiler_fn, original(self, module, *args, **kwargs))

    with ExitStack() as stack:
        with _private("watch the compiler"):
            from torch._dynamo import convert_frame
            from torch._dynamo.output_graph import OutputGraph

            original = OutputGraph.call_user_compiler
            stack.enter_context(
                mock.patch.object(OutputGraph, "call_user_compiler", call_user_compiler)
            )
            # Older releases do not ask a mode whether they may compile under it.
            if hasattr(convert_frame, check := "is_in_torch_dispatch_mode"):
                stack.enter_context(mock.patch.object(convert_frame, check, return_value=False))
        yield


def backend_name(backend: Any) -> str:
    """Return the name under which the user chose a backend that Dynamo has wrapped."""
    return str(getattr(backend, "compiler_name", getattr(backend, "__name__", "")))


@_private("look up a kernel")
def is_generic(overload: str, device_type: str) -> bool:
    """Return whether the device runs this overload through PyTorch's own composite kernel."""
    key = torch._C._dispatch_key_for_device(device_type)

    def has_kernel(key: str) -> bool:
        with suppress(RuntimeError):  # few devices have a key of their own for autograd
            return torch._C._dispatch_has_kernel_for_dispatch_key(overload, key)
        return False

    is_overridden = has_kernel(key) or has_kernel(f"Autograd{key}")
    return any(map(has_kernel, _GENERIC_KEYS)) and not is_overridden


@_private("look up a kernel")
def has_own_kernel(operator: str, device_type: str) -> bool:
    """Return whether this torch has the ATen operator, with a kernel for this type of device."""
    name, key = f"aten::{operator}", torch._C._dispatch_key_for_device(device_type)
    return hasattr(torch.ops.aten, operator) and torch._C._dispatch_has_kernel_for_dispatch_key(
        name, key
    )


@_private("make fake tensors")
def fake_mode() -> tuple[Any, tuple[type[Exception], ...]]:
    """Return a FakeTensorMode like Dynamo's, and the exceptions by which it declines on purpose.

    It declines if it would need the tensors' values. For an operator without a fake kernel, it
    either declines or runs the real kernel on zeros.
    """
    from torch._subclasses import fake_tensor

    return fake_tensor.FakeTensorMode(), (
        fake_tensor.DataDependentOutputException,
        fake_tensor.DynamicOutputShapeException,
        fake_tensor.UnsupportedOperatorException,
    )


@_private("read an operator's schemas")
def aten_signatures(name: str) -> list[inspect.Signature]:
    """Return a signature for each overload of the ATen operator, without the out= ones.

    A parameter's annotation is the name of its type, such as "number" for a Scalar.
    """
    make = inspect.Parameter
    found = []
    for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}"):
        if not any(argument.is_out for argument in schema.arguments):
            with suppress(ValueError):  # Python cannot express a parameter such as `from`
                parameters = [
                    make(
                        each.name,
                        make.KEYWORD_ONLY if each.kwarg_only else make.POSITIONAL_OR_KEYWORD,
                        default=each.default_value if each.has_default_value() else make.empty,
                        annotation=str(each.type),
                    )
                    for each in schema.arguments
                ]
                found.append(inspect.Signature(parameters))
    return found


@_private("read the table of ATen's operators")
def native_functions() -> str:
    """Return the YAML text that declares ATen's overloads. Every build of torch has it whole."""
    path = resources.files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    return path.read_text(encoding="utf-8")


def missing_tool(error: BaseException) -> str | None:
    """Return what the host lacks, if that is why torch.compile raised."""
    text = f"{type(error).__name__} {error}"
    if re.search(_NPU_UNREGISTERED, text) and not any(metadata.distributions(name="triton-ascend")):
        return _TRITON_ASCEND
    return next((tool for sign, tool in _MISSING_TOOLS.items() if re.search(sign, text)), None)


@dataclass(frozen=True, eq=False)
class OpInfo:
    """An entry of torch's operator database."""

    _entry: Any
    name: str
    variant: str
    kind: str  # unary, binary or foreach; empty for any other
    domain: tuple[float | None, float | None]
    op: Callable[..., Any]
    inplace_variant: Callable[..., Any] | None
    takes_out: bool

    def dtypes(self, device_type: str, backward: bool) -> set[torch.dtype]:
        """Return the supported dtypes. A device type that OpInfo does not know gets the CPU's."""
        kind = device_type if device_type in ("cuda", "xpu", "mps") else "cpu"
        forward = set(self._entry.supported_dtypes(kind))
        if kind == "cuda" and torch.version.hip:
            forward &= set(self._entry.dtypesIf.get("rocm", forward))
        return forward & self._entry.supported_backward_dtypes(kind) if backward else forward

    def samples(self, dtype: torch.dtype, requires_grad: bool) -> Iterator[tuple[Any, Any]]:
        """Yield the args and kwargs of each of OpInfo's samples, on the CPU."""
        entry = self._entry
        short_lists = {"num_input_tensors": [3]} if self.kind == "foreach" else {}
        for sample in entry.sample_inputs_func(entry, "cpu", dtype, requires_grad, **short_lists):
            yield (sample.input, *sample.args), sample.kwargs

    def has_layout(self, layout: torch.layout) -> bool:
        return bool(self._entry.supports_sparse_layout(layout))

    def sparse_samples(self, layout: torch.layout, dtype: torch.dtype) -> list[tuple[Any, Any]]:
        """Return the args and kwargs of the samples in that layout. Most entries have none."""
        try:
            samples = list(self._entry.sample_inputs_sparse(layout, "cpu", dtype))
        except (NotImplementedError, SkipTest):
            return []
        return [((sample.input, *sample.args), sample.kwargs) for sample in samples]

    @property
    def is_reduction(self) -> bool:
        return type(self._entry).__name__ == "ReductionOpInfo"

    def has_derivative(self, mode: str) -> bool:
        return bool(getattr(self._entry, _DERIVATIVES[mode]))

    @property
    def has_error_inputs(self) -> bool:
        """Whether it lists invalid calls, which PyTorch's tests expect a device to refuse."""
        is_excused = any(
            getattr(each, "test_name", "") == "test_errors"
            and each.active_if
            and each.device_type in (None, "cpu", "cuda")
            for each in (*self._entry.decorators, *self._entry.skips)
        )
        if self.kind == "foreach" or not self._entry.error_inputs_func or is_excused:
            return False
        return any(self.error_inputs("cpu"))

    def error_inputs(self, device: str) -> Iterator[tuple[Any, Any, str]]:
        """Yield the args and kwargs of each invalid call, on the device, and PyTorch's message."""
        for error in self._entry.error_inputs_func(self._entry, device):
            sample = error.sample_input
            yield (sample.input, *sample.args), sample.kwargs, str(error.error_regex)

    def error_inputs_source(self, device: str) -> str:
        """Return the lines with which a script sets `calls` to a function for each of those."""
        return (
            f"o = next(o for o in op_db if {self._chosen})\n"
            f"samples = (error.sample_input for error in o.error_inputs_func(o, {device}))\n"
            "calls = (lambda: o.op(s.input, *s.args, **s.kwargs) for s in samples)"
        )

    def source(self, in_place: bool) -> str:
        """Return the lines with which a script sets `op` to the entry's function."""
        function = "o.inplace_variant" if in_place else "o.op"
        return f"{IMPORT_OPINFO}\nop = next({function} for o in op_db if {self._chosen})"

    @property
    def _chosen(self) -> str:
        return f"(o.name, o.variant_test_name) == {(self.name, self.variant)}"


@_private("load torch's operator database")
def opinfos() -> list[OpInfo]:
    """Return the entries of torch's OpInfo database, foreach ones too. This takes seconds."""
    # On import, the module parses the command line and freezes the flags of torch.backends.
    keeping_flags = torch.backends.__allow_nonbracketed_mutation
    with mock.patch.object(sys, "argv", sys.argv[:1]), keeping_flags(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = __import__(OPINFO, fromlist=["op_db"])
    lists = [name for name in sorted(vars(module)) if name.endswith("_op_db") and "foreach" in name]
    return [
        OpInfo(
            entry,
            entry.name,
            entry.variant_test_name,
            _KINDS.get(type(entry).__name__, ""),
            getattr(entry, "domain", (None, None)),
            entry.op,
            entry.inplace_variant,
            entry.supports_out,
        )
        for name in ("op_db", *lists)
        for entry in getattr(module, name)
    ]


@dataclass(frozen=True)
class ModuleInfo:
    """An entry of torch's database of modules."""

    _entry: Any
    name: str  # of the class in torch.nn
    train_and_eval_differ: bool

    def samples(self, dtype: torch.dtype) -> Iterator[tuple[Any, Any, Any, Any]]:
        """Yield the args and kwargs of the constructor, then those of a call, on the CPU."""
        make = self._entry.module_inputs_func
        for each in make(self._entry, device="cpu", dtype=dtype, requires_grad=True, training=True):
            built, called = each.constructor_input, each.forward_input
            yield built.args, built.kwargs, called.args, called.kwargs


@_private("load torch's database of modules")
def module_infos() -> list[ModuleInfo]:
    """Return the entries of torch's ModuleInfo database. Call `opinfos` first, for its guards."""
    # For ROCm, the import would ask a GPU for its name, only to choose which tests to skip.
    with mock.patch("torch.testing._internal.common_utils.TEST_WITH_ROCM", False):
        from torch.testing._internal.common_modules import module_db

    return [ModuleInfo(m, m.module_cls.__name__, m.train_and_eval_differ) for m in module_db]


@dataclass(frozen=True)
class OptimizerInfo:
    """An entry of torch's database of optimizers."""

    name: str  # of the class in torch.optim
    option_sets: list[dict[str, Any]]
    has_foreach: bool
    fused_on: tuple[str, ...]  # device types


@_private("load torch's database of optimizers")
def optimizer_infos() -> list[OptimizerInfo]:
    """Return the entries of torch's OptimizerInfo database. Call `opinfos` first, as above."""
    from torch.testing._internal.common_optimizers import optim_db

    return [
        OptimizerInfo(
            entry.name,
            [each.kwargs for each in entry.optim_inputs_func(device="cpu", dtype=torch.float32)],
            "foreach" in entry.supported_impls,
            entry.supports_fused_on,
        )
        for entry in optim_db
    ]


def unseeded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a database lambda without its `wrapper_set_seed`, or any other function unchanged.

    That wrapper saves and seeds every generator around a random call, which few backends support.
    """
    if (
        not isinstance(function, FunctionType)
        or "wrapper_set_seed" not in function.__code__.co_names
    ):
        return function
    names = function.__globals__ | {"wrapper_set_seed": lambda op, *a, **k: op(*a, **k)}
    return FunctionType(function.__code__, names, None, function.__defaults__, function.__closure__)


def names_in_generic_tests(device_type: str) -> tuple[str, ...]:
    """Return the names by which PyTorch's test files may call this type of device."""
    is_private_use = device_type == torch._C._get_privateuse1_backend_name()
    return (device_type, "privateuse1") if is_private_use else (device_type,)


def generate_tests_for(
    device: torch.device,
    admits: Callable[[Any, Any], bool],
    on_test: Callable[[tuple[type, str], tuple[str, str, dict[str, Any]]], None],
) -> None:
    """Make `instantiate_device_type_tests` generate classes for this device, and for no other.

    `admits` is given a call's `only_for` and `except_for`. `on_test` is given each generated class
    and name, and then the class, the method and the parameters that it was made from.
    """
    from torch.testing._internal import common_device_type as framework

    with _private("generate PyTorch's tests for a device"):
        base = _test_base(framework, device)
        instantiate = base.instantiate_test.__func__
        framework.get_desired_device_type_test_bases  # noqa: B018 - fails if it has been renamed
    # This replaces the type "privateuse1" by the backend's name. Left to PyTorch, that would
    # happen in the middle of the first class, whose name and dtypes would then differ.
    base.setUpClass()

    @wraps(instantiate)
    def instantiate_and_tell(cls: type, name: str, *args: Any, **kwargs: Any) -> None:
        known = len(vars(cls))
        instantiate(cls, name, *args, **kwargs)
        for generated, test in list(vars(cls).items())[known:]:
            last_default = (getattr(test, "__defaults__", None) or [None])[-1]
            parameters = last_default if isinstance(last_default, dict) else {}
            if generated.startswith(name):
                on_test((cls, generated), (cls.__bases__[-1].__name__, name, parameters))

    def bases(except_for: Any = None, only_for: Any = None, *args: Any, **kwargs: Any) -> Any:
        return [base] if admits(only_for, except_for) else []

    base.instantiate_test = classmethod(instantiate_and_tell)
    framework.get_desired_device_type_test_bases = bases


def _test_base(framework: Any, device: torch.device) -> Any:
    """Return the base class of the device's tests: the vendor's, PyTorch's, or else a plain one."""
    names = names_in_generic_tests(device.type)
    stock = framework.XPUTestBase, framework.MPSTestBase, framework.HPUTestBase
    # A vendor's class from TORCH_TEST_DEVICES comes last in that list.
    for base in (*reversed(framework.device_type_test_bases), *stock):
        needs_module = base is framework.PrivateUse1TestBase
        module = getattr(torch, device.type, None)
        if base.device_type in names and (not needs_module or hasattr(module, "current_device")):
            return base
    members = {
        "device_type": device.type,
        "get_primary_device": classmethod(lambda cls: str(device)),
        "_should_stop_test_suite": lambda self: False,
    }
    return type("ConformanceTestBase", (framework.DeviceTypeTestBase,), members)
