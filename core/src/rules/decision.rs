//! The preconditions of a review decision, and its record.

use super::authorisation::reject_if_sender_paused;
use super::requirements::is_reviewer;
use crate::engine::{Context, HandlerResult, reject_call};
use crate::json::object;
use crate::model::{Decision, DecisionKind, Review, Task, TaskState};
use crate::primitives::Text;
use crate::protocol::ErrorCode;

/// Loads the task and takes its open review, if the sender may decide it and `expected_digest`
/// matches the artefact.
pub(crate) fn load_decidable_review(
    context: &Context,
    task_id: &str,
    expected_digest: Option<&Text>,
) -> HandlerResult<(Task, Box<Review>)> {
    let (mut task, sender) = (context.load_task(task_id)?, context.sender_uri());
    let Some(review) = task.review.take().filter(|_| task.state == TaskState::ReviewRequested)
    else {
        return reject_call(
            ErrorCode::NOT_REVIEWABLE,
            format!("Task not awaiting review: {}", task.state),
        );
    };
    if review.lapsed_at.is_some() {
        return reject_lapsed_review();
    }
    // A member who reassigns the task becomes an author, even while its review is open.
    let is_author = review.authors.contains(sender) || task.prior_authors.contains(sender);
    context.reject_if(
        is_author,
        ErrorCode::NOT_AUTHORISED,
        "The author of the work under review cannot decide it",
    )?;
    let lacks_person = task.requires_review() && !context.sender_is_person();
    context.reject_if(
        lacks_person,
        ErrorCode::NOT_AUTHORISED,
        "This task requires review by a person",
    )?;
    if review.excluded.contains(sender) {
        let message = format!("{sender} abstained, or was removed from this review");
        return reject_call(ErrorCode::NOT_AUTHORISED, message);
    }
    if !is_reviewer(context, &review, sender)? && !context.uses_reference_rules() {
        return reject_call(
            ErrorCode::NOT_AUTHORISED,
            format!("Not an addressed reviewer for this task: {sender}"),
        );
    }
    reject_if_sender_paused(context)?;
    check_artefact_digest(&task, expected_digest)?;
    Ok((task, review))
}

pub(crate) fn reject_lapsed_review<T>() -> HandlerResult<T> {
    reject_call(
        ErrorCode::REVIEW_LAPSED,
        "The review's deadline has passed; it can still be escalated",
    )
}

pub(crate) fn check_artefact_digest(task: &Task, declared: Option<&Text>) -> HandlerResult<()> {
    let Some(declared) = declared else { return Ok(()) };
    let actual = task.artefact().digest();
    if declared.parse() == Ok(actual) {
        return Ok(());
    }
    let error = ErrorCode::SIG_ARTEFACT_DIGEST_MISMATCH
        .with_message("approved_artefact_digest does not match the artefact under review");
    Err(error.with_data(object! { "declared": declared, "actual": actual }).into())
}

pub(crate) fn build_decision(
    context: &Context,
    kind: DecisionKind,
    comment: Option<Text>,
    tags: Option<Vec<Text>>,
) -> Decision {
    Decision {
        kind,
        comment,
        tags: tags.unwrap_or_default(),
        reviewer: context.sender_uri().clone(),
        ts: context.now(),
        abstain_category: None,
        override_artefact_id: None,
    }
}
