"""`conformance sign`, and `verify --key`."""

import base64
import hashlib
import json
import shutil

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import ec
from helpers.keys import make_keys
from helpers.reports import FEW, SCRIPT, command, failed, write

ENVELOPE = "certificate.dsse.json"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return make_keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="module")
def original(tmp_path_factory, keys):
    report = write(tmp_path_factory.mktemp("signed"), failed(repro=SCRIPT), cases=FEW)
    assert command("sign", report, "--key", keys[0]).exit_code == 0
    return report


@pytest.fixture
def signed(original, tmp_path):
    return shutil.copytree(original, tmp_path / "report")


def test_a_signed_report_verifies(kit, keys, tmp_path):
    assert kit.command("sign", write(tmp_path), "--key", keys[0]).code == 0
    (tmp_path / ".lock").unlink(missing_ok=True)  # CI systems leave it out of an artifact
    ran = kit.command("verify", tmp_path, "--key", keys[1])
    assert ran.code == 0, ran.output
    assert "Every file is as it was" in ran.output


def test_the_envelope_is_standard_dsse_around_an_in_toto_statement(signed, keys):
    envelope = json.loads((signed / ENVELOPE).read_text())
    payload = base64.b64decode(envelope["payload"])
    message = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload)
    signature = base64.b64decode(envelope["signatures"][0]["sig"])
    pem.load_pem_public_key(keys[1].read_bytes()).verify(signature, message)
    statement = json.loads(payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert statement["predicate"]["verdict"] == "not-conformant"
    digest = hashlib.sha256((signed / "certificate.html").read_bytes()).hexdigest()
    assert {"name": "certificate.html", "digest": {"sha256": digest}} in statement["subject"]


def test_a_signature_does_not_improve_the_verdict(signed, keys):
    ran = command("verify", signed, "--key", keys[1])
    assert ran.exit_code == 1
    assert ran.output.endswith("The report holds.\nVerdict: not-conformant\n")
    assert "the signature was not checked" in command("verify", signed).output


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("certificate.html", "", "certificate.html was changed after signing"),
        (SCRIPT, "", f"{SCRIPT} was changed after signing"),
        (SCRIPT, None, f"{SCRIPT} was removed after signing"),
        ("repro/torch.py", "", "repro/torch.py was added after signing"),
        (ENVELOPE, None, "the report is not signed"),
        (ENVELOPE, "[]", "is not a DSSE envelope"),
        (ENVELOPE, '{"payload": 1}', "is not a DSSE envelope"),
        (ENVELOPE, '{"payload": "", "payloadType": "", "signatures": []}', "was not signed with"),
    ],
)
def test_a_change_after_signing_is_named(signed, keys, name, content, named):
    (signed / name).unlink() if content is None else (signed / name).write_text(content)
    ran = command("verify", signed, "--key", keys[1])
    assert ran.exit_code == 1
    assert named in ran.output


def test_an_edited_statement_and_another_key_are_refused(signed, keys, tmp_path):
    _, stranger = make_keys(tmp_path)
    assert "was not signed with the key" in command("verify", signed, "--key", stranger).output
    envelope = json.loads((signed / ENVELOPE).read_text())
    payload = base64.b64decode(envelope["payload"]).replace(b"not-conformant", b"conformant")
    envelope["payload"] = base64.b64encode(payload).decode()
    (signed / ENVELOPE).write_text(json.dumps(envelope))
    assert "or was edited since" in command("verify", signed, "--key", keys[1]).output


@pytest.mark.parametrize("hint", [{}, {"keyid": ""}, {"keyid": None}, {"keyid": "acme-2027"}])
def test_the_key_id_is_only_a_hint(signed, keys, tmp_path, hint):
    envelope = json.loads((signed / ENVELOPE).read_text())
    false = {"sig": base64.b64encode(bytes(64)).decode(), **hint}
    true = {"sig": envelope["signatures"][0]["sig"], **hint}
    _, stranger = make_keys(tmp_path)
    for signatures, key, holds in (
        ([true], keys[1], True),
        ([false, true], keys[1], True),
        ([false], keys[1], False),
        ([true], stranger, False),
    ):
        (signed / ENVELOPE).write_text(json.dumps(envelope | {"signatures": signatures}))
        output = command("verify", signed, "--key", key).output
        assert ("Every file is as it was" if holds else "was not signed with the key") in output


def test_a_report_that_does_not_hold_is_not_signed(tmp_path, keys):
    (write(tmp_path, cases=FEW) / "summary.md").write_text("All is well.")
    assert command("sign", tmp_path, "--key", keys[0]).exit_code == 1
    assert not (tmp_path / ENVELOPE).exists()


def test_a_new_run_removes_the_old_signature(signed):
    assert not (write(signed, cases=FEW) / ENVELOPE).exists()


def test_an_encrypted_key_takes_its_passphrase_from_the_environment(signed, tmp_path):
    private, _ = make_keys(tmp_path, passphrase=b"open sesame")
    for passphrase, code in ((None, 4), ("wrong", 4), ("open sesame", 0)):
        env = {"CONFORMANCE_KEY_PASSPHRASE": passphrase}
        ran = command("sign", signed, "--key", private, env=env)
        assert ran.exit_code == code
        assert ("CONFORMANCE_KEY_PASSPHRASE" in ran.output) == bool(code)


def test_a_wrong_key_file_gets_advice(signed, keys, tmp_path):
    other_kind, _ = make_keys(tmp_path, ec.generate_private_key(ec.SECP256R1()))
    for key in (other_kind, keys[1], tmp_path / "absent.pem"):
        ran = command("sign", signed, "--key", key)
        assert ran.exit_code == 4
        assert "openssl genpkey -algorithm ed25519" in ran.output
    inside, _ = make_keys(signed)
    assert "would be published" in command("sign", signed, "--key", inside).output


def test_without_the_extra_the_message_names_it(kit, signed, keys, tmp_path):
    (tmp_path / "securesystemslib.py").write_text("raise ImportError('not installed')")
    ran = kit.command("sign", signed, "--key", keys[0], env={"PYTHONPATH": str(tmp_path)})
    assert ran.code == 4
    assert "torch-conformance[sign]" in ran.output
