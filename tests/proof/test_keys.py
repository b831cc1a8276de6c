"""The log's checkpoint key, and the members' signing keys."""

import json
import stat
from base64 import urlsafe_b64encode

import pytest
from chap_coordinator import Coordinator, Gate, SqliteStore
from chap_coordinator.proof import verify
from conformance.wire import WORKSPACE, derive_jwk
from cryptography.hazmat.primitives.asymmetric import ec
from proof.sample_log import AGENT, ANA, BEN, SampleLog, call_method, get_error_code, write_jsonl
from support import run_chap
from support.server import Server


def get_file_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def generate_key(path):
    """Creates a key at `path`, and returns its private and public JWKs."""
    public = json.loads(run_chap("key", "new", path).stdout)
    return json.loads(path.read_text()), public


def test_checkpoint_key_is_created_on_first_use_outside_database(sample_log):
    run_chap("verify", *sample_log.target_args)
    assert not sample_log.key_file.exists()
    first = run_chap("checkpoint", *sample_log.target_args).stdout
    assert (get_file_mode(sample_log.key_file), sample_log.get_checkpoint()["checkpoint"]) == (
        0o600,
        first,
    )
    sample_log.coordinator.close()
    secret = json.loads(sample_log.key_file.read_text())["d"]
    assert secret.encode() not in sample_log.db.read_bytes()


def test_new_key_has_mode_600_and_overwrites_nothing(tmp_path):
    private, public = generate_key(tmp_path / "key")
    assert (get_file_mode(tmp_path / "key"), private) == (0o600, public | {"d": private["d"]})
    assert "d" not in public
    run_chap("key", "new", tmp_path / "key", status=1)
    assert json.loads((tmp_path / "key").read_text()) == private


def test_supplied_key_is_used_instead_of_default(tmp_path):
    generate_key(tmp_path / "mine")
    sample_log = SampleLog(tmp_path / "chap.db", checkpoint_key=tmp_path / "mine")
    show_result = run_chap(
        "key", "show", *sample_log.target_args, env={"CHAP_CHECKPOINT_KEY": str(tmp_path / "mine")}
    )
    assert show_result.stdout.strip() == sample_log.get_checkpoint()["verifier_key"]
    rotate_result = run_chap(
        "key", "rotate", "--db", sample_log.db, "--checkpoint-key", tmp_path / "mine"
    )
    assert str(tmp_path / "mine") in rotate_result.stdout
    assert show_result.stdout.strip() != sample_log.get_checkpoint()["verifier_key"]
    assert not sample_log.key_file.exists()


@pytest.mark.parametrize("text", [None, "", '{"keys": []}', '{"d": "secret" oops}'])
def test_invalid_supplied_key_is_reported_and_not_replaced(sample_log, tmp_path, text):
    path = tmp_path / "mine"
    if text is not None:
        path.write_text(text)
    process_result = run_chap(
        "checkpoint", *sample_log.target_args, env={"CHAP_CHECKPOINT_KEY": str(path)}, status=1
    )
    assert str(path) in process_result.stderr and "secret" not in process_result.stderr
    assert path.read_text() == text if path.exists() else text is None


def test_old_key_signs_until_next_rotation(sample_log, tmp_path):
    def verify_with_each_key(keys):
        export = write_jsonl(tmp_path / "log.jsonl", *sample_log.export_lines())
        assert verify(export, checkpoints=saved_checkpoint, keys=keys)
        return [verify(export, keys=key).ok for key in keys]

    saved_checkpoint, keys = (
        sample_log.get_checkpoint()["checkpoint"],
        [sample_log.get_checkpoint()["verifier_key"]],
    )
    for options, expected in (
        ([], [True, True]),
        ([], [False, True, True]),
        (["--retire"], [False, False, False, True]),
    ):
        run_chap("key", "rotate", "--db", sample_log.db, *options)
        keys.append(sample_log.get_checkpoint()["verifier_key"])
        assert (verify_with_each_key(keys), get_file_mode(sample_log.key_file)) == (expected, 0o600)


@pytest.mark.parametrize(
    "invalid_evidence", [{"keys": "chap/x"}, {"checkpoints": "hello"}, {"head": "sha256:abc"}]
)
def test_invalid_evidence_error_names_parameter(sample_log, tmp_path, invalid_evidence):
    with pytest.raises(ValueError, match=next(iter(invalid_evidence))):
        verify(write_jsonl(tmp_path / "log.jsonl", *sample_log.export_lines()), **invalid_evidence)


def test_missing_file_error_names_path(tmp_path):
    with pytest.raises(ValueError, match="typo"):
        verify(tmp_path / "typo")


def test_invalid_signature_is_rejected_when_signatures_are_optional(sample_log):
    task_id = sample_log.request_payment("acct-9").task_id
    assert (
        get_error_code(sample_log.coordinator, ANA, "decide.approve", task_id=task_id, kid="x")
        == -32071
    )


def test_additional_key_must_be_signed_by_active_key(sample_log):
    sample_log.call(BEN, "participant.add_key", jwk=derive_jwk("ben-1"))
    for kid, code in ((None, -32070), ("ben-2", -32071), ("ana-1", -32071), ("ben-1", None)):
        params = {"jwk": derive_jwk("ben-2"), "kid": kid}
        assert get_error_code(sample_log.coordinator, BEN, "participant.add_key", **params) == code


def list_signed_methods(db):
    _, *entries = map(json.loads, run_chap("export", "--db", db).stdout.splitlines())
    calls = [entry["envelope"] for entry in entries]
    method_names = [request["method"] for request in calls if "sig" in request]
    assert f"{len(method_names)} signed calls match" in run_chap("verify", "--db", db).stdout
    return method_names


def test_gate_and_typed_api_sign_with_generated_key(tmp_path):
    (agent_key, _), (ana_key, public) = (
        generate_key(tmp_path / "agent"),
        generate_key(tmp_path / "ana"),
    )
    coordinator = Coordinator(store=SqliteStore(tmp_path / "chap.db"), require_signatures=True)
    call_method(coordinator, ANA, "participant.join", type="human", jwks={"keys": [public]})
    gate = Gate(coordinator, workspace=WORKSPACE, agent=AGENT, signing_key=agent_key)
    review = gate.request({"amount": 500}, kind="transfer")
    assert get_error_code(coordinator, ANA, "decide.approve", task_id=review.task_id) == -32070
    decide = coordinator.signed_api(ana_key).decide
    decide.approve(workspace=WORKSPACE, from_=ANA, task_id=review.task_id)
    assert review.run(lambda payment: payment["amount"]) == 500
    expected = ["task.create", "task.complete", "decide.approve", "task.claim", "task.settle"]
    assert list_signed_methods(tmp_path / "chap.db") == expected


def test_llama_index_bridge_signs_with_generated_key(tmp_path):
    from chap_llama_index import ChapHitlBridge

    coordinator = Coordinator(store=SqliteStore(tmp_path / "chap.db"))
    key, _ = generate_key(tmp_path / "agent")
    bridge = ChapHitlBridge(coordinator, WORKSPACE, AGENT, ANA, signing_key=key)
    bridge.record_decision(None, None, decision="approve", proposed={"amount": 500})
    assert list_signed_methods(tmp_path / "chap.db")[0] == "task.create"


def test_second_admin_can_revoke_lost_passkey_of_first(tmp_path):
    point = ec.generate_private_key(ec.SECP256R1()).public_key().public_numbers()
    x, y = (
        urlsafe_b64encode(part.to_bytes(32)).decode().rstrip("=") for part in (point.x, point.y)
    )
    webauthn = {"rp_id": "localhost"}
    passkey = {"kty": "EC", "crv": "P-256", "kid": "lost", "x": x, "y": y, "webauthn": webauthn}
    revocation = {"target_uri": ANA, "kid": "lost"}
    with Server(tmp_path / "chap.db") as server:
        ana = server.add_member(ANA, "--role", "admin")
        ana.call("participant.add_key", jwk=passkey)
        assert "error" in ana.send("participant.revoke_key", **revocation).json
        server.add_member(BEN, "--role", "admin").call("participant.revoke_key", **revocation)
        ana.call("workspace.set_policy", policy={"rules": []})
