"""Puts several reports side by side on one page."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from conformance.certificate.marks import Cell
from conformance.certificate.model import Certificate
from conformance.certificate.rendering.grid import Grid
from conformance.certificate.rendering.render import render_page
from conformance.certificate.rendering.wording import builds, facts, headline, scope_left
from conformance.certificate.verify import Verification, verify
from conformance.config.errors import ConfigError
from conformance.model import MODES


def write_matrix(directories: Sequence[Path], out: Path) -> list[Verification]:
    """Write the page. Each column shows the verdict that `verify` finds, not the claimed one."""
    columns = [verify(directory) for directory in directories]
    certificates = [column.report.certificate for column in columns]
    grids = [Grid.of(column.report) for column in columns]
    page = render_page(
        "matrix.html",
        names=[directory.resolve().name for directory in directories],
        columns=columns,
        mixed_levels=mixed_levels(certificates),
        facts_by_name=_facts(certificates),
        totals=[grid.total for grid in grids],
        operators=_operators(grids),
        conventions=_conventions(certificates),
        exceptions=_exceptions(certificates),
    )
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_bytes(page.encode())
    except OSError as error:
        raise ConfigError(f"cannot write {out}: {error.strerror}") from None
    return columns


def mixed_levels(certificates: Sequence[Certificate]) -> str:
    """Return a warning if the reports are not all of one level, or else ""."""
    levels = sorted({certificate.level for certificate in certificates})
    warning = f"The reports are of different levels ({', '.join(levels)}), so their cases differ."
    return warning if levels[1:] else ""


def _facts(certificates: Sequence[Certificate]) -> dict[str, list[str]]:
    columns = [
        {"Device": c.environment.chip, "PyTorch": c.environment.torch}
        | {"Scope": " ".join(scope_left(c)) or "everything"}
        | facts(c)
        | builds(c)
        | {f"Backend's {name}": value for name, value in c.environment.details.items()}
        for c in certificates
    ]
    return {name: [column.get(name, "") for column in columns] for c in columns for name in c}


def _operators(grids: Sequence[Grid]) -> dict[str, list[dict[str, Cell | None]]]:
    columns = [grid.cells("op", "mode") for grid in grids]
    return {
        op: [{mode: cells.get((op, mode)) for mode in MODES} for cells in columns]
        for op in sorted({op for grid in grids for op in grid.ops})
    }


def _conventions(certificates: Sequence[Certificate]) -> dict[str, list[list[str]]]:
    """List the measured values of each convention in each report."""
    found: dict[str, list[set[tuple[str, ...]]]] = defaultdict(
        lambda: [set() for _ in certificates]
    )
    for column, certificate in enumerate(certificates):
        for seen in certificate.conventions:
            found[seen.convention][column].add(tuple(seen.measured))
    return {name: [_narrowest(findings) for findings in found[name]] for name in sorted(found)}


def _narrowest(findings: set[tuple[str, ...]]) -> list[str]:
    """Describe each set of measured values, except those that contain a smaller one."""
    return sorted(
        " or ".join(values) or "no named value"
        for values in findings
        if not any(other and set(other) < set(values) for other in findings)
    )


def _exceptions(certificates: Sequence[Certificate]) -> dict[tuple[str, str], list[int]]:
    """Count the cases in each report for each kind and headline of exception."""
    counts: dict[tuple[str, str], list[int]] = defaultdict(lambda: [0] * len(certificates))
    for column, certificate in enumerate(certificates):
        for exception in certificate.exceptions:
            counts[exception.kind, headline(exception)][column] += exception.cases
    return dict(sorted(counts.items()))
