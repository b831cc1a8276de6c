// Generated from `chap schema` by tools/generate.py. Do not edit.

export type Acceptance = "accepted" | "refused";

export interface Acknowledged {
  acknowledged: boolean;
  /** When this round of the review opened. */
  requested_at: string;
}

export interface Acknowledgement {
  reviewer: string;
  ts: string;
}

export interface AgentSession {
  blocked_count: number;
  cwd?: string | null;
  /** Whether the agent has reported the end of the session. */
  ended: boolean;
  host_id: string;
  last_event_at: string;
  requested_count: number;
  /** The `seq` of the session's latest entry. */
  seq: number;
  session_id: string;
  started_at: string;
  tool_count: number;
}

/** A checkpoint that a witness has cosigned or a timestamp authority has timestamped. */
export interface Anchor {
  at: string;
  /** A witness's name, or the host of a timestamp authority. */
  by: string;
  /** Includes the cosignature if the anchor is from a witness. */
  checkpoint: string;
  size: number;
  /** An RFC 3161 response for the checkpoint's body, in base64. */
  timestamp?: string | null;
}

export interface Answered {
  answered: boolean;
  task_id: string;
  whisper_id: string;
}

export interface Appended {
  sequence: number;
}

export interface ApprovalRevoked {
  revoked: boolean;
}

export interface Asked {
  deadline_ms: number;
  whisper_id: string;
}

export interface AuditFilter {
  from?: string | null;
  method?: string | null;
  outcome?: Acceptance | null;
  /** Matches every entry that created, changed or references the task. */
  task_id?: string | null;
}

export interface AuditPage {
  entries: Array<Entry>;
  /** The `from_seq` of the next page, or its `to_seq` if `newest_first` is set. */
  next_seq: number;
  /** Present and true if `range` may contain more matching entries than this reply. */
  truncated?: boolean | null;
}

export interface Ballot {
  comment?: string | null;
  ts: string;
  veto_invoked: boolean;
  vote: Vote;
  voter: string;
  weight?: unknown;
}

export interface Braked {
  in_flight_policy?: string | null;
  participant_uri?: string | null;
  paused?: boolean | null;
  scope: string;
  state?: string | null;
  task_id?: string | null;
  workspace?: string | null;
}

/** Log entries with their inclusion proofs against a checkpoint. */
export interface Bundle {
  anchors: Array<Anchor>;
  chap_proof: number;
  checkpoint: string;
  /** Consistency proofs from earlier trees to the checkpoint's tree. */
  earlier: Array<Extended>;
  entries: Array<Included>;
  task_id?: string | null;
  workspace: string;
}

export interface CeilingSet {
  mode_ceiling: Mode;
  reason: unknown;
}

/** The result of verifying a hash chain that has no integrity failure. */
export interface ChainReport {
  chain_head: string;
  /** The first entry on the chain, or null. */
  checked_from_seq: unknown;
  entries_checked: number;
  entries_total: number;
  entries_unchecked: number;
  /** True only if every entry is on the chain. */
  ok: boolean;
  reason?: string | null;
  /** `verified`, or `not_evaluated` if some entries precede the chain. */
  status: string;
}

/** The exclusive right to execute the approved artefact of a task or of one of its successors. */
export interface Claim {
  artefact_digest: string;
  claimed_at: string;
  claimed_by: string;
  /** Whether the late settlement contradicts the resolution. `task.resolve` clears it. */
  contradicted?: boolean;
  /** What the claimant reported after a person had resolved the claim. */
  late_settlement?: Settlement | null;
  /** The id of the first task in the chain of successors. */
  line: string;
  seq: number;
  /** Absent while the execution is in progress, or if its process crashed. */
  settlement?: Settlement | null;
  task_id: string;
}

export interface Claimed {
  /** The artefact to execute. */
  artefact: unknown;
  artefact_digest: string;
  task_id: string;
}

export interface Comment {
  from: string;
  text: string;
  ts: string;
}

export interface CommentAdded {
  accepted: boolean;
}

/** The credential that authenticated a call. */
export interface Credential {
  id: string;
  kind: TokenKind;
  /** For a session, the id of the token or link that opened it. */
  opened_by?: string | null;
}

export interface Decision {
  abstain_category?: string | null;
  comment?: string | null;
  /** The token or session that made the decision, behind a server. */
  credential?: Credential | null;
  kind: DecisionKind;
  override_artefact_id?: string | null;
  reviewer: string;
  tags?: Array<string>;
  ts: string;
}

export type DecisionKind = "approve" | "override" | "reject" | "abstain" | "revoke";

/** A vote among named participants. */
export interface Deliberation {
  /** The first comment and the latest 99. The log contains all of them. */
  comments: Array<Comment>;
  deadline?: string | null;
  id: string;
  opened_at: string;
  opener: string;
  outcome?: unknown;
  participants: Array<string>;
  question?: string | null;
  rule: string;
  seq: number;
  state: DeliberationState;
  task_id?: string | null;
  veto?: Record<string, boolean> | null;
  votes: Array<Ballot>;
  weights?: Record<string, number> | null;
}

export interface DeliberationOpened {
  deliberation_id: string;
  state: DeliberationState;
}

export type DeliberationState = "open" | "closed" | "lapsed";

export interface Denial {
  code: string;
  details: unknown;
  invariant_id?: string | null;
  message: string;
  retryable: boolean;
}

export interface DepthChosen {
  decision_artefact: string;
  /** `skip`, `spot_check` or `full`. */
  depth: string;
  rationale: unknown;
  sampling_probability?: unknown;
}

export interface Edited {
  /** The artefact after the edit. */
  applied: unknown;
  override_artefact_id: string;
  state: TaskState;
}

/** One entry of a workspace's log. */
export interface Entry {
  arrived: string;
  assigned?: unknown;
  envelope?: unknown;
  outcome?: Refused | null;
  prev_hash?: string | null;
  request?: unknown;
  seq: number;
}

export interface Escalated {
  escalated_from: string;
  new_task_id: string;
}

export interface EscalationAdvice {
  escalate?: boolean;
  to?: string | null;
  triggered_rule?: unknown;
}

export interface EventPage {
  events: Array<unknown>;
  /** Present if there is another page. */
  next_cursor?: number | null;
}

export interface Evicted {
  evicted: boolean;
  uri: string;
}

export interface EvidenceDescription {
  /** The number of executions that the correlation has started. */
  executions: number;
  invocation?: Invocation | null;
  session?: AgentSession | null;
}

/** An evidence event as its host sends it. The log adds its sequence number and hashes. */
export interface EvidenceEvent {
  action_digest?: string | null;
  capability_id: string;
  capability_version?: string | null;
  /** Contains a `correlation_id`. Each correlation is a separate hash chain. */
  correlation: unknown;
  denial?: Denial | null;
  error?: unknown;
  event_id: string;
  event_type: string;
  execution_id?: string | null;
  host_id: string;
  invocation_id: string;
  outcome?: EvidenceOutcome | null;
  payload: unknown;
  subject?: unknown;
  timestamp: string;
}

export type EvidenceOutcome = "success" | "failure" | "denied" | "skipped" | "indeterminate";

export interface ExportPage {
  lines: string;
  /** Present if this is not the last page. */
  rest?: Unexported | null;
}

export interface Extended {
  /** The RFC 6962 consistency proof. */
  proof: Array<string>;
  root: string;
  size: number;
}

/** An offer of tasks to another member. */
export interface Handoff {
  accept_comment?: string | null;
  accepted_by?: string | null;
  accepted_task_ids: Array<string>;
  context_links: Array<unknown>;
  decline_reason?: string | null;
  decline_suggested_target?: string | null;
  id: string;
  /** Whether a group that it addresses was defined by the policy when it was made. */
  names_defined_group?: boolean;
  proposed_at: string;
  proposer: string;
  recipient: string;
  resolved_at?: string | null;
  seq: number;
  state: HandoffState;
  summary?: string | null;
  tasks: Array<HandoffTask>;
}

export interface HandoffAccepted {
  accepted: boolean;
  assignee: string;
  task_ids: Array<string>;
}

export interface HandoffDeclined {
  recorded: boolean;
  state: HandoffState;
}

export interface HandoffProposed {
  handoff_id: string;
  state: HandoffState;
  task_ids: Array<string>;
}

export type HandoffState = "proposed" | "accepted" | "declined";

export interface HandoffTask {
  blockers?: Array<unknown> | null;
  next_action?: string | null;
  status_summary?: string | null;
  task_id: string;
  title?: string | null;
}

export interface HistoryStep {
  from: string;
  note?: string | null;
  state: TaskState;
  ts: string;
}

export interface Included {
  entry: Entry;
  /** The RFC 6962 inclusion proof. */
  proof: Array<string>;
}

export interface Invited {
  invited: boolean;
  /** The `kid` of each key that was registered for an existing member. */
  registered?: Array<string> | null;
  uri: string;
}

/** An invocation with a caller-supplied id, recorded to deduplicate retries. */
export interface Invocation {
  action_digest?: string | null;
  id: string;
  /** Absent while the invocation is in progress, or if its process crashed. */
  result?: unknown;
  /** The member that recorded the invocation. Absent under rules version 1. */
  sender?: string | null;
}

export type JoinPolicy = "open" | "invite";

export interface Joined {
  as: string;
  joined: boolean;
}

export interface Jwks {
  keys?: Array<Record<string, unknown>>;
}

export interface KeyAdded {
  kid: string;
}

export interface KeyRecord {
  /** A public key, as a JSON Web Key with a `kid`. */
  jwk: Record<string, unknown>;
  kid: string;
  revoked_at?: string | null;
  revoked_reason?: string | null;
  valid_from: string;
  valid_until?: string | null;
}

export interface KeyReleased {
  /** False if `key` did not map to `task_id`. */
  released: boolean;
}

export interface KeyRevoked {
  kid: string;
  reason: string;
  revoked: boolean;
  revoked_at: string;
}

export interface Left {
  left: boolean;
}

export interface MemberDescription {
  capabilities?: Record<string, unknown> | null;
  display_name?: string | null;
  joined: string;
  /** The active keys. */
  jwks?: Jwks | null;
  key_history?: Array<KeyRecord> | null;
  oidc_sub?: string | null;
  paused?: boolean | null;
  role: string;
  scopes?: Array<string> | null;
  type: ParticipantType;
  uri: string;
  vc_holder?: string | null;
}

/** The trust level of a task's output, in ascending order. */
export type Mode = "shadow" | "trial" | "production";

export interface NewState {
  state: TaskState;
}

export interface Noted {
  seq: number;
}

export type ParticipantType = "human" | "agent" | "service" | "group" | "workspace";

export interface PendingWork {
  /** The ids of the whispers and handoffs that are addressed to the sender, also through a group. */
  addressed_ids: Array<string>;
  deliberations: Array<Deliberation>;
  handoffs: Array<Handoff>;
  /** Claims whose execution is in progress, or whose process crashed. */
  unsettled_claims: Array<Claim>;
  whispers: Array<Whisper>;
}

export interface Policy {
  /** How long an approval stays claimable, unless its rule overrides it. */
  claim_within?: number | null;
  /** Each group's members, by the name that follows `group:`. `idp:NAME` references an identity provider's group. */
  groups?: Record<string, Array<string>>;
  /** The limit on each agent's open reviews. If absent, 10,000 behind a server. */
  max_open_reviews?: number | null;
  /** The first rule that matches a task applies to it. */
  rules?: Array<PolicyRule>;
}

export interface PolicyInForce {
  /** The people whom the policy names and who are not members. Absent if there are none. */
  non_members?: Array<string> | null;
  policy: Policy;
}

export interface PolicyRule {
  /** A positive duration in seconds. */
  claim_within?: number | null;
  /** A positive duration in seconds. */
  expires_in?: number | null;
  /** A case-insensitive glob for the task's kind. If absent, every kind matches. */
  kind?: string | null;
  /** Humans and groups. If absent, every human member of the workspace. */
  reviewers?: Array<string> | null;
  /** If absent, the workspace's `review_rule`. */
  rule?: string | null;
  /** A CEL condition on `artefact`, `kind` and `assignee`. */
  when?: string | null;
}

/** Replaces the advertised profiles. A signature or identity profile cannot be removed. */
export interface Profiles {
  profiles: Array<string>;
}

export interface Receipt {
  receipt: unknown;
  seq: number;
}

export interface ReceiptVerified {
  verified: boolean;
}

export interface Refused {
  code: number;
  status: string;
}

/** A set of reviewers, and how many of them must approve. */
export interface Requirement {
  /** The reviewers who approved the current version of the artefact. */
  approvers: Array<string>;
  /** Reviewers who are named individually. */
  reviewers: Array<string>;
  rule: string;
  /** More reviewers, if there are too many to name. */
  set?: ReviewerSetReference | null;
}

export interface Restored {
  seq: number;
}

/** One round of review of one artefact. */
export interface Review {
  acknowledgements?: Array<Acknowledgement>;
  /** Reviewers that an admin added to those named by the policy. */
  added?: Array<string>;
  /** When the rule was met. */
  approved_at?: string | null;
  /** The reviewers who approved the current version of the artefact. */
  approvers?: Array<string>;
  /** The authors of the work, who may not decide the review. */
  authors?: Array<string>;
  /** A warning to show to reviewers before they decide. */
  caution?: string | null;
  /** When the approval lapses, until it is claimed or revoked. */
  claim_by?: string | null;
  /** How long the approval stays claimable. */
  claim_within?: number | null;
  deadline?: string | null;
  decisions: Array<Decision>;
  /** Whether a reviewer edited the artefact in an earlier round. */
  edited_earlier?: boolean;
  /** Reviewers who abstained or were removed, and may no longer decide. */
  excluded?: Array<string>;
  lapsed_at?: string | null;
  /** Whether too few reviewers remain, so that an admin must call `review.reassign`. */
  needs_reassignment?: boolean;
  /** The index of the policy rule that selected the reviewers. */
  policy_rule?: number | null;
  /** Whether an admin replaced the reviewers. */
  reassigned?: boolean;
  /** The `seq` of the entry that reopened the review after a restore. */
  reopened_seq?: number | null;
  requested_at: string;
  /** The named reviewers. A set that is too large to name appears as the workspace's URI. */
  requested_to: Array<string>;
  /** Absent if `requested_to` and `rule` are the only requirement. All must be met. */
  requirements?: Array<Requirement>;
  rule: string;
  /** The policy's conditions that could not be evaluated. Their rules apply too. */
  unknown_conditions?: Array<UnknownCondition>;
}

export interface ReviewOpen {
  amended?: boolean | null;
  requested_to?: Array<string> | null;
  review_id: string;
  state: TaskState;
}

export type ReviewOutcome = "pending" | "approved" | "rejected" | "revise" | "abstained" | "expired" | "withdrawn";

export interface ReviewReassigned {
  requested_to: Array<string>;
}

export interface ReviewerSetReference {
  /** The stored set. If absent, the set is every person in the workspace. */
  id?: string | null;
  /** The `seq` at which the set was resolved. A later member belongs to it only by name. */
  seq: number;
}

export interface RolledBack {
  audit_seq: number;
  reason?: string | null;
  restored: Array<string>;
  rolled_back_to: string;
}

export interface Rotated {
  new_kid: string;
  old_kid: string;
  rotated: boolean;
  valid_from: string;
}

export interface Routed {
  decision_artefact: string;
  rationale: Record<string, unknown>;
  selected: string;
}

export type Scope = "task" | "participant" | "workspace";

/** The entries from `from_seq` up to, but not including, `to_seq`. */
export interface SeqRange {
  from_seq?: number | null;
  to_seq?: number | null;
}

export interface SessionPage {
  sessions: Array<AgentSession>;
}

export interface Settlement {
  at: string;
  /** The claimant, or the person who resolved the claim. */
  by: string;
  error?: unknown;
  note?: string | null;
  result?: unknown;
  succeeded: boolean;
}

/** Which senders must sign their calls when signatures are required. */
export type SignaturePolicy = "all" | "humans";

export interface SignedHead {
  /** The latest anchor from each witness and timestamp authority. */
  anchors: Array<Anchor>;
  chain_head: string;
  /** A C2SP signed note. */
  checkpoint: string;
  root: string;
  size: number;
  verifier_key: string;
}

export interface SnapshotArtefact {
  content: unknown;
  content_hash: string;
  id: string;
  kind: string;
  produced_at: string;
  produced_by: string;
}

export interface SnapshotTaken {
  artefact: SnapshotArtefact;
  audit_seq: number;
  snapshot_artefact_id: string;
}

export interface Standing {
  /** The artefact as last reviewed, including edits. Executing it requires a claim. */
  artefact?: unknown;
  artefact_digest?: string | null;
  claim?: Claim | null;
  decided_by: Array<string>;
  /** Whether a reviewer changed the artefact. */
  edited: boolean;
  outcome: ReviewOutcome;
  /** The reviewer's comment, or the reason that there is no decision. */
  reason?: string | null;
  state: TaskState;
  /** The requested task or, if it was replaced, its latest successor. */
  task_id: string;
}

export interface Submission {
  note?: string | null;
  receipts?: Array<Receipt> | null;
  statements?: Array<unknown> | null;
}

export interface Submitted {
  /** Present if a review opened. */
  review_id?: string | null;
  state: TaskState;
}

export interface Successor {
  assignee?: string | null;
  input?: unknown;
  kind?: string | null;
  mode?: Mode | null;
  /** Can require a review, but cannot remove an inherited requirement. */
  review_required?: boolean | null;
  /** The successor's reviewers, set by a reviewer or an admin. If the assignee is unchanged, the review opens immediately. */
  reviewers?: string | Array<string> | null;
}

export interface Superseded {
  new_task_id: string;
  reason: unknown;
  superseded_task_id: string;
}

export interface Tally {
  nay: number;
  yea: number;
}

export interface TaskCreated {
  state: TaskState;
  task_id: string;
}

export interface TaskDescription {
  approvals_needed?: number | null;
  /** The digest of `pending_artefact`, to send as a decision's `approved_artefact_digest`. */
  artefact_digest?: string | null;
  assignee: string;
  claim?: Claim | null;
  /** The member who last submitted output. */
  completer?: string | null;
  confidence?: unknown;
  created_at: string;
  deadline?: string | null;
  delegator: string;
  /** The one top-level field of the artefact that a reviewer may change, if restricted. */
  editable?: string | null;
  /** How long each round of review stays open. */
  expires_in?: number | null;
  /** The first step and the latest 99. The log contains all of them. */
  history: Array<HistoryStep>;
  id: string;
  input: unknown;
  kind: string;
  /** The minimum number of approvals, inherited from the review of the task that this one replaces. */
  least_approvals?: number | null;
  mode: Mode;
  /** Whether `reviewers` restrict a policy rule's reviewers. Otherwise the rule replaces them. */
  narrows_policy?: boolean;
  /** The id of the first task in this task's chain of successors. */
  origin?: string | null;
  outcome: ReviewOutcome;
  output?: unknown;
  paused_from?: TaskState | null;
  /** The artefact under review, or last reviewed. */
  pending_artefact?: unknown;
  /** The authors of the work before its current assignee. */
  prior_authors?: Array<string>;
  reason?: string | null;
  review?: Review | null;
  review_required?: boolean | null;
  /** Restricts who may decide a required review. */
  reviewers?: Array<string> | null;
  routing_hints?: Record<string, unknown> | null;
  /** A JSON Schema that a reviewer's edit must fit. */
  schema?: unknown;
  /** The `seq` of the entry that created the task. */
  seq: number;
  state: TaskState;
  superseded_by?: string | null;
  supersedes?: string | null;
  updated_at: string;
}

export interface TaskPage {
  /** Present if there may be another page. */
  next_cursor?: number | null;
  tasks: Array<TaskSummary>;
}

export type TaskState = "created" | "in_progress" | "review_requested" | "completed" | "declined" | "abstained" | "escalated" | "paused" | "cancelled" | "superseded";

export interface TaskSummary {
  approvals_needed?: number | null;
  /** The artefact under review, if it is at most 2 KiB. */
  artefact?: unknown;
  assignee: string;
  created_at: string;
  id: string;
  kind: string;
  outcome: ReviewOutcome;
  review?: Review | null;
  state: TaskState;
  updated_at: string;
}

/** A `link` is valid for one sign-in, which creates a `session`. */
export type TokenKind = "bearer" | "link" | "session";

export interface Unexported {
  from_seq: number;
  to_seq: number;
}

/** A condition that evaluated to neither true nor false. */
export interface UnknownCondition {
  /** Why the evaluation failed. It never quotes the artefact. */
  cause: string;
  condition: string;
  /** The index of the condition's rule in the policy. */
  rule: number;
}

export type Vote = "yea" | "nay" | "abstain";

export interface VoteCast {
  recorded: boolean;
}

export interface VoteOutcome {
  /** `approved` or `rejected`. */
  outcome: string;
  reason?: string | null;
  rule: string;
  tally: Tally;
  vetoes: Array<string>;
}

/** A question with a deadline and a default answer. */
export interface Whisper {
  answer_option?: unknown;
  answer_text?: unknown;
  answered_at?: string | null;
  answered_by?: string | null;
  asked_at: string;
  askee: Array<string>;
  asker: string;
  comment?: string | null;
  deadline_ms: number;
  default_applied?: unknown;
  default_if_lapsed: unknown;
  id: string;
  /** Whether a group that it addresses was defined by the policy when it was made. */
  names_defined_group?: boolean;
  options?: Array<unknown> | null;
  question: string;
  seq: number;
  state: WhisperState;
  task_id: string;
  urgency: string;
}

export type WhisperState = "pending" | "answered" | "lapsed";

export interface WorkspaceCreated {
  created: string;
  workspace: string;
}

export interface WorkspaceDescription {
  audit_count: number;
  created: string;
  evidence_head?: string | null;
  id: string;
  join_policy: JoinPolicy;
  max_envelope_bytes: number;
  members: Array<MemberDescription>;
  mode: Mode;
  mode_ceiling: Mode;
  override_count: number;
  /** Omitted for an authenticated agent. */
  policy?: Policy | null;
  profiles: Array<string>;
  review_rule: string;
  routing_policy_uri?: string | null;
  signature_policy: SignaturePolicy;
  /** `active` or `paused`. */
  state: string;
  step_up_window_sec: number;
  task_count: number;
}

export interface MethodTable {
  "task.create": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      assignee?: string | null;
      deadline?: string | null;
      /** Like `reviewers`, if that is absent, except that a policy rule replaces it. */
      default_reviewers?: string | Array<string> | null;
      /** The one top-level field of the output that a reviewer may change. */
      editable?: string | null;
      /** Seconds for which the review stays open. */
      expires_in?: number | null;
      input: unknown;
      /** A deduplication key. A repeated call with the same `key`, `kind` and `input` returns the first task. */
      key?: string | null;
      kind: string;
      mode?: Mode | null;
      /** If true, the task completes only when humans approve its output. */
      review_required?: boolean | null;
      /** Makes review required, and restricts who may decide. It narrows a policy rule's reviewers. */
      reviewers?: string | Array<string> | null;
      routing_hints?: Record<string, unknown> | null;
      /** A JSON Schema of the output. An edit that adds a violation of it is refused. */
      schema?: unknown;
      /** Alias of `assignee`. */
      to?: unknown;
    };
    result: TaskCreated;
  };
  "task.update": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      progress_note?: string | null;
      state: TaskState;
      task_id: string;
    };
    result: NewState;
  };
  "task.complete": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      confidence?: unknown;
      output?: unknown;
      task_id: string;
    };
    result: Submitted;
  };
  "review.request": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      artefact: unknown;
      /** Decisions are refused from this time on. */
      deadline?: string | null;
      /** `any_one_approves`, `all_approve` or `quorum:<n>`. */
      rule?: string | null;
      task_id: string;
      /** One URI or a list of URIs. Duplicates are removed. */
      to: string | Array<string>;
    };
    result: ReviewOpen;
  };
  "review.acknowledge": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      task_id: string;
    };
    result: Acknowledged;
  };
  "review.reassign": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      reason?: string | null;
      /** People who are members, and groups. */
      reviewers: string | Array<string>;
      task_id: string;
    };
    result: ReviewReassigned;
  };
  "review.reopen": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** The digest of the artefact that was refused. The call is refused if it does not match. */
      artefact_digest?: string | null;
      /** Why the assignee cannot run the edited artefact. Reviewers see it as the review's `caution`. */
      reason?: string | null;
      task_id: string;
    };
    result: NewState;
  };
  "decide.approve": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** The digest of the artefact that the reviewer saw. The call is refused if it does not match. */
      approved_artefact_digest?: string | null;
      comment?: string | null;
      tags?: Array<string> | null;
      task_id: string;
    };
    result: NewState;
  };
  "decide.reject": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** The digest of the artefact that the reviewer saw. The call is refused if it does not match. */
      approved_artefact_digest?: string | null;
      /** The reason, which is returned to the agent. */
      comment?: string | null;
      /** Alias of `comment`. */
      reason?: string | null;
      request_revision?: boolean | null;
      tags?: Array<string> | null;
      task_id: string;
    };
    result: NewState;
  };
  "decide.override": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** The digest of the artefact that the reviewer saw, before the edit. */
      approved_artefact_digest?: string | null;
      /** A JSON Patch (RFC 6902). */
      diff: Array<Record<string, unknown>>;
      instance_id?: string | null;
      /** True for a refinement, false for a different decision. */
      intent_preserved?: boolean | null;
      logical_id?: string | null;
      policy_refs?: Array<string> | null;
      rationale: string;
      tags?: Array<string> | null;
      task_id: string;
    };
    result: Edited;
  };
  "abstain.declare": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** The digest of the artefact that the reviewer saw. */
      approved_artefact_digest?: string | null;
      /** Such as `out_of_authority` or `conflict_of_interest`. */
      category?: string | null;
      reason: string;
      task_id: string;
    };
    result: NewState;
  };
  "escalate.raise": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      new_task: Successor;
      original_task_id: string;
      reason?: string | null;
    };
    result: Escalated;
  };
  "task.describe": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      task_id: string;
    };
    result: TaskDescription;
  };
  "task.list": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      assignee?: string | null;
      /** The `next_cursor` of the previous page. */
      cursor?: number | null;
      kind?: string | null;
      /** 50 by default, and at most 500. */
      limit?: number | null;
      /** Only open reviews that their remaining reviewers cannot pass. */
      needs_reassignment?: boolean | null;
      newest_first?: boolean | null;
      /** Only tasks whose review is open. */
      open?: boolean | null;
      /** Only open reviews that await this member's decision or, for an admin, need reassignment. */
      reviewer?: string | null;
      state?: TaskState | null;
    };
    result: TaskPage;
  };
  "task.wait": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      task_id: string;
      /** Seconds: 30 by default. A server waits at most 50. */
      timeout?: number | null;
    };
    result: Standing;
  };
  "task.claim": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** The digest that the claimant expects. The claim is refused if the artefact differs. */
      artefact_digest?: string | null;
      task_id: string;
    };
    result: Claimed;
  };
  "task.settle": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** The digest of the executed artefact. */
      artefact_digest?: string | null;
      /** The execution's error. If absent, the execution succeeded. */
      error?: unknown;
      note?: string | null;
      /** The value that the execution returned. */
      result?: unknown;
      task_id: string;
    };
    result: Claim;
  };
  "task.resolve": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** How the result was determined. */
      note: string;
      result?: unknown;
      /** Whether the action took effect. */
      succeeded: boolean;
      task_id: string;
    };
    result: Claim;
  };
  "task.withdraw": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      reason?: string | null;
      task_id: string;
    };
    result: NewState;
  };
  "task.release_key": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      key: string;
      task_id: string;
    };
    result: KeyReleased;
  };
  "decide.revoke": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      reason?: string | null;
      task_id: string;
    };
    result: ApprovalRevoked;
  };
  "workspace.create": {
    params: {
      /** The workspace's name. */
      workspace?: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      join_policy?: JoinPolicy | null;
      min_acr?: string | null;
      mode?: Mode | null;
      mode_ceiling?: Mode | null;
      /** By default `core/1.0` and `review/1.0`. */
      profiles?: Array<string> | null;
      /** The rule of required reviews: `any_one_approves`, `all_approve` or `quorum:<n>`. */
      review_rule?: string | null;
      routing_policy_uri?: string | null;
      signature_policy?: SignaturePolicy | null;
      step_up_window_sec?: number | null;
    };
    result: WorkspaceCreated;
  };
  "workspace.describe": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
    };
    result: WorkspaceDescription;
  };
  "workspace.pending": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
    };
    result: PendingWork;
  };
  "workspace.set_profiles": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      profiles: Array<string>;
    };
    result: Profiles;
  };
  "workspace.set_policy": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      policy: Policy;
    };
    result: PolicyInForce;
  };
  "workspace.mark_restored": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
    };
    result: Restored;
  };
  "workspace.invite": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** The only keys that the invitee may join with. */
      jwks?: Jwks | null;
      /** Refuses the call unless `uri` is a member, so that a change of role admits nobody. */
      members_only?: boolean | null;
      /** The subject that the invitee's token must have. */
      oidc_sub?: string | null;
      role?: string | null;
      /** By default, the scheme of `uri`. */
      type?: ParticipantType | null;
      uri: string;
    };
    result: Invited;
  };
  "workspace.evict": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      reason?: string | null;
      uri: string;
    };
    result: Evicted;
  };
  "participant.join": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      capabilities?: Record<string, unknown> | null;
      display_name?: string | null;
      /** Public keys to sign with. */
      jwks?: Jwks | null;
      /** Logged as its digest. */
      oidc_token?: string | null;
      /** `admin` is granted only to the first member, or by invitation. */
      role?: string | null;
      scopes?: Array<string> | null;
      /** Must match the scheme of `from`. */
      type: ParticipantType;
      /** Logged as its digest. */
      vc_presentation?: unknown;
    };
    result: Joined;
  };
  "participant.leave": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
    };
    result: Left;
  };
  "participant.add_key": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** A public key, as a JSON Web Key with a `kid`. */
      jwk: Record<string, unknown>;
    };
    result: KeyAdded;
  };
  "participant.rotate_key": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** A public key, as a JSON Web Key with a `kid`. */
      new_jwk: Record<string, unknown>;
      old_kid: string;
    };
    result: Rotated;
  };
  "participant.revoke_key": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      kid: string;
      reason?: string | null;
      target_uri: string;
    };
    result: KeyRevoked;
  };
  "audit.read": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      filter?: AuditFilter | null;
      limit?: number | null;
      newest_first?: boolean | null;
      range?: SeqRange | null;
    };
    result: AuditPage;
  };
  "audit.note": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      body: unknown;
      kind: string;
    };
    result: Noted;
  };
  "audit.verify_chain": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
    };
    result: ChainReport;
  };
  "audit.export": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** The `rest` of the previous page. */
      rest?: Unexported | null;
    };
    result: ExportPage;
  };
  "audit.checkpoint": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
    };
    result: SignedHead;
  };
  "audit.prove": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** Proves that the log extends its tree of this size, such as that of a saved checkpoint. */
      old_size?: number | null;
      /** Proves this entry. */
      seq?: number | null;
      /** The size of the tree to prove against. By default, the whole log. */
      size?: number | null;
      /** Proves the entries of this task, its predecessors and its successors. */
      task_id?: string | null;
    };
    result: Bundle;
  };
  "audit.submit_to_scitt": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      issuer?: string | null;
      range?: SeqRange | null;
    };
    result: Submission;
  };
  "audit.verify_receipt": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      receipt: Record<string, unknown>;
    };
    result: ReceiptVerified;
  };
  "evidence.append": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** Refuses the event if the correlation has started this many executions. */
      action_limit?: number | null;
      event: EvidenceEvent;
      /** Refuses the event if its invocation was already started, and records this start. */
      once?: boolean | null;
      /** The result to return when the invocation is retried. */
      result?: unknown;
    };
    result: Appended;
  };
  "evidence.read": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      correlation_id: string;
      /** The `next_cursor` of the previous page. */
      cursor?: number | null;
      /** Includes `content_hash` and `prev_hash`. */
      hashes?: boolean | null;
    };
    result: EventPage;
  };
  "evidence.describe": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      correlation_id?: string | null;
      invocation_id?: string | null;
    };
    result: EvidenceDescription;
  };
  "evidence.sessions": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** The `seq` of the last session of the previous page. */
      before?: number | null;
      /** 20 by default, and at most 1000. */
      limit?: number | null;
    };
    result: SessionPage;
  };
  "whisper.ask": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      deadline_ms: number;
      default_if_lapsed: unknown;
      /** Objects with an `id` and a `label`. If there are any, the answer must be one of them. */
      options?: Array<unknown> | null;
      question: string;
      task_id: string;
      /** One URI or a list of URIs. Duplicates are removed. */
      to: string | Array<string>;
      urgency?: string | null;
      whisper_id?: string | null;
    };
    result: Asked;
  };
  "whisper.answer": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      answer?: unknown;
      /** The `id` of one of the question's options. */
      answer_option?: unknown;
      /** Alias of `answer`. */
      answer_text?: unknown;
      comment?: string | null;
      whisper_id: string;
    };
    result: Answered;
  };
  "whisper.describe": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from?: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      whisper_id: string;
    };
    result: Whisper;
  };
  "deliberate.open": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      deadline?: string | null;
      deliberation_id?: string | null;
      /** Alias of `to`. */
      participants?: string | Array<string> | null;
      question?: string | null;
      /** A review rule, `weighted_vote:<threshold>` or `weighted_vote_with_veto:<threshold>`. */
      rule: string;
      task_id?: string | null;
      to?: string | Array<string> | null;
      /** Whether each participant has a veto, which rejects the question under every rule. */
      veto?: Record<string, boolean> | null;
      /** Each participant's weight. Defaults to 1. */
      weights?: Record<string, number> | null;
    };
    result: DeliberationOpened;
  };
  "deliberate.comment": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      comment?: string | null;
      deliberation_id: string;
      /** Alias of `comment`. */
      text?: string | null;
    };
    result: CommentAdded;
  };
  "deliberate.vote": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      comment?: string | null;
      deliberation_id: string;
      veto_invoked?: boolean | null;
      vote: Vote;
      /** Only recorded. The tally uses the `weights` of `deliberate.open`. */
      weight?: unknown;
    };
    result: VoteCast;
  };
  "deliberate.close": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      deliberation_id: string;
    };
    result: VoteOutcome;
  };
  "handoff.propose": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      context_links?: Array<unknown> | null;
      handoff_id?: string | null;
      summary?: string | null;
      tasks: Array<HandoffTask>;
      to: string;
    };
    result: HandoffProposed;
  };
  "handoff.accept": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      accepted_task_ids?: Array<string> | null;
      comment?: string | null;
      handoff_id: string;
    };
    result: HandoffAccepted;
  };
  "handoff.decline": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      handoff_id: string;
      reason?: string | null;
      suggested_target?: string | null;
    };
    result: HandoffDeclined;
  };
  "control.pause": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** Returned in the result, and has no other effect. */
      in_flight_policy?: string | null;
      participant_uri?: string | null;
      reason?: string | null;
      /** Defaults to `task`. */
      scope?: Scope | null;
      task_id?: string | null;
      /** Alias of `participant_uri`. */
      uri?: string | null;
    };
    result: Braked;
  };
  "control.resume": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** Returned in the result, and has no other effect. */
      in_flight_policy?: string | null;
      participant_uri?: string | null;
      reason?: string | null;
      /** Defaults to `task`. */
      scope?: Scope | null;
      task_id?: string | null;
      /** Alias of `participant_uri`. */
      uri?: string | null;
    };
    result: Braked;
  };
  "control.cancel": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      reason?: string | null;
      task_id: string;
    };
    result: NewState;
  };
  "control.supersede": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      reason?: string | null;
      successor_task: Successor;
      task_id: string;
    };
    result: Superseded;
  };
  "control.snapshot": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** Any of `members`, `open_tasks`, `mode_ceiling`, `policy` and `audit`. Defaults to the first three. */
      include?: Array<string> | null;
      label?: string | null;
    };
    result: SnapshotTaken;
  };
  "control.rollback": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      reason?: string | null;
      to_snapshot_artefact_id: string;
      /** Defaults to everything that the snapshot included. */
      what_to_restore?: Array<string> | null;
    };
    result: RolledBack;
  };
  "control.set_mode_ceiling": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** Alias of `new_ceiling`. */
      mode_ceiling?: Mode | null;
      new_ceiling?: Mode | null;
      reason?: string | null;
    };
    result: CeilingSet;
  };
  "task.route": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      candidates?: Array<string> | null;
      task_id: string;
    };
    result: Routed;
  };
  "review.depth": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      /** Merged over the task's `routing_hints`. */
      artefact_routing_hints?: Record<string, unknown> | null;
      task_id: string;
    };
    result: DepthChosen;
  };
  "escalate.auto": {
    params: {
      /** The workspace's name. */
      workspace: string;
      /** The sender's URI. */
      from: string;
      /** The sender's own time for the call. */
      ts?: string;
      /** Names the call, so that sending it again takes effect once. */
      idempotency_key?: string;
      default_escalation_target?: string | null;
      task_id: string;
    };
    result: EscalationAdvice;
  };
}

type Call<Name extends keyof MethodTable, Promised> = (
  params: MethodTable[Name]["params"],
) => Promised extends true ? Promise<MethodTable[Name]["result"]>
  : MethodTable[Name]["result"];

export interface Api<Promised extends boolean> {
  task: {
    /** Creates a task and assigns it to a member. */
    create: Call<"task.create", Promised>;
    /** Changes a task's state, or reports progress. It cannot bypass a review. */
    update: Call<"task.update", Promised>;
    /** Submits a task's output. If the task needs review, this opens it. */
    complete: Call<"task.complete", Promised>;
    /** Describes one task, with its review, its artefact's digest and its claim. */
    describe: Call<"task.describe", Promised>;
    /** Lists a page of the tasks that match every filter given, oldest first. An authenticated agent receives only the tasks that it holds, created or is asked to review. */
    list: Call<"task.list", Promised>;
    /** Returns when the task's review ends, or with `pending` when `timeout` elapses. */
    wait: Call<"task.wait", Promised>;
    /** Returns the approved artefact to the assignee. A task and its successors allow one claim in total. */
    claim: Call<"task.claim", Promised>;
    /** Records the result of the claimed execution. If a person has resolved the claim, it is recorded beside their resolution. */
    settle: Call<"task.settle", Promised>;
    /** A reviewer or an admin records the result of a claim that was never settled, or whose late settlement contradicts its resolution. It is not executed again. */
    resolve: Call<"task.resolve", Promised>;
    /** The assignee withdraws a request that has not been claimed. It cannot be claimed afterwards. */
    withdraw: Call<"task.withdraw", Promised>;
    /** Releases the sender's `key` from its task, so that the same request creates a new task. */
    release_key: Call<"task.release_key", Promised>;
    /** Assigns a task to one of the candidates: by default the first member who is not paused. */
    route: Call<"task.route", Promised>;
  };
  review: {
    /** Requests review of an artefact, or adds reviewers to its open review. */
    request: Call<"review.request", Promised>;
    /** Records that the sender has started the review. It is not a decision. */
    acknowledge: Call<"review.acknowledge", Promised>;
    /** Replaces the reviewers of an open review. The task, its key, the approvals so far and the number of approvals that it needs stay the same. If only some of its requirements can no longer be met, only those change. */
    reassign: Call<"review.reassign", Promised>;
    /** Reopens an approved review that has not been claimed, and discards its approvals. Either the approval predates a restore, or the assignee gives a `reason` for refusing an edit. */
    reopen: Call<"review.reopen", Promised>;
    /** Recommends a review depth for a task's output. It never removes a required review. */
    depth: Call<"review.depth", Promised>;
  };
  decide: {
    /** Approves the artefact under review. The task completes once the rule is met. */
    approve: Call<"decide.approve", Promised>;
    /** Rejects the artefact under review, or requests a revision. */
    reject: Call<"decide.reject", Promised>;
    /** Edits the artefact under review and approves the result. Earlier approvals are discarded. */
    override: Call<"decide.override", Promised>;
    /** Revokes an approval that has not been claimed. */
    revoke: Call<"decide.revoke", Promised>;
  };
  abstain: {
    /** Abstains from deciding. The review ends only if the other reviewers cannot pass it, and the task can then be escalated. */
    declare: Call<"abstain.declare", Promised>;
  };
  escalate: {
    /** Escalates a task to a new task, which requires review if the original did. */
    raise: Call<"escalate.raise", Promised>;
    /** Recommends whether to escalate a task, and to whom. It does not change the task. */
    auto: Call<"escalate.auto", Promised>;
  };
  workspace: {
    /** Creates a workspace. The creator must then join it like any other member. */
    create: Call<"workspace.create", Promised>;
    /** Describes the workspace: its settings, members, counts and the chain's head. */
    describe: Call<"workspace.describe", Promised>;
    /** Lists pending work other than reviews: the oldest 200 objects of each kind. */
    pending: Call<"workspace.pending", Promised>;
    /** Replaces the advertised profiles. A signature or identity profile cannot be removed. */
    set_profiles: Call<"workspace.set_profiles", Promised>;
    /** Replaces the groups and review rules. Open reviews keep their reviewers. */
    set_policy: Call<"workspace.set_policy", Promised>;
    /** Records that the store was restored from a backup. Every earlier task needs `review.reopen` before it can be claimed. */
    mark_restored: Call<"workspace.mark_restored", Promised>;
    /** Invites a participant with a role. For an existing member, sets the role, or registers keys if none is active. */
    invite: Call<"workspace.invite", Promised>;
    /** Removes a member or an invitation. The member's past decisions remain valid. A person drops out of groups and open reviews, and an agent's open reviews are withdrawn. */
    evict: Call<"workspace.evict", Promised>;
  };
  participant: {
    /** Joins a workspace, and creates it if it does not exist. A repeated join updates only the verified identity. */
    join: Call<"participant.join", Promised>;
    /** Leaves the workspace. */
    leave: Call<"participant.leave", Promised>;
    /** Registers a key for the sender, such as a passkey. If the sender has an active key, it must sign the call. */
    add_key: Call<"participant.add_key", Promised>;
    /** Replaces one of the sender's keys with a new one. The old key must sign the call. */
    rotate_key: Call<"participant.rotate_key", Promised>;
    /** Revokes a key immediately, and ends its member's console sessions. Revoking another member's key requires the admin role. */
    revoke_key: Call<"participant.revoke_key", Promised>;
  };
  audit: {
    /** Reads log entries. Without `range`, an embedded coordinator returns all of them and a server paginates. An authenticated agent receives only the entries that it may read. */
    read: Call<"audit.read", Promised>;
    /** Appends a free-form note from the sender to the log. It changes no other state. */
    note: Call<"audit.note", Promised>;
    /** Recomputes the whole hash chain. The error identifies the first invalid entry. */
    verify_chain: Call<"audit.verify_chain", Promised>;
    /** Exports the log as JSON Lines. The first page starts with a header that contains a signed checkpoint. */
    export: Call<"audit.export", Promised>;
    /** Signs a checkpoint of the log's Merkle tree. Store it where the log's operator cannot modify it. */
    checkpoint: Call<"audit.checkpoint", Promised>;
    /** Returns inclusion proofs for entries, and consistency proofs for earlier tree sizes. */
    prove: Call<"audit.prove", Promised>;
    /** Submits a statement for each entry to the transparency service. If none is configured, returns the statements. */
    submit_to_scitt: Call<"audit.submit_to_scitt", Promised>;
    /** Verifies a transparency service's receipt. It fails if no verifier is configured. */
    verify_receipt: Call<"audit.verify_receipt", Promised>;
  };
  evidence: {
    /** Appends a capability host's event to the log and to its correlation's hash chain. */
    append: Call<"evidence.append", Promised>;
    /** Reads a page of one correlation's events, oldest first. An authenticated agent receives only the events that it appended. */
    read: Call<"evidence.read", Promised>;
    /** Returns the state that a host checks before it starts an execution. */
    describe: Call<"evidence.describe", Promised>;
    /** Lists coding agents' sessions, the most recently active first. */
    sessions: Call<"evidence.sessions", Promised>;
  };
  whisper: {
    /** Asks a question about a task. If it is not answered by the deadline, the default applies. */
    ask: Call<"whisper.ask", Promised>;
    /** Answers a whisper that is addressed to the sender. */
    answer: Call<"whisper.answer", Promised>;
    /** Describes a whisper, with its answer if it has one. */
    describe: Call<"whisper.describe", Promised>;
  };
  deliberate: {
    /** Opens a vote among named participants. A group stands for its current members. */
    open: Call<"deliberate.open", Promised>;
    /** Adds a comment to an open deliberation. */
    comment: Call<"deliberate.comment", Promised>;
    /** Casts the sender's vote. Each participant votes once. */
    vote: Call<"deliberate.vote", Promised>;
    /** Closes a deliberation and tallies its votes. Repeating the call returns the same outcome. */
    close: Call<"deliberate.close", Promised>;
  };
  handoff: {
    /** Offers tasks that are assigned to the sender to another member, or to a group. */
    propose: Call<"handoff.propose", Promised>;
    /** Accepts all or some of the offered tasks. */
    accept: Call<"handoff.accept", Promised>;
    /** Declines a handoff. A handoff to a group stays open for its other members. */
    decline: Call<"handoff.decline", Promised>;
  };
  control: {
    /** Pauses a task, a member or the whole workspace. An authenticated agent can pause only itself and its own tasks. */
    pause: Call<"control.pause", Promised>;
    /** Resumes a task, a member or the workspace. The sender must be a human or an admin, and not paused. */
    resume: Call<"control.resume", Promised>;
    /** Cancels a task permanently. */
    cancel: Call<"control.cancel", Promised>;
    /** Replaces a task with a new one, even if it has ended. */
    supersede: Call<"control.supersede", Promised>;
    /** Captures parts of the workspace's state as an artefact. */
    snapshot: Call<"control.snapshot", Promised>;
    /** Restores the mode ceiling and members' roles from a snapshot. No log entry is removed. */
    rollback: Call<"control.rollback", Promised>;
    /** Sets the highest mode that new tasks may have. Raising it requires a human or an admin. */
    set_mode_ceiling: Call<"control.set_mode_ceiling", Promised>;
  };
}

export const METHODS = [
  "task.create",
  "task.update",
  "task.complete",
  "review.request",
  "review.acknowledge",
  "review.reassign",
  "review.reopen",
  "decide.approve",
  "decide.reject",
  "decide.override",
  "abstain.declare",
  "escalate.raise",
  "task.describe",
  "task.list",
  "task.wait",
  "task.claim",
  "task.settle",
  "task.resolve",
  "task.withdraw",
  "task.release_key",
  "decide.revoke",
  "workspace.create",
  "workspace.describe",
  "workspace.pending",
  "workspace.set_profiles",
  "workspace.set_policy",
  "workspace.mark_restored",
  "workspace.invite",
  "workspace.evict",
  "participant.join",
  "participant.leave",
  "participant.add_key",
  "participant.rotate_key",
  "participant.revoke_key",
  "audit.read",
  "audit.note",
  "audit.verify_chain",
  "audit.export",
  "audit.checkpoint",
  "audit.prove",
  "audit.submit_to_scitt",
  "audit.verify_receipt",
  "evidence.append",
  "evidence.read",
  "evidence.describe",
  "evidence.sessions",
  "whisper.ask",
  "whisper.answer",
  "whisper.describe",
  "deliberate.open",
  "deliberate.comment",
  "deliberate.vote",
  "deliberate.close",
  "handoff.propose",
  "handoff.accept",
  "handoff.decline",
  "control.pause",
  "control.resume",
  "control.cancel",
  "control.supersede",
  "control.snapshot",
  "control.rollback",
  "control.set_mode_ceiling",
  "task.route",
  "review.depth",
  "escalate.auto"
] as const;

/** The error codes. */
export const E = {
  /** The request is not valid JSON. */
  PARSE: -32700,
  /** The request is not a JSON-RPC 2.0 call, or exceeds the size or depth limit. */
  REQUEST: -32600,
  /** No such method, or the workspace does not advertise its profile. */
  METHOD: -32601,
  /** A parameter is missing, has the wrong type or references an unknown object. */
  PARAMS: -32602,
  /** Internal error. If `data.reason` is `store`, nothing changed. */
  INTERNAL: -32603,
  /** The task has no open review, or its state does not allow one. */
  NOT_REVIEWABLE: -32010,
  /** The sender is not authorised to make this call. */
  NOT_AUTHORISED: -32011,
  /** The patch does not apply, or exceeds a limit. */
  PATCH_FAILED: -32012,
  /** The review's deadline has passed. */
  REVIEW_LAPSED: -32013,
  /** A review of another artefact, or under another rule, is open. */
  REVIEW_ALREADY_OPEN: -32014,
  /** The whisper has already been answered. */
  WHISPER_ALREADY_ANSWERED: -32020,
  /** The whisper's deadline has passed. */
  WHISPER_LAPSED: -32021,
  /** The answer is not one of the options. */
  WHISPER_OPTION_NOT_IN_SET: -32022,
  /** The voter is not in the participant list. */
  DELIB_VOTER_NOT_IN_LIST: -32030,
  /** The voter has already voted. */
  DELIB_ALREADY_VOTED: -32031,
  /** The deliberation is closed or has lapsed. */
  DELIB_CLOSED_OR_LAPSED: -32032,
  /** No such voting rule. */
  DELIB_UNKNOWN_RULE: -32033,
  /** The mode is above the workspace's ceiling. */
  MODE_CEILING_EXCEEDED: -32040,
  /** Reserved by CHAP. */
  MODE_STEP_UP_REQUIRED: -32041,
  /** The task is not assigned to the proposer. */
  HANDOFF_TASKS_NOT_ASSIGNED_TO_PROPOSER: -32050,
  /** The handoff was accepted or declined. */
  HANDOFF_ALREADY_RESOLVED: -32051,
  /** The recipient is not a member, or the sender is not the recipient. */
  HANDOFF_RECIPIENT_NOT_MEMBER: -32052,
  /** Reserved by CHAP. */
  CONTROL_STEP_UP_REQUIRED: -32060,
  /** The control requires a human or an admin, or a different task state. */
  CONTROL_NOT_AUTHORISED: -32061,
  /** No such snapshot. */
  CONTROL_SNAPSHOT_NOT_FOUND: -32062,
  /** The workspace or the member is paused. */
  CONTROL_WORKSPACE_PAUSED: -32063,
  /** The signature is missing or invalid. */
  SIG_VERIFY_FAILED: -32070,
  /** The sender has no active key with this `kid`. */
  SIG_KEY_NOT_FOUND: -32071,
  /** The key is revoked. */
  SIG_KEY_REVOKED: -32072,
  /** A rotation must be signed with the old key. */
  SIG_ROTATION_KEY_MISMATCH: -32073,
  /** The digest does not match the artefact under review. */
  SIG_ARTEFACT_DIGEST_MISMATCH: -32074,
  /** This signed call has already been accepted. */
  SIG_ALREADY_ACCEPTED: -32075,
  /** The transparency service is unreachable. */
  SCITT_UNREACHABLE: -32080,
  /** The transparency service rejected a statement. */
  SCITT_STATEMENT_REJECTED: -32081,
  /** The receipt does not verify. */
  SCITT_RECEIPT_INVALID: -32082,
  /** There is no approval to claim or revoke; `data.outcome` is the review's outcome. */
  NOT_APPROVED: -32090,
  /** The approval was already claimed; `data.claim` is the claim. */
  ALREADY_CLAIMED: -32091,
  /** There is no unsettled claim. */
  NOT_SETTLEABLE: -32092,
  /** Another call of the batch was refused; `data.failed` is its index. */
  BATCH_ABORTED: -32093,
  /** The server is overloaded or unreachable. Retry the call. */
  UNAVAILABLE: -32094,
  /** The token is missing, unknown, expired or revoked. */
  UNAUTHENTICATED: -32095,
  /** The sender must authenticate again. */
  OIDC_STEP_UP_REQUIRED: -32402,
  /** The token is missing or does not verify. */
  OIDC_TOKEN_INVALID: -32403,
  /** The token belongs to another member or key. */
  OIDC_CNF_MISMATCH: -32404,
  /** Reserved by CHAP. */
  OIDC_SCOPE_MISSING: -32405,
  /** The presentation is missing or does not verify. */
  VC_VP_INVALID: -32410,
  /** The presentation belongs to another holder or key. */
  VC_HOLDER_BINDING_INVALID: -32411,
  /** Reserved by CHAP. */
  VC_CREDENTIAL_REVOKED: -32412,
  /** Reserved by CHAP. */
  VC_SCHEMA_UNKNOWN: -32413,
  /** No candidate is eligible for the task. */
  ROUTING_NO_ELIGIBLE_ASSIGNEE: -32510,
  /** Reserved by CHAP. */
  ROUTING_POLICY_VIOLATION: -32511,
  /** Reserved by CHAP. */
  ROUTING_AUTO_ESCALATION_TRIGGERED: -32512,
  /** `candidates` is empty. */
  ROUTING_CANDIDATES_EMPTY: -32513,
  /** The task has no routing hints. */
  ROUTING_DEPTH_NOT_APPLICABLE: -32514,
  /** The routing callback failed. */
  ROUTING_POLICY_UNREACHABLE: -32515,
  /** The escalation target is not a member or a group. */
  ROUTING_ESC_TARGET_UNAVAILABLE: -32516,
} as const;
