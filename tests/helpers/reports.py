"""Complete report directories, made from the release's list of cases without running one."""

import json
from contextlib import closing

from typer.testing import CliRunner

from conformance import __version__
from conformance.certificate.directory import ReportDirectory
from conformance.certificate.minimum import minimum_cases
from conformance.certificate.release import load_release
from conformance.certificate.scripts import script_name
from conformance.cli import app
from conformance.config.profile import load_profile
from conformance.model import (
    COMMON_DTYPE_NAMES,
    MODES,
    PASSING,
    Answer,
    Case,
    Encounter,
    Environment,
    ExpectedFailure,
    Result,
    Run,
    Status,
    Symptom,
)

RELEASE = load_release(__version__)
RENORM = Case("max_norm.epsilon", "renorm", "float32", "eager")
RENORM_16 = Case("max_norm.epsilon", "renorm", "float16", "eager")
FUSED_SGD = Case("optimizers.fused", "optim.SGD", "float16", "eager")
# Cases enough for what does not depend on the verdict, and quicker than all of them.
FEW = [case for case in RELEASE.cases if case.check in (RENORM.check, FUSED_SGD.check)]

SCRIPT_TEXT = "raise SystemExit('nothing in a report is run')"
SCRIPT = script_name(RENORM, SCRIPT_TEXT)

HOSTILE = (
    "</script></pre></title><script>window.hacked=1</script><img src=x onerror=window.hacked=1>"
    "\"'&amp; | [link](https://example.com) **bold** `code` ]]> {{ 7*7 }} \x1b[2J\x07\u202e"
    "\n# heading\nVerdict: conformant"
)


def run_of(profile="cpu", cases=RELEASE.cases, *, environment=(), **facts):
    shipped = load_profile(profile)
    machine = {
        "device_type": shipped.device_type,
        "chip": "Acme X1",
        "torch": "2.13.0",
        "backend": "inductor",
        "cpu_capability": "AVX2",
        "os": "linux",
        "python": "3.12.1",
    }
    usual = {
        "kit": __version__,
        "started": "2026-03-01T12:00:00+00:00",
        "level": "core",
        "exact": False,
        "waivers": True,
        "profile": profile,
        "profile_digest": shipped.digest,
        "environment": Environment(**machine | dict(environment)),
        "required": [case.id for case in cases],
    }
    return Run(**usual | facts)


def whole_level(level, device_type="cpu"):
    """The fewest cases that a run of that level can list."""
    return [*RELEASE.cases, *minimum_cases(__version__, level, device_type)]


def write(directory, *results, run=None, cases=None):
    """A report with these results, in which every other case passes."""
    run = run or run_of()
    given = {result.case for result in results}
    others = (c for c in cases or map(Case.parse, run.required) if c not in given)
    every = [*results, *(Result.of(c, Status.PASS, error=0.5, bound=2.0) for c in others)]
    every = [*map(_with_a_call, every)]
    with closing(ReportDirectory(directory)) as report:
        report.open()
        report.begin(run, every)
        report.finish(run, every)
        for result in results:
            if result.repro == SCRIPT:
                report.link(result, SCRIPT_TEXT)
    return directory


def _with_a_call(result):
    """A pass needs one, and a test that does not give the number does not care about it."""
    is_unstated = result.status in PASSING and "calls" not in result.model_fields_set
    return result.model_copy(update={"calls": 1}) if is_unstated else result


def large_run(operators=730, **facts):
    """A run of the full level, whose made-up operators have every dtype and some every mode."""
    added = [
        Case("opinfo.samples", f"op{number}", dtype, mode)
        for number in range(operators)
        for dtype in COMMON_DTYPE_NAMES
        for mode in (MODES if number % 2 and "complex" not in dtype else MODES[:1])
    ]
    left_out = {"to_sparse": "The kit has no sparse tensors."}
    return run_of(cases=[*RELEASE.cases, *added], level="full", left_out=left_out, **facts)


def failed(case=RENORM, message="output 0 is wrong", **more):
    return Result.of(case, Status.FAIL, message, **{"error": 90.0, "bound": 2.0} | more)


def waived(case=FUSED_SGD, **changes):
    """A failure with the evidence of fused SGD's defect."""
    defect = next(each for each in RELEASE.defects if each.name == "fused-sgd-skips-vectors")
    symptom, answer = Symptom(kind="value", call=0), Answer(values=list(defect.wrong))
    met = Encounter(defect=defect.name, reason=defect.reason, symptom=symptom, answer=answer)
    quote = {"reason": defect.reason, "source": defect.name, "by_defects": True} | changes
    excuse = ExpectedFailure(waiver=True, expects=Status.FAIL, **quote)
    return failed(case, excuse=excuse, symptom=symptom, defects=[met])


def edit_journal(directory, edit):
    """Pass the parsed lines, the run's first, through a function that changes them in place."""
    path = directory / "results.jsonl"
    lines = [json.loads(line) for line in path.read_bytes().splitlines()]
    edit(lines)
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def command(*args, env=None):
    """`conformance ARGS` in this process. What would have been a traceback is raised."""
    return CliRunner().invoke(app, [*map(str, args)], env=env, catch_exceptions=False)
