"""The protocol's published examples. The model example is in test_models.py."""

import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from chp_core import (
    LocalCapabilityHost,
    RuleBasedSafetyEvaluator,
    capability,
    register_safety_capability,
)
from support.doc_examples import DocExampleRunner, list_fenced_blocks

HOST_EXAMPLE = """
from chp_core import LocalCapabilityHost, capability

host = LocalCapabilityHost("my-host")

@capability(id="payments.transfer", version="1.0.0", description="Transfer funds.")
def transfer(amount: float, to: str):
    execute_transfer(amount, to)
    return {"status": "ok", "amount": amount}

host.register(transfer)

result = host.invoke(
    "payments.transfer",
    {"amount": 100.0, "to": "acct_456"},
    correlation_id="session-abc",
)

events = host.replay("session-abc")
"""

SAFETY_EXAMPLE = """
evaluator = RuleBasedSafetyEvaluator(max_risk_tier="medium")
register_safety_capability(host, evaluator)

# Invocations above "medium" risk emit execution_denied — not an exception
result = host.invoke("finance.wire_transfer", payload)
if not result.success:
    print(result.denial.code)  # → "risk_tier_exceeded"
"""

POLICY_EXAMPLE = """// .chp/policy.json — loaded automatically on host startup
{
  "max_risk_tier": "medium",
  "audit_only": false,
  "block_patterns": [
    { "capability_id": "claude_code.bash", "payload_pattern": "rm -rf" },
    { "capability_id": "claude_code.bash", "payload_pattern": "DROP TABLE" },
    { "capability_id": "*.delete",         "payload_pattern": "production" }
  ],
  "allowed_capability_ids": ["payments.*", "retrieval.*", "memory.*"],
  "block_capability_ids":   ["claude_code.web_fetch"]
}
"""


def run_host_example():
    transfers = []
    namespace = {"execute_transfer": lambda *arguments: transfers.append(arguments)}
    exec(HOST_EXAMPLE, namespace)
    return namespace["result"], namespace["events"], transfers


def test_host_example_runs_and_replays():
    result, events, transfers = run_host_example()
    assert repr(transfers) == "[(100.0, 'acct_456')]"
    assert result.success
    assert result.data == {"status": "ok", "amount": 100.0}
    assert [event["event_type"] for event in events] == ["execution_started", "execution_completed"]
    assert result.evidence_ids == [event["event_id"] for event in events]
    assert stat.S_IMODE(Path(".chp/evidence.sqlite").stat().st_mode) == 0o600


def test_completion_event_has_the_published_fields():
    result, (_, event), _ = run_host_example()
    expected_fields = {
        "event_type": "execution_completed",
        "invocation_id": result.invocation_id,
        "capability_id": "payments.transfer",
        "capability_version": "1.0.0",
        "host_id": "my-host",
        "correlation": {"correlation_id": "session-abc"},
        "sequence": 2,
        "outcome": "success",
        "redacted": True,
        "assurance": {"level": "S1"},
    }
    assert {name: event[name] for name in expected_fields} == expected_fields
    assert type(event["payload"]["duration_ms"]) is int
    assert re.fullmatch("evt_[0-9a-f]{32}", event["event_id"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{6}Z", event["timestamp"])
    assert not {"content_hash", "prev_hash"} & event.keys()


def test_safety_example_returns_a_denial(capsys):
    @capability(id="finance.wire_transfer", version="1.0.0", description="", risk="high")
    def wire_transfer(payload):
        pytest.fail("the handler of a denied call was invoked")

    host = LocalCapabilityHost()
    host.register(wire_transfer)
    namespace = {
        "host": host,
        "payload": {"amount": 1},
        "RuleBasedSafetyEvaluator": RuleBasedSafetyEvaluator,
        "register_safety_capability": register_safety_capability,
    }
    exec(SAFETY_EXAMPLE, namespace)
    assert capsys.readouterr().out == "risk_tier_exceeded\n"
    last_event = host.replay(namespace["result"].correlation.correlation_id)[-1]
    assert last_event["event_type"] == "execution_denied"


@pytest.mark.parametrize(
    ("name", "risk", "payload", "rule"),
    [
        ("payments.transfer", "medium", {}, None),
        ("payments.transfer", "high", {}, "max_risk_tier"),
        ("memory.delete", "low", {"where": "staging"}, None),
        ("memory.delete", "low", {"where": [{"env": "PRODUCTION"}]}, "block_patterns[2]"),
        ("email.send", "low", {}, "allowed_capability_ids"),
        ("claude_code.bash", "low", {"command": "ls"}, "allowed_capability_ids"),
    ],
)
def test_policy_example_is_found_from_a_subdirectory(
    create_host, monkeypatch, name, risk, payload, rule
):
    Path(".chp").mkdir()
    Path(".chp/policy.json").write_text(POLICY_EXAMPLE, encoding="utf-8")
    Path("src").mkdir()
    monkeypatch.chdir("src")
    host = create_host().add_capability(name, risk=risk)
    denial = host.invoke(name, payload).denial
    assert (denial and denial.details["matched_rule"]) == rule
    assert host.handled_payloads == ([] if rule else [payload])


def test_module_entry_point_runs_the_chap_command():
    command = [sys.executable, "-m", "chp_core", "session", "--help"]
    assert "autonomy-report" in subprocess.check_output(command, text=True)


def test_doc_examples_run(tmp_path):
    namespace = {}
    for language, code in list_fenced_blocks("docs/capability-host.md"):
        if language == "json":
            Path(".chp/policy.json").write_text(code)
        elif language == "python":
            exec(code, namespace)
        elif language == "sh":
            assert "The checkpoint that you kept covers" in DocExampleRunner(tmp_path).run(
                language, code
            )
    assert namespace["result"].success
