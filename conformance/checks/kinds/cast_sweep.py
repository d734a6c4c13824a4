"""The kind of check that casts every float32 to an 8-bit float.

A tie lies only at the start of a run of 2**16 consecutive floats, so the rest of a run must all
give one result. The host downloads every result, and judges each run's first, lowest and highest.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch

from conformance.checks.kinds.float32_sweep import Float32Sweep, judge_candidates, with_inputs
from conformance.checks.kinds.full_size import function_under_test
from conformance.devices import prefilter
from conformance.devices.call import Output, on_device
from conformance.devices.prefilter import RUN, Candidates
from conformance.devices.transfer import dtype_name
from conformance.execution.context import Context
from conformance.judging.judge import Judge
from conformance.judging.messages import finite_figure
from conformance.model import Sweep
from conformance.numerics.dtypes import DTYPES, FLOAT32, Array
from conformance.numerics.references.casts import overflows
from conformance.samples.sample import Function, Sample


class CastSweep(Float32Sweep):
    """Makes each cast of one float32 tensor again, with all 2**32 inputs."""

    def run_at_full_size(self, small: Sample, judge: Judge, context: Context) -> None:
        device = context.device
        with context.watching_fallbacks(()), function_under_test(small, judge, device) as cast:
            candidates = _scan(cast, device.torch_device, context.heartbeat)
        judge.tally.sweep = _summary(with_inputs(small, candidates.inputs), candidates)
        # Those in range go first, so that a wrong rounding is not reported as a wrong overflow.
        is_beyond = overflows(candidates.inputs, DTYPES[judge.case.dtype])
        for part in (_selected(candidates, ~is_beyond), _selected(candidates, is_beyond)):
            if not judge.done:
                judge_candidates(judge, small, with_inputs(small, part.inputs), part)


def _selected(candidates: Candidates, mask: Array) -> Candidates:
    outputs = [replace(output, values=output.values[mask]) for output in candidates.outputs]
    return replace(candidates, inputs=candidates.inputs[mask], outputs=outputs)


def _scan(cast: Function, torch_device: torch.device, heartbeat: Callable[[], None]) -> Candidates:
    size = prefilter.chunk_size(torch_device)
    starts, firsts = prefilter.chunk_starts(size), np.arange(0, size, RUN)
    offsets = torch.arange(size, dtype=torch.int32)
    inputs, results = np.empty((2, len(starts), 3 * len(firsts)), np.int32)
    for number, start in enumerate(starts):
        x = (offsets + start).view(torch.float32)
        with on_device():
            result = cast(x if torch_device.type == "cpu" else x.to(torch_device))
            codes = result.cpu().view(torch.uint8).numpy()
        rest = codes.reshape(-1, RUN)[:, 1:]
        picks = np.concatenate([firsts, firsts + 1 + rest.argmin(1), firsts + 1 + rest.argmax(1)])
        inputs[number], results[number] = picks + start, codes[picks]
        heartbeat()
    dtype = DTYPES[dtype_name(result)]
    output = Output(dtype.from_bits(results.ravel()), dtype.name, torch_device.type)
    return Candidates(len(starts) * size, inputs.ravel().view(np.float32), [output], [])


def _summary(sample: Sample, candidates: Candidates) -> Sweep:
    """Summarise the errors for the report, under the rule of overflow that fits best."""
    per_convention, actual = sample.expectation(), candidates.outputs[0].values
    errors = min(
        (
            np.where(expected.accepts(actual), 0, expected.errors(actual))
            for expected in map(per_convention.outputs, per_convention.convention.values)
        ),
        key=np.count_nonzero,
    )
    by_exponent = np.zeros(512)
    np.maximum.at(by_exponent, candidates.inputs.view(np.uint32) >> 23, errors)
    return Sweep(
        inputs=candidates.screened,
        screened_on="host",
        confirmed=np.unique(candidates.inputs.view(np.uint32)).size,
        worst_error=finite_figure(errors.max()),
        worst_input=str(candidates.inputs[errors.argmax()]),
        worst_bound=0,
        errors=np.minimum(by_exponent, 2.0**FLOAT32.digits).round(2).tolist(),
    )
