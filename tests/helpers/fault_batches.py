"""Groups the core level's planted faults into batches that can share one run."""

from simdevice.faults import Fault

ARITHMETIC = {"lerp", "_foreach_lerp", "addcmul", "addcdiv", "div", "pow", "reciprocal"}
# The other ops whose faults an op's cases can reach.
BUILT_ON = {
    "renorm": {"linalg.vector_norm", "sum", "pow", "div", "reciprocal"},  # its gradient
    "sum": {"renorm"},
    "_foreach_lerp": {"lerp"},
    "nn.functional.embedding": {"nn.functional.embedding_bag"},
    "nn.functional.embedding_bag": {"nn.functional.embedding"},
    "nn.functional.normalize": {"linalg.vector_norm", "div"},
    "nn.utils.clip_grad_norm_": {"linalg.vector_norm", "reciprocal"},
    "nn.functional.rms_norm": {"mean", "pow"},
    "optim.Adam": ARITHMETIC,
    "optim.AdamW": {"optim.Adam", *ARITHMETIC},
}
# Where a 16-bit case reaches those kernels in float32.
WIDENED = {"renorm", "nn.functional.rms_norm", "optim.Adam", "optim.AdamW"}


def disturbs(fault: Fault, other: Fault) -> bool:
    """Whether the cases that must catch `other` could fail for `fault` instead."""
    compared_with_eager = fault.mode == "eager" and other.op in ARITHMETIC
    if fault.mode != other.mode and not compared_with_eager:
        return False
    same_dtype = fault.dtype == other.dtype or (fault.dtype == "float32" and other.op in WIDENED)
    return fault.at is None or (same_dtype and fault.op in {other.op, *BUILT_ON.get(other.op, ())})


def batches(faults: list[Fault]) -> list[tuple[Fault, ...]]:
    """Starting a process costs more than a fault's cases, so independent faults share one."""
    found: list[list[Fault]] = []
    for fault in faults:
        for batch in found:
            if not any(disturbs(fault, other) or disturbs(other, fault) for other in batch):
                batch.append(fault)
                break
        else:
            found.append([fault])
    return [tuple(batch) for batch in found]


def cell(fault: Fault) -> str:
    """How the ids of the fault's cases end."""
    return f"[{fault.op}-{fault.dtype}-{fault.mode}]"
