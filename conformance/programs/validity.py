"""Refuses a line whose result PyTorch leaves open, or that is too large or may overflow."""

from __future__ import annotations

from collections.abc import Iterable

import torch

from conformance.numerics.dtypes import DType
from conformance.programs import source
from conformance.programs.program import Input, Line
from conformance.programs.state import CPU, State, address_of, dtype_of, largest, refusals, require
from conformance.programs.step import Continuity, Effect, Needs

_MOST_ELEMENTS = 2**20
_MOST_AXES = 5
_LONGEST_SCAN = 16  # the operator `scan` makes one call for each row
_LARGEST = 2**22  # far from where an int32 overflows
_LARGEST_IN_16_BITS = 2**13
_LARGEST_INT64 = 2**48


def check_input(x: Input) -> None:
    require(0 < torch.Size(x.shape).numel() <= _MOST_ELEMENTS, "an input is too large")


def check_operands(state: State, line: Line) -> None:
    first, needs = line.operands[0], line.step.needs
    tensors = [*map(state.tensor, line.operands)]
    has_strides = state.variables[first].has_known_strides
    is_met = {
        Needs.ANYTHING: True,
        Needs.FLOATS: tensors[0].is_floating_point(),
        Needs.INTEGERS: not tensors[0].is_floating_point(),
        Needs.KNOWN_STRIDES: has_strides,
        Needs.CONTIGUOUS: has_strides and tensors[0].is_contiguous(),
    }
    require(is_met[needs], "the operand does not suit the step")
    # These keep their operand's strides unless one is 0, and so write to overlapping memory.
    keeps_strides = any(name.endswith("_scatter") for name in line.operators)
    is_open = keeps_strides and 0 not in tensors[0].stride() and _overlaps_itself(tensors[0])
    require(not is_open, "the result overlaps itself")
    is_tied = state.program.is_training and line.step.continuity is Continuity.TIED
    require(not is_tied, "the gradient is open")
    is_long_scan = "scan" in line.operators and tensors[0].shape[:1] > (_LONGEST_SCAN,)
    require(not is_long_scan, "the scan is too long")


def check_size(state: State, line: Line) -> None:
    """Refuse a product that is far too large, without allocating it."""
    if {"matmul", "linear", "addmm"}.intersection(line.operators):
        shapes = {name: state.wide[name].detach().to("meta") for name in line.operands}
        with refusals():
            result = eval(line.text, source.namespace(CPU) | shapes)
        require(result.numel() <= _MOST_ELEMENTS, "the result is too large")


def check_write(state: State, line: Line) -> None:
    target, *others = line.operands
    storage = state.storage(target)
    # Under autocast, the device decides which casts copy.
    require(not (storage.may_be_shared or state.program.autocast), "the write's reach is open")
    require(not storage.may_be_saved, "the backward pass may need the old values")
    require(not storage.is_restrided, "torch.compile refuses such a write on purpose")
    if line.step.effect is Effect.WRITE:
        require(not _overlaps_itself(state.tensor(target)), "the target overlaps itself")
        is_apart = all(state.address(name) != state.address(target) for name in others)
        require(is_apart, "the source overlaps the target")


def check_result(state: State, line: Line, name: str) -> None:
    result = state.tensor(name)
    require(0 < result.numel() <= _MOST_ELEMENTS, "the result is empty or too large")
    require(result.ndim <= _MOST_AXES, "the result has too many axes")
    if line.step.effect is Effect.NEW:
        for names in (state.own, state.wide):
            addresses = {address_of(names[each]) for each in line.operands}
            require(address_of(names[name]) not in addresses, "the step did nothing")
    is_int64 = result.dtype is torch.int64
    limit = _LARGEST_INT64 if is_int64 else _limit(state, [*line.operands, name])
    require(largest(state.wide[name]) <= limit >= largest(result), "it may overflow")
    is_integer = not result.is_floating_point() and result.dtype is not torch.bool
    if is_integer and {"to", "copy_"}.intersection(line.operators):
        floats = (t for t in map(state.tensor, line.operands) if t.is_floating_point())
        require(all(_can_hold(dtype_of(result), t) for t in floats), "the cast is undefined")


def check_backward(state: State, results: Iterable[str]) -> None:
    """Require that autograd can differentiate the results, and that the gradients are tame."""
    outputs = [t for t in map(state.tensor, results) if t.requires_grad]
    inputs = [state.tensor(x.name) for x in state.program.inputs if x.requires_grad]
    with refusals():
        weights = [torch.ones_like(t) for t in outputs]
        found = torch.autograd.grad(
            outputs, inputs, weights, retain_graph=True, materialize_grads=True
        )
    limit = _limit(state, state.variables.keys())
    is_tame = all(t.isfinite().all() and largest(t) <= limit / 4 for t in found)
    require(is_tame, "a gradient may overflow")


def _limit(state: State, names: Iterable[str]) -> int:
    dtypes = {state.program.autocast, *(dtype_of(state.tensor(name)) for name in names)}
    is_narrow = any(each and each.name in ("float16", "int16") for each in dtypes)
    return _LARGEST_IN_16_BITS if is_narrow else _LARGEST


def _can_hold(dtype: DType, floats: torch.Tensor) -> bool:
    """Return whether the floats are in the type's range, beyond which a cast is undefined."""
    (lowest, highest), values = dtype.limits, floats.detach().double()
    return bool(((values >= lowest) & (values <= highest)).all())


def _overlaps_itself(tensor: torch.Tensor) -> bool:
    """Return whether two elements may have one address."""
    reach = 0
    for stride, length in sorted(zip(tensor.stride(), tensor.shape, strict=True)):
        if length > 1 and stride <= reach:
            return True
        reach += stride * (length - 1)
    return False
