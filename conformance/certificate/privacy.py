"""Removes the user's name, home directory and environment variables from a report."""

from __future__ import annotations

import getpass
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from conformance.model import Record, Result, Run

AnyRecord = TypeVar("AnyRecord", bound=Record)

# These also find the users of other hosts, whose workers send results here.
_ANY_HOME = r"(?:/home/|/Users/|[A-Za-z]:[\\/]+Users[\\/]+)[\w.@$-]+"
_ANY_CACHE = re.compile(r"(?<=torchinductor_)[\w.-]+|(?<=pytest-of-)[\w.-]+")
# User names that are also ordinary words are hidden only in paths, so that "square root" survives.
_ORDINARY_WORDS = {"root", "user", "test", "build", "runner", "worker", "torch", "pytorch", "max"}
_SECRET_NAME = re.compile("TOKEN|SECRET|KEY|PASS(?:W|PHRASE|$)|CREDENTIAL|AUTH", re.IGNORECASE)
# Shorter values, such as 1 or bfloat16, turn up in messages by chance.
_SHORTEST_VALUE = 12
_SHORTEST_SECRET = 6
_FREE_TEXT = ("message", "note", "detail", "reason", "raised", "unmet", "problem", "fallback")


class Scrubber:
    """Replaces private text with `~`, `<user>` or `<hidden>`."""

    def __init__(self) -> None:
        own = os.path.expanduser("~").rstrip("/\\")
        spellings = {own, own.replace("\\", "/"), own.replace("\\", "\\\\")} if own else ()
        homes = [rf"{re.escape(home)}(?![\w-])" for home in sorted(spellings)]
        self._home = re.compile("|".join([*homes, _ANY_HOME]))
        self._users = _user_names()
        private = {value for name, value in os.environ.items() if _is_private(name, value)}
        self._values = sorted(private - {own, *self._users}, key=lambda v: (-len(v), v))

    def run(self, run: Run) -> Run:
        """Scrub only the paths in a run's environment.

        The values of environment variables stay, since one of them may be a driver's version.
        """
        environment = _edited(run.environment, lambda _, text: self.paths(text))
        return run.model_copy(update={"environment": environment})

    def result(self, result: Result) -> Result:
        """Scrub the free text in a result, such as its messages."""
        scrubbed = self.record(result)
        # A waiver and a known defect are in the kit's own words, which `verify` compares.
        kept: dict[str, Any] = {}
        if result.excuse and result.excuse.waiver:
            kept["excuse"] = result.excuse
        if result.defects:
            kept["defects"] = [
                edited if met.inherited else edited.model_copy(update={"reason": met.reason})
                for met, edited in zip(result.defects, scrubbed.defects, strict=True)
            ]
        return scrubbed.model_copy(update=kept) if kept else scrubbed

    def record(self, record: AnyRecord) -> AnyRecord:
        """Scrub the free text in any record, such as its messages."""
        return _edited(record, lambda field, text: self.text(text) if field in _FREE_TEXT else text)

    def text(self, text: str) -> str:
        """Hide the values of private environment variables, home directories and user names."""
        for value in self._values:
            text = text.replace(value, "<hidden>")
        text = self.paths(text)
        for user in self._users:
            if user in text and len(user) > 2 and user not in _ORDINARY_WORDS:
                text = _without(user, text)
        return text

    def paths(self, text: str) -> str:
        """Hide home directories, and user names where they are part of a path."""
        text = _ANY_CACHE.sub("<user>", self._home.sub("~", text))
        if any(user in text for user in self._users):
            return re.sub(r"\S+", lambda word: self._path(word[0]), text)
        return text

    def _path(self, word: str) -> str:
        if "/" not in word and "\\" not in word:
            return word
        for user in self._users:
            word = _without(user, word)
        return word


def _without(user: str, text: str) -> str:
    return re.sub(rf"(?<![A-Za-z0-9<]){re.escape(user)}(?![A-Za-z0-9])", "<user>", text)


def _user_names() -> list[str]:
    names = {os.environ.get(name, "") for name in ("USER", "USERNAME", "SUDO_USER")}
    with suppress(KeyError, OSError):  # a container may run under a number that has no name
        names.add(getpass.getuser())
    return sorted(names - {""})


def _is_private(name: str, value: str) -> bool:
    """Say whether an environment variable's value has to be hidden.

    An existing path such as CUDA_HOME stays, since it helps to explain a compiler's error. The
    user's name and home are removed from it anyway.
    """
    if _SECRET_NAME.search(name):
        return len(value) >= _SHORTEST_SECRET
    return len(value) >= _SHORTEST_VALUE and not os.path.exists(value)


def _edited(record: AnyRecord, edit: Callable[[str, str], str]) -> AnyRecord:
    """Return the record with `edit(field, text)` applied to every string in it, at any depth."""

    def walk(field: str, value: Any) -> Any:
        if type(value) is str:
            return value and edit(field, value)
        if isinstance(value, list):
            return [walk(field, item) for item in value]
        if isinstance(value, dict):
            return {key: walk(field, item) for key, item in value.items()}
        return _edited(value, edit) if isinstance(value, Record) else value

    fields = vars(record)
    walked = {field: walk(field, value) for field, value in fields.items() if value}
    changes = {field: value for field, value in walked.items() if value != fields[field]}
    return record.model_copy(update=changes) if changes else record
