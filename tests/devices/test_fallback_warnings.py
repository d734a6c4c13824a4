"""A warning of a CPU fallback is recognised, and a denial, a setting or advice is not."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.devices import fallback_warnings
from conformance.devices.fallback_warnings import reports_fallback

NOTICES = [
    "Aten Op fallback from XPU to CPU happends. This may have performance implications.",
    "The operator 'aten::geqrf on the XPU backend is falling back to run on the CPU.",
    "The operator 'aten::x' is not currently supported on the MPS backend and will fall back to "
    "run on the CPU.",
    "The operator 'aten::logit' is not supported and will fallback to run on the CPU.",
    "Warning: kernel [sinc] is not supported by NPU currently. Now this kernel is running on CPU.",
    "kernel [gcd.out] is not supported by NPU currently.Now this kernel is running on CPU.",
    "nonzero is supported natively starting from macOS 14.0. Falling back on CPU.",
    "float64 is disabled, using the CPU fallback",
    "no kernel for aten::renorm so falling back to CPU",
    "falling back to CPU because float64 is disabled",
    "Falling back to the CPU (set STRICT=1 to forbid that)",
    "renorm had to fall back to the CPU",
    "CPU fallback on aten::renorm",
    "[cpu_fallback] aten::renorm",
    "CPU fallback: not a supported dtype",
    "aten::renorm fell back to cpu",
    "10 operators fell back to CPU",
    "Falling back to CPU (unavailable on this device)",
    "CPU fallback for aten::renorm is slow",
]
OTHERS = [
    "CPU fallback is disabled",
    "CPU fallback is disabled by TORCH_NPU_FALLBACK_CPU_DISABLE=1.",
    "CPU fallback is enabled",
    "CPU fallback disabled",
    "CPU fallback for aten::renorm is disabled",
    "Fallback to CPU for this operator is disabled",
    "CPU fallback is explicitly disabled",
    "CPU fallback is prohibited",
    "CPU fallback (disabled)",
    "No operator fell back to the CPU",
    "0 operators fell back to CPU",
    "Disabled CPU fallback",
    "Fallback to CPU is not allowed",
    "cpu_fallback=False",
    "{'cpu_fallback': False}",
    "SIM_DEBUG=1 CPU_FALLBACK=1",
    "CPU fallback: off",
    "CPU fallbacks: 0",
    "no CPU fallback was needed",
    "this operator will not fall back to the CPU",
    "it won't silently fall back to the CPU",
    "ran without falling back to the CPU",
    "Set ALLOW_HOST=1 to fall back to the CPU",
    "use float32 to avoid a CPU fallback",
    "You can set `PYTORCH_ENABLE_MPS_FALLBACK=1` to use the CPU as a fallback for this op.",
    "some operators may fall back to the CPU",
    "Falling back to the slow kernel. CPU time will grow.",
    "[W cpu_fallback.cpp:51] the cache is cold",
]
WORDS = st.sampled_from(
    ["the", "kernel", "for", "aten::renorm", "in", "float16", "Warning:", "device", "7", "slow"]
)
PROSE = st.lists(WORDS, max_size=30).map(" ".join)


@pytest.mark.parametrize("line", NOTICES + OTHERS)
def test_known_wordings(line):
    assert reports_fallback(line) == (line in NOTICES)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(NOTICES + OTHERS) | PROSE, max_size=5), st.booleans())
def test_a_line_reports_a_fallback_if_any_of_its_sentences_does(sentences, shouting):
    line = ". ".join(sentences)
    expected = any(sentence in NOTICES for sentence in sentences)
    assert reports_fallback(line.upper() if shouting else line) == expected


@pytest.mark.parametrize("name", ["FALLBACK", "DENIED_BEFORE", "DENIED_AFTER"])
def test_no_pattern_can_scan_the_rest_of_a_line(name):
    assert not re.search(r"[*+]|,\}", getattr(fallback_warnings, name))


def test_a_notice_is_found_at_the_end_of_a_long_line_of_near_misses():
    assert reports_fallback("fallback " * 5_000 + "to the CPU")
