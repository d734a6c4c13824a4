"""Makes calls on the simulated device under a listener, and prints what it noticed of each.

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
from conformance.devices import trace
from conformance.devices.call import Call
from conformance.devices.device import open_device
from conformance.devices.graph import Graph
from conformance.devices.listener import Listener
from conformance.numerics.dtypes import FLOAT32, FLOAT64, INT64
from conformance.numerics.operand import Operand
from conformance.numerics.trial import Operator

simdevice.start()
profile = load_profile("sim", Path(__file__).with_name("sim.yaml"))
settings = {"cpu_fallback": "never", "fallback_counter": "simdevice.silent:counts"}
device = open_device(profile.model_copy(update=settings))
listener = Listener(device)
noticed, traces = {}, []
tracing = trace.tracing
trace.tracing = lambda: traces.append(None) or tracing()


def operand(*shape, dtype=FLOAT32):
    return Operand.of(np.random.default_rng(0).random(shape), dtype)


def trial(function, *args, **kwargs):
    return Operator("op", function, function)(*args, **kwargs)


def watch(name, *trials, on=device, dtype="float32"):
    before = len(traces)
    graph = Graph(trials[:1], on, "compiled") if name.startswith("compiled") else None
    with listener.listening(frozenset([dtype])) as heard:
        for each in trials:
            graph.run([each]) if graph else Call(each, device.place).run_eagerly()
    noticed[name] = {"notice": heard.notice, "certain": heard.certain}
    noticed[name]["traces"] = len(traces) - before


def reads_a_scalar(call):
    torch_private.on_device(call.x)[0, 0].cpu()
    return torch_private.on_device(call()).cpu()


def uploads_its_lengths(call):
    torch_private.on_device(call.index).cpu().to(device.place)
    return call()


def on_the_host(graph, _inputs):
    return lambda *xs: [y.to(device.place) for y in graph(*(x.cpu() for x in xs))]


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

watch("add", trial(torch.add, x, x), trial(torch.add, operand(5, 6), operand(5, 6)))
watch("add again", trial(torch.add, x, x))
watch("renorm", trial(torch.renorm, x, 2, 0, 1.0))
watch("renorm again", trial(torch.renorm, x, 2, 0, 1.0))
watch("sin", trial(torch.sin, x))
watch("sin in float64", trial(torch.sin, operand(3, 4, dtype=FLOAT64)))
watch("var", trial(torch.var, x, correction=2))
watch("var by a fraction", trial(torch.var, x, correction=2.5))
watch("scatter sum", trial(torch.scatter_reduce, x, 0, index, x, "sum"))
watch("scatter amax", trial(torch.scatter_reduce, x, 0, index, x, "amax"))
watch("scatter alone", trial(torch.scatter_reduce, x, 0, index, x, "sum", include_self=False))
watch("lu of a batch", trial(torch.linalg.lu_factor, operand(2, 3, 3)))
watch("lu of one", trial(torch.linalg.lu_factor, operand(1, 3, 3)))
watch("exp after a scalar", trial(torch.exp, operand(1, 1)), trial(torch.exp, x))
watch("tanh", trial(torch.tanh, x))
watch("tanh's gradient", trial(torch.tanh, x).backward(operand(3, 4)))
watch("cos", trial(torch.cos, x))
watch("scalar read", trial(torch.tan, x))
watch("indices read", trial(torch.index_select, x, 0, Operand.of(np.zeros(2, np.int64), INT64)))
watch("asked for", trial(lambda x: torch.tensor(x.cpu().tolist()).to(x.device), x))
watch("denial", trial(torch.erf, x))

lengths, labels = (Operand.of(np.full(shape, 1), INT64) for shape in ((2,), (2, 1)))
watch("generic copy", trial(torch.ctc_loss, operand(4, 2, 3), labels, lengths, lengths))

watch("compiled add", *[trial(torch.add, x, x)] * 2)
watch("compiled renorm", trial(torch.renorm, x, 2, 0, 1.0))
watch("compiled gradient", trial(torch.tanh, x).backward(operand(3, 4)))
watch("compiled cos", trial(torch.cos, x))
watch("compiled, asked for", trial(torch.Tensor.cpu, x))
backend = profile.compile.model_copy(update={"backend": on_the_host})
whole = type(device)(**vars(device) | {"profile": profile.model_copy(update={"compile": backend})})
watch("compiled on the host", trial(torch.add, x, x), on=whole)

NO_KERNEL = "is not currently supported on the NPU backend and will fall back to run on the CPU."
ON_CPU = "is not supported by NPU currently. Now this kernel is running on CPU."
replace("sinc", says(f"Warning: kernel [sinc] {ON_CPU}"))
replace("hypot", says(f"CAUTION: The operator 'aten::hypot.out' {NO_KERNEL}"))
for name, call in (("sinc", trial(torch.sinc, x)), ("hypot", trial(torch.hypot, x, x))):
    watch(name, call)
    watch(f"{name} again", call)
    watch(f"{name} in another dtype", call, dtype="float16")
    watch(f"add after {name}", trial(torch.add, x, x))
print(json.dumps(noticed))
