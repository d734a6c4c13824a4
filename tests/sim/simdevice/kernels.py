"""Replacing a kernel: the one means by which the device differs from the CPU.

    replace("native_layer_norm", lambda call: call(eps=1e-5))

Kernels are named by ATen overload, after decomposition: `x.sum()` arrives as `sum.dim_IntList`.
"""

from collections.abc import Callable
from typing import Any

import torch

from simdevice import compiler, torch_private


class Call:
    """One call of a kernel. Its arguments are attributes, named as in the ATen schema.

    Tensors are CPU tensors over the device's memory, with the same strides and offset.
    """

    def __init__(self, previous: Callable, arguments: dict[str, Any]) -> None:
        self._previous = previous
        self.arguments = arguments
        self._first = next(iter(arguments))
        self.x = arguments[self._first]
        self.site = compiler.site

    def __getattr__(self, name: str) -> Any:
        try:
            return self.arguments[name]
        except KeyError:
            raise AttributeError(name) from None

    def __call__(self, x: Any = None, **changes: Any) -> Any:
        """Run the kernel that was replaced, perhaps with another first argument, or others."""
        assert changes.keys() <= self.arguments.keys()
        return self._previous(self.arguments | changes | ({} if x is None else {self._first: x}))

    @property
    def element_type(self) -> torch.dtype | None:
        """None if the first argument is a number, as in `2 % x`."""
        return getattr(self.x[0] if isinstance(self.x, list) else self.x, "dtype", None)


Kernel = Callable[[Call], Any]


def replace(overloads: str, kernel: Kernel, when: Callable[[Call], bool] = lambda _: True) -> None:
    """Run `kernel` for the overloads (space-separated) in the calls that `when` accepts.

    Replacements stack. A kernel for an in-place or out= overload may just return the values.
    """

    def wrapper(previous: Callable, arguments: dict[str, Any]) -> Any:
        call = Call(previous, arguments)
        return kernel(call) if when(call) else call()

    for overload in overloads.split():
        torch_private.wrap_kernel(overload, wrapper)
