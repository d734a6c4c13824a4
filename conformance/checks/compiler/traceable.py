"""Says which of OpInfo's operators and samples PyTorch traces into a graph."""

from __future__ import annotations

import torch

from conformance.checks.ops.opinfo import ENTRIES
from conformance.devices.call import Call, DeviceError
from conformance.devices.fake import DeclinedError, fake_result
from conformance.opinfo import cpu, overrides
from conformance.opinfo.database import Entry
from conformance.samples.sample import Sample

_CPU = torch.device("cpu")

# The keys are as in `opinfo/overrides.py`. A case must exist before its samples do, so an operator
# of which no sample can be traced needs a row here.
NOT_TRACED = {
    "argwhere bincount masked_select nonzero unique unique_consecutive": (
        "The shape of its result depends on its input's values."
    ),
    "allclose equal item": "It returns a Python value that depends on its input's values.",
}


def is_traced(entry: Entry) -> bool:
    return not any(overrides.selects(patterns, entry) for patterns in NOT_TRACED)


def traced_entries(name: str) -> list[Entry]:
    return list(filter(is_traced, ENTRIES[name]))


def is_declined(sample: Sample) -> bool:
    """Return whether PyTorch declines to trace the call, as it does for a bool mask as an index.

    Dynamo then breaks the graph on purpose.
    """
    try:
        with cpu.reference_work():
            fake_result(Call(sample, _CPU), _CPU)
    except DeclinedError:
        return True
    except DeviceError:
        return False  # a defect, which the compiled call shows
    return False
