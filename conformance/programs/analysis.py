"""Runs a program's lines on the CPU, to find which values are exact and which lines are valid.

A line is valid if PyTorch defines its result, and a rounding error cannot change that by much.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache

import torch

from conformance.devices.transfer import dtype_name
from conformance.numerics.dtypes import DTYPES, FLOAT64, DType
from conformance.opinfo import cpu
from conformance.programs import runtime, source
from conformance.programs.program import Input, Line, Program
from conformance.programs.step import Continuity, Effect, Needs, Rounding

_CPU = torch.device("cpu")
_MOST_ELEMENTS = 2**20
_MOST_AXES = 5
_LONGEST_SCAN = 16  # the operator `scan` makes one call for each row
_FINEST_FRACTION = 4  # an exact value has at most this many bits after the point
_LARGEST = 2**22  # far from where an int32 overflows
_LARGEST_IN_16_BITS = 2**13
_LARGEST_INT64 = 2**48
_KINK_MARGIN = 1000  # in roundings of the program's largest value


class InvalidProgramError(Exception):
    """The CPU refuses the program, or PyTorch leaves its result open."""


@dataclass(frozen=True)
class Storage:
    """What is known of the values in one block of memory."""

    is_exact: bool = True
    precision: DType = FLOAT64  # if they are not exact, the coarsest float type that they came by
    may_be_shared: bool = False  # whether the device decides which tensors share it
    may_be_saved: bool = False  # whether the device decides if the backward pass needs it
    is_restrided: bool = False  # whether as_strided was taken of one of its views


@dataclass(frozen=True)
class Variable:
    """The dtype and the shape that a variable had when it was made."""

    dtype: DType
    shape: tuple[int, ...]
    has_known_strides: bool


class Analysis:
    """Holds a program's variables, both in their own dtypes and in float64.

    After `add` has refused a write, the values are undefined. Start again from `program`.
    """

    def __init__(self, program: Program) -> None:
        self.program = replace(program, inputs=(), lines=())
        self.variables: dict[str, Variable] = {}
        self.inexact_lines: dict[str, DType] = {}  # the precision of each line that rounds
        self._own, self._wide = source.namespace(_CPU), source.namespace(_CPU)
        self._storages: dict[int, Storage] = {}
        self._views: set[str] = set()
        for x in program.inputs:
            self.add_input(x)
        for line in program.lines:
            self.add(line)

    @property
    def dtypes(self) -> list[DType]:
        """The dtypes of its casts and of its variables."""
        casts = (dtype for line in self.program.lines for dtype in line.casts)
        return [*dict.fromkeys([*casts, *(each.dtype for each in self.variables.values())])]

    @property
    def gradient_precision(self) -> DType:
        """The coarsest float type through which a gradient may pass."""
        return _coarsest([*self.dtypes, self.program.autocast])

    def tensor(self, name: str) -> torch.Tensor:
        """Return the variable's present value, in its own dtype."""
        return self._own[name]

    def storage(self, name: str) -> Storage:
        return self._storages[self._address(name)]

    def add_input(self, x: Input) -> None:
        _require(0 < torch.Size(x.shape).numel() <= _MOST_ELEMENTS, "an input is too large")
        self._run("\n".join(source.input_lines(x)))
        self._storages[self._address(x.name)] = Storage()
        self.variables[x.name] = Variable(x.dtype, x.shape, has_known_strides=True)
        self.program = replace(self.program, inputs=(*self.program.inputs, x))

    def add(self, line: Line) -> None:
        """Run one more line, or raise an InvalidProgramError."""
        _require(all(name in self.variables for name in line.operands), "an operand is gone")
        if line.operands:
            self._check_operands(line)
            self._check_size(line)
            if line.step.changes_its_operand:
                self._check_write(line)
            self._run_and_record(line)
        self.program = replace(self.program, lines=(*self.program.lines, line))

    def check_backward(self, results: Iterable[str]) -> None:
        """Require that autograd can differentiate the results, and that the gradients are tame."""
        outputs = [t for t in map(self.tensor, results) if t.requires_grad]
        inputs = [self.tensor(x.name) for x in self.program.inputs if x.requires_grad]
        with _refusals():
            weights = [torch.ones_like(t) for t in outputs]
            found = torch.autograd.grad(
                outputs, inputs, weights, retain_graph=True, materialize_grads=True
            )
        limit = self._limit(self.variables.keys())
        is_tame = all(t.isfinite().all() and _largest(t) <= limit / 4 for t in found)
        _require(is_tame, "a gradient may overflow")

    def _check_operands(self, line: Line) -> None:
        first, needs = line.operands[0], line.step.needs
        tensors = [*map(self.tensor, line.operands)]
        has_strides = self.variables[first].has_known_strides
        is_met = {
            Needs.ANYTHING: True,
            Needs.FLOATS: tensors[0].is_floating_point(),
            Needs.INTEGERS: not tensors[0].is_floating_point(),
            Needs.KNOWN_STRIDES: has_strides,
            Needs.CONTIGUOUS: has_strides and tensors[0].is_contiguous(),
        }
        _require(is_met[needs], "the operand does not suit the step")
        # These keep their operand's strides unless one is 0, and so write to overlapping memory.
        keeps_strides = any(name.endswith("_scatter") for name in line.operators)
        is_open = keeps_strides and 0 not in tensors[0].stride() and _overlaps_itself(tensors[0])
        _require(not is_open, "the result overlaps itself")
        is_tied = self.program.is_training and line.step.continuity is Continuity.TIED
        _require(not is_tied, "the gradient is open")
        is_long_scan = "scan" in line.operators and tensors[0].shape[:1] > (_LONGEST_SCAN,)
        _require(not is_long_scan, "the scan is too long")

    def _check_size(self, line: Line) -> None:
        """Refuse a product that is far too large, without allocating it."""
        if {"matmul", "linear", "addmm"}.intersection(line.operators):
            shapes = {name: self._wide[name].detach().to("meta") for name in line.operands}
            with _refusals():
                result = eval(line.text, source.namespace(_CPU) | shapes)
            _require(result.numel() <= _MOST_ELEMENTS, "the result is too large")

    def _check_write(self, line: Line) -> None:
        target, *others = line.operands
        storage = self.storage(target)
        # Under autocast, the device decides which casts copy.
        _require(not (storage.may_be_shared or self.program.autocast), "the write's reach is open")
        _require(not storage.may_be_saved, "the backward pass may need the old values")
        _require(not storage.is_restrided, "torch.compile refuses such a write on purpose")
        if line.step.effect is Effect.WRITE:
            _require(not _overlaps_itself(self.tensor(target)), "the target overlaps itself")
            is_apart = all(self._address(name) != self._address(target) for name in others)
            _require(is_apart, "the source overlaps the target")

    def _run_and_record(self, line: Line) -> None:
        step, operands = line.step, line.operands
        storages = [*map(self.storage, operands)]
        precision = self._precision(operands)
        is_exact = all(each.is_exact for each in storages) and step.rounding is not Rounding.ALWAYS
        is_exact = is_exact and self._operands_fit(line, precision)
        self._run(str(line))
        name = line.name if step.has_result else operands[0]
        self._check_result(line, name)
        precision = self._precision([*operands, name], line)
        is_exact = is_exact and self._is_exact(name, precision)
        rounded = _coarsest([precision, *(each.precision for each in storages)])
        is_stable = is_exact or self._tolerates_rounding(line, rounded)
        _require(is_stable, "a rounding error could change the result by much")
        is_finite = all(self._wide[each].isfinite().all() for each in (*operands, name))
        is_finite = is_finite and bool(self.tensor(name).isfinite().all())
        _require(is_finite or (is_exact and not self.program.is_training), "it may overflow")
        _require(is_exact or self.tensor(name).is_floating_point(), "an integer is not exact")
        if step.has_result:
            result = self.tensor(name)
            strides = self._has_known_strides(line)
            self.variables[name] = Variable(_dtype(result), tuple(result.shape), strides)
        if step.effect in (Effect.NEW, Effect.WRITE):
            coarsest = FLOAT64 if is_exact else rounded
            self._storages[self._address(name)] = Storage(is_exact, coarsest)
            self.inexact_lines |= {} if is_exact else {line.name: coarsest}
        else:
            self._storages[self._address(name)] = storages[0]
        self._note_limits_on_writes(line, name)

    def _note_limits_on_writes(self, line: Line, name: str) -> None:
        """Mark the memory that a later line may not write to, because of this line."""
        step, operands = line.step, line.operands
        if "as_strided" in line.operators and operands[0] in self._views:
            self._mark([name], is_restrided=True)
        if step.effect not in (Effect.NEW, Effect.WRITE):
            self._views.add(name)
        if step.effect is Effect.MAYBE_VIEW and not self.variables[operands[0]].has_known_strides:
            self._mark([operands[0], name], may_be_shared=True)
        # Autograd also refuses a write to what a control flow operator has taken or returned.
        if self.program.is_training and (step.rounding is Rounding.ALWAYS or "lambda" in line.text):
            self._mark([*operands, name], may_be_saved=True)

    def _check_result(self, line: Line, name: str) -> None:
        result = self.tensor(name)
        _require(0 < result.numel() <= _MOST_ELEMENTS, "the result is empty or too large")
        _require(result.ndim <= _MOST_AXES, "the result has too many axes")
        if line.step.effect is Effect.NEW:
            for names in (self._own, self._wide):
                addresses = {_address(names[each]) for each in line.operands}
                _require(_address(names[name]) not in addresses, "the step did nothing")
        is_int64 = result.dtype is torch.int64
        limit = _LARGEST_INT64 if is_int64 else self._limit([*line.operands, name])
        _require(_largest(self._wide[name]) <= limit >= _largest(result), "it may overflow")
        is_integer = not result.is_floating_point() and result.dtype is not torch.bool
        if is_integer and {"to", "copy_"}.intersection(line.operators):
            floats = (t for t in map(self.tensor, line.operands) if t.is_floating_point())
            _require(all(_can_hold(_dtype(result), t) for t in floats), "the cast is undefined")

    def _tolerates_rounding(self, line: Line, precision: DType) -> bool:
        """Return whether small errors in the operands change the line's results only a little."""
        continuity = line.step.continuity
        if continuity is not Continuity.KINKED or not self.program.is_training:
            return continuity is not Continuity.JUMPS
        if not line.step.has_result:
            return False
        largest = max(_largest(self._wide[name]) for name in self.variables)
        margin = _KINK_MARGIN * precision.eps * max(largest, 1)
        above, below = (self._gradients(line, shift) for shift in (margin, -margin))
        return all(map(torch.equal, above, below))

    def _gradients(self, line: Line, shift: float) -> list[torch.Tensor]:
        """Return one line's gradients, with each element moved by its own share of `shift`."""
        generator, names = torch.Generator().manual_seed(0), source.namespace(_CPU)
        for name in line.operands:
            x = self._wide[name].detach().double()
            shares = torch.rand(x.shape, dtype=x.dtype, generator=generator)
            names[name] = (x + shift * shares).requires_grad_()
        with _refusals():
            result = eval(source.in_float64(line.text), names)
            return list(runtime.gradients([result], [names[n] for n in line.operands], seeds=[0]))

    def _operands_fit(self, line: Line, precision: DType) -> bool:
        """Return whether the operands, and any partial sum of them, need no rounding."""
        tensors = {name: self._wide[name].detach() for name in line.operands}
        fractions = [*map(_fraction_bits, tensors.values())]
        if not all(_fits(t, bits, precision) for t, bits in zip(tensors.values(), fractions)):  # noqa: B905
            return False
        if line.step.rounding is not Rounding.IN_SUMS:
            return True
        magnitudes = {name: t if t.dtype is torch.bool else t.abs() for name, t in tensors.items()}
        with _refusals():
            sums = eval(source.in_float64(line.text), source.namespace(_CPU) | magnitudes)
        return _fits(sums, sum(fractions) + max(fractions), precision)  # an operand may be squared

    def _is_exact(self, name: str, precision: DType) -> bool:
        wide = self._wide[name].detach()
        own = self.tensor(name).detach().to(wide.dtype)
        is_same = bool(((own == wide) | (own.isnan() & wide.isnan())).all())
        return is_same and _fits(wide, _fraction_bits(wide), precision)

    def _has_known_strides(self, line: Line) -> bool:
        known = [self.variables[name].has_known_strides for name in line.operands]
        if line.step.effect is not Effect.NEW:
            return known[0]
        tensors = map(self.tensor, [*line.operands, line.name])
        is_plain = line.step.rounding is Rounding.IF_TOO_LONG and "lambda" not in line.text
        return is_plain and all(known) and all(t.is_contiguous() for t in tensors)

    def _precision(self, names: Iterable[str], line: Line | None = None) -> DType:
        """Return the coarsest float type of these variables, and of any cast within the line."""
        dtypes = [_dtype(self.tensor(name)) for name in names]
        return _coarsest([*dtypes, *(line.casts if line else ()), self.program.autocast])

    def _limit(self, names: Iterable[str]) -> int:
        dtypes = {self.program.autocast, *(_dtype(self.tensor(name)) for name in names)}
        is_narrow = any(each and each.name in ("float16", "int16") for each in dtypes)
        return _LARGEST_IN_16_BITS if is_narrow else _LARGEST

    def _mark(self, names: Iterable[str], **facts: bool) -> None:
        for name in names:
            self._storages[self._address(name)] = replace(self.storage(name), **facts)  # type: ignore[arg-type]

    def _address(self, name: str) -> int:
        return _address(self._wide[name])

    def _run(self, text: str) -> None:
        with _refusals():
            with cpu.default_dtype(torch.float64):
                exec(source.in_float64(text), self._wide)
            if self.program.autocast:
                text = "\n    ".join([source.autocast_line(self.program), *text.splitlines()])
            exec(text, self._own)


@lru_cache(maxsize=2)
def analysis_of(program: Program) -> Analysis:
    """Analyse a whole program at the sizes of its first call, or raise an InvalidProgramError."""
    with cpu.reference_work():
        analysis = Analysis(program)
        _require(bool(program.lines), "the program is empty")
        if program.is_training:
            analysis.check_backward(program.results)
    return analysis


def is_valid(program: Program) -> bool:
    """Return whether the program is valid at the sizes of each of its calls."""
    try:
        for each in program.calls:
            analysis_of(each)
    except InvalidProgramError:
        return False
    return True


@contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, IndexError, ValueError, TypeError, AssertionError) as error:
        raise InvalidProgramError(f"the CPU refuses it: {error}") from error


def _require(condition: bool, otherwise: str) -> None:
    if not condition:
        raise InvalidProgramError(otherwise)


def _coarsest(dtypes: Iterable[DType | None]) -> DType:
    floats = [each for each in dtypes if each and each.is_float]
    return min(floats, key=lambda dtype: dtype.digits, default=FLOAT64)


def _dtype(tensor: torch.Tensor) -> DType:
    return DTYPES[dtype_name(tensor)]


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _largest(tensor: torch.Tensor) -> float:
    """Return the largest finite magnitude."""
    return float(_finite(tensor).abs().max())


def _finite(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().double().nan_to_num(0, 0, 0)


def _fraction_bits(tensor: torch.Tensor) -> int:
    """Return how many bits after the point the values need, or more than any dtype has."""
    if not tensor.is_floating_point():
        return 0
    finite = _finite(tensor)
    whole = (bits for bits in range(_FINEST_FRACTION + 1) if not (finite * 2**bits).frac().any())
    return next(whole, 64)


def _fits(tensor: torch.Tensor, fraction_bits: int, precision: DType) -> bool:
    """Return whether the values fit the type with a bit to spare, for a compiler's rewrites."""
    return bool(max(_largest(tensor), 1) * 2.0**fraction_bits <= 2 ** (precision.digits - 1))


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
