"""Sums up the area `models`: which networks run on the device, and which train."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence

from conformance.certificate.marks import mark_of
from conformance.certificate.model import Ability, Network
from conformance.config.families import area_of
from conformance.model import FLOAT_NAMES, Area, Case, Result, Run

_PLAIN = "float32 eager"
_PHRASES = {"decoding": "with its cache", "compiled": "compiled", "eager": "eagerly"}


def networks(run: Run, results: Sequence[Result]) -> list[Network]:
    """Describe each network of the level, unless none of their cases has a result."""
    own = {result.case: result for result in results if area_of(result.case) is Area.MODELS}
    if not own:
        return []
    required = (case for case in map(Case.from_id, run.required) if case)
    by_network: dict[str, list[Case]] = defaultdict(list)
    for case in {*own, *(case for case in required if area_of(case) is Area.MODELS)}:
        by_network[case.op].append(case)
    return [
        Network(
            name=name,
            runs=_ability({case: own.get(case) for case in cases if not _trains(case)}),
            trains=_ability({case: own.get(case) for case in cases if _trains(case)}),
        )
        for name, cases in sorted(by_network.items())
    ]


def answer(ability: Ability) -> tuple[str, str]:
    """Return a mark and a few words for whether a network runs, or whether it trains."""
    if _PLAIN in ability.wrong or (ability.wrong and not ability.right):
        return "failed", "no"
    if not ability.right:
        return "unsupported", "untested"
    every = [*ability.right, *ability.wrong, *ability.untested]
    limits = {"fails": ability.wrong, "untested": ability.untested}
    words = [f"{what} {_in_words(some, every)}" for what, some in limits.items() if some]
    words += ["partly on the CPU"] if ability.falls_back else []
    return ("deviation", f"yes ({'; '.join(words)})") if words else ("passed", "yes")


def _trains(case: Case) -> bool:
    return case.check.endswith(".training")


def _ability(results: dict[Case, Result | None]) -> Ability:
    settings: dict[str, set[str]] = {"right": set(), "wrong": set(), "untested": set()}
    for case, result in results.items():
        task = " decoding" if case.check.endswith(".decoding") else ""
        settings[_outcome(result)].add(f"{case.dtype} {case.mode}{task}")
    falls_back = any(result and result.ran_on == "cpu" for result in results.values())
    return Ability(**{name: sorted(each) for name, each in settings.items()}, falls_back=falls_back)


def _outcome(result: Result | None) -> str:
    """Say whether the network worked. It did not if a known defect had to excuse the device."""
    mark = mark_of(result) if result else "unjudged"
    if mark in ("failed", "waived"):
        return "wrong"
    ran_as_asked = result and all(fallback.to != "eager" for fallback in result.fallbacks)
    return "right" if mark in ("passed", "fallback") and ran_as_asked else "untested"


def _in_words(settings: Collection[str], every: Collection[str]) -> str:
    """Name some settings briefly: by one word, wherever they include all that have it."""
    left, parts = [setting.split()[::-1] for setting in settings], []
    for word in (*_PHRASES, *FLOAT_NAMES):
        is_whole = all(each in settings for each in every if word in each.split())
        if is_whole and any(word in words for words in left):
            parts.append([word])
            left = [words for words in left if word not in words]
    return " and ".join(
        " ".join(_PHRASES.get(w, f"in {w}") for w in words) for words in parts + left
    )
