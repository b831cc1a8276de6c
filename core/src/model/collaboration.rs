//! Whispers, deliberations and handoffs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::indexed::{IndexEntries, Indexed};
use super::kind::Kind;
use crate::json::{Json, JsonMap};
use crate::primitives::{Deadline, Text, Timestamp, string_enum};

string_enum! {
    pub enum WhisperState { Pending = "pending", Answered = "answered", Lapsed = "lapsed" }
}

/// A question with a deadline and a default answer.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Whisper {
    pub id: Text,
    pub seq: u64,
    pub task_id: Text,
    pub asker: Text,
    pub askee: Vec<Text>,
    /// Whether a group that it addresses was defined by the policy when it was made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_defined_group: bool,
    pub question: Text,
    pub options: Option<Vec<Json>>,
    pub asked_at: Timestamp,
    pub deadline_ms: i64,
    pub default_if_lapsed: Json,
    pub urgency: Text,
    pub state: WhisperState,
    pub answered_at: Option<Timestamp>,
    pub answered_by: Option<Text>,
    pub answer_option: Option<Json>,
    pub answer_text: Option<Json>,
    pub comment: Option<Text>,
    pub default_applied: Option<Json>,
}

impl Indexed for Whisper {
    fn id(&self) -> Text {
        self.id.clone()
    }

    fn index_entries(&self) -> IndexEntries {
        Kind::Whisper.index_entries(self.seq, self.state == WhisperState::Pending, self.deadline())
    }

    fn deadline(&self) -> Option<Timestamp> {
        (self.state == WhisperState::Pending).then(|| self.asked_at.plus_millis(self.deadline_ms))
    }
}

string_enum! {
    pub enum DeliberationState { Open = "open", Closed = "closed", Lapsed = "lapsed" }
}

string_enum! {
    pub enum Vote { Yea = "yea", Nay = "nay", Abstain = "abstain" }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Ballot {
    pub ts: Timestamp,
    pub voter: Text,
    pub vote: Vote,
    pub weight: Option<Json>,
    pub comment: Option<Text>,
    pub veto_invoked: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Comment {
    pub ts: Timestamp,
    pub from: Text,
    pub text: Text,
}

/// A vote among named participants.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Deliberation {
    pub id: Text,
    pub seq: u64,
    pub task_id: Option<Text>,
    pub opener: Text,
    pub participants: Vec<Text>,
    pub rule: Text,
    pub question: Option<Text>,
    pub weights: Option<JsonMap<f64>>,
    pub veto: Option<JsonMap<bool>>,
    pub deadline: Option<Deadline>,
    pub state: DeliberationState,
    /// The first comment and the latest 99. The log contains all of them.
    pub comments: Vec<Comment>,
    pub votes: Vec<Ballot>,
    pub outcome: Option<Json>,
    pub opened_at: Timestamp,
}

impl Indexed for Deliberation {
    fn id(&self) -> Text {
        self.id.clone()
    }

    fn index_entries(&self) -> IndexEntries {
        Kind::Deliberation.index_entries(
            self.seq,
            self.state == DeliberationState::Open,
            self.deadline(),
        )
    }

    fn deadline(&self) -> Option<Timestamp> {
        Some(self.deadline.as_ref().filter(|_| self.state == DeliberationState::Open)?.at)
    }
}

string_enum! {
    pub enum HandoffState { Proposed = "proposed", Accepted = "accepted", Declined = "declined" }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HandoffTask {
    pub task_id: Text,
    pub title: Option<Text>,
    pub status_summary: Option<Text>,
    pub next_action: Option<Text>,
    pub blockers: Option<Vec<Json>>,
}

/// An offer of tasks to another member.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Handoff {
    pub id: Text,
    pub seq: u64,
    pub proposer: Text,
    pub recipient: Text,
    /// Whether a group that it addresses was defined by the policy when it was made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub names_defined_group: bool,
    pub proposed_at: Timestamp,
    pub tasks: Vec<HandoffTask>,
    pub summary: Option<Text>,
    pub context_links: Vec<Json>,
    pub state: HandoffState,
    pub resolved_at: Option<Timestamp>,
    pub accepted_by: Option<Text>,
    pub accepted_task_ids: Vec<Text>,
    pub accept_comment: Option<Text>,
    pub decline_reason: Option<Text>,
    pub decline_suggested_target: Option<Text>,
}

impl Indexed for Handoff {
    fn id(&self) -> Text {
        self.id.clone()
    }

    fn index_entries(&self) -> IndexEntries {
        Kind::Handoff.index_entries(self.seq, self.state == HandoffState::Proposed, None)
    }
}
