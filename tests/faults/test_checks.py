"""Each check of the fault suite detects the violation that it targets."""

import json

import pytest
from faults.checks import find_violations
from faults.load import Payment
from support import run_chap
from support.embedded_workspace import ANA, BEN, PAYER, WORKSPACE, EmbeddedWorkspace


@pytest.fixture
def history(tmp_path):
    workspace = EmbeddedWorkspace(tmp_path / "chap.db")
    review = workspace.request(key="INV-7")
    workspace.approve(review.task_id)
    paid = review.run(lambda payment: payment["amount"])
    calls = [(f"task.{step}", PAYER) for step in ("create", "complete", "claim", "settle")]
    calls.append(("decide.approve", ANA))
    payment = Payment(WORKSPACE, "INV-7", [review.task_id], calls, ["approved"], 500, [paid])
    lines = run_chap("export", "--db", workspace.path).stdout.splitlines()
    return [line for line in map(json.loads, lines) if "seq" in line], payment


def list_failed_checks(entries, payment):
    return {violation.partition(":")[0] for violation in find_violations(entries, [payment])}


def test_valid_history_passes(history):
    assert list_failed_checks(*history) == set()


def test_lost_or_duplicated_call_is_detected(history):
    entries, payment = history
    assert list_failed_checks(entries[:-1], payment) == {"check_acknowledged_once"}
    assert "check_acknowledged_once" in list_failed_checks([*entries, entries[-1]], payment)


def test_modified_entry_is_detected(history):
    entries, payment = history
    entries[-3]["envelope"]["params"]["comment"] = "added later"
    assert list_failed_checks(entries, payment) == {"check_chain"}


def test_second_logged_decision_is_detected(history):
    entries, payment = history
    params = {"from": BEN, "task_id": payment.task_ids[0]}
    rejection = {**entries[-1], "envelope": {"method": "decide.reject", "params": params}}
    assert "check_single_outcome" in list_failed_checks([*entries, rejection], payment)


def test_conflicting_client_outcome_is_detected(history):
    entries, payment = history
    payment.outcomes.append("rejected")
    assert list_failed_checks(entries, payment) == {"check_single_outcome"}


@pytest.mark.parametrize("paid", [[500, 500], [50], []])
def test_unapproved_payment_is_detected(history, paid):
    entries, payment = history
    payment.paid = paid
    assert list_failed_checks(entries, payment) == {"check_paid_once"}
