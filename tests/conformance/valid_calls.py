"""A workspace in which every method has a valid call."""

from chap_coordinator import Coordinator
from conformance.wire import PROFILES, build_request, call_expecting_result, derive_jwk

ADMIN, REVIEWER, AGENT = "human:root", "human:ana", "agent:payer"
EVENT = {
    "event_id": "evt_1",
    "event_type": "execution_denied",
    "invocation_id": "inv_1",
    "capability_id": "payments.transfer",
    "host_id": "host",
    "correlation": {"correlation_id": "corr_1"},
    "denial": {"code": "policy_blocked", "message": "no", "retryable": False, "details": {}},
    "payload": {},
    "timestamp": "2027-01-02T03:04:05.678901Z",
}


def prepare_valid_call(method):
    """Returns a coordinator, and a call of `method` that it would accept."""
    coordinator = Coordinator(deterministic_ids=True, verify_scitt_receipt=lambda receipt: True)

    def send(sender, method, **params):
        return call_expecting_result(coordinator, sender, method, **params)

    def create_task(*steps):
        created = send(
            AGENT, "task.create", **task_params, review_required=True, routing_hints={"a": 1}
        )
        for sender, step in steps:
            output = {"output": {"amount": 1}} if step == "task.complete" else {}
            send(sender, step, task_id=created["task_id"], **output)
        return {"task_id": created["task_id"]}

    send(ADMIN, "workspace.create", profiles=PROFILES)
    send(ADMIN, "participant.join", type="human", role="admin")
    send(REVIEWER, "participant.join", type="human", jwks={"keys": [derive_jwk("old")]})
    send(AGENT, "participant.join", type="agent")
    task_params = {"kind": "pay", "assignee": AGENT, "input": {}}
    lifecycle = [(AGENT, "task.complete"), (REVIEWER, "decide.approve"), (AGENT, "task.claim")]
    new, in_review, approved, claimed = (create_task(*lifecycle[:steps]) for steps in range(4))
    paused = create_task((ADMIN, "control.pause"))
    question = {**new, "to": REVIEWER, "question": "?", "deadline_ms": 10**9}
    question["default_if_lapsed"] = "no"
    whisper, vote, handoff = {"whisper_id": "w"}, {"deliberation_id": "d"}, {"handoff_id": "h"}
    deliberation_params, handoff_params = (
        {"to": [REVIEWER], "rule": "all_approve"},
        {"to": REVIEWER, "tasks": [new]},
    )
    send(AGENT, "whisper.ask", **question, **whisper)
    send(AGENT, "deliberate.open", **deliberation_params, **vote)
    send(AGENT, "handoff.propose", **handoff_params, **handoff)
    snapshot = send(ADMIN, "control.snapshot")["snapshot_artefact_id"]
    keyed_task = {"task_id": send(AGENT, "task.create", **task_params, key="k")["task_id"]}
    if method == "review.reopen":
        send(ADMIN, "workspace.mark_restored")

    by_agent = {
        "task.create": task_params,
        "task.update": {**new, "state": "in_progress"},
        "task.complete": {**new, "output": 1},
        "task.claim": approved,
        "task.settle": claimed,
        "task.withdraw": in_review,
        "task.release_key": {**keyed_task, "key": "k"},
        "review.reopen": approved,
        "audit.note": {"kind": "remark", "body": {"text": "seen"}},
        "evidence.append": {"event": EVENT},
        "evidence.read": {"correlation_id": "corr_1"},
        "whisper.ask": question,
        "whisper.describe": whisper,
        "deliberate.open": deliberation_params,
        "handoff.propose": handoff_params,
        **dict.fromkeys(["task.describe", "task.wait"], approved),
        **dict.fromkeys(["review.depth", "escalate.auto"], new),
    }
    by_reviewer = {
        "review.request": {**in_review, "artefact": {"amount": 1}, "to": [ADMIN]},
        **dict.fromkeys(["review.acknowledge", "decide.approve", "decide.reject"], in_review),
        "decide.override": {**in_review, "diff": [], "rationale": "as it is"},
        "decide.revoke": approved,
        "abstain.declare": {**in_review, "reason": "unsure"},
        "escalate.raise": {"original_task_id": new["task_id"], "new_task": {"assignee": AGENT}},
        "task.resolve": {**claimed, "succeeded": True, "note": "the bank says so"},
        "participant.rotate_key": {"old_kid": "old", "new_jwk": derive_jwk("new")},
        "participant.revoke_key": {"target_uri": REVIEWER, "kid": "old"},
        "whisper.answer": {**whisper, "answer": "yes"},
        "deliberate.vote": {**vote, "vote": "yea"},
        **dict.fromkeys(["deliberate.comment", "deliberate.close"], vote),
        **dict.fromkeys(["handoff.accept", "handoff.decline"], handoff),
    }
    by_admin = {
        "workspace.create": {"workspace": "wsp_other"},
        "workspace.set_profiles": {"profiles": ["core/1.0"]},
        "workspace.set_policy": {"policy": {"rules": [{"kind": "pay"}]}},
        "workspace.invite": {"uri": "human:new"},
        "participant.add_key": {"jwk": derive_jwk("first")},
        "workspace.evict": {"uri": REVIEWER},
        "participant.join": {"from": "human:new", "type": "human"},
        "audit.verify_receipt": {"receipt": {}},
        "review.reassign": {**in_review, "reviewers": [REVIEWER]},
        "task.route": {**new, "candidates": [REVIEWER]},
        **dict.fromkeys(["control.pause", "control.cancel"], new),
        "control.resume": paused,
        "control.supersede": {**new, "successor_task": {"kind": "pay"}},
        "control.rollback": {"to_snapshot_artefact_id": snapshot},
        "control.set_mode_ceiling": {"new_ceiling": "trial"},
    }
    for sender, calls in [(AGENT, by_agent), (REVIEWER, by_reviewer), (ADMIN, by_admin)]:
        if method in calls:
            return coordinator, build_request(sender, method, **calls[method])
    return coordinator, build_request(ADMIN, method)
