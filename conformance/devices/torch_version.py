"""Compares the version of the installed torch with a release."""

import torch
from packaging.version import Version


def torch_is_at_least(major: int, minor: int) -> bool:
    """Return whether torch is that release or a later one.

    As in a skip-list, a nightly or a source build counts as the release that it leads to.
    """
    return Version(torch.__version__).release[:2] >= (major, minor)
