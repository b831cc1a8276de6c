"""Ed25519 keys and signatures.

A key may be a private JWK, one of the key objects here, or one from the `cryptography` package,
which is never needed.
"""

from __future__ import annotations

import base64
import hashlib
import secrets
from collections.abc import Mapping
from typing import Any, Protocol

from . import _native

_KEY_BYTES = 32


class PublicKeyObject(Protocol):
    def public_bytes_raw(self) -> bytes: ...


class PrivateKeyObject(Protocol):
    def sign(self, data: bytes, /) -> bytes: ...
    def public_key(self) -> PublicKeyObject: ...
    def private_bytes_raw(self) -> bytes: ...


SigningKey = PrivateKeyObject | Mapping[str, Any]


class PublicKey:
    def __init__(self, raw: bytes) -> None:
        self._raw = raw

    def public_bytes_raw(self) -> bytes:
        return self._raw


class PrivateKey:
    """A random key, or the key with that 32-byte seed."""

    def __init__(self, seed: bytes | None = None) -> None:
        self._seed = secrets.token_bytes(_KEY_BYTES) if seed is None else seed
        self._public = PublicKey(_native.derive_public_key(self._seed))

    def sign(self, data: bytes, /) -> bytes:
        return _native.sign_bytes(self._seed, data)

    def public_key(self) -> PublicKey:
        return self._public

    def private_bytes_raw(self) -> bytes:
        return self._seed


def new_signing_key(kid: str | None = None) -> dict[str, str]:
    """A random private JWK, named by its thumbprint unless `kid` is given. Keep it secret."""
    return _native.create_signing_jwk(secrets.token_bytes(_KEY_BYTES), kid)


def public_jwk(uri: str | Mapping[str, Any], key: SigningKey | None = None) -> dict[str, Any]:
    """The public JWK, for `jwks`: `public_jwk(private_jwk)` or `public_jwk(uri, key)`.

    A JWK keeps its `kid`. A key object has none, so it is named after `uri`.
    """
    if not isinstance(uri, str):
        return _to_public_jwk(uri)
    if key is None:
        raise TypeError("public_jwk needs a key for a URI; new_signing_key() creates one")
    if isinstance(key, Mapping):
        return _to_public_jwk(key)
    x = base64.urlsafe_b64encode(key.public_key().public_bytes_raw()).decode().rstrip("=")
    return {
        "kty": "OKP",
        "crv": "Ed25519",
        "kid": _derive_kid(uri),
        "use": "sig",
        "alg": "EdDSA",
        "x": x,
    }


def sign(canonical_bytes: bytes, key: SigningKey, kid: str) -> str:
    """Return the signature in the format of an envelope's `sig`."""
    return f"ed25519:{kid}:{base64.b64encode(_to_key_object(key).sign(canonical_bytes)).decode()}"


def verify(
    canonical_bytes: bytes, sig: str, public_key: PublicKeyObject | Mapping[str, Any]
) -> bool:
    """Whether `sig` is the signature of these bytes by a public key or JWK."""
    raw = (
        _decode_jwk_member(public_key, "x")
        if isinstance(public_key, Mapping)
        else public_key.public_bytes_raw()
    )
    return _native.verify_signature(raw, canonical_bytes, sig)


def sign_envelope(envelope: Mapping[str, Any], key: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the call, signed with a private JWK.

    A signed call takes effect once, so give each call an `id` of its own.
    """
    return _native.sign_envelope(dict(envelope), dict(key))


class Keyring:
    """Participants' private keys, in memory. A participant with no key gets a random one."""

    def __init__(self) -> None:
        self._keys: dict[str, SigningKey] = {}

    def add(self, uri: str, key: SigningKey) -> None:
        self._keys[uri] = key

    def key_for(self, uri: str) -> PrivateKeyObject:
        return _to_key_object(self._get_or_create_key(uri))

    def public_key(self, uri: str) -> PublicKeyObject:
        return self.key_for(uri).public_key()

    def jwk(self, uri: str) -> dict[str, Any]:
        """The public JWK."""
        return public_jwk(uri, self._get_or_create_key(uri))

    def signing_key(self, uri: str) -> dict[str, str]:
        """The private JWK, as `sign_envelope`, `signed_api` and `Gate` take it."""
        return _native.create_signing_jwk(
            self.key_for(uri).private_bytes_raw(), self.jwk(uri).get("kid")
        )

    def _get_or_create_key(self, uri: str) -> SigningKey:
        return self._keys.get(uri) or self._keys.setdefault(uri, PrivateKey())


def _derive_kid(uri: str) -> str:
    return hashlib.sha256(uri.encode()).hexdigest()[:16]


def _to_public_jwk(jwk: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in jwk.items() if name != "d"}


def _to_key_object(key: SigningKey) -> PrivateKeyObject:
    return PrivateKey(_decode_jwk_member(key, "d")) if isinstance(key, Mapping) else key


def _decode_jwk_member(jwk: Mapping[str, Any], name: str) -> bytes:
    if jwk.get("crv") != "Ed25519" or not isinstance(jwk.get(name), str):
        raise ValueError(f"the key is not an Ed25519 JWK with {name!r}")
    return base64.urlsafe_b64decode(jwk[name] + "==")
