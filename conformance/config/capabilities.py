"""The features that PyTorch makes optional for a device, and that a profile may disclaim."""

from __future__ import annotations

from dataclasses import dataclass

FLOAT8_NAMES = (
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
)


@dataclass(frozen=True)
class Capability:
    name: str
    meaning: str
    has_cases: bool = False  # whether any call of the suite needs it


CAPABILITIES = {
    capability.name: capability
    for capability in (
        Capability("backward", "gradients through autograd", has_cases=True),
        Capability("fused_optimizers", "torch.optim's steps with fused=True", has_cases=True),
        Capability("streams", "torch.Stream on the device"),
        Capability("events", "torch.Event on the device"),
        Capability("pinned_memory", "page-locked host memory for copies to the device"),
        Capability("autocast", "mixed precision under torch.autocast", has_cases=True),
        *(Capability(name, f"tensors of torch.{name}") for name in FLOAT8_NAMES),
    )
}
