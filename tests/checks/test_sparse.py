"""The family `sparse` catches wrong sparse kernels, and its dense reference is right."""

import pytest
import torch
from helpers.planted import assert_script_shows_the_fault, result_of
from helpers.reports import command
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.checks.sparse.tensors import dense_and_sound, dense_tensor, sparse_tensor
from conformance.config.profile import load_profile
from conformance.config.settings import WorkerSettings
from conformance.config.skiplist import SkipLists, read_waivers
from conformance.judging.tally import LACKING
from conformance.model import Case, Result, Status
from conformance.samples.generator import InputGenerator
from conformance.samples.sparse import FORMATS, PATTERNS
from conformance.worker.in_process import start_device

# The simulated device has no sparse tensors, so the faults replace the CPU's sparse kernels.
FAULTS = """
import os
import torch

library = torch.library.Library("aten", "IMPL")


def sin_before_coalescing(x):
    return torch.sparse_coo_tensor(x._indices(), x._values().sin(), x.shape)


def unsqueeze_claims_to_be_coalesced(x, dim):
    dim %= x.dim() + 1
    indices, values = [*x._indices()], x._values()
    if dim <= x.sparse_dim():
        indices.insert(dim, torch.zeros_like(indices[0]))
    else:
        values = values.unsqueeze(dim - x.sparse_dim() + 1)
    shape = (*x.shape[:dim], 1, *x.shape[dim:])
    return torch.sparse_coo_tensor(torch.stack(indices), values, shape, is_coalesced=True)


def mv_of_1024_columns(x, vector):
    return x.to_dense()[:, :1024] @ vector[:1024]


def embedding_ignores_padding(grad, indices, rows, padding_idx, scale):
    width = grad.shape[-1]
    return torch.sparse_coo_tensor(indices.reshape(1, -1), grad.reshape(-1, width), (rows, width))


def softmax_passes_its_gradient_on(grad, output, dim, x):
    return grad


def start():
    if os.environ.get("WRONG"):
        library.impl("sin", sin_before_coalescing, "SparseCPU")
        library.impl("mv", mv_of_1024_columns, "SparseCPU")
        library.impl("_sparse_softmax_backward_data", softmax_passes_its_gradient_on, "SparseCPU")
        library.impl("embedding_sparse_backward", embedding_ignores_padding, "AutogradCPU")
        library.impl("unsqueeze", unsqueeze_claims_to_be_coalesced, "SparseCPU")
"""
CAUGHT = {
    "sparse::unary[sin-float64-eager]": "output 0",
    "sparse::patterns[unsqueeze-int64-eager]": "output 1",
    "sparse::sizes[mv-float32-eager]": "1026",
    "sparse::gradients[sparse.softmax-float32-eager]": "gradient",
    "sparse::embedding_gradient[nn.functional.embedding-float16-eager]": "padding_idx=1",
}
BROADCAST = "sparse::broadcasting[mul-float32-eager]"
CONVERSIONS = "sparse::patterns[to_sparse-int64-eager]"


def run_on_the_cpu(kit, *args, wrong, settings=""):
    cwd = kit.folder()
    (cwd / "acme.py").write_text(FAULTS)
    profile = "schema: 1\nname: cpu\nextends: cpu\nsetup: acme:start\ncompile: false\n"
    (cwd / "acme.yaml").write_text(profile + settings)
    options = "--device=cpu", "--conformance-profile=acme.yaml", "--conformance-level=full"
    return kit.run(*options, *args, cwd=cwd, env={"WRONG": "1" if wrong else ""})


@pytest.fixture(scope="module")
def faulty(kit):
    return run_on_the_cpu(kit, "-n0", *CAUGHT, wrong=True)


@pytest.fixture(scope="module")
def only_coo(kit):
    disclaimer = "unsupported_capabilities: {sparse_compressed: Not yet.}\n"
    return run_on_the_cpu(kit, *CAUGHT, BROADCAST, CONVERSIONS, wrong=False, settings=disclaimer)


@pytest.mark.parametrize("case", CAUGHT)
def test_a_fault_is_caught(faulty, only_coo, case):
    assert (faulty.statuses[case], only_coo.statuses[case]) == ("fail", "pass")
    assert CAUGHT[case] in result_of(faulty, case)["message"]


def test_the_profiler_that_crashes_on_sparse_and_nested_tensors_watches_only_dense_cases(kit):
    sparse, dense = "sparse::gradients[neg-float32-eager]", "opinfo::samples[neg-float32-eager]"
    cases = sparse, "modules::evaluation[nn.Transformer-float32-eager]", dense
    run = run_on_the_cpu(kit, "--conformance-kernels", *cases, wrong=False)
    assert (run.code, run.statuses[sparse]) == (0, "pass"), run.output
    assert [case for case in cases if result_of(run, case)["kernels"]] == [dense]


def test_a_script_shows_the_broken_invariant(faulty):
    assert_script_shows_the_fault(faulty, "sparse::patterns[unsqueeze-int64-eager]")


def test_the_missing_broadcast_of_stock_pytorch_is_found_and_waived(only_coo):
    found = result_of(only_coo, BROADCAST)
    assert (only_coo.code, found["status"]) == (0, "fail"), only_coo.output
    assert [met["defect"] for met in found["defects"]] == ["sparse-mul-does-not-broadcast"]


def test_disclaimed_layouts_are_dropped_and_the_rest_is_judged(only_coo):
    found = result_of(only_coo, CONVERSIONS)
    assert found["status"] == "pass"
    assert 0 < found["calls"] < found["dropped"][LACKING]


@pytest.mark.parametrize(("signal", "is_waived"), [("SIGFPE", True), ("SIGSEGV", False)])
def test_only_the_known_crash_of_a_huge_mul_is_waived(signal, is_waived):
    profile = load_profile("cpu")
    environment = start_device(WorkerSettings(profile=profile)).environment
    waivers = SkipLists(read_waivers(profile), environment.model_copy(update={"torch": "2.13.0"}))
    case = Case.parse("sparse::huge_shapes[mul-float32-eager]")
    crash = Result.of(case, Status.CRASH, message=f"the worker was killed by {signal}")
    assert waivers.attach_expectation(crash).waived == is_waived


def test_a_case_is_explained():
    assert "'uncoalesced'" in command("explain", "sparse::huge_shapes[add-float32-eager]").output


@settings(derandomize=True, max_examples=80, deadline=None)
@given(st.sampled_from(FORMATS), st.sampled_from(PATTERNS), st.sampled_from([(), (2,), (2, 3)]))
def test_a_drawn_tensor_is_valid_and_pytorch_reads_it_alike(storage, pattern, batch):
    data = InputGenerator(Case.parse(BROADCAST))
    shape = (*batch, 8, 6, *[3] * storage.dense_dims)
    layout, _, *parts = storage.draw(data, lambda *n: data.whole(-3, 3, *n), shape, pattern)
    parts = [torch.from_numpy(part.values) for part in parts]
    x = sparse_tensor(layout, shape, *parts, check=True)
    assert dense_tensor(layout, shape, *parts).equal(x.to_dense())


@pytest.mark.parametrize(
    ("pointers", "columns"),
    [([0, 2, 2], [1, 0]), ([0, 2, 2], [1, 1]), ([0, 1, 2], [0, 9]), ([0, 3, 2], [0, 1])],
)
def test_a_malformed_result_is_not_sound(pointers, columns):
    x = sparse_tensor("csr", (2, 2), torch.tensor(pointers), torch.tensor(columns), torch.ones(2))
    assert not dense_and_sound(x)[1]


def test_a_result_must_have_the_layout_that_was_asked_for():
    for result in (torch.eye(2), torch.eye(2).to_sparse()):
        assert not dense_and_sound(result, layout=torch.sparse_csr)[2]
