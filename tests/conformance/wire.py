"""Envelopes, digests and signatures, built independently of the code under test."""

import base64
import functools
import hashlib
import json
from datetime import datetime, timedelta, timezone

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

WORKSPACE = "wsp_scenario"
PROFILES = [
    f"{name}/1.0"
    for name in ("core", "review", "whisper", "deliberation", "handoff", "control", "routing")
] + ["audit-scitt/1.0"]
EPOCH = datetime(2023, 11, 14, 22, 13, 20, tzinfo=timezone.utc)


def build_request(sender, method, /, **params):
    params = {"workspace": WORKSPACE, "from": sender, **params}
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def call_expecting_result(coordinator, sender, method, /, **params):
    reply = coordinator.dispatch(build_request(sender, method, **params))
    assert "result" in reply, (method, reply)
    return reply["result"]


def get_reply_code(reply):
    return reply.get("error", {}).get("code")


def format_clock_time(ticks):
    """Returns the deterministic clock's time after `ticks` calls."""
    return (EPOCH + timedelta(seconds=ticks)).strftime("%Y-%m-%dT%H:%M:%S.000Z")


def canonicalize(value):
    """RFC 8785, for the integers and keys that these tests use."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def compute_digest(value):
    return "sha256:" + hashlib.sha256(canonicalize(value)).hexdigest()


@functools.lru_cache(maxsize=256)
def derive_private_key(kid):
    return Ed25519PrivateKey.from_private_bytes(hashlib.sha256(kid.encode()).digest())


def derive_jwk(kid):
    x = base64.urlsafe_b64encode(derive_private_key(kid).public_key().public_bytes_raw())
    return {"kty": "OKP", "crv": "Ed25519", "kid": kid, "x": x.decode().rstrip("=")}


def sign_request(call, kid):
    signature = base64.b64encode(derive_private_key(kid).sign(canonicalize(call))).decode()
    return {**call, "sig": f"ed25519:{kid}:{signature}"}
