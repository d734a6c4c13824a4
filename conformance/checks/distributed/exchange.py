"""The tensors of one collective call, each amid guard values, and what they must hold after it."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import torch

from conformance.checks.distributed.payloads import bytes_of, exact_operand, random_bits, reduced
from conformance.checks.kinds.on_ranks import Rank


class Buffer:
    """A view on the device, within a larger tensor whose other elements must not change."""

    def __init__(
        self, device: torch.device, before: torch.Tensor, after: torch.Tensor | None, layout: str
    ) -> None:
        self.after = after  # None if the call leaves it undefined
        self._shape = before.shape
        step = 2 if layout == "strided" else 1
        # 256 elements keep the alignment of a new tensor.
        start = 257 if layout == "offset" else 256
        self._span = slice(start, start + step * before.numel(), step)
        self._initial = torch.ones(self._span.stop + 256, before.dtype.itemsize, dtype=torch.uint8)
        self._initial[self._span] = bytes_of(before.contiguous())
        self.base = self._initial.view(before.dtype).flatten().to(device, copy=True)
        self.view = self.base[self._span].view(before.shape)

    def read(self) -> tuple[torch.Tensor, bool]:
        """Return the view's values, and whether all around it is as it was."""
        # A copy of bools would turn any byte but 0 into 1.
        raw = self.base.view(torch.uint8) if self.base.dtype is torch.bool else self.base
        now = bytes_of(raw.to("cpu", copy=True))
        values = now[self._span].clone(memory_format=torch.contiguous_format)
        now[self._span] = self._initial[self._span]
        is_guarded = torch.equal(now, self._initial)
        return values.flatten().view(self.base.dtype).view(self._shape), is_guarded


class Exchange:
    """Describes one call on this rank. Ranks are numbered within the group, unless called global.

    Every rank can make every rank's data, so each works out its own answer.
    """

    def __init__(
        self,
        test: Rank,
        length: int,
        *,
        reduction: str = "SUM",
        root: int = -1,
        layout: str = "dense",
        members: Sequence[int] = (),
        is_uneven: bool = False,
        dtype: torch.dtype | None = None,
    ) -> None:
        self.test = test
        self.length = length
        self.reduction = reduction
        self.layout = layout
        self.is_uneven = is_uneven
        self.dtype = dtype or test.dtype
        self.group = test.group(members) if members else None
        self.members = list(members or range(test.size))  # their global ranks
        self.size = len(self.members)
        self.ranks = range(self.size)
        self.rank = self.members.index(test.rank) if test.rank in self.members else -1
        self.root = root % self.size
        self.buffers: list[Buffer] = []
        self._serial = test.serial()
        self._is_reduced = False

    def length_of(self, source: int, part: int = 0) -> int:
        """Return the length of one part of a rank's data. Some uneven parts are empty."""
        if not self.is_uneven:
            return self.length
        return (source + 2 * part + self._serial) % 4 * self.length

    def data(self, source: int, part: int = 0) -> torch.Tensor:
        """Return one part of what a rank sends."""
        return random_bits(self.length_of(source, part), self.dtype, self._generator(source, part))

    def operand(self, source: int, part: int = 0) -> torch.Tensor:
        """Return one part of what a rank gives to a reduction."""
        length, generator = self.length_of(0, part), self._generator(source, part)
        return exact_operand(length, self.dtype, self.reduction, source, self.size, generator)

    def result(self, part: int = 0) -> torch.Tensor:
        """Return the reduction of all ranks' operands."""
        self._is_reduced = True
        return reduced([self.operand(source, part) for source in self.ranks], self.reduction)

    def tensor(self, before: torch.Tensor, after: torch.Tensor | None) -> torch.Tensor:
        """Put a tensor on the device, and record what it must hold after the call."""
        self.buffers.append(Buffer(self.test.device, before, after, self.layout))
        return self.buffers[-1].view

    def input(self, values: torch.Tensor) -> torch.Tensor:
        """Put a tensor on the device that the call must leave alone."""
        return self.tensor(values, values)

    def output(self, expected: torch.Tensor) -> torch.Tensor:
        """Put a tensor on the device that is wrong in every element until the call fills it."""
        wrong = (bytes_of(expected) ^ 1).flatten().view(self.dtype).view(expected.shape)
        return self.tensor(wrong, expected)

    def verify(self, manner: str = "") -> None:
        """Expect each tensor to hold what it must, and nothing around it to have changed."""
        subject = f"{self.test.op} of {self.layout} tensors{manner}"
        if self._is_reduced:
            subject += f" with {self.reduction}"
        where = f"\nfor {self.length} elements of {self.dtype} on the ranks {self.members}"
        for number, buffer in enumerate(self.buffers):
            values, is_guarded = buffer.read()
            if buffer.after is not None:
                if self.dtype is torch.bool:  # its bytes are judged apart from its truth
                    is_valid = bool((bytes_of(values) <= 1).all())
                    self.test.expect(is_valid, f"{subject} gives bytes of 0 or 1{where}")
                    values = values.view(torch.uint8) != 0
                flaw = self._difference(values.flatten(), buffer.after.flatten())
                claim = f"{subject} gives the right values{where}; in tensor {number}, {flaw}"
                self.test.expect(not flaw, claim)
            self.test.expect(is_guarded, f"{subject} writes nothing outside them{where}")

    def _difference(self, got: torch.Tensor, right: torch.Tensor) -> str:
        # A reduction may give a zero of either sign. Data that only move keep their bits.
        ours, theirs = (got, right) if self._is_reduced else (bytes_of(got), bytes_of(right))
        if torch.equal(ours, theirs):
            return ""
        wrong = (ours != theirs).view(len(got), -1).any(1).nonzero().flatten()
        first = int(wrong[0])
        return (
            f"{len(wrong)} are wrong: [{first}] is {got[first].item()}, not {right[first].item()}"
        )

    def _generator(self, source: int, part: int) -> torch.Generator:
        words = f"{self.test.seed} {self._serial} {source} {part}"
        return torch.Generator().manual_seed(zlib.crc32(words.encode()))
