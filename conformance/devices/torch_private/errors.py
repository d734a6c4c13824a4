"""Tells a change in torch's private API from a fault of the device."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch


class PrivateApiError(Exception):
    """A private name of torch is not what the kit expects, which is no fault of the device."""


@contextmanager
def private_api(purpose: str) -> Iterator[None]:
    """Turn errors from a changed private API into a PrivateApiError, in a block or a function.

    The guarded code must run nothing on the device, or a device's error would be misreported.
    """
    try:
        yield
    except (AttributeError, ImportError, LookupError, TypeError) as error:
        raise PrivateApiError(
            f"the kit cannot {purpose} with torch {torch.__version__}, whose private API has "
            f"changed ({type(error).__name__}: {error}); upgrade torch-conformance"
        ) from error
