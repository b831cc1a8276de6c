//! Keeps an approval claimable when its task gets another assignee, whose own approval cannot count.

use super::requirements::find_shortfall;
use super::review_status::{ReviewOutcome, ReviewStatus, compute_review_outcome};
use crate::engine::{Context, HandlerResult, reject_call};
use crate::model::{Claim, Task};
use crate::primitives::Text;
use crate::protocol::ErrorCode;

/// Rejects a transfer to a member who has approved the task, or whose approval its review needs.
pub(crate) fn check_transfer(context: &Context, task: &Task, assignee: &Text) -> HandlerResult<()> {
    let is_checked =
        context.rules_version().protects_review_on_transfer() && *assignee != task.assignee;
    let Some(review) = task.review.as_deref().filter(|_| is_checked) else { return Ok(()) };
    let is_open = task.open_review().is_some();
    let is_claimable = compute_review_outcome(task, false, context.now()).0
        == ReviewOutcome::Approved
        && context.view().get::<Claim>(task.root_task_id())?.is_none();
    let has_approved =
        review.approvers.iter().any(|uri| context.is_same_participant(uri, assignee));
    let mut cause = (has_approved && (is_open || is_claimable)).then_some("has approved it");
    if is_open && find_shortfall(context, task, review)?.is_none() {
        let mut remaining = review.clone();
        remaining.excluded.push(assignee.clone());
        let is_needed = find_shortfall(context, task, &remaining)?.is_some();
        cause = cause.or(is_needed.then_some("must approve it"));
    }
    let Some(cause) = cause else { return Ok(()) };
    let message = format!(
        "Task {} cannot be assigned to {assignee}, who {cause}: an assignee cannot claim their own approval",
        task.id
    );
    reject_call(ErrorCode::NOT_AUTHORISED, message)
}

/// A reviewer who has become the task's assignee may reject it, but not approve it.
pub(super) fn reject_if_assignee_approves(context: &Context, task: &Task) -> HandlerResult<()> {
    context.reject_if(
        task.assignee == *context.sender_uri()
            && matches!(context.call.method.name, "decide.approve" | "decide.override")
            && context.rules_version().protects_review_on_transfer(),
        ErrorCode::NOT_AUTHORISED,
        "The task's assignee cannot approve it",
    )
}

/// For the member who submitted the work and is no longer its assignee, the request is withdrawn,
/// since they cannot claim its approval.
pub(crate) fn report_transfer(
    context: &Context,
    mut status: ReviewStatus,
) -> HandlerResult<ReviewStatus> {
    let sender = context.sender_uri();
    if matches!(status.outcome, ReviewOutcome::Pending | ReviewOutcome::Approved)
        && status.claim.as_ref().is_none_or(|claim| claim.claimed_by != *sender)
        && let Some(task) = context.view().get::<Task>(&status.task_id)?
        && task.assignee != *sender
        && task.review.as_ref().is_some_and(|review| review.authors.first() == Some(sender))
    {
        status.outcome = ReviewOutcome::Withdrawn;
        status.reason = Some(format!("the task was reassigned to {}", task.assignee).into());
        status.decided_by.clear();
    }
    Ok(status)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::protocol::{ErrorCode, RpcError};
    use crate::testing::{ANA, BEN, HELPER, PAYER, TestWorkspace};

    fn hand_off_task(
        workspace: &TestWorkspace,
        task_id: &str,
        to: &str,
    ) -> Result<Value, RpcError> {
        let params = json!({"to": to, "tasks": [{"task_id": task_id}]});
        let proposed = workspace.try_call(PAYER, "handoff.propose", params)?;
        workspace.try_call(to, "handoff.accept", json!({"handoff_id": proposed["handoff_id"]}))
    }

    #[test]
    fn new_assignee_claims_and_former_assignee_is_told() {
        let workspace = TestWorkspace::new();
        let task_id = workspace.request(json!({}));
        hand_off_task(&workspace, &task_id, HELPER).unwrap();
        let status = workspace.call_on_task(PAYER, "task.wait", &task_id).unwrap();
        assert_eq!(status["outcome"], "withdrawn");
        assert_eq!(status["reason"], "the task was reassigned to agent:helper");
        workspace.approve(ANA, &task_id);
        workspace.call_on_task(HELPER, "task.claim", &task_id).unwrap();
    }

    #[test]
    fn reviewer_who_becomes_assignee_cannot_approve() {
        let workspace = TestWorkspace::new();
        let task_id = workspace.request(json!({}));
        hand_off_task(&workspace, &task_id, ANA).unwrap();
        workspace.call_on_task(ANA, "decide.approve", &task_id).unwrap_err();
        workspace.approve(BEN, &task_id);
        workspace.call_on_task(ANA, "task.claim", &task_id).unwrap();
    }

    #[test]
    fn transfer_to_approver_or_needed_reviewer_is_refused() {
        let workspace = TestWorkspace::new();
        let task_id = workspace.try_request(json!({}), json!({"reviewers": [ANA]})).unwrap();
        for is_approved in [false, true] {
            if is_approved {
                workspace.approve(ANA, &task_id);
            }
            let params = json!({"task_id": task_id, "candidates": [ANA]});
            for result in [
                hand_off_task(&workspace, &task_id, ANA),
                workspace.try_call(PAYER, "task.route", params),
            ] {
                assert_eq!(result.unwrap_err().code, ErrorCode::NOT_AUTHORISED);
            }
        }
        workspace.call_on_task(PAYER, "task.claim", &task_id).unwrap();
    }
}
