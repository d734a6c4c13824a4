"""Tries the capabilities of torch.distributed on two ranks, or on one if there is one device."""

from __future__ import annotations

from conformance.checks.distributed.calls import attempt
from conformance.checks.distributed.collectives import EVERY
from conformance.checks.distributed.exchange import Exchange
from conformance.checks.kinds.on_ranks import Body, Rank, job_for
from conformance.checks.kinds.rank_group import kept_ranks
from conformance.devices.device import Device
from conformance.devices.distributed import place_ranks
from conformance.judging.rules import Rules
from conformance.model import Case, Mode


def errors_of(device: Device, capability: str) -> list[str] | None:
    """Return the error of each function that needs the capability, or "" where it works.

    Return None if there are too few devices to try it.
    """
    first = device.torch_device.index or 0
    indices = place_ranks(device.profile, 2, device.environment.devices or 1, first) or [first]
    if capability == "send_recv" and len(indices) == 1:
        return None
    if capability == "product_reduction":
        return [_error_of(one_product, "all_reduce", device, indices)]
    ops = [op for op, needs in EVERY.items() if needs == capability]
    return [_error_of(one_call, op, device, indices) for op in ops]


def _error_of(body: Body, op: str, device: Device, indices: list[int]) -> str:
    job = job_for(body, Rules(device, Case("probe.one_call", op, "float32", Mode.EAGER)))
    outcome = kept_ranks.run(job, device, indices)
    reports = outcome.reports.values()
    errors = [outcome.death, *(report.raised for report in reports)]
    errors += [message for report in reports for _, message in report.failures]
    return next(filter(None, errors), "")


def one_call(test: Rank) -> None:
    attempt(Exchange(test, 8))


def one_product(test: Rank) -> None:
    attempt(Exchange(test, 8, reduction="PRODUCT"))
