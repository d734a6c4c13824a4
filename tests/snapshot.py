"""Keeps every case id, and a hash of each case's inputs, as they are on torch 2.13 for the CPU.

`python tests/snapshot.py` rewrites snapshot.txt.xz, which `xzdiff` can compare with an older one.
Do that only when a case is meant to change.
"""

import hashlib
import inspect
import lzma
import os
import platform
import subprocess
import sys
import warnings
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from conformance.checks.catalogue import catalogue
from conformance.execution.check import check_of
from conformance.execution.sample_source import SampleSource
from conformance.model import LEVELS, Case
from conformance.numerics.operand import DynamicScalar, Operand, Symbolic
from conformance.samples.sample import Enlargement

FILE = Path(__file__).with_name("snapshot.txt.xz")
TORCH = "2.13.0"

# Some inputs are computed, such as a sample's LU factors, and their last bits depend on the
# instructions that a library picks. Every x86-64 machine that runs CI has AVX2.
PINNED = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_CBWR": "COMPATIBLE",  # the only setting that MKL honours on AMD's processors too
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "OPENBLAS_CORETYPE": "Haswell",
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "CUDA_VISIBLE_DEVICES": "",  # some samples name a GPU if there is one
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
    "PYTHONHASHSEED": "0",
}


def stored():
    """Return the hash of each case by its id, and a line about the software that made them."""
    origin, *lines = lzma.decompress(FILE.read_bytes()).decode().splitlines()
    return dict(line.rsplit(" ", 1) for line in lines), origin.removeprefix("# ")


def software():
    return f"torch {torch.__version__}, numpy {np.__version__}, {' '.join(platform.libc_ver())}"


def case_ids():
    return sorted(case.id for case in catalogue(LEVELS[-1], "cpu"))


def sample(ids):
    """Pick a fixed few of the ids: one in 25 of each check in each mode, and two at least."""
    groups = defaultdict(list)
    for case in map(Case.parse, sorted(ids, key=lambda each: zlib.crc32(each.encode()))):
        groups[case.check, case.mode].append(case.id)
    return [each for group in groups.values() for each in group[: max(2, len(group) // 25)]]


def hashes(ids):
    """Hash the inputs of these cases, in a process whose instruction sets are pinned."""
    # NumPy renames its optional instruction sets from release to release, so it is asked for them.
    optional = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    disabled = [*optional, *os.environ.get("NPY_DISABLE_CPU_FEATURES", "").split()]
    ran = subprocess.run(
        [sys.executable, __file__, "--hash"],
        input="\n".join(ids),
        env=os.environ | PINNED | {"NPY_DISABLE_CPU_FEATURES": " ".join(disabled)},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return dict(zip(ids, ran.stdout.split(), strict=True))


def hash_of(samples):
    """Hash the calls in their order. The references and their bounds are not inputs."""
    digest = hashlib.sha256()
    for sample in samples:
        op = sample.op
        call = [op.name, _function(op.function), sample.args, sample.kwargs, sample.grad_output]
        flags = [
            op.writes,
            op.returns,
            op.canonical_form is not None,
            sample.output,
            sample.grad_inputs,
        ]
        flags += [sample.against_eager, sample.strides, sample.may_be_rejected, sample.enlargement]
        digest.update(_described([call, flags], {}).encode())
    return digest.hexdigest()[:8]


def _function(function):
    """A generated program is known by its text, and an OpInfo's lambda by its entry."""
    if source := getattr(function, "source", None):
        return source.rpartition("next(")[2]
    if inspect.isfunction(function) and function.__code__.co_filename.startswith("<program"):
        return function.__doc__
    return function.__name__


def _described(value, seen):
    if isinstance(value, Operand):
        number = seen.setdefault(value, len(seen))  # shows a tensor that is given twice
        form = [number, value.dtype.name, value.shape, value.layout.name]
        return f"tensor({_described(form, seen)}, {_values(value.values)})"
    if isinstance(value, list | tuple):
        items = ", ".join(_described(item, seen) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, dict):
        return _described(sorted(value.items()), seen)
    if isinstance(value, Enlargement):
        return repr((value.bits, value.period, value.far, value.gain, value.copies))
    if isinstance(value, Symbolic):
        return f"symbolic({int(value)}, {value.step})"
    if isinstance(value, DynamicScalar):
        return f"varying({float(value)})"
    if isinstance(value, np.generic):  # whose repr depends on the release of NumPy
        return repr(value.item())
    text = value.__name__ if callable(value) else getattr(value, "name", None) or repr(value)
    assert " at 0x" not in text, f"{text} has no lasting description"
    return text


def _values(values):
    values = np.ascontiguousarray(values).reshape(-1)
    if values.dtype.kind in "fc":
        values = values.view(values.real.dtype)
        if (is_nan := np.isnan(values)).any():  # the sign of a computed NaN is left open
            values = np.where(is_nan, values.dtype.type("nan"), values)
    return hashlib.sha256(values).hexdigest()


def _print_hashes(ids):
    # This fills torch.empty, whose contents some samples hold.
    torch.use_deterministic_algorithms(True, warn_only=True)
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    for case in map(Case.parse, ids):
        check = check_of(case)
        has_samples = isinstance(check, SampleSource)  # a scenario's inputs follow from its id
        print(hash_of(check.samples(case, "cpu")) if has_samples else "scenario", flush=True)


def _rewrite(*prefixes):
    """Hash anew the cases whose ids begin in one of those ways, or else all of them."""
    if torch.__version__.partition("+")[0] != TORCH:
        sys.exit(f"the snapshot is of torch {TORCH}, and this is {torch.__version__}")
    ids, before = case_ids(), stored()[0] if prefixes else {}
    now = before | hashes([each for each in ids if each not in before or each.startswith(prefixes)])
    for each in ids:
        if before.get(each, now[each]) != now[each]:
            print(f"changed: {each}")
    lines = [f"# {software()}", *(f"{each} {now[each]}" for each in ids)]
    FILE.write_bytes(lzma.compress("".join(f"{line}\n" for line in lines).encode()))
    print(f"wrote {FILE}")


if __name__ == "__main__":
    if sys.argv[1:] == ["--hash"]:
        _print_hashes(sys.stdin.read().splitlines())
    else:
        _rewrite(*sys.argv[1:])
