"""The bytes that CHAP hashes and signs: RFC 8785 canonical JSON."""

from __future__ import annotations

from typing import Any

from . import _native

ZERO_HASH = "sha256:" + "0" * 64
"""The `prev_hash` of a log's first entry."""


def canonicalize(obj: Any, *, integers_only: bool = False) -> bytes:
    """Raises `NoJsonForm`, which names the path, for anything that JSON cannot hold exactly."""
    return _native.canonicalize(obj, integers_only)


def sha256_hex(data: bytes) -> str:
    """The digest of `data`, as `sha256:<hex>`."""
    return _native.compute_sha256(bytes(data))


def content_hash(content: Any) -> str:
    """The digest of a value's canonical form, which is what a decision names."""
    return _native.compute_sha256(_native.canonicalize(content))
