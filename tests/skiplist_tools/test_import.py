"""`conformance skiplist import`, on small lists in the style of each project."""

import json
import re
from fnmatch import fnmatchcase

import pytest
from helpers.reports import HOSTILE, command, run_of
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.config.skiplist import SkipLists, read_skiplist
from conformance.model import Status, TestId
from conformance.skiplist_tools.importing.regexes import as_globs

PYTORCH = {
    "test_fold (__main__.TestShapes)": ["https://example.com/1", []],
    "test_mix_cuda_int8 (__main__.TestShapesCUDA)": ["7", "https://example.com/7", ["rocm", "win"]],
    "test_huge (__main__.TestShapes)": ["https://example.com/2", ["slow", "amiga"]],
    "test_odd[0] (__main__.TestShapes)": ["", ["amiga"]],
    "test_classless": ["", []],
    "test_bare (__main__.TestShapes)": "why",
}
NPU = {
    "test_fold_npu (__main__.TestShapesPRIVATEUSE1)": ["", [""]],
    "test_new_npu (__main__.TestShapesNPU)": ["", ["A2"]],
    "test_old_npu (__main__.TestShapesNPU)": ["", ["910A"]],
    "test_never_npu (__main__.TestShapesNPU)": ["", ["910A", "A2"]],
    "test_pad_(1, 2)_npu (__main__.TestShapesNPU)": ["", ["ask Li"]],
}
TYPES = {
    "test_fold_npu (__main__.TestShapesPRIVATEUSE1)": {"DTYPE": "no int16"},
    "test_gone_npu (__main__.TestShapesPRIVATEUSE1)": {"OTHER": "mended"},
}
XPU = """\
# Größe: kept by the kernel team
ROOT = "../../../../test"
SHARED = ("_jit_",)
skip_dict = {
    "test_plain_xpu.py": None,
    f"{ROOT}/nn/test_pool.py": (
        # Off by one,
        # see https://example.com/3.
        "test_bag",
        "test_sack",  # only at times
        # Mended last week
        # "test_pouch",
        "test_box"
        "test_crate",
        "a and b",
        open("was-run", "w").name,
    ),
    # The whole unit is missing.
    "test_shapes_xpu.py": SHARED + ("FOLD",),
    "test_slow_xpu.py": ["test_slow_xpu.py::"],
}
skip_dict["test_late.py"] = ("test_late",)
"""
ROCM = """\
skip_tests = {
    "common": {"nn": [
        # Hangs: https://example.com/4
        "test_fold",
    ]},
    "gfx94": {"torch": {"test_mix"}},
    "windows": {"torch": ["test_huge"]},
}
"""
SPYRE = """\
test_suite_config:
  files:
    - path: ${TORCH_ROOT}/test/test_shapes.py
      unlisted_test_mode: skip
      tests:
        - names: # These work.
            - TestShapes::test_good
            - "TestShapes::test_(up|down)_.*"
          tags: [small]
          edits:
            dtypes: {include: [{name: int8}], exclude: [{name: int64, description: "Wraps #3"}]}
            ops: {exclude: [{name: gcd}]}
        - names:
            - TestShapes::test_fold  # No kernel, https://example.com/5
            - TestShapes::test_up_one
            - "TestShapes::test_a{2}"
          mode: xfail
        - names: [TestShapes::test_mix]
          mode: xfail_strict
        - names: [TestShapes::test_mix]
          edits: {dtypes: {include: [{name: float32}]}}
  global:
    supported_dtypes: [{name: half}, {name: int64}, {name: bool, force_xfail: true}]
    supported_ops: [{name: add}, {name: gcd}, {name: mul, dtypes: [{name: int64}]}]
"""
FILES = {
    "disabled.json": json.dumps(PYTORCH, indent=1),
    "npu.json": json.dumps(NPU, indent=1),
    "skip_list_common.py": XPU,
    "generic.py": ROCM,
    "shapes.yaml": SPYRE,
}


class Imported:
    """The outcome of importing some files, which are given by name and content."""

    def __init__(self, folder, files, *options):
        for name, text in files.items():
            (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        self.path = folder / "out.yaml"
        paths = [folder / name for name in files]
        ran = command("skiplist", "import", *paths, "-o", self.path, *options)
        self.code, self.output = ran.exit_code, ran.output

    def excuse(self, name, cls="TestShapesCUDA", file="test_shapes.py", **environment):
        return self.lists(**environment).for_supervised_test(
            TestId(file, cls.removesuffix("CUDA"), name, "", "", cls, name)
        )

    def lists(self, **environment):
        return SkipLists(read_skiplist(self.path), run_of(environment=environment).environment)


def test_pytorchs_list_matches_by_class_prefix_short_name_and_platform(tmp_path, monkeypatch):
    got = Imported(tmp_path, {"disabled.json": FILES["disabled.json"]})
    assert got.excuse("test_fold_cuda_float32").issue == "https://example.com/1"
    assert got.excuse("test_fold").expects is Status.SKIPPED
    assert not got.excuse("test_fold_twice")
    assert not got.excuse("test_fold", cls="TestShape")
    assert not got.excuse("test_mix_cuda_int8")
    assert got.excuse("test_mix_cuda_int8", os="windows").issue == "https://example.com/7"
    assert got.excuse("test_mix_cuda_int8", details={"architecture": "gfx90a"})
    assert "amiga" in got.excuse("test_odd[0]").reason
    assert not got.excuse("test_odd0")
    monkeypatch.delenv("PYTORCH_TEST_WITH_SLOW", raising=False)
    assert not got.excuse("test_huge")
    monkeypatch.setenv("PYTORCH_TEST_WITH_SLOW", "1")
    assert got.excuse("test_huge")
    assert re.search(r"disabled.json:\d+: not carried over: 'test_classless'", got.output)
    assert "not carried over: 'test_bare" in got.output


def test_torch_npus_list_keeps_its_chips_causes_and_both_class_names(tmp_path):
    got = Imported(tmp_path, {"npu.json": FILES["npu.json"], "types.json": json.dumps(TYPES)})
    for cls in ("TestShapesNPU", "TestShapesPRIVATEUSE1"):
        assert got.excuse("test_fold_npu_int16", cls).reason == "DTYPE: no int16"
        for chip, skipped in (("Ascend910B4", "new"), ("Ascend910ProB", "old")):
            names = ("new", "old", "never")
            assert [n for n in names if got.excuse(f"test_{n}_npu", cls, chip=chip)] == [skipped]
    assert "ask Li" in got.excuse("test_pad_(1, 2)_npu", "TestShapesNPU").reason
    assert "not carried over: the cause of 'test_gone_npu" in got.output
    assert "not carried over: 'test_never_npu" in got.output


def test_torch_npus_list_for_a_release_replaces_the_general_one(tmp_path):
    general, older = ({f"test_{n} (__main__.TestShapes)": ["", [""]]} for n in ("a", "b"))
    files = {"disabled-tests.json": general, "disabled-tests-2.10.json": older}
    got = Imported(tmp_path, {name: json.dumps(tests) for name, tests in files.items()})
    for torch, skipped in (("2.10.1", "test_b"), ("2.13.0", "test_a")):
        assert [n for n in ("test_a", "test_b") if got.excuse(n, torch=torch)] == [skipped]


def test_intels_dictionary_is_parsed_and_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    got = Imported(tmp_path, {"skip_list_common.py": XPU})
    assert not (tmp_path / "was-run").exists()
    bag, sack = (got.excuse(n, file="nn/test_pool.py") for n in ("test_bag_max_xpu", "test_sack"))
    assert bag.reason == "Off by one, see https://example.com/3."
    assert bag.issue == sack.issue == "https://example.com/3"
    assert sack.reason.endswith("only at times")
    assert "Mended" not in got.excuse("test_boxtest_crate", file="nn/test_pool.py").reason
    assert not got.excuse("test_bag")
    for file in ("test_shapes.py", "test/xpu/test_shapes_xpu.py"):
        assert got.excuse("test_unfold", file=file).reason == "The whole unit is missing."
        assert got.excuse("test_a_jit_b", file=file)
    assert not got.excuse("test_unfold", file="functorch/test_shapes.py")
    assert got.excuse("test_any", file="test_slow.py")
    notes = ":13: is a comma missing?", ":15: not carried", ":16: not carried", ":22: not carried"
    for note in notes:
        assert note in got.output
        assert note in got.path.read_text("utf-8")
    assert all(text in got.path.read_text("utf-8") for text in ("Größe", "Mended", "test_pouch"))


def test_the_name_of_intels_file_gives_its_system_and_chip(tmp_path):
    got = Imported(tmp_path, {"skip_list_win_bmg.py": XPU})
    assert got.excuse("test_fold", os="windows", chip="Intel(R) Arc(TM) B580 Graphics")
    assert not got.excuse("test_fold", os="linux", chip="Intel(R) Arc(TM) B580 Graphics")
    assert not got.excuse("test_fold", os="windows", chip="Intel(R) Arc(TM) A770 Graphics")


def test_rocms_dictionary_holds_in_every_file_by_family_system_and_release(tmp_path):
    got = Imported(tmp_path, {"pytorch_2.13.py": ROCM})
    assert got.excuse("test_fold_cuda").issue == "https://example.com/4"
    assert not got.excuse("test_fold_cuda", torch="2.12.0")
    assert got.excuse("test_mix", details={"architecture": "gfx942:xnack-"})
    assert not got.excuse("test_mix", details={"architecture": "gfx950"})
    assert got.excuse("test_huge", os="windows")
    assert not got.excuse("test_huge")


@pytest.mark.parametrize(
    ("method", "op", "dtype", "mode"),
    [
        ("test_good", "", "", "run"),
        ("test_good", "add", "float16", "run"),
        ("test_good", "add", "int8", "run"),
        ("test_good", "add", "int64", "skip"),
        ("test_good", "add", "float64", "skip"),
        ("test_good", "gcd", "float16", "skip"),
        ("test_good", "sub", "float16", "skip"),
        ("test_good", "mul", "float16", "skip"),
        ("test_good", "", "bool", "xfail"),
        ("test_down_two", "", "", "run"),
        ("test_up_one", "", "float16", "xfail"),
        ("test_up_one", "", "int8", "run"),
        ("test_fold", "", "int64", "xfail"),
        ("test_fold", "", "int8", "skip"),
        ("test_mix", "", "float16", "strict"),
        ("test_mix", "", "float32", "run"),
        ("test_unlisted", "", "", "skip"),
    ],
)
def test_spyres_modes_dtypes_and_operators(tmp_path, method, op, dtype, mode):
    lists = Imported(tmp_path, {"shapes.yaml": SPYRE}).lists()
    test = TestId("test_shapes.py", "TestAny", method, op, dtype, "TestAnySPYRE", method)
    excuse = lists.for_supervised_test(test)
    expected = "strict" if lists.for_supervised_test(test, Status.PASS) else "xfail"
    assert mode == ("run" if not excuse else expected if excuse.expects == "fail" else "skip")


def test_spyres_comments_are_kept_and_its_other_keys_named(tmp_path):
    got = Imported(tmp_path, {"shapes.yaml": SPYRE})
    assert got.excuse("test_fold").issue == "https://example.com/5"
    assert all(text in got.path.read_text() for text in ("These work.", "Wraps #3"))
    assert "shapes.yaml:9: not carried over: `files.tests.tags`" in got.output
    assert "shapes.yaml:16: not carried over: 'TestShapes::test_a{2}'" in got.output


def test_spyres_shards_of_one_file_do_not_skip_each_others_tests(tmp_path):
    other = SPYRE.replace("test_good", "test_fine")
    got = Imported(tmp_path, {"one.yaml": SPYRE, "two.yaml": other})
    assert [bool(got.excuse(f"test_{n}")) for n in ("good", "fine", "else")] == [False, False, True]


_PARTS = st.sampled_from(["a", "b", "_", ".", ".*", ".+", "(a|b_)", "(a(b|_)|b)?", "[ab]", r"\d"])


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(_PARTS, min_size=1, max_size=3).map("".join), st.text("ab_1", min_size=1))
def test_globs_match_what_their_regular_expression_does(regex, name):
    assert any(fnmatchcase(name, g) for g in as_globs(regex)) == bool(re.fullmatch(regex, name))


@pytest.mark.parametrize("regex", ["a*", "(ab)+", "(a|b){2}", "a(", "[^a]", ".*?a", "(a|b)" * 20])
def test_an_expression_that_no_glob_can_spell_is_refused(regex):
    assert as_globs(regex) is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_like_clean_ones(tmp_path, encoding):
    clean = Imported(tmp_path, FILES)
    text = clean.path.read_bytes()
    assert command("skiplist", "check", clean.path).exit_code == 0
    clean.path.unlink()
    saved = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in FILES.items()}
    assert Imported(tmp_path, saved).path.read_bytes() == text


def test_a_hostile_reason_stays_text(tmp_path):
    tests = {"test_x (__main__.TestShapes)": [f"{HOSTILE}\ud800\n- skip: true", [HOSTILE]]}
    got = Imported(tmp_path, {"list.json": json.dumps(tests | {HOSTILE: 1})})
    assert len(read_skiplist(got.path)) == 1
    assert "window.hacked" in got.excuse("test_x").reason
    assert "\x1b" not in got.output


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.json", '{\n"x": [}', "a.json:2: not valid JSON"),
        ("a.json", '{"DTYPE": "no such dtype"}', "so it lists no tests"),
        ("a.json", "[]", "expected an object"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.json", json.dumps(TYPES), "import it with the list"),
        ("a.py", "skip_dict = {\n", "a.py:1: not valid Python"),
        ("a.py", "tests = {}", "assigns neither"),
        ("a.py", "skip_dict = load()", "a.py:1: `skip_dict` is computed"),
        ("a.yaml", "schema: 1", "no `test_suite_config`"),
        ("a.yaml", SPYRE.replace("xfail_strict", "maybe"), "a.yaml:19: 'mode'"),
        ("a.txt", ROCM, "give --format"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_and_nothing_is_written(tmp_path, name, text, complaint):
    got = Imported(tmp_path, {"generic.py": ROCM, name: text})
    assert got.code == 4
    assert complaint in got.output
    assert {path.name for path in tmp_path.iterdir()} == {"generic.py", name}


def test_a_format_can_be_given(tmp_path):
    assert Imported(tmp_path, {"list.txt": ROCM}, "--format=rocm").excuse("test_fold")


def test_an_existing_file_is_left_alone(tmp_path):
    got = Imported(tmp_path, {"out.yaml": SPYRE})
    assert (got.code, got.path.read_text()) == (4, SPYRE)
    assert "exists" in got.output
