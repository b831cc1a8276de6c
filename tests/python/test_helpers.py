import hashlib

import pytest
from chap_coordinator import NoJsonForm
from chap_coordinator.canonical import ZERO_HASH, canonicalize, content_hash, sha256_hex
from chap_coordinator.jsonrpc import E, is_valid_envelope, make_response, rpc_error
from chap_coordinator.patch import PatchError, apply_json_patch, diff_json


def test_digests_cover_the_canonical_bytes():
    value, canonical_bytes = {"b": [1.0, 49.99], "a": "é"}, '{"a":"é","b":[1,49.99]}'.encode()
    assert canonicalize(value) == canonical_bytes
    assert (
        content_hash(value)
        == sha256_hex(canonical_bytes)
        == f"sha256:{hashlib.sha256(canonical_bytes).hexdigest()}"
    )


def test_helpers_recompute_the_chain_head(driver):
    head = ZERO_HASH
    for entry in driver.view.audit:
        assert entry.prev_hash == head
        head = sha256_hex(canonicalize(entry.envelope) + head.encode())
    assert head == driver.view.chain_head


@pytest.mark.parametrize("value", [2**53, float("nan"), b"bytes", 0.5])
def test_non_canonical_value_error_names_its_path(value):
    with pytest.raises(NoJsonForm, match="total"):
        canonicalize({"total": value}, integers_only=True)


def test_patch_applies_a_diff_without_mutating_the_input():
    before, after = {"n": 1, "list": [1, 2]}, {"n": True, "list": [2], "new": None}
    assert canonicalize(apply_json_patch(before, diff_json(before, after))) == canonicalize(after)
    assert before == {"n": 1, "list": [1, 2]}


@pytest.mark.parametrize("patch", [[{"op": "remove", "path": "/x"}], [{"op": "fly"}], "patch"])
def test_invalid_patch_raises_patch_error(patch):
    with pytest.raises(PatchError):
        apply_json_patch({}, patch)


def test_json_rpc_helpers_match_the_dispatch_response(driver):
    call = driver.build_envelope("human:ana", "no.such")
    response = driver.coordinator.dispatch(call)
    error = rpc_error(E.METHOD, response["error"]["message"], response["error"].get("data"))
    assert response == make_response(call["id"], error=error)
    assert make_response(1, None) == {"jsonrpc": "2.0", "id": 1, "result": None}
    assert is_valid_envelope(call) and not is_valid_envelope([call])
