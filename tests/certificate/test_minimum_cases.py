"""Nothing shrinks a level unseen: no variable, no pruned database and no generator that raises."""

from dataclasses import replace

import pytest
from helpers.reports import FEW, RELEASE, command, run_of, whole_level, write

from conformance import __version__
from conformance.certificate.journal import read_journal
from conformance.certificate.minimum import DEVICE_TYPES, load_minimum, minimum_cases
from conformance.checks.catalogue import catalogue
from conformance.config.families import level_of
from conformance.model import LEVELS, Case
from conformance.numerics.dtypes import FLOAT16, FLOAT32
from conformance.opinfo import database

FULL = "--conformance-level=full"
SINE = Case("opinfo.samples", "sin", "float32", "eager")
TAMPERED = "--device=cpu", "--conformance-profile=p.yaml", FULL
REGENERATE = "run `python -m conformance.cli.regenerate --minimum PYTHON...`"


def samples(op):
    return replace(SINE, op=op).id


@pytest.mark.parametrize("device_type", [*DEVICE_TYPES, "acme"])
def test_the_installed_torch_has_the_minimum_and_that_has_every_check(device_type):
    offered = set(catalogue(LEVELS[-1], device_type))
    least = whole_level(LEVELS[-1], device_type)
    assert not set(least) - offered, REGENERATE
    assert {case.check for case in least} == {case.check for case in offered}, REGENERATE
    assert len(set(least)) == len(least)


def test_each_level_has_its_own_minimum():
    assert minimum_cases(__version__, "core", "cpu") == []
    for level, within in (("smoke", {"smoke"}), ("full", {"smoke", "full"})):
        assert {level_of(case) for case in minimum_cases(__version__, level, "cpu")} == within
    assert {"2.8", "2.13"} <= {v.rpartition(".")[0] for v in load_minimum(__version__).torch}


# From here on the forger has the kit, so that every checksum and every page is consistent.


def test_a_core_report_cannot_take_a_higher_levels_name(tmp_path):
    report = write(tmp_path / "report", run=run_of(cases=RELEASE.cases, level="exhaustive"))
    verified = command("verify", report)
    assert (verified.exit_code, "is required by release" in verified.output) == (1, True)
    assert "Its results give: incomplete" in verified.output
    merged = command("merge", report, "-o", tmp_path / "merged")
    assert (merged.exit_code, "requires at the exhaustive level" in merged.output) == (4, True)
    assert not (tmp_path / "merged").exists()


def test_one_case_cannot_be_dropped_from_the_full_level(tmp_path):
    run = run_of(cases=set(whole_level("full")) - {SINE}, level="full")
    verified = command("verify", write(tmp_path, run=run, cases=FEW))
    assert f"{SINE.id} is required by release" in verified.output
    assert "The report does not hold" in verified.output


def test_the_variables_of_torchs_own_tests_change_nothing(kit):
    variables = {
        "OPINFO_RESTRICT_TO_DSL": "triton",
        "PYTORCH_OPINFO_SAMPLE_INPUT_INDEX": "0",
        "PYTORCH_TEST_WITH_ROCM": "1",  # which takes a sample from each FFT
        "PYTORCH_TEST_WITH_SLOW": "1",
    }
    fft = replace(SINE, op="fft.fft2")
    run = kit.run("--device=cpu", FULL, fft.id, env=variables)
    assert (run.code, run.certificate["missing"]) == (0, len(catalogue("full")) - 1)
    assert "cannot be completed" not in run.output
    assert run.results[0]["calls"] == len([*catalogue("full")[fft].samples(fft)])


BACKEND = """
from torch.testing._internal.common_methods_invocations import op_db

def raising(generate, after, error):
    def samples(*args, **kwargs):
        yield from list(generate(*args, **kwargs))[:after]
        raise error
    return samples

gone = ("sin", ""), ("div", "trunc_rounding")
op_db[:] = [op for op in op_db if (op.name, op.variant_test_name) not in gone]
for op in op_db:
    if op.name == "flip":
        op.sample_inputs_func = raising(op.sample_inputs_func, 0, ImportError("no scipy"))
    if op.name == "roll":
        op.sample_inputs_func = raising(op.sample_inputs_func, 2, RuntimeError("halfway"))
"""


@pytest.fixture(scope="module")
def tampered(kit):
    cwd = kit.folder()
    (cwd / "acme.py").write_text(BACKEND)
    (cwd / "p.yaml").write_text("schema: 1\nname: cpu\nextends: cpu\nimports: [acme]\n")
    cases = map(samples, ("flip", "roll", "div", "cos"))
    return kit.run(*TAMPERED, *cases, cwd=cwd)


def test_an_operator_that_an_import_prunes_stays_required_and_is_named(tampered):
    (message,) = (line for line in tampered.output.splitlines() if "cannot be completed" in line)
    assert "requires, of sin" in message
    assert any(what.startswith("sin (") for what in tampered.certificate["left_out"])
    assert tampered.certificate["coverage"]["sin"]["float32"] == "unjudged"
    assert "The report holds.\nVerdict: incomplete" in command("verify", tampered.out).output


def test_a_run_that_passes_all_the_other_cases_is_incomplete_and_red(kit, tampered, tmp_path):
    begun, _ = read_journal(tampered.out)
    gone = "sin", "_foreach_sin"  # which has the dtypes of sin
    others = [case for case in map(Case.parse, begun.required) if case.op not in gone]
    write(tmp_path, run=begun, cases=others)
    resume = "--conformance-resume", f"--conformance-out={tmp_path}"
    run = kit.run(*TAMPERED, *resume, samples("cos"), cwd=tampered.out.parent)
    assert (run.code, "ERROR: the full level cannot be completed" in run.output) == (1, True)
    assert run.output.endswith("Verdict: incomplete\n")


def test_samples_that_cannot_be_had_cost_their_own_cases(tampered):
    results = {result["op"]: result for result in tampered.results}
    assert results["cos"]["status"] == "pass"
    for op, cause in (("flip", "no scipy"), ("roll", "halfway"), ("div", "trunc_rounding")):
        assert (results[op]["status"], cause in results[op]["message"]) == ("error", True)


def test_16_bit_samples_are_made_once_in_float32_where_the_cpu_cannot_make_them():
    (entry,) = database.entries()["roll"]

    class WithoutHalf:
        def samples(self, dtype, varied):
            for sample in entry.info.samples(dtype, varied):
                yield sample
                if dtype.itemsize == 2:
                    raise RuntimeError("not implemented for 'Half'")

    found = database.Entry(WithoutHalf()).samples(entry.operator, FLOAT16, seed=0)
    assert len(found) == len(entry.samples(entry.operator, FLOAT32, seed=0))
    assert {x.dtype for sample in found for x in sample.operands} == {FLOAT16}
