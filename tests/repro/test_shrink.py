"""Shrinking a failed call keeps it valid, and keeps what made it fail."""

import math
from unittest.mock import patch

import numpy as np
import pytest

from conformance.config.defects import KnownDefects
from conformance.config.profile import load_profile
from conformance.config.script_request import ScriptRequest
from conformance.config.settings import WorkerSettings
from conformance.execution.sample_source import source_of
from conformance.model import Case, Symptom
from conformance.repro import jobs
from conformance.repro.replay import Replayer
from conformance.repro.shrink import Shrinker, repetitive, targets
from conformance.worker.in_process import start_device


def test_the_search_for_a_crash_blames_no_call_that_was_refused_or_never_made(tmp_path):
    def blamed(check, op, **profile):
        settings = load_profile("cpu").model_copy(update=profile)
        device = start_device(WorkerSettings(profile=settings))
        (progress_file := tmp_path / "progress_file").touch()
        case, symptom = Case(check, op, "float32", "eager"), Symptom(kind="crash")
        options = {"exact": False, "known": KnownDefects(), "index": None, "timeout": 9}
        order = ScriptRequest(case=case, symptom=symptom, progress_file=progress_file, **options)
        assert "did not fail again" in jobs.shrink(device, order.plain())["problem"]
        return progress_file.read_text()

    assert blamed("opinfo.forms", "matmul") == ""
    with patch.object(Replayer, "symptoms") as symptoms:
        blamed("opinfo.samples", "double", unsupported=load_profile("mps").unsupported)
    symptoms.assert_not_called()


@pytest.mark.parametrize("op", ["index_copy", "index_put", "put", "scatter"])
def test_shrinking_never_has_one_element_written_twice(op):
    def repeats(sample):
        (*_, index) = (x for x in sample.operands if x.dtype.name == "int64")
        return index.values.size - np.unique(index.values).size

    case = Case("indexing.every_length", op, "float16", "eager")
    samples = (t for t in source_of(case).samples(case) if t.operands[1].values.size > 30)
    sample = next(t for t in samples if t.operands[1].dtype.name == "int64" and not t.kwargs)
    shapes = [x.shape for x in sample.operands]
    shrinker = Shrinker(
        [sample], lambda calls: [x.shape for x in calls[-1].operands] == shapes, math.inf
    )
    shrinker.run()
    assert np.unique(shrinker.calls[-1].operands[0].values).size == 1
    assert repeats(shrinker.calls[-1]) == repeats(sample)
    assert repeats(repetitive(sample, 2, targets(sample))) == repeats(sample)


def test_stand_in_values_keep_the_element_that_failed():
    case = Case("unary.every_value", "expm1", "float32", "eager")
    with np.errstate(over="ignore"):
        sample = next(iter(source_of(case).samples(case)))
    own = sample.operands[0].values
    for worst in (0, 16, 12_564, own.size - 1):
        values = repetitive(sample, 16, around=(worst,)).operands[0].values
        assert values[worst].tobytes() == own[worst].tobytes()
        assert np.unique(values).size <= 16
