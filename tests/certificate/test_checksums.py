"""`merge` and `--conformance-resume` write checksums anew, so they refuse an edited report."""

import math

import pytest
from helpers.reports import FEW, RENORM, command, edit_journal, failed, write

FIRST_LINE = "the first line of results.jsonl"


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


def as_an_older_kit(lines):
    del lines[0]["checksum"]
    lines[0]["kit"] = "0.2.0"


def as_an_older_kit_without_newer_facts(lines):
    as_an_older_kit(lines)
    older = "device_type", "chip", "torch", "backend", "cpu_capability", "os", "python"
    lines[0]["environment"] = {name: lines[0]["environment"][name] for name in older}


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda lines: lines[1].update(status="pass"), RENORM.id),
        (lambda lines: lines[1].pop("checksum"), RENORM.id),
        (lambda lines: lines[0].update(level="exhaustive"), FIRST_LINE),
        (lambda lines: lines[0]["environment"].update(chip="Acme X2"), FIRST_LINE),
        (lambda lines: lines[0]["required"].remove(RENORM.id), FIRST_LINE),
        (lambda lines: lines[0].pop("checksum"), FIRST_LINE),
        (lambda lines: lines[0].update(kit="0.2.0"), FIRST_LINE),
        (as_an_older_kit, FIRST_LINE),
        (as_an_older_kit_without_newer_facts, FIRST_LINE),
    ],
)
def test_an_edited_line_is_not_merged(tmp_path, edit, named):
    shard, out = write(tmp_path / "shard", failed(), cases=FEW), write(tmp_path / "out", cases=FEW)
    edit_journal(shard, edit)
    before = contents(tmp_path)
    merged = command("merge", shard, "-o", out)
    assert merged.exit_code == 4
    assert f"cannot merge {shard}: {named} was edited after the run" in merged.output
    assert contents(tmp_path) == before
    assert f"{named} was edited after the run" in command("verify", shard).output


def test_other_spacing_a_torn_line_and_an_infinite_error_are_no_edits(tmp_path):
    shard = write(tmp_path / "shard", failed(error=math.inf), cases=FEW)
    edit_journal(shard, lambda lines: None)
    with (shard / "results.jsonl").open("a") as journal:
        journal.write('{"id": "max_norm::')
    assert "Verdict: not-conformant" in command("merge", shard, "-o", tmp_path / "out").output
    assert "The report holds." in command("verify", tmp_path / "out").output


def test_a_later_releases_report_is_not_called_edited(tmp_path):
    edit_journal(write(tmp_path / "shard", cases=FEW), lambda lines: lines[0].update(kit="9.0.0"))
    merged = command("merge", tmp_path / "shard", "-o", tmp_path / "out")
    assert (merged.exit_code, "upgrade torch-conformance" in merged.output) == (4, True)


def test_an_edited_line_is_not_resumed(kit, tmp_path):
    write(tmp_path, failed(), cases=FEW)
    edit_journal(tmp_path, lambda lines: lines[1].update(status="pass"))
    before = contents(tmp_path)
    run = kit.run("--device=cpu", "--conformance-resume", f"--conformance-out={tmp_path}")
    assert (run.code, f"{RENORM.id} was edited after the run" in run.output) == (4, True)
    assert contents(tmp_path) == before
