//! The objects derived from a log, their indexes, and the review policy. Their JSON form is part of
//! the stored format.

mod claim;
mod collaboration;
mod collections;
mod condition;
mod evidence;
mod glob;
mod index;
mod indexed;
mod kind;
mod member;
mod object;
mod policy;
mod records;
mod requirement;
mod review;
mod review_rule;
mod rules_version;
mod task;
mod workspace;

pub use claim::{Claim, Settlement, TaskKey};
pub use collaboration::{
    Ballot, Comment, Deliberation, DeliberationState, Handoff, HandoffState, HandoffTask, Vote,
    Whisper, WhisperState,
};
pub use collections::MAX_HISTORY_STEPS;
pub(crate) use collections::{extend_unique, push_bounded};
pub use condition::Condition;
pub use evidence::{AgentSession, Correlation, EventCount, Invocation};
pub use glob::Glob;
pub use index::{Index, IndexKey};
pub use indexed::{IndexEntries, Indexed};
pub use kind::Kind;
pub use member::{Invitation, KeyRecord, Member, ParticipantType, is_scope};
pub use object::{Model, Object};
pub use policy::{
    MAX_BATCH_CONDITION_COST, Policy, PolicyRule, RuleMatch, UnknownCondition, parse_issuer_group,
};
pub use records::{
    IdempotencyRecord, MetadataRecord, Override, RouteDecision, SignedCall, Snapshot,
};
pub use requirement::{Requirement, ReviewerSet, ReviewerSetReference};
pub use review::{Acknowledgement, Decision, DecisionKind, Review};
pub use review_rule::ReviewRule;
pub use rules_version::RulesVersion;
pub use task::{HistoryStep, Task, TaskState};
pub(crate) use workspace::contains_profile;
pub use workspace::{JoinPolicy, Mode, Rules, SignaturePolicy, Workspace};
