"""The reference for any kernel: the kit's formula, an exact result, or the CPU in float64."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from conformance.devices.transfer import download, dtype_name, torch_dtype, upload
from conformance.numerics.approx import outputs_of
from conformance.numerics.dtypes import (
    COMPLEX32,
    COMPLEX64,
    DTYPES,
    FLOAT32,
    FLOAT64,
    Array,
    DType,
)
from conformance.numerics.expected import Expected, PerConvention, exactly
from conformance.numerics.nested import leaves
from conformance.numerics.operand import Operand
from conformance.numerics.references.formulas import is_subnormal
from conformance.samples.sample import DEVICE, Operator
from conformance.tracing.accuracy import Accuracy, Settings, accuracy_of
from conformance.tracing.kernels import Arguments, Kernel, each_leaf, tensors_in
from conformance.tracing.parts import has_independent_axes
from conformance.tracing.references.calibration import Calibration
from conformance.tracing.references.forms import canonical_form
from conformance.tracing.references.formulas import by_formula
from conformance.tracing.references.fused import by_usual_names, formula_of
from conformance.tracing.references.open_results import left_open
from conformance.tracing.references.sum_lengths import longest_sum

# These only move or select values, so nothing rounds.
SELECTING = (
    r"clone|cat|stack|repeat|flip|roll|tri[lu]|index|_unsafe_index|index_select|index_copy|gather"
    r"|take|embedding|masked_(select|scatter)|where|zero|zeros(_like)?|ones(_like)?|eye|abs|neg"
    r"|new_(zeros|ones)|relu|a?(max|min)|aminmax|f?(max|min)(imum)?|sort|topk|kthvalue|cumm(ax|in)"
    r"|(nan)?median|(adaptive_)?max_pool\dd(_with_indices)?|(slice|select|diagonal)_(backward"
    r"|scatter)|(reflection|replication)_pad\dd|pixel_(un)?shuffle|im2col|floor|ceil|trunc|si?gn"
    r"|\w+_copy"
)
# These round a scalar or a value to the dtype, and then select by it. Either order is right.
STEPWISE = (
    r"_to_copy|copy|fill|masked_fill|index_fill|full(_like)?|new_full|scalar_tensor|constant_pad_nd"
    r"|clamp(_min|_max)?|(threshold|hardtanh|hardshrink)(_backward)?|nan_to_num|round|histc"
    r"|_?upsample_nearest(_exact)?\dd|nextafter|heaviside|copysign"
)
_ARITHMETIC = r"add|r?sub|mul|div|addc(mul|div)|lerp|pow|sqrt|\w*dropout\w*|_fused_\w+|\w+_backward"
# Their formulas subtract terms as large as the incoming gradient, as in 1 + erf(x).
_ACTIVATIONS_BACKWARD = r"(gelu|silu|mish|elu|softplus|hardswish|logit|log_sigmoid)_backward"
_ROUNDING_TO_WHOLE = "floor_divide|remainder|fmod"
_CPU = torch.device("cpu")


class NoReferenceError(Exception):
    """Says why no reference can tell what a call must give."""


@dataclass(frozen=True, eq=False)
class Reference:
    """Gives the expected outputs of a kernel's call, from arguments with Operands for tensors."""

    kernel: Kernel
    settings: Settings

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        arguments = self.kernel.bind(args, kwargs)
        if reason := left_open(self.kernel, self.kernel.with_defaults(arguments)):
            raise NoReferenceError(reason)
        with np.errstate(all="ignore"):
            expectation = self._expectation(arguments)
            if isinstance(expectation, PerConvention):
                return expectation
            flushed = _without_subnormals(arguments)
            others = outputs_of(self._expectation(flushed)) if flushed else []
            return _or_flushed(outputs_of(expectation), others)

    def accepts(self, arguments: Arguments) -> bool:
        """Return whether the CPU's own kernel takes the call as it is."""
        try:
            self.kernel(_on_the_host(arguments, lambda dtype: dtype))
        except Exception:
            return False
        return True

    def _expectation(self, arguments: Arguments) -> Any:
        kernel, precision = self.kernel, _coarsest(_dtypes_in(arguments))
        if accuracy_of(kernel, precision, self.settings) == Accuracy.of(precision):
            found = by_formula(kernel, arguments)
            if isinstance(found, PerConvention) and kernel.is_pointwise:
                return found.outputs("flushed")
            if found is not None:
                return found
        own = self._in_own_dtypes(arguments)
        precision = _coarsest([precision, *(dtype for dtype, _ in own)])
        calibration = self._calibration(arguments, accuracy_of(kernel, precision, self.settings))
        try:
            wide = calibration.reference
        except Exception as error:
            raise NoReferenceError("the CPU has no kernel for it in float64") from error
        if [x.shape for x in wide] != [values.shape for _, values in own]:
            raise NoReferenceError("the size of its result depends on a rounding")
        has_steps = kernel.is_one_of(_ROUNDING_TO_WHOLE) or arguments.get("rounding_mode")
        expected = []
        for position, (dtype, values) in enumerate(own):
            if not dtype.is_inexact or kernel.is_one_of(STEPWISE):
                found = _exact(values, dtype).or_else(_exact(dtype.round(wide[position]), dtype))
            elif kernel.is_one_of(SELECTING) and not dtype.is_complex:
                found = _exact(wide[position], dtype)
            else:
                found = calibration.expected(position, dtype, values)
                found = found.or_else(_exact(values, dtype)) if has_steps else found
            expected.append(found)
        return expected

    def _calibration(self, arguments: Arguments, accuracy: Accuracy) -> Calibration:
        kernel, operands = self.kernel, _operands_in(arguments)
        sizes = [np.abs(x.values[np.isfinite(x.values)]) for x in operands if x.dtype.is_inexact]
        return Calibration(
            kernel,
            accuracy,
            longest_sum(kernel, arguments),
            _hidden_terms(kernel, arguments),
            has_independent_axes(kernel),
            max((float(each.max(initial=0)) for each in sizes), default=0),
            lambda change: [
                values for _, values in self._run(arguments, lambda dtype: dtype.double, change)
            ],
        )

    def _in_own_dtypes(self, arguments: Arguments) -> list[tuple[DType, Array]]:
        """Run the call as it is. If the CPU has no kernel for 16 bits, use that for float32."""
        try:
            return self._run(arguments, lambda dtype: dtype)
        except Exception as error:
            dtypes = {dtype for dtype in _dtypes_in(arguments) if dtype.is_inexact}
            if len(dtypes) != 1 or (narrow := dtypes.pop()).accumulator is narrow:
                raise NoReferenceError("the CPU has no kernel that takes the call") from error
        try:
            single = self._run(arguments, lambda dtype: dtype.accumulator)
        except Exception as error:
            raise NoReferenceError("the CPU has no kernel that takes the call") from error
        narrower = {FLOAT32: narrow.real, COMPLEX64: COMPLEX32}
        return [(narrower.get(dtype, dtype), values) for dtype, values in single]

    def _run(
        self,
        arguments: Arguments,
        convert: Callable[[DType], DType],
        change: Callable[[Array], Array] = lambda values: values,
    ) -> list[tuple[DType, Array]]:
        on_host = _on_the_host(arguments, convert, change)
        outputs = judged_tensors(self.kernel, on_host, formula_of(self.kernel)(on_host), on_host)
        return [(DTYPES[dtype_name(x)], download(x)) for x in outputs]


def operator_of(kernel: Kernel, settings: Settings) -> Operator:
    """Describe a kernel as the suite's operators are, so that its judge and shrinker take it."""
    positional = kernel.parameters[: kernel.schema.positional]
    return Operator(
        f"ops.aten.{kernel.overload.__name__}",
        kernel.overload,
        Reference(kernel, settings),
        writes=tuple(positional.index(n) if n in positional else n for n in kernel.written),
        returns=kernel.schema.returns_new_tensors,
        returns_list=kernel.takes_lists,
        canonical_form=canonical_form(kernel),
    )


def judged_tensors(
    kernel: Kernel, arguments: Arguments, returned: Any, after: Arguments
) -> list[torch.Tensor]:
    """Return a call's new tensors, in their canonical form, and then those that it wrote to."""
    if form := canonical_form(kernel):
        args, kwargs = kernel.spread(arguments)
        returned = form(returned, *args, **kwargs)
    new = returned if kernel.schema.returns_new_tensors else []
    return list(tensors_in([new, *(after.get(name) for name in kernel.written)]))


def _on_the_host(
    arguments: Arguments,
    convert: Callable[[DType], DType],
    change: Callable[[Array], Array] = lambda values: values,
) -> Arguments:
    def converted(leaf: Any) -> Any:
        if isinstance(leaf, DType):
            return torch_dtype(convert(leaf))
        if not isinstance(leaf, Operand):
            return _CPU if leaf is DEVICE else leaf
        dtype = convert(leaf.dtype)
        values = leaf.values.astype(dtype.host, copy=False)
        return upload(change(values) if dtype.is_inexact else values, dtype, _CPU)

    return each_leaf(arguments, converted)


def _operands_in(arguments: Arguments) -> list[Operand]:
    return [leaf for leaf in leaves([*arguments.values()]) if isinstance(leaf, Operand)]


def _dtypes_in(arguments: Arguments) -> list[DType]:
    return [x.dtype for x in _operands_in(arguments)]


def _coarsest(dtypes: list[DType]) -> DType:
    floats = (dtype.real for dtype in dtypes if dtype.is_inexact)
    return min(floats, key=lambda dtype: dtype.digits, default=FLOAT64)


def _hidden_terms(kernel: Kernel, arguments: Arguments) -> Array | float:
    """Return the size of terms that cancel in the first result, however the inputs are moved."""
    a = by_usual_names(arguments)
    if kernel.is_one_of(_ACTIVATIONS_BACKWARD):
        return np.nan_to_num(np.abs(a["grad"].values), posinf=0)
    if kernel.is_one_of(r"\w*batch_norm_backward") and a.get("training", True):
        axes = (0, *range(2, a["input"].ndim))
        weight = 1 if a["weight"] is None else np.expand_dims(a["weight"].values, axes)
        variance = a["input"].values.var(axes, np.float64, keepdims=True)
        return np.abs(a["grad"].values * weight) / np.sqrt(variance + a["eps"])
    if kernel.is_one_of("linspace|arange") and not _operands_in(arguments):
        return max(abs(a.get("start", 0)), abs(a["end"]))
    # A special function is accurate to its usual size, and not near its zeros.
    return kernel.is_pointwise and not kernel.is_one_of(_ARITHMETIC)


def _exact(values: Array, dtype: DType) -> Expected:
    expected = exactly(values, dtype)
    return expected.or_else(0, where=values == 0) if dtype.is_inexact else expected


def _without_subnormals(arguments: Arguments) -> Arguments | None:
    """Return the arguments as hardware that flushes sees them, or None if that is no change."""
    flushed = {
        x: replace(x, values=x.values * ~mask)
        for x in _operands_in(arguments)
        if (mask := is_subnormal(x.values, x.dtype)).any()
    }
    return each_leaf(arguments, partial(_replaced, flushed)) if flushed else None


def _replaced(operands: dict[Operand, Operand], leaf: Any) -> Any:
    return operands.get(leaf, leaf) if isinstance(leaf, Operand) else leaf


def _or_flushed(expected: list[Expected], from_flushed_inputs: list[Expected]) -> list[Expected]:
    """Also accept flushing to zero. Only the suite's checks of subnormals tell the two apart."""
    if from_flushed_inputs:
        pairs = zip(expected, from_flushed_inputs, strict=True)
        expected = [kept.or_else(flushed.final) for kept, flushed in pairs]
    tiny = (is_subnormal(each.value, each.dtype) for each in expected)
    return [e.or_else(0, mask) if mask.any() else e for e, mask in zip(expected, tiny, strict=True)]
