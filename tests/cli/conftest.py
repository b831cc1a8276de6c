import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from chap_coordinator import Coordinator
from chap_coordinator.storage.sqlite import SqliteStore
from conformance.wire import WORKSPACE, build_request, call_expecting_result
from support import run_chap

AGENT, HUMAN = "agent:payer", "human:ana"


@dataclass
class CliLog:
    """Nine entries: two joins, an edited task with a refused call at seq 4, and a rejected task."""

    db: Path
    coordinator: Coordinator
    task_ids: list

    @property
    def target_args(self):
        return "--db", self.db, "--workspace", WORKSPACE

    @property
    def chain_head(self):
        return call_expecting_result(self.coordinator, HUMAN, "audit.verify_chain")["chain_head"]

    @property
    def entries(self):
        return call_expecting_result(self.coordinator, HUMAN, "audit.read")["entries"]

    def export(self):
        return run_chap("export", *self.target_args).stdout

    def export_lines(self):
        return [json.loads(line) for line in self.export().split("\n")[:-1]]


@pytest.fixture
def cli_log(tmp_path):
    db = tmp_path / "chap.db"
    coordinator = Coordinator(store=SqliteStore(db), record_refusals=True)

    def open_review():
        task_params = {"kind": "transfer", "assignee": AGENT, "input": {}, "review_required": True}
        task_id = call_expecting_result(coordinator, AGENT, "task.create", **task_params)["task_id"]
        output = {"amount": 49.99, "fee": 1e-7, "limit": 2**53 - 1, "to": "Zoë\u2028😀\x7f"}
        call_expecting_result(coordinator, AGENT, "task.complete", task_id=task_id, output=output)
        return task_id

    call_expecting_result(coordinator, AGENT, "participant.join", type="agent")
    call_expecting_result(coordinator, HUMAN, "participant.join", type="human")
    edited_id = open_review()
    assert "error" in coordinator.dispatch(
        build_request(AGENT, "decide.approve", task_id=edited_id)
    )
    diff = [{"op": "replace", "path": "/amount", "value": 19.95}]
    call_expecting_result(
        coordinator, HUMAN, "decide.override", task_id=edited_id, diff=diff, rationale="typo"
    )
    rejected_id = open_review()
    comment = "no\n    9  forged line \x1b[2J\u202e"
    call_expecting_result(coordinator, HUMAN, "decide.reject", task_id=rejected_id, comment=comment)
    return CliLog(db, coordinator, [edited_id, rejected_id])
