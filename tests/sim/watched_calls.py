"""Makes calls on the simulated device and prints what the fallback detector noticed of each.

It is a script, because the device takes the process's one PrivateUse1 slot.
"""

import json
import os
import warnings
from pathlib import Path

import numpy as np
import simdevice
import torch
from simdevice import silent, torch_private
from simdevice.kernels import replace
from simdevice.vendors.fallbacks import once

from conformance.config.profile import load_profile
from conformance.devices import execution_trace
from conformance.devices.call import Call
from conformance.devices.device import open_device
from conformance.devices.fallback_detector import FallbackDetector
from conformance.devices.graph import Graph
from conformance.model import Mode
from conformance.numerics.dtypes import FLOAT32, FLOAT64, INT64
from conformance.numerics.operand import Operand
from conformance.samples.sample import Operator

simdevice.start()
profile = load_profile("sim", Path(__file__).with_name("sim.yaml"))
settings = {"cpu_fallback": "never", "fallback_counter": "simdevice.silent:counts"}
device = open_device(profile.model_copy(update=settings))
detector = FallbackDetector(device)
noticed, traces = {}, []
tracing = execution_trace.tracing
execution_trace.tracing = lambda: traces.append(None) or tracing()


def operand(*shape, dtype=FLOAT32):
    return Operand.of(np.random.default_rng(0).random(shape), dtype)


def sample(function, *args, **kwargs):
    return Operator("op", function, function)(*args, **kwargs)


def watch(name, *samples, on=device, dtype="float32"):
    before = len(traces)
    graph = Graph(samples[:1], on, Mode.COMPILED) if name.startswith("compiled") else None
    with detector.watching_fallbacks(frozenset([dtype])) as evidence:
        for each in samples:
            graph.run([each]) if graph else Call(each, device.torch_device).run_eagerly()
    noticed[name] = {"notice": evidence.notice, "certain": evidence.certain}
    noticed[name]["traces"] = len(traces) - before


def reads_a_scalar(call):
    torch_private.on_device(call.x)[0, 0].cpu()
    return torch_private.on_device(call()).cpu()


def uploads_its_lengths(call):
    torch_private.on_device(call.index).cpu().to(device.torch_device)
    return call()


def on_the_host(graph, _inputs):
    return lambda *xs: [y.to(device.torch_device) for y in graph(*(x.cpu() for x in xs))]


def says(text, to=lambda text: os.write(2, f"{text}\n".encode())):
    def kernel(call):
        once(to, text)
        return call()

    return kernel


x, index = operand(3, 4), Operand.of(np.zeros((3, 4), np.int64), INT64)
silent.fall_back_silently("renorm tanh_backward")
silent.fall_back_silently("sin", lambda call: call.element_type is torch.float64)
silent.copy_to_the_host("var.correction", lambda call: call.correction % 1 != 0)
silent.copy_to_the_host("scatter_reduce.two", lambda c: c.reduce != "sum" or not c.include_self)
silent.copy_to_the_host("linalg_lu_factor_ex", lambda call: call.x.shape[:-2].numel() == 1)
silent.copy_to_the_host("exp")
replace("cos", silent.counted)
replace("tan", reads_a_scalar)
replace("index_select", uploads_its_lengths)
replace("erf", says("CPU fallback is disabled", warnings.warn))

watch("add", sample(torch.add, x, x), sample(torch.add, operand(5, 6), operand(5, 6)))
watch("add again", sample(torch.add, x, x))
watch("renorm", sample(torch.renorm, x, 2, 0, 1.0))
watch("renorm again", sample(torch.renorm, x, 2, 0, 1.0))
watch("sin", sample(torch.sin, x))
watch("sin in float64", sample(torch.sin, operand(3, 4, dtype=FLOAT64)))
watch("var", sample(torch.var, x, correction=2))
watch("var by a fraction", sample(torch.var, x, correction=2.5))
watch("scatter sum", sample(torch.scatter_reduce, x, 0, index, x, "sum"))
watch("scatter amax", sample(torch.scatter_reduce, x, 0, index, x, "amax"))
watch("scatter alone", sample(torch.scatter_reduce, x, 0, index, x, "sum", include_self=False))
watch("lu of a batch", sample(torch.linalg.lu_factor, operand(2, 3, 3)))
watch("lu of one", sample(torch.linalg.lu_factor, operand(1, 3, 3)))
watch("exp after a scalar", sample(torch.exp, operand(1, 1)), sample(torch.exp, x))
watch("tanh", sample(torch.tanh, x))
watch("tanh's gradient", sample(torch.tanh, x).backward(operand(3, 4)))
watch("cos", sample(torch.cos, x))
watch("scalar read", sample(torch.tan, x))
watch("indices read", sample(torch.index_select, x, 0, Operand.of(np.zeros(2, np.int64), INT64)))
watch("asked for", sample(lambda x: torch.tensor(x.cpu().tolist()).to(x.device), x))
watch("denial", sample(torch.erf, x))

lengths, labels = (Operand.of(np.full(shape, 1), INT64) for shape in ((2,), (2, 1)))
watch("generic copy", sample(torch.ctc_loss, operand(4, 2, 3), labels, lengths, lengths))

watch("compiled add", *[sample(torch.add, x, x)] * 2)
watch("compiled renorm", sample(torch.renorm, x, 2, 0, 1.0))
watch("compiled gradient", sample(torch.tanh, x).backward(operand(3, 4)))
watch("compiled cos", sample(torch.cos, x))
watch("compiled, asked for", sample(torch.Tensor.cpu, x))
backend = profile.compile.model_copy(update={"backend": on_the_host})
whole = type(device)(**vars(device) | {"profile": profile.model_copy(update={"compile": backend})})
watch("compiled on the host", sample(torch.add, x, x), on=whole)

NO_KERNEL = "is not currently supported on the NPU backend and will fall back to run on the CPU."
ON_CPU = "is not supported by NPU currently. Now this kernel is running on CPU."
replace("sinc", says(f"Warning: kernel [sinc] {ON_CPU}"))
replace("hypot", says(f"CAUTION: The operator 'aten::hypot.out' {NO_KERNEL}"))
for name, call in (("sinc", sample(torch.sinc, x)), ("hypot", sample(torch.hypot, x, x))):
    watch(name, call)
    watch(f"{name} again", call)
    watch(f"{name} in another dtype", call, dtype="float16")
    watch(f"add after {name}", sample(torch.add, x, x))
print(json.dumps(noticed))
