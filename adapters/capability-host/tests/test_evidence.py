import json
import subprocess
from pathlib import Path

import pytest
from chap_coordinator import CoordinatorError
from chap_coordinator.errors import StoreError
from chp_core import LocalCapabilityHost, RuleBasedSafetyEvaluator
from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.jsonschema import DRAFT202012
from support import VECTORS, find_reference_python, run_chap

STORE_PATH = ".chp/evidence.sqlite"
PASSWORD = "hunter2-x"
API_KEY = "sk-ant-api03-" + "A" * 24


def run_reference_script(code, stdin=""):
    """Returns the stdout of `code`, run in chp-core's interpreter: the import names collide."""
    return subprocess.check_output([find_reference_python(), "-c", code], input=stdin, text=True)


@pytest.fixture
def host(create_host):
    """A host whose correlation `c` has events of every outcome, and JSON encoding edge cases."""
    host = create_host(
        reviewers="human:ana", safety_evaluator=RuleBasedSafetyEvaluator(max_risk_tier="low")
    )
    edge_case_payload = {"é\x7f😀": [0.1, None], "\uffff": "\n", "😀": -1, "note": "checked"}
    host.add_capability(
        "emits", lambda ctx: ctx.emit("noted", edge_case_payload) and ctx.invoke("fails")
    )
    host.add_capability("fails", lambda: 1 / 0).add_capability("off", enabled=False).add_capability(
        "risky", risk="high"
    )
    host.add_capability("asks", autonomy={"tier": "approval_required"})
    for name in ("emits", "off", "risky", "asks", "missing"):
        host.invoke(name, correlation_id="c", subject={"id": "alice", "type": "user"})
    return host


def test_every_event_matches_the_protocol_schema(host):
    schema = json.loads((VECTORS / "chp/evidence-event.schema.json").read_text())
    # The vectors lack the `$ref` target. A local registry prevents a network fetch.
    correlation = DRAFT202012.create_resource({"type": "object", "required": ["correlation_id"]})
    registry = Registry().with_resource(schema["properties"]["correlation"]["$ref"], correlation)
    events = host.replay("c") + host.export_bundle("c")["events"]
    assert {"success", "failure", "denied", "skipped"} <= {event["outcome"] for event in events}
    for event in events:
        Draft202012Validator(schema, registry=registry).validate(event)


def test_reference_accepts_the_bundle_and_rejects_a_tampered_one(host):
    verify_script = (
        "import json, sys; from chp_core.signing import verify_bundle;"
        "print([verify_bundle(bundle).valid for bundle in json.load(sys.stdin)])"
    )
    tampered = host.export_bundle("c")
    tampered["events"][-1]["outcome"] = "success"
    assert (
        run_reference_script(verify_script, json.dumps([host.export_bundle("c"), tampered]))
        == "[True, False]\n"
    )


def test_empty_correlation_has_no_bundle(create_host):
    with pytest.raises(CoordinatorError, match="no evidence"):
        create_host().export_bundle("nothing")


def test_reference_store_is_rejected_and_unmodified(read_store_bytes):
    run_reference_script("import chp_core; chp_core.LocalCapabilityHost().invoke('missing')")
    bytes_before = read_store_bytes()
    assert b"execution_denied" in bytes_before
    with pytest.raises(StoreError, match="chp-core"):
        LocalCapabilityHost()
    assert read_store_bytes() == bytes_before


def test_environment_variable_sets_the_default_store_path(create_host, monkeypatch):
    monkeypatch.setenv("CHP_EVIDENCE_PATH", "deep/er/evidence.db")
    create_host().add_capability().invoke("pay", correlation_id="c")
    assert len(create_host(store="deep/er/evidence.db").replay("c")) == 2
    assert not Path(".chp").exists()


@pytest.mark.parametrize(
    ("old", "new"),
    [("checked", "skipped"), ("alice", "molly"), ("There is no capab", "There is a  capab")],
    ids=["payload", "subject", "denial"],
)
def test_verify_detects_a_modified_event(host, old, new):
    exported = run_chap("export", "--db", STORE_PATH).stdout
    run_chap("verify", "-", stdin=exported)
    assert old in exported
    run_chap("verify", "-", stdin=exported.replace(old, new, 1), status=1)


def test_verify_detects_truncation_with_a_checkpoint(host):
    run_chap("backup", "--db", STORE_PATH, "earlier.backup")
    run_chap("restore", "earlier.backup", "--db", "shorter.db")
    host.invoke("missing", correlation_id="c")
    Path("kept.txt").write_text(run_chap("checkpoint", "--db", STORE_PATH).stdout, encoding="utf-8")
    run_chap("verify", "--db", STORE_PATH, "--checkpoint", "kept.txt")
    run_chap("verify", "--db", "shorter.db")
    run_chap("verify", "--db", "shorter.db", "--checkpoint", "kept.txt", status=1)


def raise_value_error(text):
    raise ValueError(text)


LEAKING_HANDLERS = {
    "argument": lambda payload: None,
    "error by shape": lambda payload: raise_value_error(
        f"{API_KEY} at https://bob:{PASSWORD}@db.example"
    ),
    "error by value": lambda payload: raise_value_error(f"{payload['password']} was refused"),
    "event by name": lambda ctx, payload: ctx.emit("noted", {"deep": [payload]}),
    "event by value": lambda ctx, payload: ctx.emit("noted", {"tried": payload["password"]}),
    "event key": lambda ctx, payload: ctx.emit("noted", {API_KEY: "revoked"}),
    "kept result": lambda payload: payload,
    "kept result by value": lambda payload: payload["password"],
}


@pytest.mark.parametrize("leak_path", LEAKING_HANDLERS)
def test_secret_is_not_written_to_the_store(create_host, read_store_bytes, leak_path):
    secrets = {"password": PASSWORD, "note": f"use {API_KEY}"}
    result = (
        create_host()
        .add_capability(handler=LEAKING_HANDLERS[leak_path])
        .invoke(
            "pay",
            secrets,
            invocation_id="inv_1",
            subject={"id": "ana", **secrets},
            correlation={"correlation_id": "c", "baggage": secrets},
        )
    )
    assert result.evidence_ids[-1].encode() in read_store_bytes()
    assert [secret for secret in (PASSWORD, API_KEY) if secret.encode() in read_store_bytes()] == []


@pytest.mark.parametrize("rule", [{"minLength": 12}, {"type": "integer"}, {"enum": ["a"]}])
def test_schema_denial_omits_the_secret(create_host, read_store_bytes, rule):
    host = create_host().add_capability(input_schema={"properties": {"password": rule}})
    denial = host.invoke("pay", {"password": PASSWORD}).denial
    assert "password" in denial.message
    assert read_store_bytes().count(PASSWORD.encode()) == 0
