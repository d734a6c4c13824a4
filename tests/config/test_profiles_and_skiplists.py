"""Profiles and skip-lists as people write them, rightly and wrongly."""

import itertools
import re
from datetime import date

import pytest
import torch
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from conformance.checks.catalogue import catalogue
from conformance.checks.levels import open_level
from conformance.config.errors import ConfigError
from conformance.config.names import Names
from conformance.config.profile import load_profile
from conformance.config.selector import Conditions, Index, Selector
from conformance.config.shipped import shipped
from conformance.config.skiplist import read_skiplist, read_waivers
from conformance.config.yaml_tree import MOST_BYTES, read_tree
from conformance.model import Case, Environment
from conformance.worker.higher_levels import DEVICE_TYPES

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
CASES = list(catalogue())
TORCH = Version(torch.__version__)
TIDY = """schema: 1
entries:
  - op: [renorm]
    dtype: [float16]
    when: {torch: "2.10"}
    xfail: crash
    reason: café
    expires: 2099-01-31
"""


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")

    def write(content, name="file.yaml"):
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return folder / name

    return write


def entries(path):
    return [listed.entry for listed in read_skiplist(path)]


@pytest.mark.parametrize(
    "content",
    [
        *(TIDY.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")),
        TIDY.replace("\n", "\r\n"),
        TIDY.replace("\n", "  \n").replace("café", "' café '"),
        TIDY.replace("dtype", "DType").replace("crash", "CRASH").replace("schema", "Schema"),
        *(TIDY.replace("float16", name) for name in ("fp16", "Half", "torch.float16")),
        TIDY.replace('"2.10"', "2.10").replace("2099-01-31", '"2099-01-31"'),
        TIDY.replace("[", "").replace("]", ""),
        TIDY.replace("  - op", "    op"),
        TIDY.replace("xfail: crash", "<<: &shared {xfail: crash, reason: overridden}"),
        f"---\n{TIDY}...\n",
        TIDY + "    issue:\n    skip:\n",
    ],
)
def test_untidy_skiplist_reads_the_same(write, content):
    (tidy,) = entries(write(TIDY))
    assert (tidy.when.torch, tidy.expires) == ("==2.10.*", date(2099, 1, 31))
    assert entries(write(content)) == [tidy]


@pytest.mark.parametrize("content", ["", "# none yet\n", "schema: 1\n", "schema: 1\nentries:\n"])
def test_skiplist_may_have_no_entries(write, content):
    assert entries(write(content)) == []


LAUGHS = "a0: &a0 [x, x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}x]\n" for i in range(9)
)


@pytest.mark.parametrize(
    ("content", "line", "words"),
    [
        (TIDY.replace("dtype", "dtpye"), 4, "did you mean 'dtype'?"),
        (TIDY.replace("float16", "flaot16"), 4, "did you mean 'float16'?"),
        (TIDY.replace("2.10", "new"), 5, "not a version range"),
        (TIDY.replace("crash", "crush"), 6, "did you mean 'crash'?"),
        (TIDY.replace("2099-01-31", "01/02/2099"), 8, "not a date"),
        (TIDY.replace("    reason: café\n", ""), 3, "'reason' is missing"),
        (TIDY.replace("[renorm]", "[]"), 3, "'op' needs a value"),
        (TIDY.replace(" [renorm]", ""), 3, "'op' is blank"),
        (TIDY.replace("[renorm]", "' '"), 3, "'op' is blank"),
        (TIDY.replace("[renorm]", "[renorm, '']"), 3, "'op' has a blank item"),
        (TIDY.replace("dtype: [float16]", "DType: ~"), 4, "'DType' is blank"),
        (TIDY.replace(' {torch: "2.10"}', ""), 5, "'when' is blank"),
        (TIDY.replace('"2.10"', '""'), 5, "'torch' is blank"),
        (TIDY.replace('torch: "2.10"', "versions: {driver: ''}"), 5, "'driver' is blank"),
        ("schema: 1\nentries:\n  - reason: x\n    test:\n", 4, "'test' is blank"),
        ("schema: 1\nentries:\n  - reason: x\n    test: []\n", 4, "'test' is blank"),
        (TIDY + "    op: sum\n", 9, "appears twice"),
        (TIDY + "    OP: sum\n", 9, "appears twice"),
        (TIDY + "    skip: true\n", 3, "not both"),
        (TIDY + "---\n" + TIDY, 10, "second YAML document"),
        (TIDY.replace("schema: 1", "schema: 2"), 1, "reads schema 1"),
        (TIDY.replace("    dtype", "\tdtype"), 4, "not tabs"),
        (TIDY.encode("cp1252"), 7, "save it as UTF-8"),
        ("a: &a [*a]", 1, "no complete anchor"),
        ("[" * 30 + "]" * 30, 1, "nested deeper than the limit"),
        (LAUGHS, 8, "exceeds the limit"),
    ],
    ids=lambda value: str(value)[-12:],
)
def test_mistake_gets_its_file_and_line(write, content, line, words):
    with pytest.raises(ConfigError) as refusal:
        read_skiplist(write(content))
    assert f"file.yaml:{line}: " in str(refusal.value)
    assert words in str(refusal.value)


def test_file_beyond_the_size_limit_is_refused(write):
    with pytest.raises(ConfigError, match="larger than the limit"):
        read_skiplist(write(b"#" * (MOST_BYTES + 1)))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("extends: cdua", r":3: .*did you mean 'cuda'"),
        ("extends: file.yaml", r":3: `extends` goes round in a cycle"),
        ("extends: cpu\nconventions: {renorm_epsilon: add-1e7}", r":4: .*did you mean 'add-1e-7'"),
        ("extends: cpu\nconventions: {renorm_epsilon: [none, floor]}", r":4: .*exactly one value"),
        ("extends: cpu\nunsupported: {dtype: float*, reason: x}", r":4: eager float32 cannot be"),
        ("extends: cpu\ncompile: aot_eager", r":4: .*\{backend: aot_eager\}"),
        ("extends: cpu\nfallbacks: {to: cpy}", r":4: .*did you mean 'cpu'"),
        ("extends: cpu\nfallbacks:\n  - to: cpu\n    op:", r":6: 'op' is blank"),
        ("extends: cpu\nunsupported_capabilities: {stream: x}", r":4: .*did you mean 'streams'"),
        ("extends: cpu\nunsupported_capabilities:\n  backward:", r":5: .*needs the reason"),
        ("extends: cpu\nunsupported_capabilities: {backward: false}", r":4: .*needs the reason"),
        ("extends: cpu\nunsupported_capabilities: [backward]", r":4: .*with its reason"),
        ("extends: cpu\ninherits_device_type: false", r":4: unknown key"),
        ("imports: torch_acme", "'device_type' is missing"),
    ],
)
def test_mistake_in_a_profile(write, settings, words):
    with pytest.raises(ConfigError, match=words):
        load_profile("acme", write(f"schema: 1\nname: acme\n{settings}\n"))


@pytest.mark.parametrize("section", [Selector, Conditions])
def test_no_key_of_a_selection_may_be_blank(write, section):
    for key in section.model_fields:
        blank = f"{key}: " if section is Selector else f"when: {{{key}: }}"
        with pytest.raises(ConfigError, match=f"file.yaml:4: '{key}' is blank"):
            read_skiplist(write(f"schema: 1\nentries:\n  - reason: x\n    {blank}\n"))


def test_waivers_and_hardware_pass_only_to_the_same_device_type(write):
    same = load_profile("acme", write("schema: 1\nname: acme\nextends: cuda\ncompile: off"))
    other = load_profile("acme", write("schema: 1\nname: acme\nextends: cuda\ndevice_type: acme"))
    assert (same.waivers, same.hardware.build, same.compile) == (("cuda",), "cuda", None)
    assert (other.waivers, other.hardware.build, other.cpu_fallback) == ((), None, "unknown")
    assert other.conventions == same.conventions
    assert type(same).model_validate_json(same.model_dump_json(by_alias=True)).compile is None


@pytest.mark.parametrize("name", shipped("device_profiles"))
def test_every_rule_of_a_shipped_profile_selects_a_case(name):
    profile = load_profile(name)
    declarations = [each for _, group in profile.conventions for each in group]
    waivers = [listed.entry for listed in read_waivers(profile)]
    for selector in (*declarations, *waivers, *profile.fallbacks, *profile.unsupported):
        wanted = SpecifierSet(selector.when.torch)
        if any(s.operator == ">=" and Version(s.version) > TORCH for s in wanted):
            continue  # it may name an operator that this torch does not have yet
        if TORCH.release[:2] > (2, 13) and not wanted.contains(TORCH, prereleases=True):
            continue  # or one that a torch newer than CI's has removed
        # The dtypes of an operator depend on the build of torch too, so any device type counts.
        higher = (case for kind in DEVICE_TYPES for case in open_level("exhaustive", kind))
        assert any(map(selector.selects, itertools.chain(CASES, higher))), selector


@pytest.mark.parametrize("name", shipped("device_profiles"))
def test_a_shipped_profile_without_float64_has_no_complex128(name):
    for disclaimer in load_profile(name).unsupported:
        assert ("float64" in disclaimer.dtype) == ("complex128" in disclaimer.dtype)


@pytest.mark.parametrize(
    ("version", "wanted", "holds"),
    [
        ("2.10.1+cu130", "2.10", True),
        ("2.1.0", "2.10", False),
        ("2.14.0.dev20261201+xpu", ">=2.14", True),
        ("2.14.0a0+git1234", "<2.14", False),
        ("2.9.0.post9", ">=2.9.0.post6,<2.9.1", True),
    ],
)
def test_nightly_counts_as_its_release(version, wanted, holds):
    facts = dict.fromkeys(("device_type", "chip", "backend", "cpu_capability", "os", "python"), "")
    assert Conditions(torch=wanted).hold(Environment(torch=version, **facts)) is holds


def patterns(field):
    names = st.sampled_from(sorted({getattr(case, field) for case in CASES}))
    globs = st.builds(lambda name, cut: f"{name[:cut]}*", names, st.integers(0, 6))
    return st.lists(names | names.map(str.upper) | globs, min_size=1, max_size=3)


selectors = st.fixed_dictionaries(
    {}, optional={field: patterns(field) for field in ("check", "op", "dtype", "mode")}
).map(Selector.model_validate)


@seeded
@given(st.lists(selectors, max_size=12), st.sampled_from(CASES))
def test_index_finds_what_trying_each_selector_finds(many, case):
    expected = sum(1 << i for i, selector in enumerate(many) if selector.selects(case))
    assert Index(many).selecting(case) == expected


def test_every_id_names_its_case():
    assert [Case.parse(case.id) for case in CASES] == CASES


words = st.text(min_size=1).map(str.strip).filter(lambda text: text and text != "<<")
trees = st.recursive(words, lambda t: st.lists(t) | st.dictionaries(words, t), max_leaves=8)


@seeded
@given(trees)
def test_text_that_yaml_wrote_is_read_back(write, tree):
    assert read_tree(write(yaml.safe_dump([tree]))) == [tree]


@seeded
@given(st.integers(0, len(TIDY)), st.integers(0, 9), st.text("-:[]{}&*!<\n '\"a1\x00", max_size=5))
def test_damaged_file_is_read_or_refused_with_its_name(write, at, cut, noise):
    path = write(TIDY[:at] + noise + TIDY[at + cut :])
    try:
        places = [f"{listed.path}:{listed.line}" for listed in read_skiplist(path)]
    except ConfigError as refusal:
        places = [str(refusal)]
    assert all(re.match(rf"{re.escape(str(path))}:\d+", place) for place in places)


def test_a_family_that_is_given_as_a_check_gets_its_pattern():
    names = Names([Case("extremes.ties", "max", "int8", "eager")])
    assert names.complaint("check", "extremes").endswith("did you mean 'extremes.*'?")
