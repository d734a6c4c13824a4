"""Describes how well a run could detect fallbacks to the CPU."""

from __future__ import annotations

from collections.abc import Sequence

from conformance.model import PASSING, Environment, Result

_OBSERVERS = {
    "warnings": "the backend's warnings",
    "profiler": "the profiler, in the first call of each overload, dtype and set of options",
    "counter": "the backend's own counter",
}


def sees_silent_fallbacks(environment: Environment) -> bool:
    """Say whether the run would have noticed a fallback that gives no warning."""
    is_watched = not {"profiler", "counter"}.isdisjoint(environment.fallback_observers)
    return is_watched or environment.device_type == "cpu"


def describe_detection(environment: Environment, results: Sequence[Result]) -> str:
    """Write the certificate's sentences on how fallbacks were detected, and what was missed."""
    if environment.device_type == "cpu":
        return "The device is the CPU, so it cannot fall back to it."
    # Older releases recorded no observers, but all of them watched the backend's warnings.
    observers = environment.fallback_observers or ["warnings"]
    means = "; ".join(_OBSERVERS.get(observer, observer) for observer in observers)
    sentences = [f"Fallbacks to the CPU were watched for through {means}."]
    if not sees_silent_fallbacks(environment):
        sentences.append("That alone cannot observe a silent fallback, or rule one out.")
    elif unseen := sum(r.status in PASSING and r.ran_on == "unobserved" for r in results):
        sentences.append(f"For {unseen} of the passing cases, that did not show where they ran.")
    if environment.cpu_fallback == "never":
        sentences.append("The profile states that this backend never falls back.")
    return " ".join(sentences)
