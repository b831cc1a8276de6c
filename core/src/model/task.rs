use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collections::{extend_unique, push_bounded};
use super::index::{Index, IndexKey};
use super::indexed::{IndexEntries, Indexed};
use super::kind::Kind;
use super::member::is_scope;
use super::review::Review;
use super::workspace::Mode;
use crate::json::{Json, JsonObject};
use crate::primitives::{Deadline, Seconds, Text, Timestamp, string_enum};

string_enum! {
    pub enum TaskState {
        Created = "created",
        InProgress = "in_progress",
        ReviewRequested = "review_requested",
        Completed = "completed",
        Declined = "declined",
        Abstained = "abstained",
        Escalated = "escalated",
        Paused = "paused",
        Cancelled = "cancelled",
        Superseded = "superseded",
    }
}

impl TaskState {
    pub fn is_terminal(self) -> bool {
        matches!(self, Self::Completed | Self::Cancelled | Self::Superseded)
    }

    /// Whether the task can no longer be paused or cancelled.
    pub fn is_settled(self) -> bool {
        self.is_terminal() || self == Self::Declined
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct HistoryStep {
    #[serde(alias = "from_")]
    pub from: Text,
    pub note: Option<Text>,
    pub state: TaskState,
    pub ts: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Task {
    pub assignee: Text,
    /// The member who last submitted output.
    pub completer: Option<Text>,
    pub confidence: Option<Json>,
    pub created_at: Timestamp,
    pub deadline: Option<Deadline>,
    pub delegator: Text,
    /// The one top-level field of the artefact that a reviewer may change, if restricted.
    pub editable: Option<Text>,
    /// How long each round of review stays open.
    pub expires_in: Option<Seconds>,
    /// The first step and the latest 99. The log contains all of them.
    pub history: Vec<HistoryStep>,
    pub id: Text,
    pub input: Json,
    pub kind: Text,
    /// The minimum number of approvals, inherited from the review of the task that this one
    /// replaces.
    #[serde(rename = "least_approvals")]
    pub min_approvals: Option<usize>,
    pub mode: Mode,
    /// Whether `reviewers` restrict a policy rule's reviewers. Otherwise the rule replaces them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub narrows_policy: bool,
    /// The id of the first task in this task's chain of successors.
    pub origin: Option<Text>,
    pub output: Option<Json>,
    pub paused_from: Option<TaskState>,
    /// The artefact under review, or last reviewed.
    pub pending_artefact: Option<Json>,
    /// The authors of the work before its current assignee.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prior_authors: Vec<Text>,
    pub review: Option<Box<Review>>,
    pub review_required: Option<bool>,
    /// Restricts who may decide a required review.
    pub reviewers: Option<Vec<Text>>,
    pub routing_hints: Option<JsonObject>,
    /// A JSON Schema that a reviewer's edit must fit.
    pub schema: Option<Json>,
    /// The `seq` of the entry that created the task.
    pub seq: u64,
    pub state: TaskState,
    pub superseded_by: Option<Text>,
    pub supersedes: Option<Text>,
    pub updated_at: Timestamp,
}

/// The key in the reviewer index for reviews that are addressed to a scope.
const ANY_REVIEWER: Text = Text::const_new("*");

impl Task {
    /// The key in the reviewer index for reviews that need reassignment.
    pub(crate) const REASSIGNMENT_KEY: Text = Text::const_new("!");

    pub fn requires_review(&self) -> bool {
        self.review_required == Some(true)
    }

    /// The id of the first task in the chain of successors. It is the key of the chain's only
    /// claim.
    pub fn root_task_id(&self) -> &Text {
        self.origin.as_ref().unwrap_or(&self.id)
    }

    /// The id of the task that replaced this one.
    pub fn successor(&self) -> Option<&Text> {
        self.superseded_by
            .as_ref()
            .filter(|_| matches!(self.state, TaskState::Escalated | TaskState::Superseded))
    }

    pub fn artefact(&self) -> Json {
        self.pending_artefact.clone().unwrap_or_default()
    }

    /// The review, if it is awaiting decisions. It stays open while the task is paused.
    pub fn open_review(&self) -> Option<&Review> {
        let state =
            self.paused_from.filter(|_| self.state == TaskState::Paused).unwrap_or(self.state);
        let review = self.review.as_deref().filter(|review| review.lapsed_at.is_none());
        review.filter(|_| state == TaskState::ReviewRequested)
    }

    /// The members who submitted or reassigned the work. A former assignee is not included, since
    /// an agent could otherwise exclude a reviewer by assigning the task to them.
    pub(crate) fn past_authors(&self) -> Vec<Text> {
        let mut authors = self.prior_authors.clone();
        extend_unique(&mut authors, self.completer.clone());
        authors
    }

    /// The members who may not decide a review that opens now.
    pub(crate) fn authors(&self) -> Vec<Text> {
        let mut authors = vec![self.assignee.clone()];
        extend_unique(&mut authors, self.past_authors());
        authors
    }

    /// Whether only a reviewer's decision can complete the task.
    pub(crate) fn needs_decision(&self) -> bool {
        self.requires_review() || self.review.is_some()
    }

    /// Whether the work was submitted for review and has not been rejected.
    pub(crate) fn awaits_decision(&self) -> bool {
        match &self.review {
            Some(review) => review.rejection().is_none(),
            None => self.requires_review() && self.supersedes.is_some(),
        }
    }

    pub(crate) fn transition_to(
        &mut self,
        state: TaskState,
        from: &Text,
        ts: Timestamp,
        note: Option<Text>,
    ) {
        self.state = state;
        self.updated_at = ts;
        push_bounded(&mut self.history, HistoryStep { from: from.clone(), note, state, ts });
    }

    /// Assigns the task to `assignee`. If `reassigned_by` is the current assignee, it becomes a
    /// prior author.
    pub(crate) fn reassign(&mut self, assignee: &Text, reassigned_by: &Text) {
        if self.assignee == *reassigned_by && self.assignee != *assignee {
            extend_unique(&mut self.prior_authors, [reassigned_by.clone()]);
        }
        self.assignee = assignee.clone();
    }

    /// The index keys of the open reviews that `reviewer` may decide.
    pub(crate) fn build_reviewer_keys(reviewer: &Text) -> [IndexKey; 2] {
        [reviewer.clone(), ANY_REVIEWER].map(|key| Index::TasksByReviewer.with_key(key))
    }
}

impl Indexed for Task {
    fn id(&self) -> Text {
        self.id.clone()
    }

    fn index_entries(&self) -> IndexEntries {
        let review = self.open_review();
        let seq = self.seq as i64;
        let mut index_entries =
            Kind::Task.index_entries(self.seq, review.is_some(), self.deadline());
        index_entries.push((Index::TasksByState.with_key(Text::const_new(self.state.name())), seq));
        index_entries.push((Index::TasksByAssignee.with_key(self.assignee.clone()), seq));
        index_entries.push((Index::TasksByKind.with_key(self.kind.clone()), seq));
        if let Some(review) = review {
            let named_reviewers =
                review.requested_to.iter().filter(|uri| !is_scope(uri) && review.awaits(uri));
            let scope_key =
                review.requested_to.iter().any(|uri| is_scope(uri)).then_some(ANY_REVIEWER);
            index_entries.extend(
                named_reviewers
                    .cloned()
                    .chain(scope_key)
                    .chain(review.needs_reassignment.then_some(Self::REASSIGNMENT_KEY))
                    .map(|key| (Index::TasksByReviewer.with_key(key), seq)),
            );
        }
        index_entries
    }

    fn deadline(&self) -> Option<Timestamp> {
        match self.state {
            TaskState::Completed => self.review.as_ref()?.claim_by,
            _ => Some(self.open_review()?.deadline.as_ref()?.at),
        }
    }
}
