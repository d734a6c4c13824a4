"""What releases 0.1.0 and 0.2.0 wrote, and the settings that they read, are still read.

Each archive holds that release's own two shards of `pytest --device=cpu -k SELECTION`, where
SELECTION is `eager and float16 and not bfloat16 and (max_norm and epsilon or fused or form_with)`.
That of 0.2.0 also has three cases of the full level, and a vendor's profile and skip-list with
their report for VENDORS_CASES on the simulated device.
"""

import json
import zipfile
from pathlib import Path

import pytest
from helpers.paths import SIM
from helpers.reports import command, edit_journal, run_of, write

from conformance.certificate.verdict import read_report

VENDORS_CASES = "ties and eager and arg and (float32 or -int8)"


def unpack(release, folder):
    with zipfile.ZipFile(Path(__file__).with_name(f"reports-{release}.zip")) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(params=["0.1.0", "0.2.0"])
def release(request):
    return request.param


@pytest.fixture
def shards(release, tmp_path):
    unpack(release, tmp_path)
    return tmp_path / "shard-1", tmp_path / "shard-2"


def test_it_verifies_with_the_same_digests_until_it_is_edited(shards):
    for shard in shards:
        assert "The report holds.\nVerdict: incomplete" in command("verify", shard).output
        written = json.loads((shard / "certificate.json").read_text())
        assert read_report(shard).certificate.digests == written["digests"]
    edit_journal(shards[0], lambda lines: lines[1].update(calls=9999))
    assert "was edited after the run" in command("verify", shards[0]).output
    merged = command("merge", *shards, "-o", shards[0].with_name("merged"))
    assert (merged.exit_code, "was edited after the run" in merged.output) == (4, True)


def test_its_shards_merge_into_a_report_that_holds(shards, tmp_path):
    merged = tmp_path / "merged"
    assert "2 pass, 3 deviation, 1 fail" in command("merge", *shards, "-o", merged).output
    verified = command("verify", merged).output
    assert all(words in verified for words in ("waiver, cpu.yaml", "The report holds."))
    assert len([*merged.glob("repro/*.py")]) == 1


def test_a_capability_that_it_did_not_record_is_no_change(shards, tmp_path):
    def with_streams(has):
        run = run_of(environment={"capabilities": {"streams": has}})
        return write(tmp_path / str(has), run=run)

    lacking, having = with_streams(False), with_streams(True)
    assert "the capability" not in command("diff", shards[0], having).output
    assert "the capability streams: False -> True" in command("diff", lacking, having).output


def test_it_can_be_compared_with_a_new_one_and_has_coverage(release, shards, tmp_path):
    new = write(tmp_path / "new")
    changes = command("diff", shards[0], new)
    assert changes.exit_code == 0
    assert all(words in changes.output for words in ("Fixes (2)", f"kit: {release} -> "))
    page = command("matrix", shards[0], new, "-o", tmp_path / "matrix.html")
    assert f"{shards[0]}: incomplete" in page.output
    assert "optim.SGD" in command("list", "coverage", "--report", shards[0]).output


def test_an_edit_of_its_unsealed_first_line_is_not_merged(shards, tmp_path):
    edit_journal(shards[0], lambda lines: lines[0]["environment"].update(chip="Acme X2"))
    merged = command("merge", shards[0], "-o", tmp_path / "merged")
    assert (merged.exit_code, "has environment.chip" in merged.output) == (4, True)


def test_a_full_report_verifies_and_a_core_one_cannot_pose_as_one(tmp_path):
    verified = command("verify", unpack("0.2.0", tmp_path) / "full").output
    assert all(words in verified for words in ("Level full: 3 pass", "The report holds."))
    shard = tmp_path / "shard-1"
    edit_journal(shard, lambda lines: lines[0].update(level="full"))
    path = shard / "certificate.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"level": "full"}))
    verified = command("verify", shard).output
    assert all(words in verified for words in ("required by release 0.2.0", "does not hold"))
    merged = command("merge", shard, "-o", tmp_path / "merged")
    assert (merged.exit_code, "requires at the full level" in merged.output) == (4, True)


def test_a_vendors_profile_and_skip_list_give_the_same_results(kit, tmp_path):
    old = unpack("0.2.0", tmp_path) / "acme"
    assert "The report holds.\nVerdict: not-conformant" in command("verify", old).output
    settings = "--conformance-profile=acme.yaml", "--conformance-skiplist=known.yaml"
    env = {"PYTHONPATH": str(SIM), "SIM_FAULTS": "argmax_tie_goes_to_the_later_block"}
    options = "--conformance-shrink-time=0", "-k", VENDORS_CASES
    run = kit.run("--device=acme", *settings, *options, cwd=tmp_path, env=env)
    assert run.code == 0, run.output
    assert run.statuses == {result.id: result.status for result in read_report(old).results}
    assert set(run.statuses.values()) == {"pass", "fail", "skipped", "unsupported"}
