"""Intercepts kernels and makes fake tensors, both with dispatch modes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from conformance.devices.torch_private.errors import private_api

FAKE_MODE = "torch._subclasses.FakeTensorMode()"  # source for reproducers


def intercepting_kernels(
    handler: Callable[[Any, Any, Any], Any], *, keep_compiling: bool = False
) -> AbstractContextManager[Any]:
    """Within the block, call `handler(kernel, args, kwargs)` in place of each ATen kernel.

    Under a dispatch mode, torch.compile runs eagerly. With `keep_compiling`, which belongs within
    `wrapping_compiled_graphs`, it still compiles, and the handler gets higher-order operators too.
    """
    with private_api("intercept kernels"):
        from torch.utils._python_dispatch import TorchDispatchMode

    class Intercepting(TorchDispatchMode):
        supports_higher_order_operators = keep_compiling

        @classmethod
        def ignore_compile_internals(cls) -> bool:
            return keep_compiling

        def __torch_dispatch__(
            self, kernel: Any, _: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            return handler(kernel, args, kwargs or {})

    return Intercepting()


@contextmanager
def not_intercepting() -> Iterator[None]:
    """Suspend the innermost dispatch mode, if `intercepting_kernels` made it."""
    with private_api("suspend a dispatch mode"):
        from torch.utils import _python_dispatch as modes

        is_ours = type(modes._get_current_dispatch_mode()).__module__ == __name__
    with modes._pop_mode_temporarily() if is_ours else nullcontext():
        yield


def is_capturing_a_graph() -> bool:
    """Return whether calls are being recorded, as by make_fx, or made with fake tensors."""
    keys = torch._C._TorchDispatchModeKey
    return any(torch._C._get_dispatch_mode(key) is not None for key in (keys.PROXY, keys.FAKE))


@private_api("make fake tensors")
def fake_mode() -> tuple[Any, tuple[type[Exception], ...]]:
    """Return a FakeTensorMode like Dynamo's, and the exceptions by which it declines on purpose.

    It declines if it would need the tensors' values. For an operator without a fake kernel, it
    either declines or runs the real kernel on zeros.
    """
    from torch._subclasses import fake_tensor

    return fake_tensor.FakeTensorMode(), (
        fake_tensor.DataDependentOutputException,
        fake_tensor.DynamicOutputShapeException,
        fake_tensor.UnsupportedOperatorException,
    )
