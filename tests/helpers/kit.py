"""Runs the kit as its users do: pytest in a subprocess, with real files."""

import itertools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from helpers.paths import SIM

SIM_PROFILE = SIM / "sim.yaml"
# Starting processes takes most of the tests' time, and this starts the fewest and the quickest.
EAGER_SIM = (
    "--device=sim",
    f"--conformance-profile={SIM_PROFILE.with_name('eager.yaml')}",
    "--conformance-shrink-time=0",
)


@dataclass
class Ran:
    """A finished process: its exit code, its output and its report directory."""

    code: int
    output: str
    out: Path

    @property
    def results(self):
        lines = map(json.loads, (self.out / "results.jsonl").read_text().splitlines())
        return [line for line in lines if "id" in line]

    @property
    def statuses(self):
        return {result["id"]: result["status"] for result in self.results}

    @property
    def certificate(self):
        return json.loads((self.out / "certificate.json").read_text())


class Kit:
    """Starts pytest or the `conformance` command, in fresh folders under `root`."""

    def __init__(self, root):
        self._root = root
        self._numbers = itertools.count()

    def folder(self):
        path = self._root / str(next(self._numbers))
        path.mkdir()
        return path

    def start(self, *args, cwd, env=None, module="pytest", **popen):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        variables = inherited | {"OMP_NUM_THREADS": "1", "COLUMNS": "200"} | (env or {})
        # A test's folders come before the inherited ones, which may say where the kit is.
        folders = (each.get("PYTHONPATH") for each in (env or {}, inherited))
        variables["PYTHONPATH"] = os.pathsep.join(map(str, filter(None, folders)))
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, args)],
            cwd=cwd,
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **popen,
        )

    def run(self, *args, cwd=None, **options):
        """Run to the end, in an empty directory unless one is given."""
        cwd = cwd or self.folder()
        process = self.start(*args, cwd=cwd, **options)
        output, _ = process.communicate(timeout=2700)
        return Ran(process.returncode, output, cwd / "conformance-report")

    def sim(self, *args, faults=(), env=None, **options):
        device = "--device=sim", f"--conformance-profile={SIM_PROFILE}"
        env = {"SIM_FAULTS": ",".join(faults)} | (env or {})
        return self.run(*device, *args, env=env, **options)

    def eager_sim(self, *args, **options):
        return self.run(*EAGER_SIM, *args, **options)

    def start_eager_sim(self, *args, **options):
        return self.start(*EAGER_SIM, *args, **options)

    def command(self, *args, **options):
        return self.run(*args, module="conformance", **options)
