"""`python -m conformance.cli.regenerate` rewrites the files that the kit derives from itself."""

from __future__ import annotations

from pathlib import Path

from conformance.certificate.release import release_record
from conformance.certificate.schemas import schema_files
from conformance.checks.registry import catalogue
from conformance.model import LEVELS


def stale_files() -> dict[Path, str]:
    """Of the schemas and this release's record, those that differ, with the text that is due."""
    due = dict([release_record(catalogue(), LEVELS), *schema_files().items()])
    return {
        path: text
        for path, text in due.items()
        if not path.exists() or path.read_text(encoding="utf-8") != text
    }


if __name__ == "__main__":
    for path, text in stale_files().items():
        path.write_bytes(text.encode())
        print(f"wrote {path}")
