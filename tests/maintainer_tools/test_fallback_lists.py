"""The maintainers' script that derives a profile's fallbacks from a vendor's list."""

from pathlib import Path

import pytest
from helpers.paths import ROOT
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.specifiers import SpecifierSet

from conformance.config.profile import load_profile

INTEL = 'std::vector<std::string> fallback_list = {\n  // "addcdiv.out",\n  "%s",\n};'
RELEASES = ["2.8.0", "2.8.0.post2", "2.9.0", "2.9.0.post6", "2.9.1", "2.10.0", "2.10.0.post2"]


@pytest.fixture
def tool(monkeypatch, capsys, tmp_path):
    """Give a function that runs the script on lists, and loads its output as a profile."""
    monkeypatch.syspath_prepend(ROOT)
    monkeypatch.chdir(tmp_path)
    from tools.fallbacks.__main__ import main

    def run(*args, **lists):
        for name, text in lists.items():
            Path(name.replace("_", ".")).write_text(text)
        main(["--level=core", *args])
        text = f"schema: 1\nname: x\nextends: cpu\nfallbacks:\n{capsys.readouterr().out}"
        Path("x.yaml").write_text(text)
        return load_profile("x", Path("x.yaml")).fallbacks

    return run


def test_listed_kernel_sends_every_operator_that_calls_it_to_the_cpu(tool):
    ops = "--op=nn.functional.normalize", "--op=linalg.vector_norm", "--op=addc*"
    lists = {"old_cpp": INTEL % "linalg_vector_norm.out", "new_cpp": INTEL % "addcmul.out"}
    found = tool("2.10=new.cpp", "2.9=old.cpp", *ops, **lists)
    assert [(rule.to, rule.when.torch, rule.op) for rule in found] == [
        ("cpu", "<2.10", ("linalg.vector_norm", "nn.functional.normalize")),
        ("cpu", ">=2.10", ("addcmul",)),
    ]
    (cache,) = Path(".trace_cache").iterdir()
    traced = cache.read_text()
    assert tool("2.10=new.cpp", "2.9=old.cpp", *ops) == found
    assert cache.read_text() == traced


def test_only_a_kernel_that_no_composite_replaces_is_missing(tool):
    from tools.fallbacks.backends import read_backend

    Path("npu.yaml").write_text(
        "supported:\n- hypot.out\n- func: linalg_pinv.atol_rtol_tensor(Tensor self) -> Tensor\n"
    )
    missing = read_backend(Path("npu.yaml")).fallback_in
    assert missing(("hypot", "copy_")) is None  # its out= kernel serves, and calls what it likes
    assert missing(("fmax",)) == "fmax"
    assert missing(("logsumexp",)) is None
    assert missing(("logsumexp", "amax")) == "amax"
    assert missing(("linalg_pinv.atol_rtol_tensor", "_linalg_svd")) is None
    assert missing(("_scaled_dot_product_flash_attention_for_cpu",)) is None
    (rule,) = tool("2.9.0=npu.yaml", "--op=addcmul", "--package=torch_npu")
    assert rule.op == ("addcmul",)


@pytest.mark.parametrize(
    ("argument", "words"),
    [
        ("list.cpp", "expected RELEASE=PATH"),
        ("main=list.cpp", "Invalid version"),
        ("2.9=absent.cpp", "No such file"),
        ("2.9=list.cpp", "no list of ATen overloads"),
        ("2.9=list.yaml", "under `supported`"),
    ],
)
def test_bad_list_is_refused(tool, capsys, argument, words):
    with pytest.raises(SystemExit):
        tool(argument, list_cpp="int main() {}", list_yaml="a: [")
    assert words in capsys.readouterr().err


def test_range_selects_exactly_the_affected_releases(tool):
    from tools.fallbacks.rules import version_range

    @settings(derandomize=True, deadline=None, database=None)
    @given(st.sets(st.sampled_from(RELEASES), min_size=1))
    def check(chosen):
        affected = [release for release in RELEASES if release in chosen]
        assert list(SpecifierSet(version_range(affected, RELEASES)).filter(RELEASES)) == affected

    check()
    assert version_range(["2.8", "2.10"], ["2.8", "2.9", "2.10"]) == "!=2.9.*"
