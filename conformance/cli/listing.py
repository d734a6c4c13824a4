"""`conformance list`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table

from conformance.checks.registry import catalogue
from conformance.cli.errors import usage_errors
from conformance.config.conventions import CONVENTIONS
from conformance.config.errors import ConfigError, suggestion
from conformance.config.profile import load_profile
from conformance.config.shipped import shipped
from conformance.devices.launch import load_no_extensions


def _profiles() -> Iterator[tuple[str, ...]]:
    yield "profile", "description"
    for name in shipped("device_profiles"):
        yield name, load_profile(name).description


def _conventions() -> Iterator[tuple[str, ...]]:
    yield "convention", "value", "meaning"
    for name, convention in CONVENTIONS.items():
        yield name, "", convention.summary
        for value, meaning in convention.values.items():
            is_deviation = convention.exact not in (None, value)
            yield "", value, f"deviation: {meaning}" if is_deviation else meaning


def _checks() -> Iterator[tuple[str, ...]]:
    load_no_extensions()

    yield "check", "operators", "claim"
    for check in sorted({c.name: c for c in catalogue().values()}.values(), key=lambda c: c.name):
        yield check.name, ", ".join(op.name for op in check.ops), check.claim


_LISTS = {"profiles": _profiles, "conventions": _conventions, "checks": _checks}


def _show(rows: Iterable[tuple[str, ...]]) -> None:
    header, *body = rows
    table = Table(box=None, pad_edge=False)
    for position, title in enumerate(header):
        table.add_column(title, no_wrap=position == 0, overflow="fold")
    for row in body:
        table.add_row(*row)
    Console(markup=False, highlight=False).print(table, "")


def list_things(
    what: Annotated[str | None, typer.Argument(help="profiles, conventions or checks")] = None,
) -> None:
    """Show the profiles, conventions and checks that ship with the kit."""
    with usage_errors():
        if what is not None and what not in _LISTS:
            raise ConfigError(f"cannot list {what!r}; {suggestion(what, _LISTS)}")
        for name in [what] if what else _LISTS:
            _show(_LISTS[name]())
