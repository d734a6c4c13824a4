"""Folders of the checkout that the tests read."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
SIM = ROOT / "tests" / "sim"  # the simulated device and its profiles
BACKENDS = ROOT / "tests" / "backends"  # profiles and skip-lists of real backends
