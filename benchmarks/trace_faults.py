"""Counts the planted faults that the tracer names exactly, in distilgpt2 and resnet18.

    python benchmarks/trace_faults.py [--weights hub|random|tiny] [FAULT...]

It needs transformers and timm. Each fault of tests/sim/model_faults.py is planted alone in the
simulated device, for a step of training. Compiled faults always get the tiny models.
"""

import argparse
import contextlib
import io
import runpy
import sys
from functools import partial
from pathlib import Path

import torch

from conformance.config.defects import KnownDefects, defects
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.tracing.culprit import traced
from conformance.tracing.summary import Summary
from conformance.worker.in_process import start_device

HERE = Path(__file__).parent
SIM = HERE.parent / "tests/sim"
TARGET = 0.9
# What the narrowed graph must hold, for a fault in each kernel.
NODES = {
    "tanh": "tanh",
    "native_layer_norm_backward": "layer_norm",
    "max_pool2d_with_indices": "max_pool2d",
}
# The script's call is rightly named where the simulated device runs it through a faulty kernel.
RUNS = {"_foreach_norm": "linalg_vector_norm", "_safe_softmax": "_softmax"}


def run(fault, weights):
    options = ["--device=sim", "--steps=1", f"--dtype={fault.dtype}"]
    if fault.shows == "compiled":
        options += ["--weights=tiny", "--compile=sim"]
    else:
        options += [f"--weights={weights}", *["--tokens=2"] * (fault.op == "cat")]
    sys.argv = [str(HERE / f"models/{fault.model}.py"), *options]
    torch.compiler.reset()
    with contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(sys.argv[0], run_name="__main__")


def blamed(finding):
    """Name the operator, or for a graph the kernels of NODES that are left in it."""
    if finding.entries[0].kind.op != "torch.compile":
        op = finding.entries[0].kind.op
        return {RUNS.get(op, op.removeprefix("_foreach_"))}
    source = finding.first.message.partition("narrowed to one node")[2]
    return {op for op, node in NODES.items() if f".{node}(" in source} or {"a whole graph"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weights", default="hub", choices=["hub", "random", "tiny"])
    parser.add_argument("faults", nargs="*")
    options = parser.parse_args()
    profile = load_profile("sim", SIM / "model_faults.yaml")
    device = start_device(WorkerSettings(profile=profile, folder=SIM))
    known = KnownDefects(on_device=frozenset(n for n, d in defects().items() if d.is_deterministic))
    import model_faults

    names, exact = options.faults or list(model_faults.FAULTS), 0
    for name in names:
        fault = model_faults.FAULTS[name]
        model_faults.AWAKE.clear()
        model_faults.AWAKE.add(name)
        training = partial(run, fault, options.weights)
        with traced(training, device, known, every_call=False) as recording:
            findings = Summary(recording, recording.judgements).findings
        assert name in model_faults.REACHED, f"{name} was never reached"
        found = set().union(*map(blamed, findings))
        exact += found == {fault.op}
        verdict = "named" if found == {fault.op} else f"MISSED, blamed {sorted(found) or 'nothing'}"
        print(f"{name} ({fault.shows}): {verdict}", flush=True)
    print(f"{exact} of {len(names)} faults were named exactly; the target is {TARGET:.0%}")
    return exact < TARGET * len(names)


if __name__ == "__main__":
    sys.exit(main())
