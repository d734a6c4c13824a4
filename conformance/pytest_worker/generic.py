"""Has PyTorch generate its device-generic tests for the device under test, and for no other."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from typing import Any

import torch

from conformance.devices import torch_private

# PyTorch's own way to put a device back into a class whose `only_for` leaves it out.
PUT_BACK = "PYTORCH_TESTING_DEVICE_FOR_CUSTOM"

Devices = Collection[str] | None  # as the files give them: a list, or a string to be searched


class GenericTests:
    """Takes over `instantiate_device_type_tests`. Make it before importing a file of tests."""

    def __init__(self, device: torch.device) -> None:
        self._type = device.type
        self._names = torch_private.names_in_generic_tests(device.type)
        self._refusals: list[str] = []
        self._methods: dict[tuple[type, str], tuple[str, str, Mapping[str, Any]]] = {}
        torch_private.generate_tests_for(device, self._admits, self._methods.__setitem__)

    def origin(self, cls: type | None, name: str) -> tuple[str, str, Mapping[str, Any]] | None:
        """Return the class, the method and the parameters that a test was generated from."""
        keys = ((base, name) for base in (cls.__mro__ if cls else ()))
        return next((self._methods[key] for key in keys if key in self._methods), None)

    def why_none(self) -> str:
        """Explain why the file has no test for the device."""
        if not self._refusals:
            return (
                "its calls of instantiate_device_type_tests were not reached, or generated no "
                "test that pytest collects"
            )
        reasons = " or ".join(dict.fromkeys(self._refusals))
        advice = f"; set {PUT_BACK}={self._type} to run them all the same"
        return f"it instantiates its classes with {reasons}{advice}"

    def _admits(self, only_for: Devices, except_for: Devices) -> bool:
        if self._is_among(os.environ.get(PUT_BACK, "").split(",")):
            return True
        if only_for and not self._is_among(only_for):
            self._refusals.append(f"only_for={only_for!r}")
        elif except_for and self._is_among(except_for):
            self._refusals.append(f"except_for={except_for!r}")
        else:
            return True
        return False

    def _is_among(self, devices: Collection[str]) -> bool:
        return any(name in devices for name in self._names)


def operator_and_dtype(parameters: Mapping[str, Any]) -> tuple[str, str]:
    """Name a test's operator and dtype. Of several dtypes, the last one counts."""
    subjects = (parameters.get(key) for key in ("op", "module_info", "optim_info"))
    subject = next((each for each in subjects if each is not None), None)
    names = (getattr(subject, key, None) for key in ("full_name", "name", "__name__"))
    op = next((name for name in (subject, *names) if isinstance(name, str)), "")
    given = parameters.get("dtypes", parameters.get("dtype"))
    dtype = given[-1] if given and isinstance(given, list | tuple) else given
    return op, str(dtype).removeprefix("torch.") if isinstance(dtype, torch.dtype) else ""
