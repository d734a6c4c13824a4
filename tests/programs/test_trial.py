"""A trial sees more of a program than its results' values."""

import pytest

from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.devices import graph
from conformance.numerics.dtypes import FLOAT32
from conformance.numerics.layouts import STEP_SLICED
from conformance.programs import steps
from conformance.programs.program import Input, Line, Program
from conformance.programs.trial import Trials
from conformance.worker.in_process import start_device

COPY = Program(
    (Input("x0", FLOAT32, (3, 4), seed=0, layout=STEP_SLICED),),
    (Line("t0", steps.exact(""), "x0 * 1"),),
    ("t0",),
)


def test_results_of_one_shape_get_different_gradients(monkeypatch):
    def swaps_the_gradients(x):
        first, second = x * 2, x * 3
        return [
            first.detach() + second - second.detach(),
            second.detach() + first - first.detach(),
        ]

    lines = Line("t0", steps.exact(""), "x0 * 2"), Line("t1", steps.exact(""), "x0 * 3")
    x = Input("x0", FLOAT32, (3, 4), seed=0, requires_grad=True)
    monkeypatch.setattr(graph, "compiled", lambda *_: swaps_the_gradients)
    device = start_device(WorkerSettings(profile=load_profile("cpu")))
    fault = Trials(device, lambda: None).fault(Program((x,), lines, ("t0", "t1"), is_training=True))
    assert fault.observable.expression == "x0_grad"


def overwrites_a_gap(x):
    x.as_strided([1], [1], 0).fill_(99)
    return [x * 1]


@pytest.mark.parametrize(
    ("compiled", "kind", "wrong"),
    [
        (lambda x: [x * 1], None, None),
        (lambda x: [x], "view", "shares_memory(t0, x0_memory)"),
        (lambda x: [x.double()], "form", "t0"),
        (lambda x: [x.clone(), x.add_(1)][:1], "value", "x0"),
        (overwrites_a_gap, "value", "x0_memory"),
    ],
)
def test_each_side_effect_is_judged(monkeypatch, compiled, kind, wrong):
    monkeypatch.setattr(graph, "compiled", lambda *_: compiled)
    device = start_device(WorkerSettings(profile=load_profile("cpu")))
    fault = Trials(device, heartbeat=lambda: None).fault(COPY)
    assert (fault and fault.kind, fault and fault.observable.expression) == (kind, wrong)
