"""A workspace with an admin, three reviewers and two agents. In memory if `path` is None."""

import functools

from chap_coordinator import Coordinator, Gate
from chap_coordinator.storage.sqlite import SqliteStore

WORKSPACE = "wsp_embedded"
ADMIN, PAYER, HELPER = "service:admin", "agent:payer", "agent:helper"
ANA, BEN, CY = "human:ana", "human:ben", "human:cy"
PROFILES = ["core/1.0", "review/1.0", "control/1.0", "handoff/1.0", "routing/1.0"]
PAYMENT = {"amount": 500, "to": "acct-9"}


class EmbeddedWorkspace:
    def __init__(self, path, policy=None, **settings):
        self.path = path
        self.coordinator = Coordinator(store=path and SqliteStore(str(path)))
        self.coordinator.api.workspace.create(workspace=WORKSPACE, profiles=PROFILES, **settings)
        self.call(ADMIN, "participant.join", type="service", role="admin")
        for uri in (ANA, BEN, CY, PAYER, HELPER):
            self.call(uri, "participant.join", type=uri.split(":")[0])
        if policy is not None:
            self.set_policy(policy)
        self.gate = Gate(self.coordinator, workspace=WORKSPACE, agent=PAYER)

    def call(self, sender, method, /, **params):
        attribute_path = method.replace(".raise", ".raise_").split(".")
        api_method = functools.reduce(getattr, attribute_path, self.coordinator.api)
        return api_method({"workspace": WORKSPACE, "from": sender, **params})

    def set_policy(self, policy):
        return self.call(ADMIN, "workspace.set_policy", policy=policy)

    def request(self, artefact=PAYMENT, kind="transfer", **options):
        return self.gate.request(artefact, kind=kind, **options)

    def approve(self, task_id, *reviewers):
        for reviewer in reviewers or [ANA]:
            self.call(reviewer, "decide.approve", task_id=task_id)

    def reject(self, task_id, reason, reviewer=ANA, **params):
        self.call(reviewer, "decide.reject", task_id=task_id, comment=reason, **params)

    def edit(self, task_id, path, value, reviewer=ANA):
        diff = [{"op": "add", "path": path, "value": value}]
        return self.call(
            reviewer, "decide.override", task_id=task_id, diff=diff, rationale="capped"
        )

    def describe(self, task_id):
        return self.call(ADMIN, "task.describe", task_id=task_id)

    def list_open_tasks(self):
        return self.call(ADMIN, "task.list", open=True, limit=500)["tasks"]

    def list_entries(self, method=None):
        entries = self.call(ADMIN, "audit.read")["entries"]
        return [entry for entry in entries if method in (None, entry["envelope"]["method"])]
