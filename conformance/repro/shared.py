"""The program of several cases that fail only in one graph, and its lines in a script."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from conformance.checks.registry import check_of
from conformance.judging.rounds import rounds
from conformance.judging.rules import Rules
from conformance.model import Case, Symptom
from conformance.numerics.trial import Trial
from conformance.repro.calls import Statements
from conformance.repro.fewest import fewest
from conformance.repro.order import Order
from conformance.repro.rig import Rig, is_same
from conformance.repro.shrink import repetitive, targets

_PERIOD = 16


@dataclass(frozen=True)
class Program:
    """The runs of one compiled function. The call at `place` in the last run is the one judged."""

    rounds: list[list[Trial]]
    place: int

    @classmethod
    def of(cls, order: Order, rules: Rules) -> Program:
        """Replay the graph's runs up to the failing call, or all if no one call is to blame."""
        made, place = [], 0
        for turns in rounds(_numbered(replace(rules, case=case)) for case in order.company):
            made.append([trial for trial, _ in turns])
            for n, (_, owner) in enumerate(turns):
                place = n if owner and owner[0] == order.case else place
                if owner == (order.case, order.symptom.call):
                    return cls(made, place)
        return cls(made, place)

    def shrunk(self, rig: Rig, sought: Symptom) -> tuple[Program, Symptom]:
        """Leave out the runs, and then the calls, that the failure does not need."""
        shown = list(rig.symptoms(self.rounds, self.place, judging_from=len(self.rounds) - 1))
        if not is_same(symptom := shown[-1], sought):
            raise LookupError("the graph did not fail again")

        def fails(program: Program) -> bool:
            nonlocal symptom
            found = rig.last_symptom(program.rounds, program.place)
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
        """Make the inputs repeat, but for those of a call whose values are judged."""
        judged = self.rounds[-1][self.place] if symptom.spots else None
        short = [
            [t if t is judged else repetitive(t, period, targets(t)) for t in trials]
            for trials in self.rounds
        ]
        return replace(self, rounds=short)

    def statements(self) -> list[Statements]:
        return [_SharedStatements(trials, self.place) for trials in self.rounds]

    def _only(self, others: Sequence[int]) -> Program:
        kept = sorted([*others, self.place])
        return Program([[each[n] for n in kept] for each in self.rounds], kept.index(self.place))


def _numbered(rules: Rules) -> Iterator[tuple[Trial, tuple[Case, int]]]:
    case = rules.case
    trials = check_of(case).trials(case.plain, rules.device.profile.device_type)
    return ((trial, (case, n)) for n, trial in enumerate(trials) if not rules.lacking(trial))


class _SharedStatements(Statements):
    """Makes several calls in one function, and leaves the result of one in `result`."""

    def __init__(self, trials: Sequence[Trial], place: int) -> None:
        super().__init__(trials[place])
        self._place = place
        self._calls = [
            Statements(trial, "" if n == place else f"call{n}_") for n, trial in enumerate(trials)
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
    def has_varying_scalars(self) -> bool:
        return any(call.has_varying_scalars for call in self._calls)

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
        if self.trial.cotangent is None:
            return [*lines, f"result = results[{self._place}]", *self._judged()]
        outputs = ", ".join(
            f"results[{n}] if torch.is_tensor(results[{n}]) else results[{n}][{call.trial.output}]"
            for n, call in enumerate(self._calls)
        )
        varied = ", ".join(name for call in self._calls for name in call.varied)
        upstream = ", ".join(c.name(c.trial.cotangent) for c in self._calls if c.trial.cotangent)
        first = sum(len(call.varied) for call in self._calls[: self._place])
        own = f"{first}:{first + len(self.varied)}" if self.varied[1:] else first
        return [
            *lines,
            f"outputs, varied, upstreams = [{outputs}], [{varied}], [{upstream}]",
            "gradients = torch.autograd.grad(outputs, varied, upstreams, materialize_grads=True)",
            f"result = gradients[{own}]",
        ]
