"""Runs the simulated device under a profile that a test writes."""

from helpers.paths import SIM


def profile_with(folder, settings, backend=""):
    """The simulated device under other settings. `backend` is source that runs once it starts."""
    if backend:
        body = "".join(f"    {line}\n" for line in backend.strip().splitlines())
        head = "import torch, simdevice\nfrom simdevice import replace\n"
        (folder / "acme.py").write_text(f"{head}def start():\n    simdevice.start()\n{body}")
        settings += "\nsetup: acme:start"
    path = folder / "sim.yaml"
    path.write_text(f"schema: 1\nname: sim\nextends: {SIM / 'eager.yaml'}\n{settings}\n")
    return "--device=sim", f"--conformance-profile={path}"


def run_under(kit, settings, *args, backend=""):
    folder = kit.folder()
    options = *profile_with(folder, settings, backend), "--conformance-level=exhaustive"
    return kit.run(*options, *args, cwd=folder, env={"PYTHONPATH": str(SIM)})
