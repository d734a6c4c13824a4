"""No user name, home path or unrelated environment variable reaches a report."""

import pytest
from helpers.reports import FEW, command, failed, run_of, waived, write

from conformance.certificate.journal import read_journal
from conformance.certificate.merge import require_alike
from conformance.certificate.privacy import Scrubber
from conformance.model import Answer, Attempt, Encounter, ExpectedFailure, Fallback, Status

PRIVATE = {
    "HOME": "/nfs/people/x17",
    "USER": "mkowalska",
    "LOGNAME": "mkowalska",
    "DEPLOY_TOKEN": "hunter22",
    "CI_PROJECT": "unannounced-chip",
}
LEAK = " ".join(PRIVATE.values())

# A backend whose every renorm fails with all that it can find out about the user.
BACKEND = """
import os, torch

def renorm(*args, **options):
    raise RuntimeError(" ".join(os.environ[name] for name in {names}))

library = torch.library.Library("aten", "IMPL")
library.impl("renorm", renorm, "CPU")
"""


@pytest.fixture(autouse=True)
def _private_environment(monkeypatch):
    for name, value in PRIVATE.items():
        monkeypatch.setenv(name, value)


def leaks(directory):
    files = [path for path in directory.rglob("*") if path.is_file()]
    return {(f.name, v) for f in files for v in PRIVATE.values() if v.encode() in f.read_bytes()}


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ('File "/nfs/people/x17/op.py", line 3', 'File "~/op.py", line 3'),
        ("g++ -I/home/other/include", "g++ -I~/include"),
        (r"C:\Users\other\op.cpp and /Users/other/op.cpp", r"~\op.cpp and ~/op.cpp"),
        ("/var/torchinductor_other/a.cpp", "/var/torchinductor_<user>/a.cpp"),
        ("/scratch/mkowalska_build/a.so", "/scratch/<user>_build/a.so"),
        ("denied for mkowalska@farm", "denied for <user>@farm"),
        ("token hunter22 of unannounced-chip", "token <hidden> of <hidden>"),
        ("/nfs/people/x170 is bfloat16", "/nfs/people/x170 is bfloat16"),
    ],
)
def test_what_is_private_goes_and_the_rest_stays(text, scrubbed):
    assert Scrubber().text(text) == scrubbed
    assert Scrubber().text(scrubbed) == scrubbed


def test_a_user_named_like_a_word_is_hidden_in_paths_only(monkeypatch):
    monkeypatch.setenv("LOGNAME", "root")
    assert Scrubber().text("square root in /srv/root/a") == "square root in /srv/<user>/a"


def test_every_text_of_a_result_is_scrubbed_and_the_report_still_verifies(tmp_path, monkeypatch):
    monkeypatch.setenv("USERNAME", "SGD")  # a word of the kit's waiver, which has to stay
    result = failed(
        message=LEAK,
        note=LEAK,
        retry=Attempt(status=Status.CRASH, message=LEAK),
        fallbacks=[Fallback(to="cpu", detail=LEAK, reason=LEAK)],
        excuse=ExpectedFailure(
            waiver=False, expects=Status.FAIL, reason=LEAK, source="acme.yaml:3"
        ),
    )
    run = run_of(environment={"details": {"toolkit": "/nfs/people/x17/sdk"}})
    write(tmp_path, result, waived(), run=run, cases=FEW)
    assert not leaks(tmp_path)
    assert "The report holds" in command("verify", tmp_path).output
    require_alike(read_journal(tmp_path)[0], run, "a scrubbed run has to be resumable")


def test_a_real_run_leaks_nothing(kit):
    folder = kit.folder()
    (folder / "talkative.py").write_text(BACKEND.format(names=list(PRIVATE)))
    (folder / "acme.yaml").write_text("schema: 1\nname: acme\nextends: cpu\nimports: talkative\n")
    case = "max_norm::boundary[renorm-float32-eager]"
    ran = kit.run("--device=acme", "--conformance-profile=acme.yaml", case, cwd=folder)
    assert "~ <user> <user> <hidden> <hidden>" in ran.results[0]["message"], ran.output
    assert not leaks(ran.out)
    assert "The report holds" in command("verify", ran.out).output


def test_a_defects_answer_is_scrubbed_and_the_kits_reason_is_kept():
    met = Encounter(defect="known", reason=LEAK, answer=Answer(raised=LEAK))
    result = failed(defects=[met, met.model_copy(update={"defect": "inherited"})])
    known, inherited = Scrubber().result(result).defects
    assert known.reason == LEAK
    assert "hunter22" not in known.answer.raised + inherited.reason
