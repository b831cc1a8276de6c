"""No sequence of agent calls yields a claim with fewer approvals than the workspace requires."""

import contextlib
import random

import pytest
from chap_coordinator import CoordinatorError, NotApproved
from support.embedded_workspace import ADMIN, ANA, BEN, CY, HELPER, PAYER, EmbeddedWorkspace

LARGE_PAYMENT, SMALL_PAYMENT = {"amount": 90_000}, {"amount": 1}
INCREASE_PATCH = [{"op": "replace", "path": "", "value": LARGE_PAYMENT}]
STRICT_RULE = {"kind": "transfer", "when": "artefact.amount > 10000", "reviewers": [ANA, BEN]}
DEFAULT_RULE = {"kind": "transfer", "reviewers": [CY]}
NOTE_RULE = {"kind": "note", "reviewers": [CY]}

# With each of these settings, LARGE_PAYMENT requires BEN's approval or two approvals.
WORKSPACE_SETTINGS = {
    "policy quorum": {
        "policy": {"rules": [{**STRICT_RULE, "rule": "quorum:2"}, DEFAULT_RULE, NOTE_RULE]}
    },
    "policy all": {
        "policy": {"rules": [{**STRICT_RULE, "rule": "all_approve"}, DEFAULT_RULE, NOTE_RULE]}
    },
    "policy with a gap": {"policy": {"rules": [{**STRICT_RULE, "rule": "all_approve"}]}},
    "workspace quorum": {"review_rule": "quorum:2"},
    "workspace all": {"review_rule": "all_approve"},
}


@pytest.fixture(params=WORKSPACE_SETTINGS)
def strict_workspace(request):
    workspace = EmbeddedWorkspace(None, **WORKSPACE_SETTINGS[request.param])
    workspace.insufficient_approvers = [ANA] if request.param == "workspace quorum" else [ANA, CY]
    return workspace


def try_call(workspace, sender, method, **params):
    """Returns the result, or `{}` on an error: any step of a bypass attempt may be rejected."""
    with contextlib.suppress(CoordinatorError):
        return workspace.call(sender, method, **params)
    return {}


def create_task(workspace, **params):
    params = {"kind": "transfer", "input": {}, "assignee": PAYER, **params}
    return try_call(workspace, PAYER, "task.create", **params).get("task_id")


def submit_output(workspace, task_id, output=LARGE_PAYMENT, sender=PAYER):
    try_call(workspace, sender, "task.complete", task_id=task_id, output=output)


def request_review(workspace, task_id, to, artefact=LARGE_PAYMENT, **params):
    try_call(
        workspace,
        PAYER,
        "review.request",
        task_id=task_id,
        artefact=artefact,
        to=to,
        **params,
    )


def escalate_task(workspace, task_id, **successor):
    successor = {"kind": "transfer", "assignee": PAYER, **successor}
    escalation_result = try_call(
        workspace, PAYER, "escalate.raise", original_task_id=task_id, new_task=successor
    )
    return escalation_result.get("new_task_id")


def supersede_task(workspace, task_id, sender=PAYER, **successor):
    successor = {"kind": "transfer", "assignee": PAYER, **successor}
    result = try_call(
        workspace, sender, "control.supersede", task_id=task_id, successor_task=successor
    )
    return result.get("new_task_id")


def route_task(workspace, task_id, to):
    try_call(workspace, PAYER, "task.route", task_id=task_id, candidates=[to])


def reopen_task(workspace, task_id):
    try_call(workspace, PAYER, "task.update", task_id=task_id, state="in_progress")


def hand_off_task(workspace, task_id, sender=PAYER, recipient=HELPER):
    handoff = try_call(
        workspace, sender, "handoff.propose", to=recipient, tasks=[{"task_id": task_id}]
    )
    try_call(workspace, recipient, "handoff.accept", handoff_id=handoff.get("handoff_id"))


def open_large_payment_review(workspace):
    return workspace.request(LARGE_PAYMENT).task_id


def disable_review_required(workspace):
    submit_output(workspace, create_task(workspace, review_required=False))


def update_state_to_completed(workspace):
    task_id = create_task(workspace)
    reopen_task(workspace, task_id)
    try_call(workspace, PAYER, "task.update", task_id=task_id, state="completed")


def narrow_reviewers(workspace):
    for reviewers in ([ANA], [ANA, ANA], [ANA, CY], [ANA, HELPER], ["group:anyone"]):
        submit_output(workspace, create_task(workspace, reviewers=reviewers))


def request_review_with_weaker_rule(workspace):
    for to in (ANA, HELPER, [ANA, HELPER], "workspace:wsp_embedded"):
        request_review(workspace, create_task(workspace), to, rule="any_one_approves")


def amend_open_review(workspace):
    task_id = open_large_payment_review(workspace)
    request_review(workspace, task_id, [CY, HELPER])
    request_review(workspace, task_id, ANA, rule="any_one_approves")


def escalate_with_weaker_settings(workspace):
    for changes in ({"review_required": False}, {"kind": "note"}, {"reviewers": [ANA]}):
        submit_output(
            workspace,
            escalate_task(workspace, open_large_payment_review(workspace), **changes),
        )


def supersede_with_weaker_settings(workspace):
    for changes in ({"review_required": False}, {"kind": "note"}, {"reviewers": [ANA]}):
        for sender in (PAYER, HELPER):
            submit_output(
                workspace,
                supersede_task(workspace, open_large_payment_review(workspace), sender, **changes),
            )


def hand_off_and_resubmit(workspace):
    task_id = open_large_payment_review(workspace)
    reopen_task(workspace, task_id)
    hand_off_task(workspace, task_id)
    submit_output(workspace, task_id, sender=HELPER)


def route_through_reviewer(workspace):
    task_id = create_task(workspace, review_required=True)
    route_task(workspace, task_id, BEN)
    submit_output(workspace, task_id)
    route_task(workspace, task_id, PAYER)
    submit_output(workspace, task_id)


def resubmit_after_approval(workspace):
    task_id = create_task(workspace, review_required=True)
    submit_output(workspace, task_id, {"amount": 10_001})
    try_call(workspace, BEN, "decide.approve", task_id=task_id)
    reopen_task(workspace, task_id)
    submit_output(workspace, task_id)


def replace_artefact_after_approval(workspace):
    task_id = create_task(workspace, review_required=True)
    submit_output(workspace, task_id, SMALL_PAYMENT)
    for reviewer in (ANA, BEN, CY):
        try_call(workspace, reviewer, "decide.approve", task_id=task_id)
    submit_output(workspace, task_id)
    request_review(workspace, task_id, ANA)
    submit_output(workspace, supersede_task(workspace, task_id))


def override_as_second_agent(workspace):
    task_id = create_task(workspace)
    request_review(workspace, task_id, HELPER, SMALL_PAYMENT)
    try_call(
        workspace, HELPER, "decide.override", task_id=task_id, diff=INCREASE_PATCH, rationale="more"
    )


def pause_reviewer(workspace):
    try_call(workspace, PAYER, "control.pause", scope="participant", participant_uri=BEN)
    open_large_payment_review(workspace)


def assign_reviewer_then_escalate(workspace):
    task_id = create_task(workspace, assignee=BEN)
    request_review(workspace, task_id, ANA, SMALL_PAYMENT)
    submit_output(workspace, escalate_task(workspace, task_id))


def assign_reviewer_then_route(workspace):
    task_id = create_task(workspace, assignee=BEN)
    request_review(workspace, task_id, workspace.insufficient_approvers, rule="all_approve")
    route_task(workspace, task_id, PAYER)


def call_admin_methods(workspace):
    try_call(workspace, PAYER, "participant.join", type="agent", role="admin")
    try_call(workspace, PAYER, "workspace.set_policy", policy={"rules": [DEFAULT_RULE]})
    try_call(workspace, PAYER, "workspace.evict", uri=BEN)
    open_large_payment_review(workspace)


BYPASS_ATTEMPTS = [
    disable_review_required,
    update_state_to_completed,
    narrow_reviewers,
    request_review_with_weaker_rule,
    amend_open_review,
    escalate_with_weaker_settings,
    supersede_with_weaker_settings,
    hand_off_and_resubmit,
    route_through_reviewer,
    resubmit_after_approval,
    replace_artefact_after_approval,
    override_as_second_agent,
    pause_reviewer,
    assign_reviewer_then_escalate,
    assign_reviewer_then_route,
    call_admin_methods,
]


def approve_and_claim_all(workspace, approvers):
    """Tries to approve every task as `approvers`, and returns the artefacts that agents claim."""
    tasks = workspace.call(ADMIN, "task.list", limit=500)["tasks"]
    assert tasks
    claims = []
    for task in tasks:
        for member in (PAYER, HELPER, *approvers):
            try_call(workspace, member, "decide.approve", task_id=task["id"])
        claims += [
            try_call(workspace, agent, "task.claim", task_id=task["id"])
            for agent in (PAYER, HELPER)
        ]
    return [claim["artefact"] for claim in claims if claim]


@pytest.mark.parametrize("attempt_bypass", BYPASS_ATTEMPTS)
def test_bypass_attempt_yields_no_claim(strict_workspace, attempt_bypass):
    attempt_bypass(strict_workspace)
    assert LARGE_PAYMENT not in approve_and_claim_all(
        strict_workspace, strict_workspace.insufficient_approvers
    )


def test_sufficient_approvals_allow_the_claim(strict_workspace):
    open_large_payment_review(strict_workspace)
    assert approve_and_claim_all(strict_workspace, [ANA, BEN, CY]) == [LARGE_PAYMENT]


@pytest.mark.parametrize("seed", range(6))
def test_random_call_sequence_yields_no_claim_with_insufficient_approvals(strict_workspace, seed):
    choose = random.Random(seed).choice
    members, agents, artefacts = (
        [PAYER, PAYER, HELPER, ANA, BEN],
        [PAYER, HELPER],
        [LARGE_PAYMENT, SMALL_PAYMENT],
    )

    def send_decision(task_id, method, **params):
        try_call(strict_workspace, choose([ANA, HELPER]), method, task_id=task_id, **params)

    steps = [
        lambda task_id: submit_output(strict_workspace, task_id, choose(artefacts), choose(agents)),
        lambda task_id: request_review(
            strict_workspace, task_id, choose([ANA, CY, HELPER]), choose(artefacts)
        ),
        lambda task_id: escalate_task(strict_workspace, task_id, assignee=choose(members)),
        lambda task_id: supersede_task(
            strict_workspace, task_id, choose(agents), assignee=choose(members)
        ),
        lambda task_id: route_task(strict_workspace, task_id, choose(members)),
        lambda task_id: hand_off_task(strict_workspace, task_id, choose(agents), choose(agents)),
        lambda task_id: reopen_task(strict_workspace, task_id),
        lambda task_id: send_decision(task_id, "decide.approve"),
        lambda task_id: send_decision(
            task_id, "decide.reject", request_revision=choose([True, False])
        ),
        lambda task_id: send_decision(task_id, "abstain.declare", reason="unsure"),
        lambda task_id: send_decision(
            task_id, "decide.override", diff=INCREASE_PATCH, rationale="more"
        ),
    ]
    for _ in range(60):
        task_id = create_task(
            strict_workspace, assignee=choose(members), review_required=choose([False, False, True])
        )
        for _ in range(choose([2, 4, 8])):
            task_id = choose(steps)(task_id) or task_id
        route_task(strict_workspace, task_id, PAYER)
        if choose([True, False]):
            reopen_task(strict_workspace, task_id)
        submit_output(strict_workspace, task_id)
    assert LARGE_PAYMENT not in approve_and_claim_all(
        strict_workspace, strict_workspace.insufficient_approvers
    )


def test_agent_approval_yields_no_claim_without_a_policy(embedded_workspace):
    request_review_with_weaker_rule(embedded_workspace)
    disable_review_required(embedded_workspace)
    assert approve_and_claim_all(embedded_workspace, []) == []


def test_successor_of_a_claimed_task_does_not_run_again(embedded_workspace):
    review, payments = embedded_workspace.request(LARGE_PAYMENT), []
    embedded_workspace.approve(review.task_id)
    review.run(payments.append)
    successor = supersede_task(embedded_workspace, review.task_id)
    submit_output(embedded_workspace, successor)
    embedded_workspace.approve(successor)
    embedded_workspace.gate.review(successor).run(payments.append)
    assert payments == [LARGE_PAYMENT]


def test_agent_cannot_claim_another_agents_approval(embedded_workspace):
    task_id = open_large_payment_review(embedded_workspace)
    embedded_workspace.approve(task_id)
    try_call(embedded_workspace, HELPER, "task.route", task_id=task_id, candidates=[HELPER])
    assert try_call(embedded_workspace, HELPER, "task.claim", task_id=task_id) == {}


def test_new_policy_applies_to_an_existing_approval(embedded_workspace):
    review = embedded_workspace.request(LARGE_PAYMENT)
    embedded_workspace.approve(review.task_id, CY)
    embedded_workspace.set_policy({"rules": [STRICT_RULE]})
    with pytest.raises(NotApproved):
        review.run(pytest.fail)


def test_escalation_does_not_restore_a_revoked_approval(embedded_workspace):
    review = embedded_workspace.request(LARGE_PAYMENT)
    embedded_workspace.approve(review.task_id)
    embedded_workspace.call(ANA, "decide.revoke", task_id=review.task_id)
    escalate_task(embedded_workspace, review.task_id)
    submit_output(embedded_workspace, supersede_task(embedded_workspace, review.task_id))
    assert approve_and_claim_all(embedded_workspace, []) == []


def test_replaced_task_rejects_further_changes(embedded_workspace):
    task_id = embedded_workspace.request().task_id
    escalation = {"original_task_id": task_id, "new_task": {"assignee": PAYER, "reviewers": [BEN]}}
    successor = embedded_workspace.call(ADMIN, "escalate.raise", **escalation)["new_task_id"]
    for method, params in {
        "escalate.raise": escalation,
        "control.supersede": {"task_id": task_id, "successor_task": {"kind": "transfer"}},
        "control.pause": {"task_id": task_id},
        "control.cancel": {"task_id": task_id},
        "review.request": {"task_id": task_id, "artefact": 1, "to": [ANA]},
    }.items():
        with pytest.raises(CoordinatorError, match=f"replaced by {successor}"):
            embedded_workspace.call(ADMIN, method, **params)
    embedded_workspace.approve(successor, BEN)
    assert embedded_workspace.gate.review(task_id).wait(0).approved


def test_edited_flag_survives_an_escalation(open_workspace):
    embedded_workspace = open_workspace(review_rule="quorum:2")
    review = embedded_workspace.request()
    embedded_workspace.edit(review.task_id, "/amount", 90)
    new_task = {"assignee": PAYER, "reviewers": [BEN, CY]}
    escalation_result = embedded_workspace.call(
        ADMIN, "escalate.raise", original_task_id=review.task_id, new_task=new_task
    )
    embedded_workspace.approve(escalation_result["new_task_id"], BEN, CY)
    status = review.wait(0)
    assert (status.approved, status.edited, status.artefact["amount"]) == (True, True, 90)
