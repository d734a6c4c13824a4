"""What the body of a distributed check is given on each rank.

A reproducer carries a copy of this class, so it may use nothing but torch and the standard library.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from conformance.checks.kinds.scenario_api import Scenario


class Rank(Scenario):
    """One rank's view of a case. It collects failures, since the ranks must stay in step."""

    def __init__(
        self,
        device: torch.device,
        dtype: torch.dtype,
        seed: int,
        op: str,
        lacks: Sequence[str],
        store: dist.Store,
        groups: dict[tuple[int, ...], Any],
    ) -> None:
        super().__init__(device, dtype, seed, op, lacks)
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.store = store  # lets the ranks talk without the backend under test
        self.failures: list[tuple[str, str]] = []  # the kind of symptom, and the message
        self.refusals = 0  # of calls that a backend need not take
        self.is_spent = False  # whether the next case needs new ranks
        self._groups = groups  # they outlive the case, since making one may take seconds
        self._serial = 0

    def serial(self) -> int:
        """Return a new number, which is the same on all ranks that have made the same calls."""
        self._serial += 1
        return self._serial

    def group(self, members: Sequence[int]) -> Any:
        """Return the subgroup of these ranks. Every rank must ask, whether or not it is in it."""
        if tuple(members) not in self._groups:
            self._groups[tuple(members)] = dist.new_group(list(members))
        return self._groups[tuple(members)]

    def expect(self, holds: bool, claim: str) -> None:
        """Record a failure unless the claim holds."""
        self.expectations += 1
        if not holds:
            self.failures.append(("value", f"with {dist.get_backend()}, expected that {claim}"))

    def share(self, text: str) -> list[str]:
        """Give the text to all ranks, and return that of each."""
        key = f"shared {self.serial()}"
        self.store.set(f"{key} {self.rank}", text)
        return [self.store.get(f"{key} {rank}").decode() for rank in range(self.size)]

    def completes(self, call: Callable[[], object], what: str, may_refuse: bool = False) -> bool:
        """Make a call on all ranks, and return False if they all raised.

        That is a failure unless `may_refuse`. If only some raise, the exception ends the case.
        """
        key = f"raised {self.serial()}"
        try:
            call()
        except Exception as error:
            if isinstance(error, torch.OutOfMemoryError) or not self._all_arrive_at(key):
                raise
            if may_refuse:
                self.refusals += 1
            else:
                self.failures.append(("exception", f"{type(error).__name__}: {error}\nfor {what}"))
            return False
        return True

    def _all_arrive_at(self, key: str) -> bool:
        self.store.set(f"{key} {self.rank}", "")
        try:
            self.store.wait([f"{key} {rank}" for rank in range(self.size)], timedelta(seconds=10))
        except RuntimeError:
            return False
        return True
