"""The protocol calls that fill the corpus, and the read requests whose results it freezes."""

import subprocess
import time

from chap_coordinator import public_jwk, sign_envelope
from formats.corpus import (
    ADMIN,
    ANA,
    BEN,
    PAYER,
    build_request,
    derive_private_jwk,
    dispatch_request,
    open_coordinator,
)
from support import find_reference_python, run_chap

HELPER = "agent:helper"
PROFILE_NAMES = ["core", "review", "whisper", "deliberation", "handoff", "control", "routing"]
PROFILES = [f"{name}/1.0" for name in [*PROFILE_NAMES, "audit-scitt"]]
PAYMENT = {"amount": 500, "to": "acct-9"}
# An open deadline must stay in the future for as long as the corpus is tested.
CENTURY_SECONDS = 100 * 365 * 86_400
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
REFERENCE_SCRIPT = """
import sys
from chap_coordinator import Coordinator, CoordinatorOptions
from chap_coordinator.storage.sqlite import SqliteStore

coordinator = Coordinator(CoordinatorOptions(enable_chain=True, store=SqliteStore(sys.argv[1])))

def call(sender, method, **params):
    params = {"workspace": "wsp_reference", "from": sender, **params}
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return coordinator.dispatch(request)["result"]

call("human:ana", "workspace.create", profiles=["core/1.0", "review/1.0"])
call("human:ana", "participant.join", type="human")
call("agent:payer", "participant.join", type="agent")
task = call("agent:payer", "task.create", kind="pay", input={}, assignee="agent:payer")
call("agent:payer", "review.request", task_id=task["task_id"], artefact={}, to=["human:ana"])
"""


class WorkspaceClient:
    """Creates a workspace with an admin, two reviewers and two agents, and sends calls to it."""

    def __init__(self, coordinator, workspace, *, is_signed=False, **settings):
        self.coordinator, self.workspace = coordinator, workspace
        members = [ADMIN, ANA, BEN, PAYER, HELPER]
        self.signing_keys = {uri: derive_private_jwk(uri) for uri in members if is_signed}
        self.call(ADMIN, "workspace.create", profiles=PROFILES, **settings)
        for uri in members:
            params = {"role": "admin"} if uri == ADMIN else {}
            if is_signed:
                params["jwks"] = {"keys": [public_jwk(self.signing_keys[uri])]}
            self.call(uri, "participant.join", type=uri.split(":")[0], display_name=uri, **params)

    def build_request(self, sender, method, /, **params):
        request = build_request(self.workspace, sender, method, **params)
        key = self.signing_keys.get(sender)
        return sign_envelope(request, key) if key else request

    def call(self, sender, method, /, **params):
        return dispatch_request(self.coordinator, self.build_request(sender, method, **params))

    def expect_error(self, sender, method, /, **params):
        response = self.coordinator.dispatch(self.build_request(sender, method, **params))
        assert "error" in response, (method, response)

    def create_task(self, **params):
        params = {"kind": "pay", "assignee": PAYER, "input": {}, **params}
        return self.call(PAYER, "task.create", **params)["task_id"]

    def open_review(self, output=PAYMENT, **params):
        task_id = self.create_task(review_required=True, **params)
        self.call(PAYER, "task.complete", task_id=task_id, output=output, confidence="0.9")
        return task_id

    def create_approved_task(self, **params):
        task_id = self.open_review(**params)
        self.call(ANA, "decide.approve", task_id=task_id, comment="checked", tags=["routine"])
        return task_id

    def create_claimed_task(self, **params):
        task_id = self.create_approved_task(**params)
        self.call(PAYER, "task.claim", task_id=task_id)
        return task_id

    def override_amount(self, task_id, amount):
        diff = [{"op": "replace", "path": "/amount", "value": amount}]
        self.call(ANA, "decide.override", task_id=task_id, diff=diff, rationale="limit")

    def ask_whisper(self, whisper_id, deadline_ms, **params):
        params |= {"task_id": self.create_task(), "to": ANA, "question": "Which account?"}
        params |= {"whisper_id": whisper_id, "deadline_ms": deadline_ms}
        self.call(PAYER, "whisper.ask", default_if_lapsed="none", **params)


def write_reviews(client):
    call = client.call
    task_id = client.create_task(key="INV-1", idempotency_key="create-1", mode="trial")
    call(PAYER, "task.update", task_id=task_id, state="in_progress", progress_note="started")
    # Values whose canonical form needs escapes, UTF-16 key order and number formatting.
    output = {"\U0001f600": 1e-7, "\uff5e": 2**53 - 1, "text": 'é\n"\u2028\x01', "list": [None]}
    call(PAYER, "task.complete", task_id=task_id, output=output)
    call(PAYER, "task.release_key", task_id=task_id, key="INV-1")
    client.create_task(key="INV-2", deadline="2127-01-01T00:00:00Z")

    task_id = client.create_task()
    quorum = {"to": [ANA, BEN], "rule": "quorum:2"}
    call(PAYER, "review.request", task_id=task_id, artefact=PAYMENT, **quorum)
    call(ANA, "review.acknowledge", task_id=task_id)
    call(BEN, "decide.approve", task_id=task_id)
    client.override_amount(task_id, 49.5)

    task_id = client.open_review(reviewers=[ANA], editable="amount")
    call(ANA, "decide.reject", task_id=task_id, comment="too high", request_revision=True)
    call(PAYER, "task.complete", task_id=task_id, output={"amount": 5})
    call(ANA, "decide.reject", task_id=task_id, comment="duplicate")

    client.open_review(expires_in=CENTURY_SECONDS)
    call(ANA, "abstain.declare", task_id=client.open_review(), reason="conflict of interest")
    call(PAYER, "task.withdraw", task_id=client.open_review(), reason="paid by card")
    call(ANA, "decide.revoke", task_id=client.create_approved_task(), reason="wrong account")
    successor = {"new_task": {"assignee": HELPER}, "reason": "needs a specialist"}
    call(ANA, "escalate.raise", original_task_id=client.open_review(), **successor)

    call(PAYER, "task.settle", task_id=client.create_claimed_task(), result={"receipt": 7})
    call(PAYER, "task.settle", task_id=client.create_claimed_task(), error="declined")
    call(ANA, "task.resolve", task_id=client.create_claimed_task(), succeeded=True, note="paid")
    client.create_claimed_task()


def write_collaboration(client):
    call = client.call
    client.ask_whisper("whisper_open", CENTURY_SECONDS * 1000, urgency="high")
    client.ask_whisper("whisper_answered", 60_000)
    call(ANA, "whisper.answer", whisper_id="whisper_answered", answer="acct-9")

    for deliberation_id in ("deliberation_open", "deliberation_closed"):
        target = {"deliberation_id": deliberation_id}
        call(PAYER, "deliberate.open", to=[ANA, BEN], rule="all_approve", question="Pay?", **target)
        call(ANA, "deliberate.comment", comment="within budget", **target)
        call(ANA, "deliberate.vote", vote="yea", **target)
    call(BEN, "deliberate.vote", vote="nay", **target)
    call(ANA, "deliberate.close", **target)

    for handoff_id in ("handoff_open", "handoff_accepted", "handoff_declined"):
        tasks = [{"task_id": client.create_task()}]
        call(PAYER, "handoff.propose", handoff_id=handoff_id, to=HELPER, tasks=tasks, summary="EOD")
    call(HELPER, "handoff.accept", handoff_id="handoff_accepted")
    call(HELPER, "handoff.decline", handoff_id="handoff_declined", reason="busy")

    call(PAYER, "audit.note", kind="remark", body={"text": "reconciled"})
    call(PAYER, "evidence.append", event=EVENT)


def write_routing(client):
    task_id = client.create_task(routing_hints={"criticality": "critical", "confidence": "0.2"})
    client.call(PAYER, "review.depth", task_id=task_id)
    client.call(PAYER, "escalate.auto", task_id=task_id, default_escalation_target=ANA)
    client.call(ADMIN, "task.route", task_id=client.create_task(), candidates=[HELPER, BEN])


def write_administration(client):
    call = client.call
    call(ADMIN, "workspace.set_profiles", profiles=[*PROFILES, "modes/1.0"])
    task_id = client.create_task()
    call(ADMIN, "control.pause", task_id=task_id, reason="audit")
    call(ADMIN, "control.resume", task_id=task_id)
    call(ADMIN, "control.supersede", task_id=task_id, successor_task={"kind": "refund"})
    call(ADMIN, "control.cancel", task_id=client.create_task(), reason="duplicate")
    call(ADMIN, "control.pause", task_id=client.create_task())
    snapshot_id = call(ADMIN, "control.snapshot", label="before")["snapshot_artefact_id"]
    call(ADMIN, "control.set_mode_ceiling", new_ceiling="trial")
    call(ADMIN, "control.rollback", to_snapshot_artefact_id=snapshot_id)
    call(ADMIN, "control.pause", scope="participant", participant_uri=HELPER)

    for uri in ("human:invited", "human:departed", "human:evicted"):
        call(ADMIN, "workspace.invite", uri=uri, role="auditor")
    for uri in ("human:departed", "human:evicted"):
        call(uri, "participant.join", type="human")
    call("human:departed", "participant.leave")
    call(ADMIN, "workspace.evict", uri="human:evicted", reason="left the company")

    task_id = client.create_approved_task()
    call(ADMIN, "workspace.mark_restored")
    call(PAYER, "review.reopen", task_id=task_id)
    call(BEN, "participant.add_key", jwk=public_jwk(derive_private_jwk(BEN)))


def write_lapses(client):
    client.open_review(expires_in=0.2)
    client.ask_whisper("whisper_lapsed", 200)
    time.sleep(0.3)
    client.call(ADMIN, "workspace.pending")


def write_policy(client):
    treasury = {"kind": "pay*", "reviewers": ["group:treasury"]}
    conditional = {"when": "artefact.amount > 10000", "rule": "quorum:2"}
    rules = [{**treasury, **conditional, "expires_in": CENTURY_SECONDS}, treasury]
    policy = {"groups": {"treasury": [ANA, BEN]}, "rules": rules, "claim_within": CENTURY_SECONDS}
    client.call(ADMIN, "workspace.set_policy", policy=policy)
    client.create_claimed_task()
    client.override_amount(client.open_review(), 90_000)
    # The condition cannot be evaluated without `amount`, which counts as a match.
    client.create_approved_task(output={"to": "acct-9"})


def write_signed_calls(client):
    client.call(PAYER, "task.settle", task_id=client.create_claimed_task(), result="paid")
    new_key = derive_private_jwk("rotated")
    client.call(BEN, "participant.rotate_key", old_kid="ben", new_jwk=public_jwk(new_key))
    client.signing_keys[BEN] = new_key
    client.call(BEN, "decide.approve", task_id=client.open_review(key="INV-1"))
    client.call(ADMIN, "participant.revoke_key", target_uri=HELPER, kid="helper", reason="leaked")


def write_refusals(client):
    task_id = client.open_review()
    client.expect_error(PAYER, "decide.approve", task_id=task_id)
    client.expect_error(PAYER, "task.claim", task_id=task_id)
    client.expect_error("human:stranger", "decide.approve", task_id=task_id)
    client.call(ANA, "decide.approve", task_id=task_id)
    client.expect_error(BEN, "decide.reject", task_id=task_id)


def write_callback_results(location):
    """Entries whose replay depends on the callback results recorded in `assigned`."""
    callbacks = {
        "routing_policy": lambda task, candidates: {"selected": BEN, "rationale": {"load": 1}},
        "review_depth_policy": lambda task, hints: {"depth": "full", "rationale": {"risk": 1}},
        "escalation_policy": lambda task, hints: {"escalate": True, "to": BEN},
    }
    with open_coordinator(location, **callbacks) as coordinator:
        client = WorkspaceClient(coordinator, "wsp_callbacks")
        write_routing(client)
    claims = {"sub": "user-1", "chap_participant_uri": "human:oidc", "auth_time": int(time.time())}
    with open_coordinator(location, verify_oidc_token=lambda token: claims) as client.coordinator:
        client.call("human:oidc", "participant.join", type="human", oidc_token="test-token")


def write_imports(location, scratch_directory):
    """Imports an export and a reference coordinator's store, then writes to both workspaces."""
    source, export_path = str(scratch_directory / "source.db"), scratch_directory / "source.jsonl"
    with open_coordinator(source) as coordinator:
        task_id = WorkspaceClient(coordinator, "wsp_imported").create_approved_task()
    export_path.write_text(run_chap("export", "--db", source).stdout, encoding="utf-8")
    run_chap("import", export_path, "--db", location)

    source = scratch_directory / "reference.db"
    subprocess.run([find_reference_python(), "-c", REFERENCE_SCRIPT, source], check=True)
    run_chap("import", source, "--db", location)

    with open_coordinator(location) as coordinator:
        coordinator.api.review.reopen(workspace="wsp_imported", from_=PAYER, task_id=task_id)
        reviewer = {"workspace": "wsp_reference", "from_": ANA}
        (task,) = coordinator.api.task.list(**reviewer)["tasks"]
        coordinator.api.decide.approve(**reviewer, task_id=task["id"])


def write_workspaces(location, scratch_directory):
    with open_coordinator(location) as coordinator:
        client = WorkspaceClient(coordinator, "wsp_methods")
        write_reviews(client)
        write_collaboration(client)
        write_routing(client)
        write_lapses(client)
        write_administration(client)
        write_policy(WorkspaceClient(coordinator, "wsp_policy"))
    with open_coordinator(location, require_signatures=True) as coordinator:
        write_signed_calls(WorkspaceClient(coordinator, "wsp_signed", is_signed=True))
    with open_coordinator(location, record_refusals=True, integers_only=True) as coordinator:
        write_refusals(WorkspaceClient(coordinator, "wsp_refusals"))
    write_callback_results(location)
    write_imports(location, scratch_directory)


def build_read_requests(location, workspaces):
    """Requests that together use every read method and every secondary index."""
    requests = []

    def add_request(workspace, method, **params):
        request = build_request(workspace, ANA, method, **params)
        if workspace == "wsp_signed":
            request = sign_envelope(request, derive_private_jwk(ANA))
        requests.append(request)
        return dispatch_request(coordinator, request)

    with open_coordinator(location, verify_scitt_receipt=lambda receipt: True) as coordinator:
        for workspace in workspaces:
            for method in ("workspace.describe", "workspace.pending"):
                add_request(workspace, method)
            for method in ("audit.verify_chain", "audit.checkpoint"):
                add_request(workspace, method)
            for task in add_request(workspace, "task.list", limit=500)["tasks"]:
                add_request(workspace, "task.describe", task_id=task["id"])
                if task.get("review"):
                    add_request(workspace, "task.wait", task_id=task["id"], timeout=0)

        workspace = "wsp_methods"
        for name, value in [("state", "completed"), ("assignee", HELPER), ("kind", "refund")]:
            add_request(workspace, "task.list", **{name: value})
        add_request(workspace, "task.list", open=True, newest_first=True, limit=3)
        task_id = add_request(workspace, "task.list", reviewer=ANA)["tasks"][0]["id"]
        for name, value in [("method", "notify.message"), ("from", BEN), ("task_id", task_id)]:
            add_request(workspace, "audit.read", filter={name: value})
        add_request(workspace, "audit.prove", task_id=task_id, old_size=5)
        add_request(workspace, "audit.submit_to_scitt", range={"from_seq": 0, "to_seq": 2})
        add_request(workspace, "audit.verify_receipt", receipt={})
        for whisper_id in ("whisper_open", "whisper_answered", "whisper_lapsed"):
            add_request(workspace, "whisper.describe", whisper_id=whisper_id)
        add_request(workspace, "evidence.describe", correlation_id="corr_1", invocation_id="inv_1")

        add_request("wsp_refusals", "audit.read")
        add_request("wsp_refusals", "audit.read", filter={"outcome": "refused"})
        add_request("wsp_refusals", "audit.export")
        add_request("wsp_evidence", "evidence.sessions")
        for correlation_id in ("python-host", "node-host", "session-claude-code"):
            add_request("wsp_evidence", "evidence.read", correlation_id=correlation_id, hashes=True)
    return requests
