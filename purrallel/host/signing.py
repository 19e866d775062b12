"""DSSE envelopes, signed with ECDSA on P-256, and the keys that are trusted to sign them."""

import base64
import hashlib
import hmac
import itertools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self, cast

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils
from pydantic import Field, ValidationError

from purrallel.host.home import Home
from purrallel.models.errors import BadInput, NotVerified
from purrallel.support.files import lock_file, open_atomic
from purrallel.support.model import Model
from purrallel.support.text import format_first_error, to_one_line

_ECDSA = ec.ECDSA(hashes.SHA256())
_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
_PEM = serialization.Encoding.PEM


class _Signature(Model):
    keyid: str
    sig: str


class _Envelope(Model):
    payloadType: str
    payload: str
    signatures: Annotated[list[_Signature], Field(min_length=1, max_length=1)]


@dataclass(frozen=True)
class TrustedKey:
    key: ec.EllipticCurvePublicKey
    signer: str | None
    """The role that this key may sign for. None, for a key that the user named, allows any."""

    @classmethod
    def read(cls, path: Path, signer: str | None) -> Self:
        try:
            with path.open("rb") as file:
                key = parse_public_key(file.read(65_536))
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path.") from None
        if key is None:
            raise BadInput(f"{path} is not a P-256 public key in PEM. Name one from `trusted/`.")
        return cls(key, signer)


def parse_public_key(pem: bytes) -> ec.EllipticCurvePublicKey | None:
    try:
        key = serialization.load_pem_public_key(pem)
    except ValueError, UnsupportedAlgorithm:
        return None
    is_p256 = isinstance(key, ec.EllipticCurvePublicKey) and key.curve.name == "secp256r1"
    return cast(ec.EllipticCurvePublicKey, key) if is_p256 else None


def to_pem(key: ec.EllipticCurvePublicKey) -> str:
    return key.public_bytes(_PEM, serialization.PublicFormat.SubjectPublicKeyInfo).decode()


def add_trusted_key(directory: Path, signer: str, pem: str) -> bool:
    """Add a signer's key, and return whether it is new. Its earlier keys stay trusted."""
    directory.mkdir(parents=True, exist_ok=True)
    with lock_file(directory / ".lock"):
        earlier = {path.stem: path.read_text() for path in directory.glob(f"{signer}*.pem")}
        if pem in earlier.values():
            return False
        names = (f"{signer}-{n}" if n > 1 else signer for n in itertools.count(1))
        with open_atomic(directory / f"{next(e for e in names if e not in earlier)}.pem") as file:
            file.write(pem.encode())
    return True


def load_trusted_keys(paths: Iterable[Path]) -> list[TrustedKey]:
    """Read key files, or directories of them, where a name starts with its role:
    `validator-2.pem`."""
    keys = []
    for location in paths:
        if location.is_dir():
            files = sorted(location.glob("*.pem"))
            keys += [TrustedKey.read(path, path.stem.partition("-")[0]) for path in files]
        else:
            keys.append(TrustedKey.read(location, None))
    return keys


def compute_key_id(key: ec.EllipticCurvePublicKey) -> str:
    """Return a key's fingerprint as SSH writes it, which is what cosign compares."""
    line = key.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
    digest = hashlib.sha256(base64.b64decode(line.split()[1])).digest()
    return "SHA256:" + base64.b64encode(digest).decode().rstrip("=")


@dataclass(frozen=True)
class Signer:
    key: ec.EllipticCurvePrivateKey

    @classmethod
    def load(cls, home: Home, name: str) -> Self:
        """Load a role's key from `home`. On first use, generate it and trust its public key."""
        path = home.get_secret_path(f"{name}.key")
        with lock_file(home.get_secret_path("keys.lock")):
            if not path.exists():
                new_key = ec.generate_private_key(ec.SECP256R1())
                add_trusted_key(home.trust_directory, name, to_pem(new_key.public_key()))
                plain = (serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
                with open_atomic(path, 0o600) as file:
                    file.write(new_key.private_bytes(_PEM, *plain))
        key = serialization.load_pem_private_key(path.read_bytes(), None)
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        return cls(key)

    @classmethod
    def derive(cls, secret: str) -> Self:
        """Derive a key from `secret`, so that every replica that knows it has the same one."""
        number = int.from_bytes(hmac.digest(secret.encode(), b"signing", "sha512"))
        return cls(ec.derive_private_key(number % (_ORDER - 1) + 1, ec.SECP256R1()))

    @property
    def pem(self) -> str:
        """The public key, in PEM."""
        return to_pem(self.key.public_key())

    def sign_envelope(self, kind: str, payload: bytes) -> bytes:
        r, s = utils.decode_dss_signature(self.key.sign(_encode_pae(kind, payload), _ECDSA))
        signed = base64.b64encode(utils.encode_dss_signature(r, min(s, _ORDER - s))).decode()
        signature = _Signature(keyid=compute_key_id(self.key.public_key()), sig=signed)
        encoded = base64.b64encode(payload).decode()
        envelope = _Envelope(payloadType=kind, payload=encoded, signatures=[signature])
        return envelope.model_dump_json(indent=2).encode() + b"\n"


def verify_envelope(
    data: bytes, kind: str, signer: str, keys: Iterable[TrustedKey]
) -> tuple[bytes, str]:
    """Verify an envelope against `keys` alone, and return its payload and the signing key's id."""
    envelope = _parse_envelope(data)
    if envelope.payloadType != kind:
        raise NotVerified(f"its payloadType is {to_one_line(envelope.payloadType, 80)}, not {kind}")
    signature = envelope.signatures[0]
    candidates = (trusted.key for trusted in keys if trusted.signer in (None, signer))
    key = next(
        (candidate for candidate in candidates if compute_key_id(candidate) == signature.keyid),
        None,
    )
    if key is None:
        raise NotVerified(
            f"its key, {to_one_line(signature.keyid, 60)}, is not trusted as a {signer}'s. "
            "Name the right public key with --key, or fetch a cluster's with `purrallel trust`"
        )

    payload, signed = _decode_base64(envelope.payload), _decode_base64(signature.sig)
    try:
        key.verify(signed, _encode_pae(kind, payload), _ECDSA)
        if utils.decode_dss_signature(signed)[1] > _ORDER // 2:  # Anyone can derive a high s.
            raise InvalidSignature
    except InvalidSignature, ValueError:
        raise NotVerified("it was changed after it was signed") from None
    return payload, signature.keyid


def _parse_envelope(data: bytes) -> _Envelope:
    def reject_duplicates(pairs: list[tuple[str, object]]) -> dict[str, object]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a field is there twice")
        return dict(pairs)

    try:
        return _Envelope.model_validate(json.loads(data, object_pairs_hook=reject_duplicates))
    except ValidationError as error:
        raise NotVerified(f"it is not a DSSE envelope ({format_first_error(error)})") from None
    except (ValueError, RecursionError) as error:
        raise NotVerified(f"it is not JSON ({to_one_line(str(error), 100)})") from None


def _decode_base64(text: str) -> bytes:
    try:
        data = base64.b64decode(text, validate=True)
    except ValueError:
        data = b""
    if base64.b64encode(data).decode() != text:
        raise NotVerified("it was changed after it was signed: a part is not plain base64")
    return data


def _encode_pae(kind: str, payload: bytes) -> bytes:
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind.encode(), len(payload), payload)
