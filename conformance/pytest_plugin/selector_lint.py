"""Finds misspelt names and unmatched entries in a vendor's profile and skip-lists."""

from __future__ import annotations

from functools import cache

from conformance import __version__
from conformance.certificate.minimum import minimum_cases
from conformance.certificate.release import load_release
from conformance.config.errors import ConfigError
from conformance.config.families import level_of
from conformance.config.names import Names
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerInfo, WorkerSettings
from conformance.config.skiplist import SkipLists
from conformance.model import FIXED_LEVELS, Case
from conformance.runner.process import WorkerProcess
from conformance.worker.higher_levels import HigherLevels, above_core
from conformance.worker.protocol import WorkerLostError

# The similarity above which a name counts as a typo. It is high because, among hundreds of
# operators, almost any name resembles one.
_TYPO_SIMILARITY = 0.8


class _HigherLevelsFromAWorker(HigherLevels):
    """Lists the higher levels in a CPU worker, since pytest's process must not load torch."""

    def _ask(self) -> tuple[list[str], list[str], str]:
        try:
            worker = WorkerProcess(WorkerSettings(profile=load_profile("cpu")))
            try:
                return worker.call(f"{above_core.__module__}:above_core", self._device_types)
            finally:
                worker.stop()
        except (ConfigError, WorkerLostError) as error:
            return [], [], str(error).partition("\n")[0]


class SelectorLint:
    """Checks a vendor's selectors against the cases that exist.

    Listing a level above the run's takes seconds, so that is done only for a selector that matches
    nothing at the run's own level.
    """

    def __init__(self, settings: WorkerSettings, info: WorkerInfo) -> None:
        self._profile = settings.profile
        self._info = info
        self._level = settings.level
        self._higher = _HigherLevelsFromAWorker([settings.profile.device_type])

    def entries(self, skiplists: SkipLists) -> list[str]:
        """Return a message for each of the vendor's skip-list entries that selects no case."""
        known = self._info.cases
        if not any(skiplists.unmatched(known)):
            return []
        if self._level in FIXED_LEVELS:
            known = [*known, *self._other_fixed_cases()]
        found = list(skiplists.unmatched(known, self._higher_cases))
        if found and self._higher.trouble:
            found.append(self._higher.trouble)
        return found

    def require_known_names(self) -> None:
        """Raise a ConfigError if the profile has a name that looks like a typo of a known one.

        Other unknown names are accepted, since they may be operators that the kit does not test.
        """
        if not self._profile.origins:
            return
        cases, environment = self._info.cases, self._info.environment
        here, every = Names(cases, self._info.left_out), cache(self._every_name)
        core = Names(case for case in cases if level_of(case) == "core")
        for selector, origin in self._profile.origins:
            # A selector for another environment, such as another torch, may name other operators.
            if not selector.when.hold(environment):
                continue
            for name in here.unknown(selector):
                is_near = core.is_near(*name) or here.is_near(*name, _TYPO_SIMILARITY)
                if is_near and not every().has(*name):
                    doubt = self._higher.trouble and f" ({self._higher.trouble})"
                    raise ConfigError(f"{origin}{every().complaint(*name)}{doubt}")

    def _every_name(self) -> Names:
        left_out = self._info.left_out or self._higher.left_out()
        return Names([*self._info.cases, *self._higher_cases()], left_out)

    def _other_fixed_cases(self) -> list[Case]:
        """List the cases of smoke or of core, whichever this run lacks. That needs no worker."""
        if self._level == "smoke":
            return self._with_repeats(load_release(__version__).cases)
        return self._with_repeats(minimum_cases(__version__, "smoke", self._profile.device_type))

    def _higher_cases(self) -> list[Case]:
        return self._with_repeats(self._higher.cases(above=self._level))

    def _with_repeats(self, plain: list[Case]) -> list[Case]:
        environment = self._info.environment
        return plain + [each for c in plain for each in self._profile.repeats(c, environment)]
