import itertools

import pytest
from chap_coordinator import Coordinator

PROFILES = ["core", "review", "whisper", "deliberation", "handoff", "control", "routing"]


class WorkspaceDriver:
    """Sends calls to workspace `w`, which has every profile and `human:root` as its admin."""

    def __init__(self, members=("human:ana", "human:ben", "agent:bot"), **options):
        profiles = [f"{name}/1.0" for name in (*PROFILES, "audit-scitt")]
        self.coordinator = Coordinator(default_profiles=profiles, **options)
        self.request_ids = itertools.count()
        self.call("human:root", "workspace.create")
        if members:
            self.call("human:root", "participant.join", type="human", role="admin")
        for uri in members:
            self.call(uri, "participant.join", type=uri.split(":")[0])

    @property
    def view(self):
        return self.coordinator.workspaces["w"]

    def build_envelope(self, sender, method, /, **params):
        params = {"workspace": "w", "from": sender, **params}
        return {"jsonrpc": "2.0", "id": next(self.request_ids), "method": method, "params": params}

    def call(self, *arguments, **params):
        response = self.coordinator.dispatch(self.build_envelope(*arguments, **params))
        assert "error" not in response, response
        return response["result"]

    def call_expecting_error(self, *arguments, **params):
        """Returns the call's error, and asserts that no entry was appended."""
        entry_count = len(self.view.audit)
        response = self.coordinator.dispatch(self.build_envelope(*arguments, **params))
        assert "error" in response, response
        assert len(self.view.audit) == entry_count
        return response["error"]

    def create_task(self, **params):
        params = {"kind": "pay", "input": {"amount": 5}, "assignee": "agent:bot", **params}
        return self.call("agent:bot", "task.create", **params)["task_id"]

    def open_review(self):
        task_id = self.create_task()
        self.call(
            "agent:bot", "review.request", task_id=task_id, artefact={"n": 1}, to=["human:ana"]
        )
        return task_id


@pytest.fixture
def create_driver():
    return WorkspaceDriver


@pytest.fixture
def driver():
    return WorkspaceDriver()
