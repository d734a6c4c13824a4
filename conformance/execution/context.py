"""What a check gets from the worker in order to run its cases."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from conformance.config.defects import KnownDefects
from conformance.devices.call import on_device
from conformance.devices.device import Device
from conformance.devices.fallback_detector import FallbackEvidence
from conformance.judging.judge import Judge
from conformance.model import Case


@dataclass(frozen=True)
class Context:
    """Holds the device and the worker's services, for one call of `Check.run`."""

    device: Device
    known: KnownDefects  # the defects of PyTorch that may excuse a failure
    probing: bool  # a probe looks at a few calls only, and tries every value of a convention
    # Collects the evidence of fallbacks to the CPU during calls in the dtypes given.
    watching_fallbacks: Callable[[Iterable[str]], AbstractContextManager[FallbackEvidence]]
    heartbeat: Callable[[], None]  # restarts the case's time limit

    def new_judge(self, case: Case) -> Judge:
        return Judge(case, self.device, self.known, self.probing)

    @contextmanager
    def own_work(self) -> Iterator[FallbackEvidence]:
        """Wrap the kit's helper kernels on the device, so their fallbacks are not the case's."""
        with self.watching_fallbacks(()) as evidence, on_device():
            yield evidence
