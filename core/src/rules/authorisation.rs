//! Checks on the sender that several methods share.

use crate::engine::{Context, HandlerResult};
use crate::model::Task;
use crate::protocol::ErrorCode;

pub(crate) fn require_person_or_admin(context: &Context, action: &str) -> HandlerResult<()> {
    let is_allowed = context.sender_is_person() || context.sender_is_admin();
    context.reject_if(
        !is_allowed,
        ErrorCode::CONTROL_NOT_AUTHORISED,
        &format!("{action} requires a person or an admin"),
    )
}

pub(crate) fn reject_if_sender_paused(context: &Context) -> HandlerResult<()> {
    context.reject_if(
        context.sender_is_paused(),
        ErrorCode::CONTROL_WORKSPACE_PAUSED,
        "The sender is paused",
    )
}

/// Only the latest task in a successor chain may change, since waiters follow the chain to it.
pub(crate) fn reject_if_replaced(context: &Context, task: &Task) -> HandlerResult<()> {
    let Some(successor) = task.successor().filter(|_| task.needs_decision()) else { return Ok(()) };
    context.reject_if(
        true,
        ErrorCode::PARAMS,
        &format!("The task was replaced by {successor}; use that task"),
    )
}

/// Prevents authors from bypassing a required review by cancelling or superseding the task.
pub(crate) fn reject_if_author_ends_review(context: &Context, task: &Task) -> HandlerResult<()> {
    let is_pending = task.requires_review() && task.awaits_decision() && !task.state.is_terminal();
    let message = "The authors of the work under review cannot end its review without a decision";
    context.reject_if(
        is_pending && task.authors().contains(context.sender_uri()),
        ErrorCode::NOT_AUTHORISED,
        message,
    )
}
