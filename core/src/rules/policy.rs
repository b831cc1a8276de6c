//! Matches tasks against the workspace's policy.

use crate::engine::{Context, HandlerResult, reject_call};
use crate::json::Json;
use crate::model::{Policy, RuleMatch, Task, Workspace};
use crate::protocol::ErrorCode;

/// The workspace's policy, if it has rules.
pub(crate) fn get_active_policy(workspace: &Workspace) -> Option<&Policy> {
    workspace.policy.as_deref().filter(|policy| !policy.rules.is_empty())
}

/// Whether the policy requires review of `artefact`, regardless of the task's `review_required`.
pub(crate) fn policy_requires_review(
    context: &Context,
    task: &Task,
    artefact: &Json,
) -> HandlerResult<bool> {
    let policy = context.workspace.as_deref().and_then(get_active_policy);
    Ok(policy.is_some_and(|policy| match context.rules_version().has_three_valued_conditions() {
        true => !match_policy(context, policy, task, artefact).rule_indexes.is_empty(),
        false => policy.find_rule(&task.kind, &task.assignee, artefact).is_some(),
    }))
}

/// Matches `artefact` against the rules, and adds the cost to the call's.
pub(super) fn match_policy(
    context: &Context,
    policy: &Policy,
    task: &Task,
    artefact: &Json,
) -> RuleMatch {
    let matched = policy.match_rules(&task.kind, &task.assignee, artefact);
    context.condition_cost.update(|cost| cost + matched.cost);
    matched
}

/// Rejects a task that requires review if no policy rule matches its kind.
pub(crate) fn check_policy_covers_kind(context: &Context, task: &Task) -> HandlerResult<()> {
    match context.workspace.as_deref().and_then(get_active_policy) {
        Some(policy) if task.requires_review() && !policy.matches_kind(&task.kind) => {
            reject_unmatched_task(task)
        }
        _ => Ok(()),
    }
}

pub(crate) fn reject_unmatched_task<T>(task: &Task) -> HandlerResult<T> {
    reject_call(
        ErrorCode::NOT_AUTHORISED,
        format!("No rule of the workspace's policy matches this {:?} task", task.kind),
    )
}
