"""`conformance trace` leaves a script's results alone, names planted faults, and always reports."""

import json
import re
import signal
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
from helpers.paths import SIM
from helpers.scripts import run_script

TRAIN = Path(__file__).with_name("train.py")
CPU = ("--device=cpu",)
FAULTY = "--device=sim", f"--profile={SIM / 'model_faults.yaml'}"
BLAMED = {
    "layer_norm_has_its_own_epsilon": "native_layer_norm",
    "addmm_uses_tf32_unasked": "addmm",
    "mm_leaves_out_an_odd_last_column": "mm",
    "tanh_gradient_underflows": "tanh_backward",
    "sqrt_flushes": "_foreach_sqrt",
    "running_variance_is_biased": "native_batch_norm",
    "max_pool_gradient_overwrites": "max_pool2d_with_indices_backward",
}


def trace(kit, device, *command, source=None, cwd=None, **options):
    cwd = cwd or kit.folder()
    if source:
        (cwd / "script.py").write_text(f"import torch\n{textwrap.dedent(source)}")
    run = kit.command("trace", *device, "--", *(command or ["script.py"]), cwd=cwd, **options)
    return replace(run, out=cwd / "conformance-trace")


def failing(run):
    return [result for result in run.results if result["status"] in ("fail", "crash")]


def printed(output):
    return [line for line in output.splitlines() if line.startswith(("loss", "drawn"))]


@pytest.fixture(scope="module")
def faulty(kit):
    return trace(kit, FAULTY, TRAIN, "sim", env={"MODEL_FAULTS": ",".join(BLAMED)})


def test_a_correct_device_passes_and_the_script_gives_the_same_bits(kit):
    command = TRAIN, "cpu", "--autocast", "--exit=7"
    plain = kit.run(*command[1:], module=TRAIN.stem, env={"PYTHONPATH": str(TRAIN.parent)})
    run = trace(kit, CPU, *command)
    assert run.code == plain.code == 7, run.output
    assert printed(run.output) == printed(plain.output) != []
    assert {result["status"] for result in run.results} == {"pass", "skipped"}
    passed = {result["op"]: result for result in run.results if result["status"] == "pass"}
    assert passed["convolution_backward"]["module"] == "stem.0 (Conv2d)"
    assert passed["_foreach_addcdiv_"]["phase"] == "optimizer"
    assert "_scaled_dot_product_flash_attention_for_cpu_backward" in passed
    assert any(result["in_part"] for result in passed.values())
    skipped = {r["op"]: r["message"] for r in run.results if r["status"] == "skipped"}
    assert skipped["multinomial"] == "draws random numbers"
    assert "linear" not in {*passed, *skipped}  # in inference mode too, its parts are judged
    assert sorted(path.name for path in run.out.glob("[!.]*")) == [
        "results.jsonl",
        "signatures.json",
        "trace.html",
    ]


def test_each_fault_is_named_with_its_place_and_no_other_operator(faulty):
    assert faulty.code == 1, faulty.output
    assert {result["op"] for result in failing(faulty)} == set(BLAMED.values())
    gradient = next(result for result in failing(faulty) if result["op"] == "tanh_backward")
    line = next(n for n, text in enumerate(TRAIN.open(), 1) if "the activation" in text)
    assert re.fullmatch(r"blocks\.\d \(Block\)", gradient["module"])
    assert (gradient["line"], gradient["phase"]) == (f"train.py:{line}", "backward")
    assert "FINDING: native_batch_norm (float32), in stem.1 (BatchNorm2d)" in faulty.output
    assert "running_var is wrong" in faulty.output
    page = (faulty.out / "trace.html").read_text()
    assert "native_batch_norm (float32) is wrong, and 6 more" in page
    assert "stem.1 (BatchNorm2d), forward: native_batch_norm" in page


@pytest.mark.parametrize("fault", BLAMED)
def test_a_reproducer_fails_only_with_its_fault(faulty, fault):
    result = next(result for result in failing(faulty) if result["op"] == BLAMED[fault])
    script = faulty.out / result["repro"]
    assert script.stat().st_size < 50_000
    code, output = run_script(script, MODEL_FAULTS=fault)
    assert (code, "AssertionError" in output) == (1, True), output
    assert run_script(script)[0] == 0


def test_the_signatures_replay_on_another_device(kit, faulty):
    file = faulty.out / "signatures.json"
    clean = kit.run("--device=cpu", file, "-q")
    assert clean.code == 0, clean.output
    assert re.search(r"\n\d\d+ passed in", clean.output), clean.output
    assert not clean.out.exists()
    device = "--device=sim", f"--conformance-profile={SIM / 'model_faults.yaml'}"
    env = {"MODEL_FAULTS": "mm_leaves_out_an_odd_last_column,max_pool_gradient_overwrites"}
    run = kit.run(*device, file, "-k", "mm or pool", "--conformance-shrink-time=1", env=env)
    assert run.code == 1
    failed = set(re.findall(r"FAILED \S+::(\w+)", run.output))
    assert failed == {"mm", "max_pool2d_with_indices_backward"}, run.output
    assert list((run.out.with_name("conformance-replay") / "repro").glob("mm_*.py"))


def test_a_file_of_signatures_is_only_data(kit):
    folder = kit.folder()
    calls = [
        {"op": "from_file.default", "arguments": {"filename": "made", "shared": True, "size": 4}},
        {"op": "save.default", "arguments": {"item": 1, "filename": "made"}},
        {"op": "__class__.__name__", "arguments": {}},
        {"op": "ones.default", "arguments": {"size": [1], "dtype": {"constant": "save"}}},
    ]
    (folder / "odd.json").write_text(json.dumps({"schema": 1, "signatures": calls}), "utf-16")
    run = kit.run("--device=cpu", "odd.json", "-q", cwd=folder)
    assert (run.code, "4 skipped" in run.output) == (0, True), run.output
    assert not (folder / "made").exists()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{", "is not JSON"),
        ('{"schema": 2}', "reads signatures of schema 1, not 2"),
        (
            '{"schema": 1, "signatures": [{"op": "os.system(1)", "arguments": {}}]}',
            "signatures.0.op",
        ),
    ],
)
def test_a_bad_file_of_signatures_is_a_usage_error(kit, text, words):
    folder = kit.folder()
    (folder / "bad.json").write_text(text)
    run = kit.run("--device=cpu", "bad.json", cwd=folder)
    assert (run.code, words in run.output) == (4, True), run.output


@pytest.mark.slow
def test_a_wrong_graph_is_narrowed_and_a_right_one_passes(kit):
    command, fault = (TRAIN, "sim", "--compile=sim"), "compiled_tanh_is_a_clamp"
    run = trace(kit, FAULTY, *command, env={"MODEL_FAULTS": fault})
    (graph,) = failing(run)
    assert (run.code, graph["op"]) == (1, "torch.compile")
    assert re.search(r"narrowed to one node:\n.*\n.* = torch.tanh\(", graph["message"])
    assert graph["module"].endswith("(Block)")
    assert run_script(run.out / graph["repro"], MODEL_FAULTS=fault)[0] == 1
    assert run_script(run.out / graph["repro"])[0] == 0
    command = TRAIN, "cpu", "--compile=aot_eager", "--autocast"
    plain = kit.run(*command[1:], module=TRAIN.stem, env={"PYTHONPATH": str(TRAIN.parent)})
    run = trace(kit, CPU, *command)
    assert run.code == 0, run.output
    assert [r["status"] for r in run.results if r["op"] == "torch.compile"] == ["pass"]
    assert printed(run.output) == printed(plain.output)


def test_a_late_nan_a_fallback_and_an_exception_are_all_reported(kit):
    source = """
        import simdevice, threading
        simdevice.replace("add_.Tensor", lambda call: call() * torch.nan, lambda c: c.x[0] == 700)
        x, one = torch.zeros(3).to("sim"), torch.ones(3).to("sim")
        for _ in range(1000):
            x.add_(one)
        thread = threading.Thread(target=lambda: [(-one).sqrt().cos() for _ in range(5)])
        thread.start(), thread.join()
        one.exp()
    """
    env = {"SIM_TROUBLES": "warns_once@cos,raises@exp", "SIM_NAMING": " for aten::cos"}
    run = trace(kit, FAULTY, source=source, env=env)
    assert run.code == 1
    assert re.search(r'most recent call last\):\n  File ".*script.py", line 10', run.output)
    results = {result["op"]: result for result in run.results}
    assert [result["op"] for result in failing(run)] == ["add_", "exp"]
    assert results["add_"]["judged"] < 30 < results["add_"]["calls"]
    assert "did not fail again" in run.output  # only the script has planted that fault
    assert results["sqrt"]["status"] == "pass"
    assert "ran on the CPU: cos (5)" in run.output


def test_less_usual_scripts_work_as_they_do_without_it(kit):
    source = """
        import atexit, dataclasses, os, pickle
        from torch.fx.experimental.proxy_tensor import make_fx
        from torch.utils.checkpoint import checkpoint

        @dataclasses.dataclass
        class Unhashable(torch.nn.Module):
            def __post_init__(self):
                super().__init__()

            def forward(self, x):
                return x * 2

        Unhashable()(torch.ones(3)).resize_(9)
        atexit.register(lambda: print("pickled", bool(pickle.dumps(Unhashable))))
        assert os.path.isabs(__file__)
        make_fx(torch.sin)(torch.ones(3))
        torch.linspace(-1, 1, 1000, dtype=torch.bfloat16)
        torch.nn.Linear(3, 3)(torch.nested.nested_tensor([torch.ones(2, 3)], layout=torch.jagged))
        w = torch.nn.Parameter(torch.ones(1))
        block = torch.compile(lambda x: x.exp().exp(), backend="aot_eager")
        checkpoint(block, w, use_reentrant=False).backward()
        torch.compile(torch.optim.Adam([w], 0.1).step, backend="aot_eager")()
        assert abs(w.item() - 0.9) < 1e-6
    """
    run = trace(kit, CPU, source=source)
    assert (run.code, "pickled True" in run.output) == (0, True), run.output


def test_a_crash_names_the_call(kit):
    source = "torch.ones(3).to('sim').sin().exp()"
    run = trace(kit, FAULTY, source=source, env={"SIM_TROUBLES": "segfault@exp"})
    assert run.code == 128 + signal.SIGSEGV
    (crash,) = failing(run)
    assert (crash["op"], crash["status"], crash["line"]) == ("exp", "crash", "script.py:2")
    assert run_script(run.out / crash["repro"], SIM_TROUBLES="segfault@exp")[0] == -signal.SIGSEGV


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_module_leaves_a_report(kit, number):
    folder = kit.folder()
    source = """
        import signal, time, torch
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        torch.ones(3).exp()
        print("go", flush=True)
        time.sleep(120)
    """
    (folder / "patient.py").write_text(textwrap.dedent(source))
    command = "trace", *CPU, "--", "-m", "patient"
    process = kit.start(*command, cwd=folder, module="conformance", start_new_session=True)
    while process.stdout.readline() not in ("go\n", ""):
        pass
    process.send_signal(number)
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 128 + number, output
    assert "findings: 0" in output
    assert '"op":"exp","status":"pass"' in (folder / "conformance-trace/results.jsonl").read_text()


def test_conventions_and_known_defects_do_not_count(kit):
    source = """
        import torch.nn.functional as F
        F.embedding(torch.arange(3), torch.ones(3, 4) * 1e-4, max_norm=1e-5)
        x = torch.randn(2000, 4).bfloat16()
        torch.nn.LayerNorm(4).bfloat16()(x).backward(torch.ones_like(x))
    """
    run = trace(kit, CPU, source=source)
    assert run.code == 0, run.output
    results = {result["op"]: result for result in run.results}
    assert results["embedding_renorm_"]["status"] == "deviation"
    defect = "layer-norm-gradient-sums-in-16-bits"
    assert [result["defects"] for result in failing(run)] == [[defect]]
    assert f"known defect {defect}: native_layer_norm_backward (bfloat16)" in run.output


def test_a_backend_may_save_what_it_likes_for_its_backward_kernel(kit):
    source = """
        import simdevice
        count = lambda call: torch.tensor(float(len(call.target)))
        simdevice.replace("nll_loss_forward", lambda call: (call()[0], torch.tensor(1.0)))
        simdevice.replace("nll_loss_backward", lambda call: call(total_weight=count(call)))
        x = torch.randn(3, 5).to("sim").requires_grad_()
        torch.nn.functional.cross_entropy(x, torch.arange(3).to("sim")).backward()
    """
    run = trace(kit, FAULTY, source=source)
    assert run.code == 0, run.output
    assert [r["status"] for r in run.results if r["op"] == "nll_loss_backward"] == ["pass"]


def test_tf32_passes_once_the_script_asks_for_it(kit):
    source = """
        torch.set_float32_matmul_precision("high")
        torch.nn.Linear(64, 64).to("sim")(torch.randn(64, 64).to("sim"))
    """
    run = trace(kit, FAULTY, source=source, env={"MODEL_FAULTS": "addmm_uses_tf32_unasked"})
    assert run.code == 0, run.output
    assert [result["status"] for result in run.results if result["op"] == "addmm"] == ["pass"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--device=cpu"], "there is nothing to trace"),
        (["--device=cpu", "--", "absent.py"], "there is no script 'absent.py'"),
        (["--device=cpu", "--", sys.executable, TRAIN], "leave out"),
        (["--device=cpuu", "--", TRAIN], "cpuu"),
    ],
)
def test_bad_usage(kit, arguments, words):
    run = kit.command("trace", *arguments)
    assert (run.code, words in run.output) == (4, True), run.output
    assert not list(run.out.parent.iterdir())
