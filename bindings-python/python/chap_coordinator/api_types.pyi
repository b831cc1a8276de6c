# Generated from `chap schema` by tools/generate.py. Do not edit.
# A stub with no module: import it only under TYPE_CHECKING.

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, overload

from typing_extensions import NotRequired

Acceptance: TypeAlias = Literal["accepted"] | Literal["refused"]

class Acknowledged(TypedDict):
    acknowledged: bool
    requested_at: str

class Acknowledgement(TypedDict):
    reviewer: str
    ts: str

class AgentSession(TypedDict):
    blocked_count: int
    cwd: NotRequired[str | None]
    ended: bool
    host_id: str
    last_event_at: str
    requested_count: int
    seq: int
    session_id: str
    started_at: str
    tool_count: int

class Anchor(TypedDict):
    at: str
    by: str
    checkpoint: str
    size: int
    timestamp: NotRequired[str | None]

class Answered(TypedDict):
    answered: bool
    task_id: str
    whisper_id: str

class Appended(TypedDict):
    sequence: int

class ApprovalRevoked(TypedDict):
    revoked: bool

class Asked(TypedDict):
    deadline_ms: int
    whisper_id: str

AuditFilter = TypedDict(
    "AuditFilter",
    {
        "from": NotRequired[str | None],
        "method": NotRequired[str | None],
        "outcome": NotRequired[Acceptance | None],
        "task_id": NotRequired[str | None],
    },
)

class AuditPage(TypedDict):
    entries: list[Entry]
    next_seq: int
    truncated: NotRequired[bool | None]

class Ballot(TypedDict):
    comment: NotRequired[str | None]
    ts: str
    veto_invoked: bool
    vote: Vote
    voter: str
    weight: NotRequired[Any]

class Braked(TypedDict):
    in_flight_policy: NotRequired[str | None]
    participant_uri: NotRequired[str | None]
    paused: NotRequired[bool | None]
    scope: str
    state: NotRequired[str | None]
    task_id: NotRequired[str | None]
    workspace: NotRequired[str | None]

class Bundle(TypedDict):
    anchors: list[Anchor]
    chap_proof: int
    checkpoint: str
    earlier: list[Extended]
    entries: list[Included]
    task_id: NotRequired[str | None]
    workspace: str

class CeilingSet(TypedDict):
    mode_ceiling: Mode
    reason: Any

class ChainReport(TypedDict):
    chain_head: str
    checked_from_seq: Any
    entries_checked: int
    entries_total: int
    entries_unchecked: int
    ok: bool
    reason: NotRequired[str | None]
    status: str

class Claim(TypedDict):
    artefact_digest: str
    claimed_at: str
    claimed_by: str
    contradicted: NotRequired[bool]
    late_settlement: NotRequired[Settlement | None]
    line: str
    seq: int
    settlement: NotRequired[Settlement | None]
    task_id: str

class Claimed(TypedDict):
    artefact: Any
    artefact_digest: str
    task_id: str

Comment = TypedDict("Comment", {"from": str, "text": str, "ts": str})

class CommentAdded(TypedDict):
    accepted: bool

class Credential(TypedDict):
    id: str
    kind: TokenKind
    opened_by: NotRequired[str | None]

class Decision(TypedDict):
    abstain_category: NotRequired[str | None]
    comment: NotRequired[str | None]
    credential: NotRequired[Credential | None]
    kind: DecisionKind
    override_artefact_id: NotRequired[str | None]
    reviewer: str
    tags: NotRequired[list[str]]
    ts: str

DecisionKind: TypeAlias = (
    Literal["approve"]
    | Literal["override"]
    | Literal["reject"]
    | Literal["abstain"]
    | Literal["revoke"]
)

class Deliberation(TypedDict):
    comments: list[Comment]
    deadline: NotRequired[str | None]
    id: str
    opened_at: str
    opener: str
    outcome: NotRequired[Any]
    participants: list[str]
    question: NotRequired[str | None]
    rule: str
    seq: int
    state: DeliberationState
    task_id: NotRequired[str | None]
    veto: NotRequired[dict[str, bool] | None]
    votes: list[Ballot]
    weights: NotRequired[dict[str, float] | None]

class DeliberationOpened(TypedDict):
    deliberation_id: str
    state: DeliberationState

DeliberationState: TypeAlias = Literal["open"] | Literal["closed"] | Literal["lapsed"]

class Denial(TypedDict):
    code: str
    details: Any
    invariant_id: NotRequired[str | None]
    message: str
    retryable: bool

class DepthChosen(TypedDict):
    decision_artefact: str
    depth: str
    rationale: Any
    sampling_probability: NotRequired[Any]

class Edited(TypedDict):
    applied: Any
    override_artefact_id: str
    state: TaskState

class Entry(TypedDict):
    arrived: str
    assigned: NotRequired[Any]
    envelope: NotRequired[Any]
    outcome: NotRequired[Refused | None]
    prev_hash: NotRequired[str | None]
    request: NotRequired[Any]
    seq: int

class Escalated(TypedDict):
    escalated_from: str
    new_task_id: str

class EscalationAdvice(TypedDict):
    escalate: NotRequired[bool]
    to: NotRequired[str | None]
    triggered_rule: NotRequired[Any]

class EventPage(TypedDict):
    events: list[Any]
    next_cursor: NotRequired[int | None]

class Evicted(TypedDict):
    evicted: bool
    uri: str

class EvidenceDescription(TypedDict):
    executions: int
    invocation: NotRequired[Invocation | None]
    session: NotRequired[AgentSession | None]

class EvidenceEvent(TypedDict):
    action_digest: NotRequired[str | None]
    capability_id: str
    capability_version: NotRequired[str | None]
    correlation: Any
    denial: NotRequired[Denial | None]
    error: NotRequired[Any]
    event_id: str
    event_type: str
    execution_id: NotRequired[str | None]
    host_id: str
    invocation_id: str
    outcome: NotRequired[EvidenceOutcome | None]
    payload: Any
    subject: NotRequired[Any]
    timestamp: str

EvidenceOutcome: TypeAlias = (
    Literal["success"]
    | Literal["failure"]
    | Literal["denied"]
    | Literal["skipped"]
    | Literal["indeterminate"]
)

class ExportPage(TypedDict):
    lines: str
    rest: NotRequired[Unexported | None]

class Extended(TypedDict):
    proof: list[str]
    root: str
    size: int

class Handoff(TypedDict):
    accept_comment: NotRequired[str | None]
    accepted_by: NotRequired[str | None]
    accepted_task_ids: list[str]
    context_links: list[Any]
    decline_reason: NotRequired[str | None]
    decline_suggested_target: NotRequired[str | None]
    id: str
    names_defined_group: NotRequired[bool]
    proposed_at: str
    proposer: str
    recipient: str
    resolved_at: NotRequired[str | None]
    seq: int
    state: HandoffState
    summary: NotRequired[str | None]
    tasks: list[HandoffTask]

class HandoffAccepted(TypedDict):
    accepted: bool
    assignee: str
    task_ids: list[str]

class HandoffDeclined(TypedDict):
    recorded: bool
    state: HandoffState

class HandoffProposed(TypedDict):
    handoff_id: str
    state: HandoffState
    task_ids: list[str]

HandoffState: TypeAlias = Literal["proposed"] | Literal["accepted"] | Literal["declined"]

class HandoffTask(TypedDict):
    blockers: NotRequired[list[Any] | None]
    next_action: NotRequired[str | None]
    status_summary: NotRequired[str | None]
    task_id: str
    title: NotRequired[str | None]

HistoryStep = TypedDict(
    "HistoryStep", {"from": str, "note": NotRequired[str | None], "state": TaskState, "ts": str}
)

class Included(TypedDict):
    entry: Entry
    proof: list[str]

class Invited(TypedDict):
    invited: bool
    registered: NotRequired[list[str] | None]
    uri: str

class Invocation(TypedDict):
    action_digest: NotRequired[str | None]
    id: str
    result: NotRequired[Any]
    sender: NotRequired[str | None]

JoinPolicy: TypeAlias = Literal["open"] | Literal["invite"]
Joined = TypedDict("Joined", {"as": str, "joined": bool})

class Jwks(TypedDict):
    keys: NotRequired[list[dict[str, Any]]]

class KeyAdded(TypedDict):
    kid: str

class KeyRecord(TypedDict):
    jwk: dict[str, Any]
    kid: str
    revoked_at: NotRequired[str | None]
    revoked_reason: NotRequired[str | None]
    valid_from: str
    valid_until: NotRequired[str | None]

class KeyReleased(TypedDict):
    released: bool

class KeyRevoked(TypedDict):
    kid: str
    reason: str
    revoked: bool
    revoked_at: str

class Left(TypedDict):
    left: bool

class MemberDescription(TypedDict):
    capabilities: NotRequired[dict[str, Any] | None]
    display_name: NotRequired[str | None]
    joined: str
    jwks: NotRequired[Jwks | None]
    key_history: NotRequired[list[KeyRecord] | None]
    oidc_sub: NotRequired[str | None]
    paused: NotRequired[bool | None]
    role: str
    scopes: NotRequired[list[str] | None]
    type: ParticipantType
    uri: str
    vc_holder: NotRequired[str | None]

Mode: TypeAlias = Literal["shadow"] | Literal["trial"] | Literal["production"]

class NewState(TypedDict):
    state: TaskState

class Noted(TypedDict):
    seq: int

ParticipantType: TypeAlias = (
    Literal["human"]
    | Literal["agent"]
    | Literal["service"]
    | Literal["group"]
    | Literal["workspace"]
)

class PendingWork(TypedDict):
    addressed_ids: list[str]
    deliberations: list[Deliberation]
    handoffs: list[Handoff]
    unsettled_claims: list[Claim]
    whispers: list[Whisper]

class Policy(TypedDict):
    claim_within: NotRequired[float | None]
    groups: NotRequired[dict[str, list[str]]]
    max_open_reviews: NotRequired[int | None]
    rules: NotRequired[list[PolicyRule]]

class PolicyInForce(TypedDict):
    non_members: NotRequired[list[str] | None]
    policy: Policy

class PolicyRule(TypedDict):
    claim_within: NotRequired[float | None]
    expires_in: NotRequired[float | None]
    kind: NotRequired[str | None]
    reviewers: NotRequired[list[str] | None]
    rule: NotRequired[str | None]
    when: NotRequired[str | None]

class Profiles(TypedDict):
    profiles: list[str]

class Receipt(TypedDict):
    receipt: Any
    seq: int

class ReceiptVerified(TypedDict):
    verified: bool

class Refused(TypedDict):
    code: int
    status: str

class Requirement(TypedDict):
    approvers: list[str]
    reviewers: list[str]
    rule: str
    set: NotRequired[ReviewerSetReference | None]

class Restored(TypedDict):
    seq: int

class Review(TypedDict):
    acknowledgements: NotRequired[list[Acknowledgement]]
    added: NotRequired[list[str]]
    approved_at: NotRequired[str | None]
    approvers: NotRequired[list[str]]
    authors: NotRequired[list[str]]
    caution: NotRequired[str | None]
    claim_by: NotRequired[str | None]
    claim_within: NotRequired[float | None]
    deadline: NotRequired[str | None]
    decisions: list[Decision]
    edited_earlier: NotRequired[bool]
    excluded: NotRequired[list[str]]
    lapsed_at: NotRequired[str | None]
    needs_reassignment: NotRequired[bool]
    policy_rule: NotRequired[int | None]
    reassigned: NotRequired[bool]
    reopened_seq: NotRequired[int | None]
    requested_at: str
    requested_to: list[str]
    requirements: NotRequired[list[Requirement]]
    rule: str
    unknown_conditions: NotRequired[list[UnknownCondition]]

class ReviewOpen(TypedDict):
    amended: NotRequired[bool | None]
    requested_to: NotRequired[list[str] | None]
    review_id: str
    state: TaskState

ReviewOutcome: TypeAlias = (
    Literal["pending"]
    | Literal["approved"]
    | Literal["rejected"]
    | Literal["revise"]
    | Literal["abstained"]
    | Literal["expired"]
    | Literal["withdrawn"]
)

class ReviewReassigned(TypedDict):
    requested_to: list[str]

class ReviewerSetReference(TypedDict):
    id: NotRequired[str | None]
    seq: int

class RolledBack(TypedDict):
    audit_seq: int
    reason: NotRequired[str | None]
    restored: list[str]
    rolled_back_to: str

class Rotated(TypedDict):
    new_kid: str
    old_kid: str
    rotated: bool
    valid_from: str

class Routed(TypedDict):
    decision_artefact: str
    rationale: dict[str, Any]
    selected: str

Scope: TypeAlias = Literal["task"] | Literal["participant"] | Literal["workspace"]

class SeqRange(TypedDict):
    from_seq: NotRequired[int | None]
    to_seq: NotRequired[int | None]

class SessionPage(TypedDict):
    sessions: list[AgentSession]

class Settlement(TypedDict):
    at: str
    by: str
    error: NotRequired[Any]
    note: NotRequired[str | None]
    result: NotRequired[Any]
    succeeded: bool

SignaturePolicy: TypeAlias = Literal["all"] | Literal["humans"]

class SignedHead(TypedDict):
    anchors: list[Anchor]
    chain_head: str
    checkpoint: str
    root: str
    size: int
    verifier_key: str

class SnapshotArtefact(TypedDict):
    content: Any
    content_hash: str
    id: str
    kind: str
    produced_at: str
    produced_by: str

class SnapshotTaken(TypedDict):
    artefact: SnapshotArtefact
    audit_seq: int
    snapshot_artefact_id: str

class Standing(TypedDict):
    artefact: NotRequired[Any]
    artefact_digest: NotRequired[str | None]
    claim: NotRequired[Claim | None]
    decided_by: list[str]
    edited: bool
    outcome: ReviewOutcome
    reason: NotRequired[str | None]
    state: TaskState
    task_id: str

class Submission(TypedDict):
    note: NotRequired[str | None]
    receipts: NotRequired[list[Receipt] | None]
    statements: NotRequired[list[Any] | None]

class Submitted(TypedDict):
    review_id: NotRequired[str | None]
    state: TaskState

class Successor(TypedDict):
    assignee: NotRequired[str | None]
    input: NotRequired[Any]
    kind: NotRequired[str | None]
    mode: NotRequired[Mode | None]
    review_required: NotRequired[bool | None]
    reviewers: NotRequired[str | list[str] | None]

class Superseded(TypedDict):
    new_task_id: str
    reason: Any
    superseded_task_id: str

class Tally(TypedDict):
    nay: float
    yea: float

class TaskCreated(TypedDict):
    state: TaskState
    task_id: str

class TaskDescription(TypedDict):
    approvals_needed: NotRequired[int | None]
    artefact_digest: NotRequired[str | None]
    assignee: str
    claim: NotRequired[Claim | None]
    completer: NotRequired[str | None]
    confidence: NotRequired[Any]
    created_at: str
    deadline: NotRequired[str | None]
    delegator: str
    editable: NotRequired[str | None]
    expires_in: NotRequired[float | None]
    history: list[HistoryStep]
    id: str
    input: Any
    kind: str
    least_approvals: NotRequired[int | None]
    mode: Mode
    narrows_policy: NotRequired[bool]
    origin: NotRequired[str | None]
    outcome: ReviewOutcome
    output: NotRequired[Any]
    paused_from: NotRequired[TaskState | None]
    pending_artefact: NotRequired[Any]
    prior_authors: NotRequired[list[str]]
    reason: NotRequired[str | None]
    review: NotRequired[Review | None]
    review_required: NotRequired[bool | None]
    reviewers: NotRequired[list[str] | None]
    routing_hints: NotRequired[dict[str, Any] | None]
    schema: NotRequired[Any]
    seq: int
    state: TaskState
    superseded_by: NotRequired[str | None]
    supersedes: NotRequired[str | None]
    updated_at: str

class TaskPage(TypedDict):
    next_cursor: NotRequired[int | None]
    tasks: list[TaskSummary]

TaskState: TypeAlias = (
    Literal["created"]
    | Literal["in_progress"]
    | Literal["review_requested"]
    | Literal["completed"]
    | Literal["declined"]
    | Literal["abstained"]
    | Literal["escalated"]
    | Literal["paused"]
    | Literal["cancelled"]
    | Literal["superseded"]
)

class TaskSummary(TypedDict):
    approvals_needed: NotRequired[int | None]
    artefact: NotRequired[Any]
    assignee: str
    created_at: str
    id: str
    kind: str
    outcome: ReviewOutcome
    review: NotRequired[Review | None]
    state: TaskState
    updated_at: str

TokenKind: TypeAlias = Literal["bearer"] | Literal["link"] | Literal["session"]

class Unexported(TypedDict):
    from_seq: int
    to_seq: int

class UnknownCondition(TypedDict):
    cause: str
    condition: str
    rule: int

Vote: TypeAlias = Literal["yea"] | Literal["nay"] | Literal["abstain"]

class VoteCast(TypedDict):
    recorded: bool

class VoteOutcome(TypedDict):
    outcome: str
    reason: NotRequired[str | None]
    rule: str
    tally: Tally
    vetoes: list[str]

class Whisper(TypedDict):
    answer_option: NotRequired[Any]
    answer_text: NotRequired[Any]
    answered_at: NotRequired[str | None]
    answered_by: NotRequired[str | None]
    asked_at: str
    askee: list[str]
    asker: str
    comment: NotRequired[str | None]
    deadline_ms: int
    default_applied: NotRequired[Any]
    default_if_lapsed: Any
    id: str
    names_defined_group: NotRequired[bool]
    options: NotRequired[list[Any] | None]
    question: str
    seq: int
    state: WhisperState
    task_id: str
    urgency: str

WhisperState: TypeAlias = Literal["pending"] | Literal["answered"] | Literal["lapsed"]

class WorkspaceCreated(TypedDict):
    created: str
    workspace: str

class WorkspaceDescription(TypedDict):
    audit_count: int
    created: str
    evidence_head: NotRequired[str | None]
    id: str
    join_policy: JoinPolicy
    max_envelope_bytes: int
    members: list[MemberDescription]
    mode: Mode
    mode_ceiling: Mode
    override_count: int
    policy: NotRequired[Policy | None]
    profiles: list[str]
    review_rule: str
    routing_policy_uri: NotRequired[str | None]
    signature_policy: SignaturePolicy
    state: str
    step_up_window_sec: int
    task_count: int

class _TaskCalls:
    @overload
    def create(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        assignee: str | None = ...,
        deadline: str | None = ...,
        default_reviewers: str | Sequence[str] | None = ...,
        editable: str | None = ...,
        expires_in: float | None = ...,
        input: Any,
        key: str | None = ...,
        kind: str,
        mode: Mode | None = ...,
        review_required: bool | None = ...,
        reviewers: str | Sequence[str] | None = ...,
        routing_hints: Mapping[str, Any] | None = ...,
        schema: Any = ...,
        to: Any = ...,
    ) -> TaskCreated: ...
    @overload
    def create(self, params: Mapping[str, Any], /, **more: Any) -> TaskCreated: ...
    @overload
    def update(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        progress_note: str | None = ...,
        state: TaskState,
        task_id: str,
    ) -> NewState: ...
    @overload
    def update(self, params: Mapping[str, Any], /, **more: Any) -> NewState: ...
    @overload
    def complete(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        confidence: Any = ...,
        output: Any = ...,
        task_id: str,
    ) -> Submitted: ...
    @overload
    def complete(self, params: Mapping[str, Any], /, **more: Any) -> Submitted: ...
    @overload
    def describe(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        task_id: str,
    ) -> TaskDescription: ...
    @overload
    def describe(self, params: Mapping[str, Any], /, **more: Any) -> TaskDescription: ...
    @overload
    def list(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        assignee: str | None = ...,
        cursor: int | None = ...,
        kind: str | None = ...,
        limit: int | None = ...,
        needs_reassignment: bool | None = ...,
        newest_first: bool | None = ...,
        open: bool | None = ...,
        reviewer: str | None = ...,
        state: TaskState | None = ...,
    ) -> TaskPage: ...
    @overload
    def list(self, params: Mapping[str, Any], /, **more: Any) -> TaskPage: ...
    @overload
    def wait(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        task_id: str,
        timeout: float | None = ...,
    ) -> Standing: ...
    @overload
    def wait(self, params: Mapping[str, Any], /, **more: Any) -> Standing: ...
    @overload
    def claim(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        artefact_digest: str | None = ...,
        task_id: str,
    ) -> Claimed: ...
    @overload
    def claim(self, params: Mapping[str, Any], /, **more: Any) -> Claimed: ...
    @overload
    def settle(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        artefact_digest: str | None = ...,
        error: Any = ...,
        note: str | None = ...,
        result: Any = ...,
        task_id: str,
    ) -> Claim: ...
    @overload
    def settle(self, params: Mapping[str, Any], /, **more: Any) -> Claim: ...
    @overload
    def resolve(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        note: str,
        result: Any = ...,
        succeeded: bool,
        task_id: str,
    ) -> Claim: ...
    @overload
    def resolve(self, params: Mapping[str, Any], /, **more: Any) -> Claim: ...
    @overload
    def withdraw(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        reason: str | None = ...,
        task_id: str,
    ) -> NewState: ...
    @overload
    def withdraw(self, params: Mapping[str, Any], /, **more: Any) -> NewState: ...
    @overload
    def release_key(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        key: str,
        task_id: str,
    ) -> KeyReleased: ...
    @overload
    def release_key(self, params: Mapping[str, Any], /, **more: Any) -> KeyReleased: ...
    @overload
    def route(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        candidates: Sequence[str] | None = ...,
        task_id: str,
    ) -> Routed: ...
    @overload
    def route(self, params: Mapping[str, Any], /, **more: Any) -> Routed: ...

class _ReviewCalls:
    @overload
    def request(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        artefact: Any,
        deadline: str | None = ...,
        rule: str | None = ...,
        task_id: str,
        to: str | Sequence[str],
    ) -> ReviewOpen: ...
    @overload
    def request(self, params: Mapping[str, Any], /, **more: Any) -> ReviewOpen: ...
    @overload
    def acknowledge(
        self, *, workspace: str, from_: str, ts: str = ..., idempotency_key: str = ..., task_id: str
    ) -> Acknowledged: ...
    @overload
    def acknowledge(self, params: Mapping[str, Any], /, **more: Any) -> Acknowledged: ...
    @overload
    def reassign(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        reason: str | None = ...,
        reviewers: str | Sequence[str],
        task_id: str,
    ) -> ReviewReassigned: ...
    @overload
    def reassign(self, params: Mapping[str, Any], /, **more: Any) -> ReviewReassigned: ...
    @overload
    def reopen(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        artefact_digest: str | None = ...,
        reason: str | None = ...,
        task_id: str,
    ) -> NewState: ...
    @overload
    def reopen(self, params: Mapping[str, Any], /, **more: Any) -> NewState: ...
    @overload
    def depth(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        artefact_routing_hints: Mapping[str, Any] | None = ...,
        task_id: str,
    ) -> DepthChosen: ...
    @overload
    def depth(self, params: Mapping[str, Any], /, **more: Any) -> DepthChosen: ...

class _DecideCalls:
    @overload
    def approve(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        approved_artefact_digest: str | None = ...,
        comment: str | None = ...,
        tags: Sequence[str] | None = ...,
        task_id: str,
    ) -> NewState: ...
    @overload
    def approve(self, params: Mapping[str, Any], /, **more: Any) -> NewState: ...
    @overload
    def reject(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        approved_artefact_digest: str | None = ...,
        comment: str | None = ...,
        reason: str | None = ...,
        request_revision: bool | None = ...,
        tags: Sequence[str] | None = ...,
        task_id: str,
    ) -> NewState: ...
    @overload
    def reject(self, params: Mapping[str, Any], /, **more: Any) -> NewState: ...
    @overload
    def override(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        approved_artefact_digest: str | None = ...,
        diff: Sequence[Mapping[str, Any]],
        instance_id: str | None = ...,
        intent_preserved: bool | None = ...,
        logical_id: str | None = ...,
        policy_refs: Sequence[str] | None = ...,
        rationale: str,
        tags: Sequence[str] | None = ...,
        task_id: str,
    ) -> Edited: ...
    @overload
    def override(self, params: Mapping[str, Any], /, **more: Any) -> Edited: ...
    @overload
    def revoke(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        reason: str | None = ...,
        task_id: str,
    ) -> ApprovalRevoked: ...
    @overload
    def revoke(self, params: Mapping[str, Any], /, **more: Any) -> ApprovalRevoked: ...

class _AbstainCalls:
    @overload
    def declare(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        approved_artefact_digest: str | None = ...,
        category: str | None = ...,
        reason: str,
        task_id: str,
    ) -> NewState: ...
    @overload
    def declare(self, params: Mapping[str, Any], /, **more: Any) -> NewState: ...

class _EscalateCalls:
    @overload
    def raise_(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        new_task: Successor,
        original_task_id: str,
        reason: str | None = ...,
    ) -> Escalated: ...
    @overload
    def raise_(self, params: Mapping[str, Any], /, **more: Any) -> Escalated: ...
    @overload
    def auto(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        default_escalation_target: str | None = ...,
        task_id: str,
    ) -> EscalationAdvice: ...
    @overload
    def auto(self, params: Mapping[str, Any], /, **more: Any) -> EscalationAdvice: ...

class _WorkspaceCalls:
    @overload
    def create(
        self,
        *,
        workspace: str = ...,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        join_policy: JoinPolicy | None = ...,
        min_acr: str | None = ...,
        mode: Mode | None = ...,
        mode_ceiling: Mode | None = ...,
        profiles: Sequence[str] | None = ...,
        review_rule: str | None = ...,
        routing_policy_uri: str | None = ...,
        signature_policy: SignaturePolicy | None = ...,
        step_up_window_sec: int | None = ...,
    ) -> WorkspaceCreated: ...
    @overload
    def create(self, params: Mapping[str, Any], /, **more: Any) -> WorkspaceCreated: ...
    @overload
    def describe(
        self, *, workspace: str, from_: str = ..., ts: str = ..., idempotency_key: str = ...
    ) -> WorkspaceDescription: ...
    @overload
    def describe(self, params: Mapping[str, Any], /, **more: Any) -> WorkspaceDescription: ...
    @overload
    def pending(
        self, *, workspace: str, from_: str = ..., ts: str = ..., idempotency_key: str = ...
    ) -> PendingWork: ...
    @overload
    def pending(self, params: Mapping[str, Any], /, **more: Any) -> PendingWork: ...
    @overload
    def set_profiles(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        profiles: Sequence[str],
    ) -> Profiles: ...
    @overload
    def set_profiles(self, params: Mapping[str, Any], /, **more: Any) -> Profiles: ...
    @overload
    def set_policy(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        policy: Policy,
    ) -> PolicyInForce: ...
    @overload
    def set_policy(self, params: Mapping[str, Any], /, **more: Any) -> PolicyInForce: ...
    @overload
    def mark_restored(
        self, *, workspace: str, from_: str, ts: str = ..., idempotency_key: str = ...
    ) -> Restored: ...
    @overload
    def mark_restored(self, params: Mapping[str, Any], /, **more: Any) -> Restored: ...
    @overload
    def invite(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        jwks: Jwks | None = ...,
        members_only: bool | None = ...,
        oidc_sub: str | None = ...,
        role: str | None = ...,
        type: ParticipantType | None = ...,
        uri: str,
    ) -> Invited: ...
    @overload
    def invite(self, params: Mapping[str, Any], /, **more: Any) -> Invited: ...
    @overload
    def evict(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        reason: str | None = ...,
        uri: str,
    ) -> Evicted: ...
    @overload
    def evict(self, params: Mapping[str, Any], /, **more: Any) -> Evicted: ...

class _ParticipantCalls:
    @overload
    def join(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        capabilities: Mapping[str, Any] | None = ...,
        display_name: str | None = ...,
        jwks: Jwks | None = ...,
        oidc_token: str | None = ...,
        role: str | None = ...,
        scopes: Sequence[str] | None = ...,
        type: ParticipantType,
        vc_presentation: Any = ...,
    ) -> Joined: ...
    @overload
    def join(self, params: Mapping[str, Any], /, **more: Any) -> Joined: ...
    @overload
    def leave(
        self, *, workspace: str, from_: str, ts: str = ..., idempotency_key: str = ...
    ) -> Left: ...
    @overload
    def leave(self, params: Mapping[str, Any], /, **more: Any) -> Left: ...
    @overload
    def add_key(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        jwk: Mapping[str, Any],
    ) -> KeyAdded: ...
    @overload
    def add_key(self, params: Mapping[str, Any], /, **more: Any) -> KeyAdded: ...
    @overload
    def rotate_key(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        new_jwk: Mapping[str, Any],
        old_kid: str,
    ) -> Rotated: ...
    @overload
    def rotate_key(self, params: Mapping[str, Any], /, **more: Any) -> Rotated: ...
    @overload
    def revoke_key(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        kid: str,
        reason: str | None = ...,
        target_uri: str,
    ) -> KeyRevoked: ...
    @overload
    def revoke_key(self, params: Mapping[str, Any], /, **more: Any) -> KeyRevoked: ...

class _AuditCalls:
    @overload
    def read(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        filter: AuditFilter | None = ...,
        limit: int | None = ...,
        newest_first: bool | None = ...,
        range: SeqRange | None = ...,
    ) -> AuditPage: ...
    @overload
    def read(self, params: Mapping[str, Any], /, **more: Any) -> AuditPage: ...
    @overload
    def note(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        body: Any,
        kind: str,
    ) -> Noted: ...
    @overload
    def note(self, params: Mapping[str, Any], /, **more: Any) -> Noted: ...
    @overload
    def verify_chain(
        self, *, workspace: str, from_: str = ..., ts: str = ..., idempotency_key: str = ...
    ) -> ChainReport: ...
    @overload
    def verify_chain(self, params: Mapping[str, Any], /, **more: Any) -> ChainReport: ...
    @overload
    def export(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        rest: Unexported | None = ...,
    ) -> ExportPage: ...
    @overload
    def export(self, params: Mapping[str, Any], /, **more: Any) -> ExportPage: ...
    @overload
    def checkpoint(
        self, *, workspace: str, from_: str = ..., ts: str = ..., idempotency_key: str = ...
    ) -> SignedHead: ...
    @overload
    def checkpoint(self, params: Mapping[str, Any], /, **more: Any) -> SignedHead: ...
    @overload
    def prove(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        old_size: int | None = ...,
        seq: int | None = ...,
        size: int | None = ...,
        task_id: str | None = ...,
    ) -> Bundle: ...
    @overload
    def prove(self, params: Mapping[str, Any], /, **more: Any) -> Bundle: ...
    @overload
    def submit_to_scitt(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        issuer: str | None = ...,
        range: SeqRange | None = ...,
    ) -> Submission: ...
    @overload
    def submit_to_scitt(self, params: Mapping[str, Any], /, **more: Any) -> Submission: ...
    @overload
    def verify_receipt(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        receipt: Mapping[str, Any],
    ) -> ReceiptVerified: ...
    @overload
    def verify_receipt(self, params: Mapping[str, Any], /, **more: Any) -> ReceiptVerified: ...

class _EvidenceCalls:
    @overload
    def append(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        action_limit: int | None = ...,
        event: EvidenceEvent,
        once: bool | None = ...,
        result: Any = ...,
    ) -> Appended: ...
    @overload
    def append(self, params: Mapping[str, Any], /, **more: Any) -> Appended: ...
    @overload
    def read(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        correlation_id: str,
        cursor: int | None = ...,
        hashes: bool | None = ...,
    ) -> EventPage: ...
    @overload
    def read(self, params: Mapping[str, Any], /, **more: Any) -> EventPage: ...
    @overload
    def describe(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        correlation_id: str | None = ...,
        invocation_id: str | None = ...,
    ) -> EvidenceDescription: ...
    @overload
    def describe(self, params: Mapping[str, Any], /, **more: Any) -> EvidenceDescription: ...
    @overload
    def sessions(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        before: int | None = ...,
        limit: int | None = ...,
    ) -> SessionPage: ...
    @overload
    def sessions(self, params: Mapping[str, Any], /, **more: Any) -> SessionPage: ...

class _WhisperCalls:
    @overload
    def ask(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        deadline_ms: int,
        default_if_lapsed: Any,
        options: Sequence[Any] | None = ...,
        question: str,
        task_id: str,
        to: str | Sequence[str],
        urgency: str | None = ...,
        whisper_id: str | None = ...,
    ) -> Asked: ...
    @overload
    def ask(self, params: Mapping[str, Any], /, **more: Any) -> Asked: ...
    @overload
    def answer(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        answer: Any = ...,
        answer_option: Any = ...,
        answer_text: Any = ...,
        comment: str | None = ...,
        whisper_id: str,
    ) -> Answered: ...
    @overload
    def answer(self, params: Mapping[str, Any], /, **more: Any) -> Answered: ...
    @overload
    def describe(
        self,
        *,
        workspace: str,
        from_: str = ...,
        ts: str = ...,
        idempotency_key: str = ...,
        whisper_id: str,
    ) -> Whisper: ...
    @overload
    def describe(self, params: Mapping[str, Any], /, **more: Any) -> Whisper: ...

class _DeliberateCalls:
    @overload
    def open(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        deadline: str | None = ...,
        deliberation_id: str | None = ...,
        participants: str | Sequence[str] | None = ...,
        question: str | None = ...,
        rule: str,
        task_id: str | None = ...,
        to: str | Sequence[str] | None = ...,
        veto: Mapping[str, bool] | None = ...,
        weights: Mapping[str, float] | None = ...,
    ) -> DeliberationOpened: ...
    @overload
    def open(self, params: Mapping[str, Any], /, **more: Any) -> DeliberationOpened: ...
    @overload
    def comment(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        comment: str | None = ...,
        deliberation_id: str,
        text: str | None = ...,
    ) -> CommentAdded: ...
    @overload
    def comment(self, params: Mapping[str, Any], /, **more: Any) -> CommentAdded: ...
    @overload
    def vote(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        comment: str | None = ...,
        deliberation_id: str,
        veto_invoked: bool | None = ...,
        vote: Vote,
        weight: Any = ...,
    ) -> VoteCast: ...
    @overload
    def vote(self, params: Mapping[str, Any], /, **more: Any) -> VoteCast: ...
    @overload
    def close(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        deliberation_id: str,
    ) -> VoteOutcome: ...
    @overload
    def close(self, params: Mapping[str, Any], /, **more: Any) -> VoteOutcome: ...

class _HandoffCalls:
    @overload
    def propose(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        context_links: Sequence[Any] | None = ...,
        handoff_id: str | None = ...,
        summary: str | None = ...,
        tasks: Sequence[HandoffTask],
        to: str,
    ) -> HandoffProposed: ...
    @overload
    def propose(self, params: Mapping[str, Any], /, **more: Any) -> HandoffProposed: ...
    @overload
    def accept(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        accepted_task_ids: Sequence[str] | None = ...,
        comment: str | None = ...,
        handoff_id: str,
    ) -> HandoffAccepted: ...
    @overload
    def accept(self, params: Mapping[str, Any], /, **more: Any) -> HandoffAccepted: ...
    @overload
    def decline(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        handoff_id: str,
        reason: str | None = ...,
        suggested_target: str | None = ...,
    ) -> HandoffDeclined: ...
    @overload
    def decline(self, params: Mapping[str, Any], /, **more: Any) -> HandoffDeclined: ...

class _ControlCalls:
    @overload
    def pause(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        in_flight_policy: str | None = ...,
        participant_uri: str | None = ...,
        reason: str | None = ...,
        scope: Scope | None = ...,
        task_id: str | None = ...,
        uri: str | None = ...,
    ) -> Braked: ...
    @overload
    def pause(self, params: Mapping[str, Any], /, **more: Any) -> Braked: ...
    @overload
    def resume(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        in_flight_policy: str | None = ...,
        participant_uri: str | None = ...,
        reason: str | None = ...,
        scope: Scope | None = ...,
        task_id: str | None = ...,
        uri: str | None = ...,
    ) -> Braked: ...
    @overload
    def resume(self, params: Mapping[str, Any], /, **more: Any) -> Braked: ...
    @overload
    def cancel(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        reason: str | None = ...,
        task_id: str,
    ) -> NewState: ...
    @overload
    def cancel(self, params: Mapping[str, Any], /, **more: Any) -> NewState: ...
    @overload
    def supersede(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        reason: str | None = ...,
        successor_task: Successor,
        task_id: str,
    ) -> Superseded: ...
    @overload
    def supersede(self, params: Mapping[str, Any], /, **more: Any) -> Superseded: ...
    @overload
    def snapshot(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        include: Sequence[str] | None = ...,
        label: str | None = ...,
    ) -> SnapshotTaken: ...
    @overload
    def snapshot(self, params: Mapping[str, Any], /, **more: Any) -> SnapshotTaken: ...
    @overload
    def rollback(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        reason: str | None = ...,
        to_snapshot_artefact_id: str,
        what_to_restore: Sequence[str] | None = ...,
    ) -> RolledBack: ...
    @overload
    def rollback(self, params: Mapping[str, Any], /, **more: Any) -> RolledBack: ...
    @overload
    def set_mode_ceiling(
        self,
        *,
        workspace: str,
        from_: str,
        ts: str = ...,
        idempotency_key: str = ...,
        mode_ceiling: Mode | None = ...,
        new_ceiling: Mode | None = ...,
        reason: str | None = ...,
    ) -> CeilingSet: ...
    @overload
    def set_mode_ceiling(self, params: Mapping[str, Any], /, **more: Any) -> CeilingSet: ...

class Api:
    task: _TaskCalls
    review: _ReviewCalls
    decide: _DecideCalls
    abstain: _AbstainCalls
    escalate: _EscalateCalls
    workspace: _WorkspaceCalls
    participant: _ParticipantCalls
    audit: _AuditCalls
    evidence: _EvidenceCalls
    whisper: _WhisperCalls
    deliberate: _DeliberateCalls
    handoff: _HandoffCalls
    control: _ControlCalls
