"""Writes the reproducer of cases that fail only when they are compiled into one graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from conformance.config.script_request import ScriptRequest
from conformance.execution.rounds import rounds
from conformance.execution.sample_source import source_of
from conformance.judging.rules import Rules
from conformance.model import Case, Symptom
from conformance.repro.calls import Statements
from conformance.repro.fewest import fewest
from conformance.repro.replay import Replayer, is_same
from conformance.repro.script import MOST_CHARACTERS, REPLACED, script
from conformance.repro.shrink import repetitive, targets
from conformance.samples.sample import Sample

_PERIOD = 16
_SHARED = "Each call is right alone. These are the fewest that still failed in one graph."
_SHARED_AS_IT_WAS = "Each case is right alone. This is the graph of the fewest that fail together."


@dataclass(frozen=True)
class SharedScript:
    """Writes the reproducer of cases that fail only when they share a graph."""

    request: ScriptRequest
    rules: Rules

    def transcribe(self) -> str:
        """Write the graph down as it is. This does not touch the device."""
        program = Program.of(self.request, self.rules)
        return self._script(program, self.request.symptom, _SHARED_AS_IT_WAS)

    def shrink(self) -> str:
        """Narrow the graph down to the fewest calls that fail together."""
        request = self.request
        replayer = Replayer(self.rules, request.symptom, request.known)
        program, symptom = Program.of(request, self.rules).shrunk(replayer, request.symptom)
        return self._script(program, symptom, _SHARED)

    def _script(self, program: Program, symptom: Symptom, remark: str) -> str:
        text = script(program.statements(), symptom, self.rules, remark, self.request)
        if len(text) <= MOST_CHARACTERS:
            return text
        calls = program.with_short_values(symptom).statements()
        return script(calls, symptom, self.rules, f"{remark} {REPLACED}", self.request)


@dataclass(frozen=True)
class Program:
    """Holds the rounds of calls that go through one compiled function.

    The call at index `place` of the last round is the one that is judged.
    """

    rounds: list[list[Sample]]
    place: int

    @classmethod
    def of(cls, request: ScriptRequest, rules: Rules) -> Program:
        """Collect the graph's rounds up to the failing call, or all if no one call is to blame."""
        made, place = [], 0
        for calls in rounds(_numbered(replace(rules, case=case)) for case in request.graph_cases):
            made.append([sample for sample, _ in calls])
            for n, (_, owner) in enumerate(calls):
                place = n if owner and owner[0] == request.case else place
                if owner == (request.case, request.symptom.call):
                    return cls(made, place)
        return cls(made, place)

    def shrunk(self, replayer: Replayer, sought: Symptom) -> tuple[Program, Symptom]:
        """Remove the rounds, and then the calls, that the failure does not need."""
        shown = list(replayer.symptoms(self.rounds, self.place, judging_from=len(self.rounds) - 1))
        if not is_same(symptom := shown[-1], sought):
            raise LookupError("the graph did not fail again")

        def fails(program: Program) -> bool:
            nonlocal symptom
            found = replayer.last_symptom(program.rounds, program.place)
            symptom = found if is_same(found, sought) else symptom
            return is_same(found, sought)

        *earlier, last = self.rounds[: len(shown)]
        if not fails(program := replace(self, rounds=[last])):
            needed = fewest(earlier, lambda kept: fails(replace(self, rounds=[*kept, last])))
            program = replace(self, rounds=[*needed, last])
        others = [n for n in range(len(last)) if n != self.place]
        program = program._only(fewest(others, lambda kept: fails(program._only(kept))))
        plain = program.with_short_values(sought, period=1)
        program = plain if fails(plain) else program
        assert symptom is not None
        return program, symptom

    def with_short_values(self, symptom: Symptom, period: int = _PERIOD) -> Program:
        """Replace the inputs by a few repeated values, except where the outputs are judged."""
        judged = self.rounds[-1][self.place] if symptom.spots else None
        short = [
            [s if s is judged else repetitive(s, period, targets(s)) for s in samples]
            for samples in self.rounds
        ]
        return replace(self, rounds=short)

    def statements(self) -> list[Statements]:
        return [_SharedStatements(samples, self.place) for samples in self.rounds]

    def _only(self, others: Sequence[int]) -> Program:
        kept = sorted([*others, self.place])
        return Program([[each[n] for n in kept] for each in self.rounds], kept.index(self.place))


def _numbered(rules: Rules) -> Iterator[tuple[Sample, tuple[Case, int]]]:
    case = rules.case
    samples = source_of(case).samples(case.plain, rules.device.profile.device_type)
    return ((sample, (case, n)) for n, sample in enumerate(samples) if not rules.lacking(sample))


class _SharedStatements(Statements):
    """Makes several calls in one function, and leaves the result of one in `result`."""

    def __init__(self, samples: Sequence[Sample], place: int) -> None:
        super().__init__(samples[place])
        self._place = place
        self._calls = [
            Statements(sample, "" if n == place else f"call{n}_")
            for n, sample in enumerate(samples)
        ]
        # Two of the kit's functions may have one name, so each is renamed once it is defined.
        renamed = []
        for n, call in enumerate(self._calls):
            if n != place and not call.function.startswith("torch."):
                alias = f"call{n}_{call.function}"
                lines = [f"# For call {n}.", *call.definitions, f"{alias} = {call.function}"]
                renamed.append("\n".join(lines))
                call.function = alias
        self.definitions = [*renamed, *self.definitions]

    @property
    def has_dynamic_scalars(self) -> bool:
        return any(call.has_dynamic_scalars for call in self._calls)

    @property
    def expression(self) -> str:
        return f"({', '.join(call.expression for call in self._calls)},)"

    @property
    def parameters(self) -> str:
        return ", ".join(filter(None, (call.parameters for call in self._calls)))

    def inputs(self) -> Iterable[str]:
        return [line for call in self._calls for line in call.inputs()]

    def call(self, compiled: bool) -> Iterable[str]:
        if not compiled:
            return self._calls[self._place].call(compiled)
        lines = [f"results = compiled({self.parameters})"]
        if self.sample.grad_output is None:
            return [*lines, f"result = results[{self._place}]", *self._judged()]
        outputs = ", ".join(
            f"results[{n}] if torch.is_tensor(results[{n}]) else results[{n}][{call.sample.output}]"
            for n, call in enumerate(self._calls)
        )
        grad_inputs = ", ".join(name for call in self._calls for name in call.grad_inputs)
        grad_outputs = ", ".join(
            c.name(c.sample.grad_output) for c in self._calls if c.sample.grad_output
        )
        first = sum(len(call.grad_inputs) for call in self._calls[: self._place])
        own = f"{first}:{first + len(self.grad_inputs)}" if self.grad_inputs[1:] else first
        return [
            *lines,
            f"outputs, inputs, grad_outputs = [{outputs}], [{grad_inputs}], [{grad_outputs}]",
            "gradients = torch.autograd.grad(outputs, inputs, grad_outputs, "
            "materialize_grads=True)",
            f"result = gradients[{own}]",
        ]
