"""The records that a workspace holds. Times are RFC 3339 text."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from .record import Record

JsonObject = dict[str, Any]
Mode = Literal["shadow", "trial", "production"]
ParticipantType = Literal["human", "agent", "service", "group", "workspace"]
TaskState = Literal[
    "created",
    "in_progress",
    "review_requested",
    "completed",
    "declined",
    "abstained",
    "escalated",
    "paused",
    "cancelled",
    "superseded",
]
_NestedTypes = dict[str, type[Record]]


@dataclass(frozen=True)
class AuditEntry(Record):
    """An accepted call is under `envelope`. A refused one is under `request`, with `outcome`."""

    seq: int
    arrived: str
    envelope: JsonObject | None = None
    prev_hash: str | None = None
    request: JsonObject | None = None
    outcome: JsonObject | None = None
    assigned: JsonObject | None = None
    """Values that the coordinator generated for the call, such as a new task's id."""


@dataclass(frozen=True)
class KeyRecord(Record):
    jwk: JsonObject
    kid: str
    valid_from: str
    valid_until: str | None = None
    revoked_at: str | None = None
    revoked_reason: str | None = None


@dataclass(frozen=True)
class Member(Record):
    _nested_types: ClassVar[_NestedTypes] = {"keys": KeyRecord}

    uri: str
    type: ParticipantType
    role: str
    joined: str
    display_name: str | None = None
    capabilities: JsonObject | None = None
    scopes: list[str] | None = None
    keys: list[KeyRecord] = field(default_factory=list)
    paused: bool = False
    oidc_sub: str | None = None
    oidc_auth_time: int | None = None
    oidc_acr: str | None = None
    vc_holder: str | None = None

    def to_dict(self) -> JsonObject:
        """Return the member as `workspace.describe` does."""
        member = _omit_keys(super().to_dict(), "oidc_auth_time", "oidc_acr")
        if keys := member.pop("keys", None):
            valid_keys = [
                key["jwk"] for key in keys if not key.keys() & {"valid_until", "revoked_at"}
            ]
            member.update(jwks={"keys": valid_keys}, key_history=keys)
        return member


@dataclass(frozen=True)
class TaskHistoryEntry(Record):
    ts: str
    from_: str
    state: str
    note: str | None = None


@dataclass(frozen=True)
class ReviewState(Record):
    requested_at: str
    requested_to: list[str]
    rule: str
    decisions: list[JsonObject]
    deadline: str | None = None
    lapsed_at: str | None = None
    acknowledgements: list[JsonObject] = field(default_factory=list)


@dataclass(frozen=True)
class Task(Record):
    _nested_types: ClassVar[_NestedTypes] = {"history": TaskHistoryEntry, "review": ReviewState}

    id: str
    kind: str
    state: TaskState
    assignee: str
    delegator: str
    input: Any
    created_at: str
    updated_at: str
    mode: Mode
    history: list[TaskHistoryEntry]
    deadline: str | None = None
    routing_hints: JsonObject | None = None
    review: ReviewState | None = None
    review_required: bool | None = None
    pending_artefact: Any = None
    """The artefact under review."""
    output: Any = None
    confidence: float | str | None = None
    supersedes: str | None = None
    superseded_by: str | None = None
    paused_from: TaskState | None = None

    @property
    def paused(self) -> bool:
        return self.state == "paused"

    def to_dict(self) -> JsonObject:
        return _omit_keys(super().to_dict(), "pending_artefact")


@dataclass(frozen=True)
class OverrideArtefact(Record):
    id: str
    task_id: str
    reviewer: str
    based_on_artefact: Any
    diff: list[JsonObject]
    result: Any
    rationale: str
    tags: list[str]
    policy_refs: list[str]
    ts: str
    logical_id: str | None = None
    instance_id: str | None = None
    intent_preserved: bool | None = None

    def to_dict(self) -> JsonObject:
        return {**super().to_dict(), "kind": "override"}


@dataclass(frozen=True)
class RouteDecisionArtefact(Record):
    id: str
    decision_type: Literal["task.route", "review.depth", "escalate.auto"]
    outcome: Any
    produced_by: str
    produced_at: str
    task: str
    hints_observed: JsonObject
    rationale: str
    policy_id: str | None = None
    extra: JsonObject = field(default_factory=dict)

    def to_dict(self) -> JsonObject:
        content = super().to_dict()
        header = {name: content.pop(name) for name in ("id", "produced_by", "produced_at", "task")}
        content.update(content.pop("extra", {}))
        return {**header, "kind": "route_decision", "content": content}


@dataclass(frozen=True)
class SnapshotArtefact(Record):
    id: str
    produced_by: str
    produced_at: str
    content_hash: str
    content: JsonObject
    kind: Literal["snapshot"] = "snapshot"

    def to_dict(self) -> JsonObject:
        return {**super().to_dict(), "kind": self.kind}


@dataclass(frozen=True)
class WhisperPrompt(Record):
    id: str
    task_id: str
    asker: str
    askee: list[str]
    question: str
    asked_at: str
    deadline_ms: int
    default_if_lapsed: Any
    urgency: str
    state: Literal["pending", "answered", "lapsed"]
    options: list[JsonObject] | None = None
    answered_at: str | None = None
    answered_by: str | None = None
    answer_option: Any = None
    answer_text: Any = None
    comment: str | None = None
    default_applied: Any = None


@dataclass(frozen=True)
class Deliberation(Record):
    id: str
    opener: str
    participants: list[str]
    rule: str
    state: Literal["open", "closed", "lapsed"]
    comments: list[JsonObject]
    votes: list[JsonObject]
    opened_at: str
    task_id: str | None = None
    question: str | None = None
    weights: dict[str, float] | None = None
    veto: dict[str, bool] | None = None
    deadline: str | None = None
    outcome: JsonObject | None = None


@dataclass(frozen=True)
class HandoffTask(Record):
    task_id: str
    title: str | None = None
    status_summary: str | None = None
    next_action: str | None = None
    blockers: list[Any] = field(default_factory=list)


@dataclass(frozen=True)
class Handoff(Record):
    _nested_types: ClassVar[_NestedTypes] = {"tasks": HandoffTask}

    id: str
    proposer: str
    recipient: str
    proposed_at: str
    tasks: list[HandoffTask]
    state: Literal["proposed", "accepted", "declined"]
    summary: str | None = None
    context_links: list[Any] = field(default_factory=list)
    resolved_at: str | None = None
    accepted_by: str | None = None
    accepted_task_ids: list[str] = field(default_factory=list)
    accept_comment: str | None = None
    decline_reason: str | None = None
    decline_suggested_target: str | None = None


def _omit_keys(values: JsonObject, *names: str) -> JsonObject:
    return {name: value for name, value in values.items() if name not in names}
