"""What release 0.1.0 wrote is still read.

The archive holds that release's own two shards of `pytest --device=cpu -k SELECTION`, where
SELECTION is `eager and float16 and not bfloat16 and (max_norm and epsilon or fused or form_with)`.
"""

import json
import zipfile
from pathlib import Path

import pytest
from reports import command, edit_journal, write

from conformance.certificate.verdict import read_report


@pytest.fixture
def shards(tmp_path):
    with zipfile.ZipFile(Path(__file__).with_name("reports-0.1.0.zip")) as archive:
        archive.extractall(tmp_path)
    return tmp_path / "shard-1", tmp_path / "shard-2"


def test_it_verifies_with_the_same_digests_until_it_is_edited(shards):
    for shard in shards:
        assert "The report holds.\nVerdict: incomplete" in command("verify", shard).output
        written = json.loads((shard / "certificate.json").read_text())
        assert read_report(shard).certificate.digests == written["digests"]
    edit_journal(shards[0], lambda lines: lines[1].update(calls=9999))
    assert "was edited after the run" in command("verify", shards[0]).output


def test_its_shards_merge_into_a_report_that_holds(shards, tmp_path):
    merged = tmp_path / "merged"
    assert "2 pass, 3 deviation, 1 fail" in command("merge", *shards, "-o", merged).output
    assert "The report holds." in command("verify", merged).output
    assert len([*merged.glob("repro/*.py")]) == 1


def test_it_can_be_compared_with_a_new_one_and_has_coverage(shards, tmp_path):
    new = write(tmp_path / "new")
    changes = command("diff", shards[0], new)
    assert changes.exit_code == 0
    assert all(words in changes.output for words in ("Fixes (2)", "kit: 0.1.0 -> "))
    page = command("matrix", shards[0], new, "-o", tmp_path / "matrix.html")
    assert f"{shards[0]}: incomplete" in page.output
    assert "optim.SGD" in command("list", "coverage", "--report", shards[0]).output
