"""The shipped schemas and release record are current, and the schemas fit real files."""

import json

import pytest
import yaml
from helpers.reports import FEW, failed, waived, write
from jsonschema import Draft202012Validator

from conformance.certificate.schemas import SCHEMAS
from conformance.cli.regenerate import stale_files
from conformance.config.document import Document
from conformance.config.errors import ConfigError
from conformance.config.profile import Profile
from conformance.config.shipped import shipped
from conformance.config.skiplist import SkipList

# For each schema: the kit's model, and the lines that every file of that kind begins with.
KINDS = {
    "profile": (Profile, "schema: 1\nname: acme\n"),
    "skiplist": (SkipList, "schema: 1\nentries:\n- reason: Why.\n  "),
}


def validator(name):
    schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
    return Draft202012Validator(schema)


def as_an_editor_reads(text):
    return json.loads(json.dumps(yaml.safe_load(text), default=str))  # a date stays text


def test_the_generated_files_are_current():
    stale = [path.name for path in stale_files()]
    assert not stale, "run `python -m conformance.cli.regenerate`, and commit what it writes"


def test_a_report_fits_its_schemas(tmp_path):
    write(tmp_path, failed(), waived(), cases=FEW)
    validator("certificate").validate(json.loads((tmp_path / "certificate.json").read_text()))
    results = validator("results")
    lines = [*map(json.loads, (tmp_path / "results.jsonl").read_text().splitlines())]
    assert all(map(results.is_valid, lines))
    assert not results.is_valid(lines[1] | {"status": "fine"})


@pytest.mark.parametrize(
    ("name", "folder"), [("profile", "device_profiles"), ("skiplist", "skiplists")]
)
def test_the_shipped_files_fit_their_schemas(name, folder):
    schema = validator(name)
    schema.check_schema(schema.schema)
    for path in shipped(folder).values():
        schema.validate(as_an_editor_reads(path.read_text()))


@pytest.mark.parametrize(
    ("kind", "text", "valid"),
    [
        ("profile", "imports: torch_acme", True),
        ("profile", "imports: [a, b]", True),
        ("profile", "imports:", True),
        ("profile", "compile: false", True),
        ("profile", "compile: {backend: acme, options: {depth: 2}}", True),
        ("profile", "environment: {ACME_DEBUG: 1}", True),
        ("profile", "conventions: {renorm_epsilon: add-1e-7}", True),
        ("profile", "conventions: {lerp_form: [signed-fused, signed-unfused]}", True),
        ("profile", "conventions: {subnormals: [{value: flushed, dtype: fp16}]}", True),
        ("profile", "unsupported: {dtype: float64, reason: None.}", True),
        ("profile", "compile: acme", False),
        ("profile", "import: torch_acme", False),
        ("profile", "conventions: {renorm_epsilon: add-2e-7}", False),
        ("profile", "conventions: {epsilon: none}", False),
        ("profile", "fallbacks: {op: sum}", False),
        ("skiplist", "op: sum", True),
        ("skiplist", "dtype: [BF16, torch.float32, 'int*']", True),
        ("skiplist", "xfail: true", True),
        ("skiplist", "xfail: crash", True),
        ("skiplist", "skip: true", True),
        ("skiplist", "when: {torch: 2.10, os: Linux}", True),
        ("skiplist", "expires: 2027-03-31", True),
        ("skiplist", "dtype: flaot16", False),
        ("skiplist", "dtype: []", False),
        ("skiplist", "op:", False),
        ("skiplist", "when: {lacks: }", False),
        ("skiplist", "xfail: pass", False),
        ("skiplist", "ops: sum", False),
    ],
)
def test_an_editor_agrees_with_the_kit(tmp_path, kind, text, valid):
    model, start = KINDS[kind]
    assert validator(kind).is_valid(as_an_editor_reads(start + text)) == valid
    path = tmp_path / "file.yaml"
    path.write_text(start + text)
    if valid:
        Document(path).parse(model)
    else:
        with pytest.raises(ConfigError):
            Document(path).parse(model)
