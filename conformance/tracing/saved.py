"""Stores a failing call with its inputs, so that another process can shrink it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import torch

from conformance.tracing.accuracy import Settings
from conformance.tracing.arguments import constant_of
from conformance.tracing.kernels import each_leaf, each_tensor, kernel_named, tensors_in
from conformance.tracing.parts import Observed, Spot
from conformance.tracing.signatures import Signature, TensorSignature


@dataclass(frozen=True)
class SavedCall:
    """A call whose results have only their shapes once it is loaded."""

    call: Observed
    signature: Signature
    settings: Settings
    spot: Spot | None  # the wrong element

    def save(self, path: Path) -> None:
        # A view would be saved with all of its base.
        tensors = each_tensor([*tensors_in(self.call.arguments)], torch.clone)
        results = each_tensor(self.call.results, lambda x: x.to("meta"))
        torch.save((self.signature.to_json(), tensors, results, self.settings, self.spot), path)

    @classmethod
    def load(cls, path: str) -> SavedCall:
        text, tensors, results, settings, spot = torch.load(path, weights_only=True)
        signature, remaining = Signature.model_validate_json(text), iter(tensors)
        kernel = kernel_named(signature.op)
        assert kernel is not None

        def restored(leaf: object) -> object:
            if isinstance(leaf, TensorSignature):
                return next(remaining)
            return constant_of(leaf, torch.device("cpu"))

        call = Observed(kernel, each_leaf(signature.arguments, restored), results)
        return cls(call, signature, settings, spot)
