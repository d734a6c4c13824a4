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


def is_traced(entry: Entry) -> bool:
    return not overrides.why_not_traced(entry)


def traced_entries(name: str) -> list[Entry]:
    return list(filter(is_traced, ENTRIES[name]))


def is_declined(sample: Sample) -> bool:
    """Return whether PyTorch declines to trace the call, as it does for a bool mask as an index.

    Dynamo then breaks the graph on purpose. It does so for the backward pass's sake too.
    """
    try:
        with cpu.reference_work():
            fake_result(Call(sample, _CPU), _CPU)
    except DeclinedError:
        return True
    except DeviceError:
        return False  # a defect, which the compiled call shows
    return False
