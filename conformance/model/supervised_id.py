"""The identity of a supervised test: one of PyTorch's own, or one of a vendor's."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class TestId:
    """Names a test both as it was written and as PyTorch generated it.

    `TestFoo.test_x` becomes `TestFooCUDA.test_x_add_cuda_float32` for one operator and dtype.
    """

    __test__ = False  # pytest would collect it by its name

    file: str  # a POSIX path under the checkout's `test/` folder, or else under pytest's rootdir
    cls: str  # without the device's suffix; "" for a plain function
    method: str
    op: str  # "" if the test has none
    dtype: str  # likewise
    generated_class: str
    name: str

    @property
    def id(self) -> str:
        """The test in the form of a pytest node id."""
        return "::".join(filter(None, (self.file, self.generated_class, self.name)))
