import subprocess
import sys
import time

import pytest
from chap_coordinator import (
    E,
    Keyring,
    canonicalize,
    new_signing_key,
    public_jwk,
    sign,
    sign_envelope,
    verify,
)
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

TASK_PARAMS = {"kind": "pay", "input": {}, "assignee": "agent:bot"}


@pytest.fixture
def keys():
    return {uri: new_signing_key() for uri in ("human:root", "agent:bot")}


@pytest.fixture
def signed_driver(create_driver, keys):
    driver = create_driver(members=(), require_signatures=True)
    for (uri, key), role in zip(keys.items(), ("admin", "drafter"), strict=True):
        jwks = {"keys": [public_jwk(key)]}
        driver.call(uri, "participant.join", type=uri.split(":")[0], role=role, jwks=jwks)
    return driver


def send_signed_call(driver, key, *call, **params):
    """Signs a call with `key` and returns its error code, or `None` on success."""
    response = driver.coordinator.dispatch(
        sign_envelope(driver.build_envelope(*call, **params), key)
    )
    return response.get("error", {}).get("code")


def send_signed_create(driver, key):
    return send_signed_call(driver, key, "agent:bot", "task.create", **TASK_PARAMS)


def test_only_the_senders_key_is_accepted(signed_driver, keys):
    assert (
        signed_driver.call_expecting_error("agent:bot", "task.create", **TASK_PARAMS)["code"]
        == E.SIG_VERIFY_FAILED
    )
    assert send_signed_create(signed_driver, keys["human:root"]) == E.SIG_KEY_NOT_FOUND
    assert (
        send_signed_create(signed_driver, new_signing_key(keys["agent:bot"]["kid"]))
        == E.SIG_VERIFY_FAILED
    )
    assert send_signed_create(signed_driver, keys["agent:bot"]) is None


def test_signed_call_rejects_tampering_and_replay(signed_driver, keys):
    call = sign_envelope(
        signed_driver.build_envelope("agent:bot", "task.create", **TASK_PARAMS), keys["agent:bot"]
    )
    tampered = {**call, "params": {**call["params"], "kind": "refund"}}
    assert signed_driver.coordinator.dispatch(tampered)["error"]["code"] == E.SIG_VERIFY_FAILED
    assert "result" in signed_driver.coordinator.dispatch(call)
    assert signed_driver.coordinator.dispatch(call)["error"]["code"] == E.SIG_ALREADY_ACCEPTED
    assert len(signed_driver.view.tasks) == 1
    assert signed_driver.view.audit[-1].envelope == call


def test_typed_calls_can_be_signed_and_repeated(signed_driver, keys):
    api = signed_driver.coordinator.signed_api(keys["agent:bot"])
    task_ids = {
        api.task.create(workspace="w", from_="agent:bot", **TASK_PARAMS)["task_id"]
        for _ in range(2)
    }
    assert len(task_ids) == 2


def test_rotation_invalidates_the_old_key(signed_driver, keys):
    old_key, new_key = keys["agent:bot"], new_signing_key()
    rotation = {"old_kid": old_key["kid"], "new_jwk": public_jwk(new_key)}
    assert (
        send_signed_call(signed_driver, old_key, "agent:bot", "participant.rotate_key", **rotation)
        is None
    )
    assert (
        send_signed_create(signed_driver, old_key),
        send_signed_create(signed_driver, new_key),
    ) == (E.SIG_KEY_NOT_FOUND, None)
    member = signed_driver.view.members["agent:bot"].to_dict()
    assert member["jwks"] == {"keys": [public_jwk(new_key)]}
    assert [key["kid"] for key in member["key_history"]] == [old_key["kid"], new_key["kid"]]


def test_only_an_admin_revokes_another_members_key(signed_driver, keys):
    def send_signed_revocation(sender, target):
        params = {"target_uri": target, "kid": keys[target]["kid"], "reason": "lost"}
        return send_signed_call(
            signed_driver, keys[sender], sender, "participant.revoke_key", **params
        )

    assert send_signed_revocation("agent:bot", "human:root") == E.NOT_AUTHORISED
    assert send_signed_revocation("human:root", "agent:bot") is None
    assert send_signed_create(signed_driver, keys["agent:bot"]) == E.SIG_KEY_REVOKED
    assert signed_driver.view.members["agent:bot"].keys[0].revoked_reason == "lost"


def test_private_key_in_jwks_is_rejected(driver):
    jwks = {"keys": [new_signing_key()]}
    assert (
        driver.call_expecting_error("agent:x", "participant.join", type="agent", jwks=jwks)["code"]
        == E.PARAMS
    )


def test_humans_signature_policy_exempts_agents(create_driver):
    driver = create_driver(members=(), require_signatures=True, signature_policy="humans")
    key = new_signing_key()
    driver.call("human:ana", "participant.join", type="human", jwks={"keys": [public_jwk(key)]})
    driver.call("agent:bot", "participant.join", type="agent")
    task_id = driver.open_review()
    error = driver.call_expecting_error("human:ana", "decide.approve", task_id=task_id)
    assert error["code"] == E.SIG_VERIFY_FAILED
    assert send_signed_call(driver, key, "human:ana", "decide.approve", task_id=task_id) is None


def test_privileged_call_requires_recent_authentication(create_driver):
    def verify_token(token):
        auth_time = time.time() - {"stale": 3600, "fresh": 0}[token]
        return {"sub": "ana", "chap_participant_uri": "human:ana", "auth_time": int(auth_time)}

    driver = create_driver(members=(), enforce_step_up=True, verify_oidc_token=verify_token)
    driver.call("human:ana", "participant.join", type="human", oidc_token="stale")
    error = driver.call_expecting_error("human:ana", "control.pause", scope="workspace")
    assert error["code"] == E.OIDC_STEP_UP_REQUIRED
    driver.call("human:ana", "participant.join", type="human", oidc_token="fresh")
    driver.call("human:ana", "control.pause", scope="workspace")
    assert driver.view.state == "paused"


def test_keys_are_not_derived_from_the_uri():
    keyring = Keyring()
    assert keyring.jwk("human:ana") == keyring.jwk("human:ana") != Keyring().jwk("human:ana")
    with pytest.raises(TypeError, match="needs a key"):
        public_jwk("human:ana")


@pytest.mark.parametrize("generate_key", [None, new_signing_key, Ed25519PrivateKey.generate])
def test_every_key_type_signs_and_verifies(create_driver, generate_key):
    keyring, driver = Keyring(), create_driver(members=(), require_signatures=True)
    if generate_key:
        keyring.add("agent:bot", generate_key())
    jwk = keyring.jwk("agent:bot")
    driver.call("agent:bot", "participant.join", type="agent", jwks={"keys": [jwk]})
    call = driver.build_envelope("agent:bot", "task.create", **TASK_PARAMS)
    sig = sign(canonicalize(call), keyring.key_for("agent:bot"), jwk["kid"])
    assert sign_envelope(call, keyring.signing_key("agent:bot")) == {**call, "sig": sig}
    assert "result" in driver.coordinator.dispatch({**call, "sig": sig})
    for public_key in (jwk, keyring.public_key("agent:bot")):
        assert verify(canonicalize(call), sig, public_key)
        assert not verify(b"{}", sig, public_key)
        assert not verify(canonicalize(call), "ed25519:k:???", public_key)


def test_signing_does_not_require_the_cryptography_package():
    script = """
import sys
sys.modules["cryptography"] = None
from chap_coordinator import *
key = new_signing_key()
assert verify(b"x", sign(b"x", key, "k"), public_jwk(key))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
