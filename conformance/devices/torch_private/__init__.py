"""Holds every use of torch's private API, so that a new release can break only this package."""

from conformance.devices.torch_private.compiler import (
    CAPTURE_SCALARS,
    GRAPH_COUNT,
    KEEP_CODE,
    MARK_SYMBOLIC,
    backend_name,
    capturing_scalars,
    compile_counts,
    control_flow,
    control_flow_imports,
    keep_pytest_out_of_the_trace_log,
    mark_symbolic,
    watching_the_compiler,
    wrapping_compiled_graphs,
)
from conformance.devices.torch_private.compiler_tools import missing_tool
from conformance.devices.torch_private.dispatch_modes import (
    FAKE_MODE,
    fake_mode,
    intercepting_kernels,
    is_capturing_a_graph,
    not_intercepting,
)
from conformance.devices.torch_private.dispatcher import (
    composite_kernel,
    has_own_kernel,
    is_dispatched,
    is_generic,
    lacks_sparse_kernel,
)
from conformance.devices.torch_private.errors import PrivateApiError
from conformance.devices.torch_private.generic_tests import (
    generate_tests_for,
    names_in_generic_tests,
)
from conformance.devices.torch_private.op_db import IMPORT_OPINFO, OPINFO, OpInfo, opinfos, unseeded
from conformance.devices.torch_private.operators import (
    coo_parts,
    foreach_lerp,
    foreach_lerp_,
    int_mm,
    is_view,
    log_softmax_backward_data,
    scaled_mm,
    softmax_backward_data,
    weight_int4pack_mm,
    weight_int8pack_mm,
)
from conformance.devices.torch_private.optimizers import (
    refuses_fused_optimizers,
    require_fused_guard,
)
from conformance.devices.torch_private.position import (
    MODULE_CALL,
    backward_number,
    forward_number,
    in_compiled_backward,
)
from conformance.devices.torch_private.profiler import recorded_operators, unrecorded
from conformance.devices.torch_private.schemas import (
    Schema,
    aten_signatures,
    native_functions,
    parameter_types,
    schema_of,
)
from conformance.devices.torch_private.training_dbs import (
    ModuleInfo,
    OptimizerInfo,
    module_infos,
    optimizer_infos,
)

__all__ = [
    "CAPTURE_SCALARS",
    "FAKE_MODE",
    "GRAPH_COUNT",
    "IMPORT_OPINFO",
    "KEEP_CODE",
    "MARK_SYMBOLIC",
    "MODULE_CALL",
    "OPINFO",
    "ModuleInfo",
    "OpInfo",
    "OptimizerInfo",
    "PrivateApiError",
    "Schema",
    "aten_signatures",
    "backend_name",
    "backward_number",
    "capturing_scalars",
    "compile_counts",
    "composite_kernel",
    "control_flow",
    "control_flow_imports",
    "coo_parts",
    "fake_mode",
    "foreach_lerp",
    "foreach_lerp_",
    "forward_number",
    "generate_tests_for",
    "has_own_kernel",
    "in_compiled_backward",
    "int_mm",
    "intercepting_kernels",
    "is_capturing_a_graph",
    "is_dispatched",
    "is_generic",
    "is_view",
    "keep_pytest_out_of_the_trace_log",
    "lacks_sparse_kernel",
    "log_softmax_backward_data",
    "mark_symbolic",
    "missing_tool",
    "module_infos",
    "names_in_generic_tests",
    "native_functions",
    "not_intercepting",
    "opinfos",
    "optimizer_infos",
    "parameter_types",
    "recorded_operators",
    "refuses_fused_optimizers",
    "require_fused_guard",
    "scaled_mm",
    "schema_of",
    "softmax_backward_data",
    "unrecorded",
    "unseeded",
    "watching_the_compiler",
    "weight_int4pack_mm",
    "weight_int8pack_mm",
    "wrapping_compiled_graphs",
]
