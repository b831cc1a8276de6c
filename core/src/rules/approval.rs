//! Whether an approval can be claimed.

use super::policy::{get_active_policy, match_policy, reject_unmatched_task};
use super::policy_requirements::build_policy_requirements;
use super::review_status::{ReviewOutcome, compute_review_outcome};
use super::reviewer_sets::includes_member;
use super::reviewers::{is_human_uri, list_human_members, resolve_reviewers};
use crate::engine::{Context, HandlerResult};
use crate::json::object;
use crate::model::{Claim, Policy, Review, ReviewRule, Task};
use crate::primitives::Text;
use crate::protocol::ErrorCode;

pub(crate) fn reject_if_claimed(context: &Context, task: &Task) -> HandlerResult<()> {
    let Some(claim) = context.view().get::<Claim>(task.root_task_id())? else { return Ok(()) };
    let suffix =
        if claim.settlement.is_some() { "" } else { ", and that run has not been settled" };
    let message =
        format!("The approval was claimed by {} at {}{suffix}", claim.claimed_by, claim.claimed_at);
    Err(ErrorCode::ALREADY_CLAIMED
        .with_message(message)
        .with_data(object! { "claim": claim })
        .into())
}

pub(crate) fn require_unclaimed_approval<'a>(
    context: &Context,
    task: &'a Task,
) -> HandlerResult<&'a Review> {
    reject_if_claimed(context, task)?;
    match (compute_review_outcome(task, false, context.now()), &task.review) {
        ((ReviewOutcome::Approved, _), Some(review)) => Ok(review),
        ((outcome, reason), _) => {
            let detail = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            let error =
                ErrorCode::NOT_APPROVED.with_message(format!("Not approved ({outcome}){detail}"));
            Err(error.with_data(object! { "outcome": outcome, "reason": reason }).into())
        }
    }
}

/// Whether the approvals satisfy the workspace's current policy. The review may have been
/// configured by the agent, or opened before the policy was set.
pub(crate) fn satisfies_review_policy(
    context: &mut Context,
    task: &Task,
    review: &Review,
) -> HandlerResult<bool> {
    let mut approvers = review.approvers.clone();
    approvers.retain(|uri| is_human_uri(uri) && *uri != task.assignee);
    let is_met = match &review.requirements[..] {
        [] => review.rule.is_met(&review.requested_to, &approvers),
        _ => review.is_met() && approvers.len() == review.approvers.len(),
    };
    if !is_met {
        return Ok(false);
    }
    let workspace = context.require_workspace()?;
    if review.policy_rule.is_none()
        && context.rules_version().has_requirements()
        && let Some(policy) = get_active_policy(workspace).and(workspace.policy.clone())
    {
        return meets_policy_requirements(context, &policy, task, &approvers);
    }
    let (mut reviewers, rule) = match get_active_policy(workspace) {
        _ if review.policy_rule.is_some() => return Ok(true),
        Some(policy) => match policy.find_rule(&task.kind, &task.assignee, &task.artefact()) {
            Some((_, rule)) => resolve_reviewers(context, policy, rule)?,
            None => return reject_unmatched_task(task),
        },
        None if approvers.len() < task.min_approvals.unwrap_or_default() => return Ok(false),
        None if task.requires_review() || workspace.review_rule == ReviewRule::AnyOne => {
            return Ok(true);
        }
        None => (list_human_members(context)?, workspace.review_rule),
    };
    let authors = task.authors();
    reviewers.retain(|uri| !authors.contains(uri));
    approvers.retain(|uri| reviewers.contains(uri));
    Ok(rule.is_met(&reviewers, &approvers))
}

fn meets_policy_requirements(
    context: &mut Context,
    policy: &Policy,
    task: &Task,
    approvers: &[Text],
) -> HandlerResult<bool> {
    let matched = match_policy(context, policy, task, &task.artefact());
    let authors = task.authors();
    for mut requirement in build_policy_requirements(context, policy, task, &matched)? {
        requirement.reviewers.retain(|uri| !authors.contains(uri));
        for uri in approvers.iter().filter(|uri| !authors.contains(uri)) {
            if let Some(member) = context.find_member(uri)?
                && includes_member(context, &requirement, &member)?
            {
                requirement.approvers.push(uri.clone());
            }
        }
        if requirement.count_missing_approvals() > 0 {
            return Ok(false);
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::protocol::ErrorCode;
    use crate::testing::{ADMIN, ANA, HELPER, PAYER, TestWorkspace};

    #[test]
    fn approval_is_claimed_once_and_only_by_its_assignee() {
        let workspace = TestWorkspace::new();
        let task_id = workspace.request(json!({"amount": 5}));
        let claim = |sender| workspace.call_on_task(sender, "task.claim", &task_id);
        assert_eq!(claim(PAYER).unwrap_err().code, ErrorCode::NOT_APPROVED);
        workspace.approve(ANA, &task_id);
        assert_eq!(claim(HELPER).unwrap_err().code, ErrorCode::NOT_AUTHORISED);
        assert_eq!(claim(PAYER).unwrap()["artefact"], json!({"amount": 5}));
        assert_eq!(claim(PAYER).unwrap_err().code, ErrorCode::ALREADY_CLAIMED);
    }

    #[test]
    fn approval_expires_after_claim_within() {
        let workspace = TestWorkspace::with_policy(json!({"claim_within": 60}));
        let task_id = workspace.request(json!({}));
        workspace.approve(ANA, &task_id);
        workspace.advance_clock(59);
        assert_eq!(workspace.get_outcome(&task_id), "approved");
        workspace.advance_clock(1);
        let error = workspace.call_on_task(PAYER, "task.claim", &task_id).unwrap_err();
        assert_eq!(error.get_data_field("outcome").unwrap().as_str(), r#""expired""#);
    }

    #[test]
    fn approval_that_predates_a_stricter_policy_is_not_claimed() {
        let workspace = TestWorkspace::new();
        let task_id = workspace.request(json!({}));
        workspace.approve(ANA, &task_id);
        let policy = json!({"rules": [{"rule": "quorum:2"}]});
        workspace.call(ADMIN, "workspace.set_policy", json!({"policy": policy}));
        let error = workspace.call_on_task(PAYER, "task.claim", &task_id).unwrap_err();
        assert_eq!(error.code, ErrorCode::NOT_APPROVED);
    }
}
