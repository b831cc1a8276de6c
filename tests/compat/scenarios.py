"""Scenarios that run on any coordinator named `chap_coordinator`: ours, or the reference.

As a script, it runs one scenario and writes `chap.db`, `dump.json` and `state.json` to a directory.
"""

import itertools
import json
import sys
import time
from pathlib import Path

from chap_coordinator import Coordinator, CoordinatorOptions
from chap_coordinator.storage.sqlite import SqliteStore

ANA, BEN, BOT = "human:ana", "human:ben", "agent:bot"
PROFILES = ["core", "review", "whisper", "deliberation", "handoff", "control", "routing"]
COLLECTIONS = ["members", "tasks", "overrides", "whispers", "deliberations", "handoffs"]
COLLECTIONS += ["snapshots", "route_decisions"]
DAY_MS = 86_400_000


class ScenarioRunner:
    def __init__(self, coordinator, workspace="w", delay=0):
        self.coordinator, self.workspace, self.delay = coordinator, workspace, delay
        self.ids = itertools.count()

    def send(self, sender, method, /, **params):
        time.sleep(self.delay)
        params = {"workspace": self.workspace, "from": sender, **params}
        call = {"jsonrpc": "2.0", "id": str(next(self.ids)), "method": method, "params": params}
        return self.coordinator.dispatch(call)

    def __call__(self, *call, **params):
        response = self.send(*call, **params)
        assert "error" not in response, (call, response)
        return response["result"]

    def create_workspace(self):
        self(ANA, "workspace.create", profiles=[f"{name}/1.0" for name in PROFILES])
        self(ANA, "participant.join", type="human", role="admin", display_name="Ana é")
        self(BEN, "participant.join", type="human", role="reviewer")
        self(BOT, "participant.join", type="agent", role="drafter")

    def create_task(self, kind, **params):
        params = {"kind": kind, "input": {"for": kind}, "assignee": BOT, **params}
        return self(BOT, "task.create", **params)["task_id"]

    def open_review(self, kind, to=(ANA,), **params):
        task_id = self.create_task(kind)
        self(BOT, "review.request", task_id=task_id, to=list(to), artefact={"n": 100}, **params)
        return task_id


def run_reviews(runner):
    runner.create_workspace()
    runner(
        ANA, "decide.approve", task_id=runner.open_review("approved"), comment="fine", tags=["ok"]
    )
    runner(ANA, "decide.reject", task_id=runner.open_review("rejected"), comment="no")
    diff = [{"op": "replace", "path": "/n", "value": 50}]
    runner(
        ANA, "decide.override", task_id=runner.open_review("edited"), diff=diff, rationale="capped"
    )
    runner(ANA, "abstain.declare", task_id=runner.open_review("abstained"), reason="conflict")
    runner.send(BEN, "decide.approve", task_id=runner.open_review("open"))
    runner(
        ANA, "decide.approve", task_id=runner.open_review("half", to=[ANA, BEN], rule="quorum:2")
    )
    required_task_id = runner.create_task("required", review_required=True, idempotency_key="once")
    runner(BOT, "task.complete", task_id=required_task_id, output={"n": 100})


def run_every_profile(runner):
    run_reviews(runner)
    task_id = runner.create_task("busy", routing_hints={"criticality": "high"})
    question = {"task_id": task_id, "to": [ANA], "question": "Go?", "default_if_lapsed": "no"}
    whisper_id = runner(BOT, "whisper.ask", **question, deadline_ms=DAY_MS)["whisper_id"]
    runner(ANA, "whisper.answer", whisper_id=whisper_id, answer_text="yes")
    runner(BOT, "whisper.ask", **question, deadline_ms=DAY_MS * 36_500, whisper_id="pending")

    deliberation = runner(
        ANA, "deliberate.open", to=[ANA, BEN], rule="all_approve", question="Ship?"
    )
    runner(BEN, "deliberate.comment", deliberation_id=deliberation["deliberation_id"], comment="hm")
    runner(ANA, "deliberate.vote", deliberation_id=deliberation["deliberation_id"], vote="yea")

    runner(BOT, "review.depth", task_id=task_id)
    handoff_params = {
        "to": BEN,
        "tasks": [{"task_id": task_id, "title": "Busy"}],
        "summary": "Yours",
    }
    runner(
        BEN,
        "handoff.accept",
        handoff_id=runner(BOT, "handoff.propose", **handoff_params)["handoff_id"],
    )
    runner(BOT, "task.route", task_id=runner.create_task("routed"), candidates=[BEN])

    successor = {"kind": "successor", "input": {}, "assignee": BEN}
    runner(
        BOT, "escalate.raise", original_task_id=runner.create_task("escalated"), new_task=successor
    )
    runner(ANA, "control.pause", scope="task", task_id=runner.create_task("paused"), reason="wait")
    runner(ANA, "control.cancel", task_id=runner.create_task("cancelled"), reason="moot")
    runner(ANA, "control.snapshot", label="end")

    old_key, new_key = ({"kty": "OKP", "crv": "Ed25519", "kid": kid, "x": kid * 43} for kid in "AQ")
    runner("service:keyed", "participant.join", type="service", jwks={"keys": [old_key]})
    runner("service:keyed", "participant.rotate_key", old_kid="A", new_jwk=new_key)


def run_reference_only_calls(runner):
    """Calls that the reference accepts and our rules reject."""
    runner.create_workspace()
    runner("human:late", "participant.join", type="human", role="admin")
    runner("human:impostor", "participant.join", type="agent")
    runner(BOT, "decide.approve", task_id=runner.open_review("self-approved", to=[BOT]))
    runner(
        ANA, "decide.approve", task_id=runner.open_review("late", deadline="2001-01-01T00:00:00Z")
    )
    runner(ANA, "decide.approve", task_id=runner.open_review("vague", deadline="tomorrow"))
    diff = [{"op": "replace", "path": "/n", "value": 9000}]
    quorum_task_id = runner.open_review("edited alone", to=[ANA, BEN], rule="quorum:2")
    runner(ANA, "decide.override", task_id=quorum_task_id, diff=diff, rationale="mine")
    taken_task_id = runner.create_task("taken")
    runner(BEN, "review.request", task_id=taken_task_id, to=[BEN], artefact={"n": 1})
    runner(BEN, "decide.approve", task_id=taken_task_id)
    runner(ANA, "control.pause", scope="workspace", reason="stop")
    runner(BOT, "control.resume", scope="workspace")
    runner.open_review("open")
    runner.open_review("own", to=[BOT, ANA])


def run_two_workspaces(runner):
    run_reviews(runner)
    run_reviews(ScenarioRunner(runner.coordinator, "other"))


def describe_state(workspace):
    """Returns the workspace state that both coordinators' views expose."""
    state = {
        name: {key: record.to_dict() for key, record in getattr(workspace, name).items()}
        for name in COLLECTIONS
    }
    return state | {name: getattr(workspace, name) for name in ("profiles", "state", "chain_head")}


def main(directory, scenario, options):
    delay, store = options.pop("delay", 0), SqliteStore(str(directory / "chap.db"))
    runner = ScenarioRunner(Coordinator(CoordinatorOptions(store=store, **options)), delay=delay)
    globals()[f"run_{scenario}"](runner)
    (directory / "dump.json").write_text(json.dumps(runner.send(ANA, "audit.read")))
    workspace = runner.coordinator.workspaces["w"]
    log = [entry.to_dict() for entry in workspace.audit]
    (directory / "state.json").write_text(json.dumps(describe_state(workspace) | {"audit": log}))
    store.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], json.loads(sys.argv[3]))
