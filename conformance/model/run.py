"""The description of a run, which makes the first line of results.jsonl."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import Field

from conformance.model.record import Record, Text

# How a backend's fallback to the CPU shows: it has none, it warns of each, or nobody knows.
CpuFallback = Literal["never", "warns", "unknown"]


class Environment(Record):
    """The device and the software of a run."""

    device_type: str
    chip: Text
    torch: str
    torch_commit: str = Field("", description="The git commit that torch was built from.")
    backend: str | None = Field(description="The torch.compile backend; null if disclaimed.")
    cpu_capability: str
    os: str
    python: str
    details: dict[str, Text] = Field({}, description="The driver, the runtime and the like.")
    switches: dict[str, Text] = Field({}, description="The reduced-precision settings in force.")
    lacks: list[str] = Field([], description="The dtypes that the device says it does not have.")
    cpu_fallback: CpuFallback = "unknown"
    fallback_observers: list[str] = Field(
        [], description="What shows a fallback to the CPU: warnings, profiler or counter."
    )
    builds: dict[str, Text] = Field(
        {}, description="For each package of the backend, its version and a digest of its files."
    )
    capabilities: dict[str, bool] = Field(
        {}, description="Which of PyTorch's optional features the device has."
    )
    devices: int | None = Field(None, description="How many devices of its type the host has.")


class Run(Record):
    """The first line of results.jsonl: what was run, and on what."""

    schema_version: Literal[1] = Field(1, alias="schema")
    kit: str
    started: str
    level: str
    exact: bool
    waivers: bool = Field(description="False under --conformance-no-skiplist.")
    shard: tuple[int, int] | None = None
    profile: str
    profile_digest: str
    environment: Environment
    required: list[str] = Field(description="The id of every case of the level.")
    custom: list[str] = Field([], description="The id of every case of the vendor's own checks.")
    left_out: dict[str, str] = Field({}, description="What the level does not test, and why.")

    def differences(self, other: Run) -> dict[str, tuple[Any, Any]]:
        """Return the fields, with both values, that keep two runs from sharing a certificate."""
        ours, theirs = (run.plain() for run in (self, other))
        for facts in (ours, theirs):
            facts |= facts.pop("environment")
            facts |= facts.pop("details")
            facts |= {f"the build of {name}": build for name, build in facts.pop("builds").items()}
            facts |= {f"the capability {n}": has for n, has in facts.pop("capabilities").items()}
            del facts["devices"]  # a host with too few leaves some distributed cases unsupported
            # Hosts in one pool differ in these, and an accelerator's results do not depend on them.
            facts["python"] = ".".join(facts["python"].split(".")[:2])
            if facts["device_type"] != "cpu":
                del facts["cpu_capability"]
        names = [name for name in ours | theirs if name not in ("started", "shard")]
        return {n: (ours.get(n), theirs.get(n)) for n in names if ours.get(n) != theirs.get(n)}
