"""Derives from a log alone what humans approved, independently of the coordinator.

It checks only the weakest guarantees of the rules, so it does not depend on the order of checks.
"""

import fnmatch
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from datetime import datetime

from conformance.histories import ADMIN, LARGE_AMOUNT


def parse_timestamp(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00")).timestamp()


@dataclass
class TaskModel:
    root_task_id: str
    kind: str
    assignee: str
    is_required: bool
    expires_in: float = math.inf
    authors: set = field(default_factory=set)
    # The assignee when the current round opened.
    assignee_at_opening: str | None = None
    artefact: object = None
    deadline: float = math.inf
    # The non-authors who approved the current artefact before the deadline.
    approvers: set = field(default_factory=set)
    # The policy rule that the artefact matched.
    rule: dict | None = None
    humans_at_opening: set = field(default_factory=set)
    # The group's members when the rule matched. A member who leaves drops out of the group.
    treasury: set = field(default_factory=set)
    is_void: bool = False

    def get_excluded_approvers(self):
        return self.authors | {self.assignee_at_opening}


class ApprovalModel:
    def __init__(self, entries):
        self.tasks, self.handoffs, self.humans, self.policy = {}, {}, set(), {"rules": []}
        self.claims, self.method_counts, self.treasury = {}, Counter(), set()
        for entry in entries:
            if call := entry.get("envelope"):
                self.now, self.assigned = (
                    parse_timestamp(entry["arrived"]),
                    entry.get("assigned", {}),
                )
                self.method_counts[call["method"]] += 1
                self.apply(call["method"], call["params"], call["params"]["from"])

    def apply(self, method, params, sender):
        task = self.tasks.get(params.get("task_id", params.get("original_task_id")))
        match method:
            case "workspace.create":
                self.review_rule = params["review_rule"]
                self.is_trial = "modes/1.0" in params["profiles"]
            case "workspace.set_policy":
                self.policy = params["policy"]
                self.treasury = set(self.policy.get("groups", {}).get("treasury", []))
            case "participant.join" if sender.startswith("human:"):
                self.humans.add(sender)
            case "participant.leave":
                self.humans.discard(sender)
                self.treasury.discard(sender)
            case "task.create":
                key = self.assigned["task_id"]
                is_required = self.is_trial or "review_required" in params or "reviewers" in params
                expires_in = params.get("expires_in", math.inf)
                self.tasks[key] = TaskModel(
                    key, params["kind"], params["assignee"], is_required, expires_in
                )
            case "escalate.raise" | "control.supersede":
                self.create_successor(
                    task, sender, params.get("new_task") or params["successor_task"]
                )
            case "task.complete":
                task.authors.add(sender)
                self.open_round(task, params["output"])
            case "review.request" if not task.is_required and not self.is_open(task, params):
                self.open_round(task, params["artefact"])
            case "review.request" if sender == ADMIN and "deadline" in params:
                task.deadline = max(task.deadline, parse_timestamp(params["deadline"]))
            case "decide.override":
                task.artefact, task.approvers = {"amount": params["diff"][0]["value"]}, set()
                task.humans_at_opening &= self.humans
                self.match_policy(task)
                self.approve(task, sender)
            case "decide.approve":
                self.approve(task, sender)
            case "decide.reject":
                task.approvers = set()
            case "abstain.declare":
                task.approvers.discard(sender)
            case "decide.revoke" | "task.withdraw":
                task.is_void = True
            case "handoff.propose":
                self.handoffs[self.assigned["handoff_id"]] = sender, params["tasks"][0]["task_id"]
            case "handoff.accept":
                proposer, key = self.handoffs[params["handoff_id"]]
                self.reassign(self.tasks[key], proposer, sender)
            case "task.route":
                self.reassign(task, sender, params["candidates"][0])
            case "task.claim":
                assert task.root_task_id not in self.claims, "a task lineage was claimed twice"
                assert sender == task.assignee
                without_own_approval = replace(task, approvers=task.approvers - {sender})
                assert self.is_approved(without_own_approval) and not task.is_void, task
                self.claims[task.root_task_id] = task.artefact

    @staticmethod
    def is_open(task, params):
        """Whether a request may only be adding reviewers, which keeps earlier approvals."""
        return task.humans_at_opening and task.artefact == params["artefact"] and not task.is_void

    def create_successor(self, old, sender, requested):
        is_required = old.is_required or "reviewers" in requested
        new = TaskModel(
            old.root_task_id, requested["kind"], requested["assignee"], is_required, old.expires_in
        )
        new.authors = old.authors | ({sender} & {old.assignee})
        if "reviewers" in requested and old.humans_at_opening and new.assignee == old.assignee:
            self.open_round(new, old.artefact)
        self.tasks[self.assigned["new_task_id"]] = new

    @staticmethod
    def reassign(task, sender, assignee):
        if sender == task.assignee != assignee:
            task.authors.add(sender)
        task.assignee = assignee

    def open_round(self, task, artefact):
        task.artefact, task.approvers, task.is_void = artefact, set(), False
        task.humans_at_opening = (
            task.humans_at_opening & self.humans if task.humans_at_opening else set(self.humans)
        )
        self.match_policy(task)
        task.assignee_at_opening = task.assignee
        expires_in = min(task.expires_in, (task.rule or {}).get("expires_in", math.inf))
        task.deadline = self.now + expires_in if task.is_required else math.inf

    def match_policy(self, task):
        for rule in self.policy["rules"]:
            is_large = task.artefact["amount"] > LARGE_AMOUNT
            if fnmatch.fnmatchcase(task.kind, rule["kind"]) and (is_large or "when" not in rule):
                task.rule, task.is_required, task.treasury = rule, True, set(self.treasury)
                return

    def approve(self, task, sender):
        if (
            sender in self.humans
            and sender not in task.get_excluded_approvers()
            and self.now < task.deadline
        ):
            task.approvers.add(sender)

    def is_approved(self, task):
        rule = (task.rule or {}).get("rule", self.review_rule)
        if rule == "all_approve":
            has_named_reviewers = "reviewers" in (task.rule or {})
            reviewers = task.treasury if has_named_reviewers else task.humans_at_opening
            return (
                bool(task.approvers) and reviewers - task.get_excluded_approvers() <= task.approvers
            )
        return len(task.approvers) >= (2 if rule == "quorum:2" else 1)
