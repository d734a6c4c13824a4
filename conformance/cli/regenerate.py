"""`python -m conformance.cli.regenerate` rewrites the files that the kit derives from itself.

With `--minimum PYTHON...`, given an interpreter for each supported torch, it also rewrites the list
of the cases that this release requires on any torch.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import conformance
from conformance.certificate.minimum import DEVICE_TYPES, MINIMUMS, minimum_record
from conformance.certificate.release import release_record
from conformance.certificate.schemas import schema_files
from conformance.checks.catalogue import catalogue
from conformance.cli.findings import findings_page
from conformance.devices.launch import AUTOLOAD
from conformance.model import LEVELS, Case

_FINDINGS = Path(conformance.__file__).parents[1] / "docs" / "findings.md"
# OpInfo lists some dtypes only for certain GPUs. Hiding the GPUs gives the dtypes that all have.
_NO_GPU = {"CUDA_VISIBLE_DEVICES": "", AUTOLOAD: "0"}
_PRINT_CASES = """
import json, sys, torch
hip, level, *kinds = sys.argv[1:]
from conformance.devices.torch_private import opinfos
if hip:
    opinfos()  # import OpInfo first: once torch.version.hip is set, that would query the GPU
    torch.version.hip = hip
from conformance.checks.ops.opinfo import ENTRIES
from conformance.config.families import level_of
from conformance.checks.catalogue import catalogue
variants = [(name, entry.variant) for name, entries in ENTRIES.items() for entry in entries]
ids = {
    kind: [case.id for case in catalogue(level, kind) if level_of(case) != "core"]
    for kind in kinds
}
print(json.dumps([torch.__version__.partition("+")[0], ids, variants]))
"""
# For each way to load the database: a version of HIP, its variables, and the device types.
# ROCm's device type is cuda too, and torch 2.8 lists ROCm's dtypes only under that variable.
_BUILDS: list[tuple[str, dict[str, str], Sequence[str]]] = [
    ("", {}, DEVICE_TYPES),
    ("6.4.0", {"PYTORCH_TEST_WITH_ROCM": "1"}, ["cuda"]),
]


def stale_files() -> dict[Path, str]:
    """Return each generated file that is out of date, with the text that it should have."""
    expected = dict([release_record(catalogue(), LEVELS), *schema_files().items()])
    if _FINDINGS.parent.is_dir():  # in a checkout
        expected[_FINDINGS] = findings_page()
    return {
        path: text
        for path, text in expected.items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    }


def minimum_file(pythons: Sequence[str]) -> dict[Path, str]:
    """Ask each interpreter for its cases, and keep those that all of them have."""
    torches: dict[str, None] = {}
    common: dict[str, set[Case]] = {}
    variant_sets = []
    this_kit = {"PYTHONPATH": str(Path(conformance.__file__).parents[1])}
    for python in pythons:
        for hip, variables, kinds in _BUILDS:
            command = [python, "-c", _PRINT_CASES, hip, LEVELS[-1], *kinds]
            try:
                printed = subprocess.check_output(
                    command, env=os.environ | _NO_GPU | this_kit | variables
                )
            except (OSError, subprocess.CalledProcessError) as error:
                cause = error.strerror if isinstance(error, OSError) else "see its error above"
                sys.exit(f"{python} cannot list the cases: {cause}")
            version, ids, variants = json.loads(printed.splitlines()[-1])
            torches[version] = None
            variant_sets.append({(name, variant) for name, variant in variants})
            for kind in kinds:
                cases = set(map(Case.parse, ids[kind]))
                common[kind] = common.get(kind, cases) & cases
    text = minimum_record(torches, common, set.intersection(*variant_sets))
    return {MINIMUMS / f"{conformance.__version__}.json": text}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minimum", nargs="+", metavar="PYTHON")
    pythons = parser.parse_args().minimum
    for path, text in (stale_files() | (minimum_file(pythons) if pythons else {})).items():
        path.write_bytes(text.encode())
        print(f"wrote {path}")
