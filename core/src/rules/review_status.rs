//! The status of an approval request, for the agent that made it.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::Json;
use crate::model::{Claim, Decision, DecisionKind, Review, Task, TaskState};
use crate::primitives::{Digest, Text, Timestamp, string_enum};
use crate::storage::{ReadView, StoreResult};

string_enum! {
    pub enum ReviewOutcome {
        Pending = "pending",
        Approved = "approved",
        Rejected = "rejected",
        Revise = "revise",
        Abstained = "abstained",
        Expired = "expired",
        Withdrawn = "withdrawn",
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Standing")]
pub struct ReviewStatus {
    /// The requested task or, if it was replaced, its latest successor.
    pub task_id: Text,
    pub state: TaskState,
    pub outcome: ReviewOutcome,
    /// The reviewer's comment, or the reason that there is no decision.
    pub reason: Option<Text>,
    pub decided_by: Vec<Text>,
    /// The artefact as last reviewed, including edits. Executing it requires a claim.
    pub artefact: Option<Json>,
    pub artefact_digest: Option<Digest>,
    /// Whether a reviewer changed the artefact.
    pub edited: bool,
    pub claim: Option<Arc<Claim>>,
}

/// Returns the status of the latest successor of `task_id`; `None` if the task does not exist.
pub fn get_review_status(
    view: &dyn ReadView,
    task_id: &str,
    now: Timestamp,
) -> StoreResult<Option<ReviewStatus>> {
    let Some(mut task) = view.get::<Task>(task_id)? else { return Ok(None) };
    while let Some(next) = task.successor().map(|id| view.get(id)).transpose()?.flatten() {
        task = next;
    }
    let claim = view.get::<Claim>(task.root_task_id())?;
    Ok(Some(ReviewStatus::from_task(&task, claim, now)))
}

impl ReviewStatus {
    pub(crate) fn from_task(task: &Task, claim: Option<Arc<Claim>>, now: Timestamp) -> Self {
        let decisions =
            task.review.as_ref().map(|review| review.decisions.as_slice()).unwrap_or_default();
        let (outcome, reason) = compute_review_outcome(task, claim.is_some(), now);
        let edit = decisions.iter().rfind(|decision| decision.kind == DecisionKind::Override);
        let decided_by = match (outcome, &task.review) {
            (ReviewOutcome::Approved, Some(review)) => review.approvers.clone(),
            (ReviewOutcome::Rejected | ReviewOutcome::Revise | ReviewOutcome::Abstained, _) => {
                decisions.last().map(|decision| decision.reviewer.clone()).into_iter().collect()
            }
            _ => Vec::new(),
        };
        let artefact = task.review.as_ref().map(|_| task.artefact());
        Self {
            task_id: task.id.clone(),
            state: task.state,
            outcome,
            reason: reason
                .or_else(|| edit?.comment.clone().filter(|_| outcome == ReviewOutcome::Approved)),
            decided_by,
            artefact_digest: artefact.as_ref().map(Json::digest),
            artefact,
            edited: task.review.as_deref().is_some_and(Review::is_edited),
            claim,
        }
    }
}

pub(crate) fn compute_review_outcome(
    task: &Task,
    is_claimed: bool,
    now: Timestamp,
) -> (ReviewOutcome, Option<Text>) {
    use ReviewOutcome::{Abstained, Approved, Expired, Pending, Rejected, Revise, Withdrawn};
    let with_reason = |outcome, reason| (outcome, Some(Text::const_new(reason)));
    let with_comment = |outcome, decision: Option<&Decision>| {
        (outcome, decision.and_then(|last| last.comment.clone()))
    };
    let withdrawn = || (Withdrawn, task.history.last().and_then(|step| step.note.clone()));
    let review = match (task.state, &task.review) {
        (TaskState::Cancelled | TaskState::Superseded | TaskState::Escalated, _) => {
            return withdrawn();
        }
        (TaskState::Declined, None) => return withdrawn(),
        (_, None) => return (Pending, None),
        (_, Some(review)) => review,
    };
    let last = review.decisions.last();
    match task.state {
        TaskState::Completed if review.revocation().is_some() => with_comment(Rejected, last),
        TaskState::Completed if review.approved_at.is_none() => {
            with_reason(Expired, "the approval predates this log's rules")
        }
        TaskState::Completed
            if !is_claimed
                && (review.lapsed_at.is_some()
                    || review.claim_deadline().is_some_and(|deadline| deadline <= now)) =>
        {
            with_reason(Expired, "the approval was not claimed in time")
        }
        TaskState::Completed => with_comment(Approved, last),
        TaskState::Abstained => with_comment(Abstained, last),
        TaskState::Declined if review.rejection().is_some() => with_comment(Rejected, last),
        TaskState::Declined => withdrawn(),
        TaskState::InProgress if review.rejection().is_some() => with_comment(Revise, last),
        _ if review.lapsed_at.is_some() => {
            with_reason(Expired, "nobody decided before the deadline")
        }
        _ => (Pending, None),
    }
}
