"""Signs a report as an in-toto Statement in a DSSE envelope, and checks such a signature."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from conformance.certificate.files import SIGNATURE, list_files, read_file
from conformance.certificate.model import Certificate
from conformance.config.errors import ConfigError
from conformance.model import Record

try:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import ed25519
    from securesystemslib.dsse import Envelope
    from securesystemslib.exceptions import Error, VerificationError
    from securesystemslib.signer import CryptoSigner, SSlibKey
except ImportError:
    raise ConfigError("signatures need an extra: pip install 'torch-conformance[sign]'") from None

PASSPHRASE = "CONFORMANCE_KEY_PASSPHRASE"

_PAYLOAD_TYPE = "application/vnd.in-toto+json"
_HOW_TO_MAKE_KEYS = (
    "make a pair with `openssl genpkey -algorithm ed25519 -out key.pem` "
    "and `openssl pkey -in key.pem -pubout -out key.pub`"
)


class Subject(Record):
    name: str
    digest: dict[Literal["sha256"], str]


class Statement(Record):
    type: Literal["https://in-toto.io/Statement/v1"] = Field(
        "https://in-toto.io/Statement/v1", alias="_type"
    )
    subject: list[Subject]
    predicate_type: Literal["urn:torch-conformance:certificate:1"] = Field(
        "urn:torch-conformance:certificate:1", alias="predicateType"
    )
    predicate: dict[str, Any]


def sign(directory: Path, certificate: Certificate, key: Path) -> str:
    """Write the envelope, and return the id of the key."""
    if directory.resolve() in key.resolve().parents:
        raise ConfigError(f"{key} would be published with the report; keep it somewhere else")

    def load(pem: bytes) -> Any:
        passphrase = os.environ.get(PASSPHRASE, "").encode() if b"ENCRYPTED" in pem else None
        return serialization.load_pem_private_key(pem, passphrase)

    signer = CryptoSigner(_read_key(key, "private", load, ed25519.Ed25519PrivateKey))
    subjects = [_subject(directory, name) for name in list_files(directory) if name != SIGNATURE]
    statement = Statement(subject=subjects, predicate=certificate.plain())
    envelope = Envelope(statement.to_json().encode(), _PAYLOAD_TYPE, {})
    envelope.sign(signer)
    path = directory / SIGNATURE
    try:
        path.unlink(missing_ok=True)  # or a link of that name would be written through
        path.write_text(f"{json.dumps(envelope.to_dict())}\n")
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
    return signer.public_key.keyid


def check_signature(directory: Path, key: Path) -> tuple[str, list[str]]:
    """Return the id of the key, and the problems with the signature or the signed files."""
    load = serialization.load_pem_public_key
    public = SSlibKey.from_crypto(_read_key(key, "public", load, ed25519.Ed25519PublicKey))
    return public.keyid, list(_problems(directory, public, key))


def _problems(directory: Path, public: SSlibKey, key: Path) -> Iterator[str]:
    files = set(list_files(directory))
    if SIGNATURE not in files:
        yield f"the report is not signed: it has no {SIGNATURE}"
        return
    try:
        envelope = _verified(json.loads(read_file(directory / SIGNATURE)), public)
        if envelope.payload_type != _PAYLOAD_TYPE:
            raise ValueError(envelope.payload_type)
        signed = {s.name: s for s in Statement.model_validate_json(envelope.payload).subject}
    except VerificationError:
        yield f"{SIGNATURE} was not signed with the key {key}, or was edited since"
        return
    except (Error, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        yield f"{SIGNATURE} is not a DSSE envelope with a statement of this kit's"
        return
    # A name in the statement is only compared, and never opened.
    for name in sorted((files - {SIGNATURE}) | set(signed)):
        if name not in files:
            yield f"{name} was removed after signing"
        elif name not in signed:
            yield f"{name} was added after signing"
        elif _subject(directory, name) != signed[name]:
            yield f"{name} was changed after signing"


def _verified(stored: Any, public: SSlibKey) -> Envelope:
    """Return the envelope if the key made any of its signatures, or raise a VerificationError.

    In DSSE a keyid is an optional hint, but securesystemslib tries only a signature whose keyid is
    the one that it would give the key. So each is tried with that keyid.
    """
    for signature in stored["signatures"]:
        alone = [{"keyid": public.keyid, "sig": signature["sig"]}]
        envelope = Envelope.from_dict({**stored, "signatures": alone})
        with suppress(VerificationError):
            envelope.verify([public], threshold=1)
            return envelope
    raise VerificationError


def _subject(directory: Path, name: str) -> Subject:
    if not name.isprintable():
        raise ConfigError(f"{directory} has a file whose name is not text: {name!r}")
    digest = hashlib.sha256(read_file(directory / name)).hexdigest()
    return Subject(name=name, digest={"sha256": digest})


def _read_key(path: Path, half: str, load: Callable[[bytes], Any], kind: type) -> Any:
    try:
        pem = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}; {_HOW_TO_MAKE_KEYS}") from None
    try:
        key = load(pem)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if key is None and half == "private" and b"ENCRYPTED" in pem:
        raise ConfigError(f"{path} is encrypted; put its passphrase in {PASSPHRASE}")
    if not isinstance(key, kind):
        raise ConfigError(f"{path} is not a {half} Ed25519 key in PEM form; {_HOW_TO_MAKE_KEYS}")
    return key
