"""Skip-list entries select supervised tests by their fields."""

from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.config.errors import ConfigError
from conformance.config.globs import Globs
from conformance.config.skiplist import SkipLists, read_skiplist
from conformance.model import Case, Environment, Mode, Status, TestId

HOST = Environment(
    device_type="cuda",
    chip="Acme A1",
    torch="2.13.0",
    backend=None,
    cpu_capability="",
    os="linux",
    python="3.12",
    details={"architecture": "gfx942:xnack-"},
)
ADD = TestId(
    "nn/test_a.py", "TestA", "test_x", "add", "float32", "TestACUDA", "test_x_add_cuda_float32"
)


@pytest.fixture
def listing(tmp_path):
    def read(*entries):
        path = tmp_path / "known.yaml"
        lines = "".join(f"- {{{keys}, reason: r{i}}}\n" for i, keys in enumerate(entries))
        path.write_text(f"schema: 1\nentries:\n{lines}")
        return SkipLists(read_skiplist(path), HOST)

    return read


@pytest.mark.parametrize(
    ("keys", "selects"),
    [
        ("file: nn/test_a.py", True),
        ("file: test_a.py", False),
        ("file: '*'", True),
        ("class: TestA", True),
        ("class: TestACUDA", True),
        ("class: Test", False),
        ("method: test_x, op: [mul, add], dtype: fp32", True),
        ("method: test_x, op: mul", False),
        ("method: test_x, dtype: uint16", False),
        ("method: test_X", False),
        ("name: test_x_add_cuda_*", True),
        ("name: test_x_add", False),
        ("stem: test_x_add", True),
        ("stem: test_x_add_cuda_float32", True),
        ("stem: test_x", False),
        ("keyword: _ADD_cuda", True),
        ("keyword: testacuda", True),
        ("keyword: 'test_*'", False),
        ("class: TestA, except: {op: add}", False),
        ("class: TestA, except: [{op: add, dtype: int8}, {method: test_y}]", True),
        ("op: add", False),
        ("test: nn/test_a.py", True),
        ("test: 'test/nn/test_a.py::TestACUDA'", True),
        ("test: '*::test_x_*'", True),
        ("test: nn/test_a", False),
        ("class: TestA, when: {device: xpu}", False),
        ("class: TestA, when: {except_chip: 'Acme A*'}", False),
        ("class: TestA, when: {device: cuda, details: {architecture: 'gfx94*'}}", True),
        ("class: TestA, when: {details: {architecture: 'gfx11*'}}", False),
        ("class: TestA, when: {variable: PYTORCH_TEST_WITH_SLOW}", True),
        ("class: TestA, when: {variable: PYTORCH_TEST_WITH_ASAN}", False),
    ],
)
def test_what_an_entry_selects(listing, monkeypatch, keys, selects):
    monkeypatch.setenv("PYTORCH_TEST_WITH_SLOW", "1")
    monkeypatch.setenv("PYTORCH_TEST_WITH_ASAN", "0")
    assert bool(listing(keys).for_supervised_test(ADD)) is selects


def test_an_entry_for_tests_selects_no_case(listing):
    case = Case("binary.values", "add", "float32", Mode.EAGER)
    skiplists = listing("file: '*', op: add")
    assert not skiplists.selects(case)
    assert not list(skiplists.unmatched([]))


def test_a_skip_wins_and_then_the_entry_that_expects_the_failure(listing):
    assert listing("class: TestA", "file: '*', skip: true").for_supervised_test(ADD).reason == "r1"
    skiplists = listing("class: TestA, message: close", "file: '*', xfail: crash")
    assert skiplists.for_supervised_test(ADD, Status.CRASH).reason == "r1"
    assert not skiplists.for_supervised_test(ADD, Status.FAIL, "not close").unmet
    assert skiplists.for_supervised_test(ADD, Status.FAIL, "no kernel").unmet


def test_a_lenient_entry_lets_a_test_pass(listing):
    skiplists = listing("class: TestA, strict: false")
    assert skiplists.for_supervised_test(ADD, Status.FAIL).expects is Status.FAIL
    assert skiplists.for_supervised_test(ADD, Status.PASS) is None


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ("class: TestA, mode: eager", "`mode` does not go with `file`"),
        ("class: TestA, test: a.py", "`test` does not go with"),
        ("op: add, strict: false", "`strict` is for an entry with"),
        ("op: add, except: {dtype: int8}", "`except` is for an entry with"),
        ("op: add, dtype: qint8", "none of the kit's cases has the dtype 'qint8'"),
        ("class: ''", "'class' is blank"),
        ("method: []", "'method' needs a value"),
        ("class: TestA, except: {}", "needs a key"),
    ],
)
def test_keys_that_do_not_go_together_are_refused(listing, keys, complaint):
    with pytest.raises(ConfigError, match=f"known.yaml:3: .*{complaint}"):
        listing(keys)


_PARTS = st.sampled_from(["test_a", "bc", "_cuda_", "[", "]", "!", "[ab]", "[[]", "[!b]", "*", "?"])
_TEXTS = st.lists(_PARTS, max_size=5).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(_TEXTS, max_size=20), _TEXTS)
def test_the_index_finds_what_trying_every_glob_finds(patterns, text):
    expected = {pattern for pattern in patterns if pattern == text or fnmatchcase(text, pattern)}
    assert Globs(patterns).matching(text) == expected
