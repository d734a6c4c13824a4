"""Makes PyTorch's device-generic test files generate their tests for any device."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch

from conformance.devices.torch_private.errors import private_api


def names_in_generic_tests(device_type: str) -> tuple[str, ...]:
    """Return the names by which PyTorch's test files may call this type of device."""
    is_private_use = device_type == torch._C._get_privateuse1_backend_name()
    return (device_type, "privateuse1") if is_private_use else (device_type,)


def generate_tests_for(
    device: torch.device,
    admits: Callable[[Any, Any], bool],
    on_test: Callable[[tuple[type, str], tuple[str, str, dict[str, Any]]], None],
) -> None:
    """Make `instantiate_device_type_tests` generate classes for this device, and for no other.

    `admits` is given a call's `only_for` and `except_for`. `on_test` is given each generated class
    and name, and then the class, the method and the parameters that it was made from.
    """
    from torch.testing._internal import common_device_type as framework

    with private_api("generate PyTorch's tests for a device"):
        base = _test_base(framework, device)
        instantiate = base.instantiate_test.__func__
        framework.get_desired_device_type_test_bases  # noqa: B018 - fails if it has been renamed
    # This replaces the type "privateuse1" by the backend's name. Left to PyTorch, that would
    # happen in the middle of the first class, whose name and dtypes would then differ.
    base.setUpClass()

    @wraps(instantiate)
    def instantiate_and_tell(cls: type, name: str, *args: Any, **kwargs: Any) -> None:
        known = len(vars(cls))
        instantiate(cls, name, *args, **kwargs)
        for generated, test in list(vars(cls).items())[known:]:
            last_default = (getattr(test, "__defaults__", None) or [None])[-1]
            parameters = last_default if isinstance(last_default, dict) else {}
            if generated.startswith(name):
                on_test((cls, generated), (cls.__bases__[-1].__name__, name, parameters))

    def bases(except_for: Any = None, only_for: Any = None, *args: Any, **kwargs: Any) -> Any:
        return [base] if admits(only_for, except_for) else []

    base.instantiate_test = classmethod(instantiate_and_tell)
    framework.get_desired_device_type_test_bases = bases


def _test_base(framework: Any, device: torch.device) -> Any:
    """Return the base class of the device's tests: the vendor's, PyTorch's, or else a plain one."""
    names = names_in_generic_tests(device.type)
    stock = framework.XPUTestBase, framework.MPSTestBase, framework.HPUTestBase
    # A vendor's class from TORCH_TEST_DEVICES comes last in that list.
    for base in (*reversed(framework.device_type_test_bases), *stock):
        needs_module = base is framework.PrivateUse1TestBase
        module = getattr(torch, device.type, None)
        if base.device_type in names and (not needs_module or hasattr(module, "current_device")):
            return base
    members = {
        "device_type": device.type,
        "get_primary_device": classmethod(lambda cls: str(device)),
        "_should_stop_test_suite": lambda self: False,
    }
    return type("ConformanceTestBase", (framework.DeviceTypeTestBase,), members)
