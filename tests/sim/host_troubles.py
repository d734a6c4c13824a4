"""Set-up functions that give the CPU the troubles of other hosts and of unruly backends."""

import ctypes
import os
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import torch

SURROGATE = "caf\udce9"  # as Python decodes a driver's Latin-1 text
# Programs for child processes, which print their pid.
_SLEEPER = "import os, time; print(os.getpid(), flush=True); time.sleep(600)"
_DAEMON = f"import os; os.fork() and os._exit(0); os.setsid(); {_SLEEPER}"


def _replace(name, trouble):
    """Have `torch.NAME` call the function first."""
    real = getattr(torch, name)

    def troubled(*args, **kwargs):
        trouble()
        return real(*args, **kwargs)

    setattr(torch, name, troubled)


def _on_host(trouble):
    def marked():
        from conformance.opinfo import cpu

        with cpu.reference_work():
            with cpu.reference_work():
                pass
            trouble()

    return marked


def _hang():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    ctypes.PyDLL(None).sleep(600)


def short_long_double():
    np.longdouble = np.float64


def crashes():
    _replace("addcmul", _on_host(os.abort))
    _replace("addcdiv", os.abort)
    _replace("addcdiv", _on_host(lambda: None))


def hangs():
    _replace("addcmul", _hang)


def hang_on_host(device, subject):
    _on_host(_hang)()


def dawdle(device, subject):
    """Be a slow device, between whose calls the host does its own short work."""
    while True:
        _on_host(lambda: time.sleep(0.001))()
        time.sleep(0.1)


def variable(device, name):
    return os.environ.get(name)


def start_children(device=None, daemon=True):
    """Start children in the worker's group, in a session of their own, and as a daemon."""
    kinds = [(_SLEEPER, False), (_SLEEPER, True), *([(_DAEMON, False)] if daemon else [])]
    children = [
        subprocess.Popen(
            [sys.executable, "-S", "-c", code],
            stdout=subprocess.PIPE,
            start_new_session=alone,
            env={"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
        )
        for code, alone in kinds
    ]
    return [os.getpid(), *(int(child.stdout.readline()) for child in children)]


def hangs_with_children():
    def trouble():
        Path("draft").write_text(" ".join(map(str, start_children())))
        Path("draft").replace("pids")
        _hang()

    _replace("addcmul", trouble)


def surrogates():
    """In the name of the simulated device, an exception, a warning and a crash's last output."""
    import simdevice

    def raises(call):
        raise RuntimeError(f"raised {SURROGATE}")

    def warns(call):
        warnings.warn(f"{SURROGATE}: falling back to the CPU", stacklevel=1)
        return call()

    def aborts(call):
        print(f"printed {SURROGATE}")
        os.write(2, b"wrote caf\xe9\n")
        os.abort()

    simdevice.start()
    torch.sim.get_device_name = lambda index=None: f"chip {SURROGATE}"
    for overload, trouble in {"addcmul": raises, "addcdiv": warns, "reciprocal": aborts}.items():
        simdevice.replace(overload, trouble)


def refuses():
    raise RuntimeError(f"refused {SURROGATE}")


def starts_slowly_and_hangs():
    time.sleep(4)
    hangs()


def private_names_have_moved():
    """The fused kernel refuses too, as where PyTorch's guard would have said so."""
    from torch._inductor.graph import GraphLowering

    def refuse():
        raise NotImplementedError("no fused kernel")

    Path(f"started-{os.getpid()}").touch()
    del GraphLowering.save_output_code
    del sys.modules["torch.optim.optimizer"]._device_dtype_check_for_fused
    _replace("_fused_adam_", refuse)
