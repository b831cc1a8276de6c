import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from chap_coordinator import CoordinatorError
from chp_core import (
    AutonomyProfile,
    GuardrailDefinition,
    InvariantDescriptor,
    RuleBasedSafetyEvaluator,
    SQLiteEvidenceStore,
)
from support import VECTORS

POLICY_VECTORS = json.loads((VECTORS / "chp/policy-decision.json").read_text())["cases"]
PAYEE_INVARIANT = InvariantDescriptor(
    "payee", "required_payload_fields", enforcement="host", parameters={"fields": ["to"]}
)
ASSESSMENT_EVENTS = ["safety_assessment_started", "safety_assessment_completed"]
BLOCKED_EVENTS = [*ASSESSMENT_EVENTS, "safety_guardrail_triggered", "safety_action_blocked"]
# In evaluation order: denial code, descriptor fields and host options that cause it, event types.
GATES = [
    ("unsupported_mode", {"modes": ["async"]}, {}, []),
    ("policy_blocked", {}, {"policy": {"block_capability_ids": ["p*"]}}, []),
    ("invariant_failed", {"invariants": [PAYEE_INVARIANT]}, {}, []),
    (
        "budget_exceeded",
        {"autonomy": AutonomyProfile("approval_required", action_limit=0)},
        {},
        ["budget_exceeded"],
    ),
    (
        "approval_required",
        {"autonomy": AutonomyProfile("approval_required")},
        {"reviewers": ["human:ana"]},
        ["approval_requested"],
    ),
    ("input_schema_validation_failed", {"input_schema": {"required": ["amount"]}}, {}, []),
    (
        "risk_tier_exceeded",
        {"risk": "high"},
        {"safety_evaluator": RuleBasedSafetyEvaluator(max_risk_tier="medium")},
        BLOCKED_EVENTS,
    ),
    (
        "safety_blocked",
        {"risk": "high"},
        {"safety_evaluator": RuleBasedSafetyEvaluator([GuardrailDefinition("g", "p*", "low")])},
        BLOCKED_EVENTS,
    ),
]


@pytest.mark.parametrize("gate_index", range(len(GATES)), ids=[gate[0] for gate in GATES])
def test_gates_are_evaluated_in_order(create_host, gate_index):
    descriptor_fields, options = {}, {}
    for _, declaration, option, _ in reversed(GATES[gate_index:]):
        descriptor_fields |= declaration
        options |= option
    host = create_host(**options).add_capability(**descriptor_fields)
    result = host.invoke("pay")
    code, _, _, events = GATES[gate_index]
    assert (result.outcome, result.denial.code, host.handled_payloads) == ("denied", code, [])
    assert result.denial.retryable == (code == "approval_required")
    assert host.list_event_types(result) == [*events, "execution_denied"]


def test_call_within_max_risk_tier_is_assessed_and_runs(create_host):
    host = create_host(
        safety_evaluator=RuleBasedSafetyEvaluator(max_risk_tier="low")
    ).add_capability()
    execution_events = ["safety_action_approved", "execution_started", "execution_completed"]
    assert host.list_event_types(host.invoke("pay")) == ASSESSMENT_EVENTS + execution_events


def test_lookup_uses_the_requested_or_latest_version(create_host):
    host = (
        create_host()
        .add_capability(handler=lambda: "old")
        .add_capability(handler=lambda: "new", version="2")
    )
    assert [host.invoke("pay", version=version).data for version in ("1", None)] == ["old", "new"]
    assert host.invoke("pay", version="3").denial.code == "capability_not_found"
    assert host.invoke("other").denial.code == "capability_not_found"
    with pytest.raises(ValueError, match="registered already"):
        host.add_capability(handler=lambda: "usurper")
    assert host.invoke("pay", version="1").data == "old"


def test_disabled_capability_is_skipped(create_host):
    host = create_host().add_capability(enabled=False)
    result = host.invoke("pay")
    assert (result.outcome, result.error["code"]) == ("skipped", "capability_disabled")
    assert host.handled_payloads == []


def test_built_in_rules_apply_under_an_audit_only_policy(create_host):
    host = create_host(
        policy={"audit_only": True, "block_capability_ids": ["pay"]}
    ).add_capability()
    assert host.invoke("pay", {"command": "rm -rf /"}).denial.details["matched_rule"] == "built_in"
    result = host.invoke("pay", {"command": "ls"})
    assert host.list_event_types(result) == [
        "policy_would_deny",
        "execution_started",
        "execution_completed",
    ]


@pytest.mark.parametrize("case", POLICY_VECTORS, ids=lambda case: case["note"])
def test_policy_decisions_match_the_vectors(create_host, case):
    host = create_host(policy={"block_patterns": case["block_patterns"]}).add_capability(
        case["capability_id"]
    )
    denial = host.invoke(case["capability_id"], case["input"]).denial
    assert (host.handled_payloads == []) == case["blocks"]
    assert (denial and denial.code) == case.get("code")
    assert (denial.details["decision"] if denial else "allow") == case["decision"]


@pytest.mark.parametrize("text", ["{", '{"blok_patterns": []}', '{"max_risk_tier": "huge"}', None])
def test_unusable_policy_file_denies_calls(create_host, text):
    if text is not None:
        Path("policy.json").write_text(text)
    denial = create_host(policy="policy.json").add_capability().invoke("pay").denial
    assert denial.details["matched_rule"] == "unusable_policy"


def test_project_policy_cannot_weaken_the_user_policy(create_host):
    for directory, text in (
        ("home/.chp", '{"max_risk_tier": "low"}'),
        (".chp", '{"audit_only":true}'),
    ):
        Path(directory).mkdir()
        Path(directory, "policy.json").write_text(text)
    assert create_host().add_capability(risk="medium").invoke("pay").denial.code == "policy_blocked"


def test_concurrent_callers_share_one_budget(create_host):
    host = create_host().add_capability(autonomy={"action_limit": 3})
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: host.invoke("pay", correlation_id="c"), range(16)))
    assert len(host.handled_payloads) == 3
    assert [result.denial.code for result in results if not result.success] == [
        "budget_exceeded"
    ] * 13
    assert host.invoke("pay", correlation_id="another").success


def test_invocation_id_is_idempotent_and_bound_to_one_request(create_host):
    host = create_host().add_capability()

    def invoke_with_fixed_id(_):
        return host.invoke("pay", {"n": 1}, invocation_id="inv_1", correlation_id="c")

    with ThreadPoolExecutor(8) as pool:
        assert sum(not result.replayed for result in pool.map(invoke_with_fixed_id, range(8))) == 1
    replayed_result = invoke_with_fixed_id(None)
    assert (replayed_result.data, replayed_result.to_dict()["replayed"], len(host.replay("c"))) == (
        "done",
        True,
        2,
    )
    with pytest.raises(CoordinatorError, match="another request"):
        host.invoke("pay", {"n": 2}, invocation_id="inv_1")
    assert host.handled_payloads == [{"n": 1}]


def test_handler_does_not_run_if_the_store_is_closed(create_host):
    host = create_host().add_capability()
    host.close()
    with pytest.raises(CoordinatorError):
        host.invoke("pay")
    assert host.handled_payloads == []


def test_handler_does_not_run_if_the_start_event_write_fails(create_host):
    host = create_host(store=SQLiteEvidenceStore("own.db")).add_capability()
    db = sqlite3.connect("own.db", isolation_level=None)
    for (table,) in db.execute("select name from sqlite_master where type = 'table'").fetchall():
        db.execute(
            f"create trigger full_{table} before insert on {table} "
            "begin select raise(fail, 'the disk is full'); end"
        )
    with pytest.raises(CoordinatorError):
        host.invoke("pay", correlation_id="c")
    assert (host.handled_payloads, host.replay("c")) == ([], [])
    db.close()
