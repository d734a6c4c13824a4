"""Writes the lines of a reproducer that check for each kind of symptom."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from conformance.devices import inductor_code, torch_private
from conformance.devices.fallback_script import fallback_lines
from conformance.judging.rules import Rules
from conformance.model import Symptom
from conformance.numerics.approx import outputs_of
from conformance.numerics.dtypes import FLOAT64
from conformance.numerics.expected import Expected, PerConvention, exactly
from conformance.repro import literals
from conformance.repro.calls import Statements
from conformance.repro.literals import number, subscript
from conformance.repro.replay import most_graphs


@dataclass(frozen=True)
class FailingCall:
    """Holds the failing call, with all that is needed to write its assertion."""

    call: Statements
    symptom: Symptom
    rules: Rules
    timeout: float

    @cached_property
    def right(self) -> dict[str, list[Expected]]:
        """The expected outputs, by each allowed value of a convention, or under "" if none."""
        expectation = self.call.sample.expectation()
        if not isinstance(expectation, PerConvention):
            return {"": [expected.final for expected in outputs_of(expectation)]}
        return {
            f"{expectation.convention.name}: {value}": [
                expected.final for expected in outputs_of(expectation.outputs(value))
            ]
            for value in self.rules.allowed(expectation.convention)
        }

    @property
    def documented(self) -> list[Expected]:
        return next(iter(self.right.values()))

    @property
    def outputs(self) -> list[str]:
        return self.call.outputs(len(self.documented))

    @property
    def fetched(self) -> list[str]:
        return self.call.fetched(len(self.documented))

    @property
    def seen(self) -> str:
        """A comment for the script, with the wrong value that the suite saw."""
        return f"  # was {self.symptom.detail}" if self.symptom.detail else ""


@dataclass(frozen=True)
class Assertion:
    """Holds the lines that a script puts around its calls in order to show a symptom."""

    headline: str  # follows the operator's name in the script's first line
    after: list[str]  # the lines after the calls
    before: list[str] = field(default_factory=list)  # the lines before them
    whole_graph: bool = False  # whether to compile with fullgraph=True


def _value(failing: FailingCall) -> Assertion:
    spots = failing.symptom.spots
    names = ["got"] if len(spots) == 1 else [f"got{i}" for i in range(len(spots))]
    lines = []
    for name, (position, index) in zip(names, spots, strict=True):
        expected = failing.documented[position]
        right = expected.dtype.round(expected.value[index])
        lines.append(f"{name} = {failing.fetched[position]}{subscript(index)}.item()")
        lines.append(f"print('got', {name}, 'and the right value is', {number(right)})")
    lines[0] += failing.seen
    accepted: dict[str, str] = {}
    for label, answer in failing.right.items():
        tests = [
            acceptance_test(n, answer[p], index) for n, (p, index) in zip(names, spots, strict=True)
        ]
        accepted.setdefault(" and ".join(f"({t})" if names[1:] else t for t in tests), label)
    headline = headline_of(failing.symptom, failing.timeout)
    if len(accepted) == 1:
        return Assertion(headline, [*lines, f"assert {next(iter(accepted))}"])
    choices = [f"    {test},  # {label}" for test, label in accepted.items()]
    return Assertion(headline, [*lines, "assert any([", *choices, "])"])


def acceptance_test(name: str, expected: Expected, index: tuple[int, ...]) -> str:
    """Return the source of a condition that does what `Expected.accepts` does for one element."""
    return " or ".join(dict.fromkeys(_alternatives(name, expected, index, expected.value.shape)))


def _alternatives(
    name: str, expected: Expected, index: tuple[int, ...], shape: tuple[int, ...]
) -> Iterator[str]:
    value, error = (np.broadcast_to(x, shape)[index] for x in (expected.value, expected.error))
    rounded = expected.dtype.round
    if expected.dtype.is_complex:
        radius, right = number(np.broadcast_to(expected.radius, shape)[index]), rounded(value)
        finite = np.isfinite(right)
        yield (
            f"abs({name} - {number(right)}) <= {radius}"
            if finite
            else f"not abs({name}) < math.inf"
        )
    elif np.isnan(value):
        yield f"math.isnan({name})"
    elif error:
        low, high = rounded(value - error), rounded(value + error)
        within = f"{number(low)} <= {name} <= {number(high)}"
        yield f"{name} == {number(high)}" if low == high else within
    elif expected.dtype.is_float and rounded(value) == 0:
        yield f"str({name}) == '{number(rounded(value))}'"
    else:
        yield f"{name} == {number(rounded(value))}"
    for where, other in expected.others:
        if np.broadcast_to(where, shape)[index]:
            yield from _alternatives(name, other, index, shape)


def _spread(failing: FailingCall) -> Assertion:
    ((position, _),) = failing.symptom.spots
    expected = failing.documented[position]
    typical = np.add(expected.error, expected.dtype.ulp(expected.value) / 2)
    lines = [
        *literals.tensor("right", FLOAT64.round(expected.value), FLOAT64),
        *literals.tensor("typical_error", FLOAT64.round(typical), FLOAT64),
        f"errors = ({failing.fetched[position]}.double() - right) / typical_error",
        "excess = errors.square().mean().sqrt().item()",
        "print('the errors are', excess, 'times what the accumulator accounts for')",
        "assert excess <= 1",
    ]
    return Assertion("loses more digits than it should", lines)


def _form(failing: FailingCall) -> Assertion:
    forms = [(f"torch.{e.dtype}", e.value.shape) for e in failing.documented]
    lines = []
    if "result[0]" in failing.outputs:
        lines.append(f"assert len(result) == {len(forms) - len(failing.call.sample.written)}")
    for output, (dtype, shape) in zip(failing.outputs, forms, strict=True):
        place = "device.type" if failing.call.canonical_form else f"{output}.device.type"
        lines.append(f"got = {output}.dtype, tuple({output}.shape), {place}")
        lines.append(f"assert got == ({dtype}, {shape}, device.type), got")
    return Assertion(headline_of(failing.symptom, failing.timeout), lines)


def _damage(failing: FailingCall) -> Assertion:
    ((which, index),) = failing.symptom.spots
    x = failing.call.sample.tensors[which]
    before, memory = exactly(x.base(), x.dtype), failing.call.memory(x)
    lines = [
        f"got = {memory}.cpu(){subscript(index)}.item(){failing.seen}",
        f"print('got', got, 'where it held', {number(before.value[index])}, 'before the call')",
        f"assert {acceptance_test('got', before, index)}",
    ]
    return Assertion("writes to memory that it should leave alone", lines)


def _resize(failing: FailingCall) -> Assertion:
    x = failing.call.sample.tensors[failing.symptom.spots[0][0]]
    name = failing.call.memory(x)
    return Assertion(
        "resizes an operand", [f"assert {name}.shape == {x.base().shape}, {name}.shape"]
    )


def _view(failing: FailingCall) -> Assertion:
    ((position, (which,)),) = failing.symptom.spots
    tensors = failing.outputs[position], failing.call.name(failing.call.sample.tensors[which])
    ours, theirs = (f"{name}.untyped_storage().data_ptr()" for name in tensors)
    if failing.symptom.detail:
        return Assertion("returns a copy in place of a view", [f"assert {ours} == {theirs}"])
    return Assertion("returns its input's memory as a new tensor", [f"assert {ours} != {theirs}"])


def _strides(failing: FailingCall) -> Assertion:
    ((position, right),) = failing.symptom.spots
    lines = [
        f"got, right = {failing.outputs[position]}, {right}",
        "print('got the strides', got.stride(), 'and the right ones are', right)",
        "assert all(n < 2 or a == b for n, a, b in zip(got.shape, got.stride(), right))",
    ]
    return Assertion("lays its result out in the wrong order", lines)


def _parity(failing: FailingCall) -> Assertion:
    ((position, index),) = failing.symptom.spots
    element = f"{failing.fetched[position]}{subscript(index)}.item()"
    lines = [
        f"got = {element}{failing.seen}",
        *failing.call.call(compiled=False),
        f"eager = {element}",
        "print('got', got, 'and the eager call gives', eager)",
        "assert str(got) == str(eager)",
    ]
    return Assertion("differs from the eager call, which the profile promises to match", lines)


def _graphs(failing: FailingCall) -> Assertion:
    lines = [
        f"graphs = {torch_private.GRAPH_COUNT}",
        "print('the function was compiled', graphs, 'times')",
        f"assert graphs <= {most_graphs(failing.rules)}",
    ]
    return Assertion("is compiled anew for lengths that are symbolic", lines)


def _route(failing: FailingCall) -> Assertion:
    place = failing.symptom.detail
    headline = headline_of(failing.symptom, failing.timeout)
    if place == "eager":  # with fullgraph, torch.compile raises where it would give up
        return Assertion(headline, [f"assert {torch_private.GRAPH_COUNT} > 0"], whole_graph=True)
    if place == "cpu":
        again = failing.call.call(compiled=failing.rules.case.mode.is_compiled)
        before, after = fallback_lines(failing.rules.device, again, _awaited(failing))
    else:
        before, after = [torch_private.KEEP_CODE], ["said = '\\n'.join(generated)"]
        after.append(f"found = re.search({_raw(inductor_code.sign_of(place))}, said)")
    after.append(assert_route(failing.symptom))
    return Assertion(headline, after, before)


def assert_route(symptom: Symptom) -> str:
    """Write the line that checks `found`, a script's evidence of where the work went."""
    return "assert not found, found[0]" if symptom.kind == "fallback" else "assert found"


def _raw(pattern: str) -> str:
    is_plain = pattern.isprintable() and "'" not in pattern and not pattern.endswith("\\")
    return f"r'{pattern}'" if is_plain else repr(pattern)


def _awaited(failing: FailingCall) -> list[str]:
    return [waiting_line(failing.outputs[0])]


def headline_of(symptom: Symptom, timeout: float) -> str:
    """Say what the operator does, for the symptoms that any kind of check can show."""
    headlines = {
        "value": "gives a wrong value",
        "form": "gives a tensor of the wrong dtype, shape or device",
        "view": "gives tensors that share memory in the wrong way",
        "exception": "raises an exception",
        "accepted": "accepts an invalid call",
        "crash": "ends the process",
        "timeout": f"takes more than {timeout:g} s",
        "fallback": f"goes to `{symptom.detail}`, against the profile",
        "no-fallback": f"does not go to `{symptom.detail}`, against the profile",
    }
    return headlines[symptom.kind]


def waiting_line(tensor: str = "torch.zeros(1).to(device)") -> str:
    """Write the line that makes an asynchronous failure show before the script ends."""
    return f"print({tensor}.cpu())  # waits for the device"


def watchdog_lines(symptom: Symptom, timeout: float) -> list[str]:
    """Write the lines that make a script print its traceback if it crashes or hangs."""
    if symptom.kind == "timeout":
        return [f"faulthandler.dump_traceback_later({timeout:g}, exit=True)"]
    return ["faulthandler.enable()"] if symptom.kind == "crash" else []


def _does_not_finish(failing: FailingCall) -> Assertion:
    symptom, timeout = failing.symptom, failing.timeout
    before = watchdog_lines(symptom, timeout)
    return Assertion(headline_of(symptom, timeout), _awaited(failing), before)


ASSERTIONS: dict[str, Callable[[FailingCall], Assertion]] = {
    "value": _value,
    "spread": _spread,
    "form": _form,
    "damage": _damage,
    "resize": _resize,
    "view": _view,
    "strides": _strides,
    "parity": _parity,
    "graphs": _graphs,
    "fallback": _route,
    "no-fallback": _route,
    "exception": _does_not_finish,
    "crash": _does_not_finish,
    "timeout": _does_not_finish,
}
