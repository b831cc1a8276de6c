//! Derives a review's requirements from the policy or from the task, under rules version 2.

use compact_str::format_compact;

use super::policy::{get_active_policy, match_policy, reject_unmatched_task};
use super::requirements::find_shortfall;
use super::reviewer_sets::{build_requirement, includes_member, list_reviewers, selects_everyone};
use super::reviewers::{is_human_uri, resolve_default_rule};
use crate::engine::{Context, HandlerResult, reject_call};
use crate::json::Json;
use crate::model::{Policy, Requirement, Review, ReviewRule, RuleMatch, Task, extend_unique};
use crate::primitives::{Digest, Seconds, Text};
use crate::protocol::ErrorCode;

/// Sets the requirements of `review` for `artefact`, and returns the policy's `expires_in`.
///
/// A review that no rule matches keeps the reviewers that it has.
pub(super) fn set_requirements(
    context: &mut Context,
    task: &mut Task,
    review: &mut Review,
    artefact: &Json,
) -> HandlerResult<Option<Seconds>> {
    let workspace = context.require_workspace()?;
    review.claim_within = workspace.policy.as_ref().and_then(|policy| policy.claim_within);
    let policy = get_active_policy(workspace).and(workspace.policy.clone());
    let matched =
        policy.as_ref().map(|policy| (policy, match_policy(context, policy, task, artefact)));
    let Some((policy, matched)) =
        matched.filter(|(_, matched)| task.requires_review() || !matched.rule_indexes.is_empty())
    else {
        review.unknown_conditions.clear();
        return Ok(None);
    };
    let mut requirements = build_policy_requirements(context, policy, task, &matched)?;
    task.review_required = Some(true);
    let is_same_match = review.policy_rule == matched.rule_indexes.first().copied()
        && review.list_requirements().len() == requirements.len();
    if review.reassigned && is_same_match {
        requirements = review.list_requirements().into_owned();
    } else {
        for requirement in &mut requirements {
            narrow_requirement(context, task, requirement)?;
            extend_unique(&mut requirement.reviewers, review.added.iter().cloned());
        }
        review.reassigned = false;
    }
    assign_requirements(context, task, review, requirements);
    review.policy_rule = matched.rule_indexes.first().copied();

    let rules = || matched.rule_indexes.iter().filter_map(|index| policy.rules.get(*index));
    let claim_limits = rules().map(|rule| rule.claim_within.or(policy.claim_within));
    review.claim_within = claim_limits.fold(None, Seconds::shortest);
    let expires_in = rules().map(|rule| rule.expires_in).fold(None, Seconds::shortest);
    review.unknown_conditions = matched.unknown_conditions;
    Ok(expires_in)
}

/// Returns one requirement for each matched rule, or rejects the task if no rule is true.
pub(super) fn build_policy_requirements(
    context: &mut Context,
    policy: &Policy,
    task: &Task,
    matched: &RuleMatch,
) -> HandlerResult<Vec<Requirement>> {
    match matched.unknown_conditions.first() {
        _ if matched.has_true_rule => {}
        None => return reject_unmatched_task(task),
        Some(unknown) => {
            let message = format!(
                "The condition of rules[{}], {}, could not be evaluated for this {:?} task, and no later rule matches: {}",
                unknown.rule, unknown.condition, task.kind, unknown.cause
            );
            return reject_call(ErrorCode::NOT_AUTHORISED, message);
        }
    }
    let default_rule = context.require_workspace()?.review_rule;
    let rules =
        matched.rule_indexes.iter().filter_map(|index| Some((index, policy.rules.get(*index)?)));
    rules
        .map(|(index, rule)| {
            let (selectors, source) =
                (rule.reviewers.as_deref(), || format_compact!("rule{index}"));
            build_requirement(context, selectors, source, rule.rule.unwrap_or(default_rule))
        })
        .collect()
}

fn narrow_requirement(
    context: &Context,
    task: &Task,
    requirement: &mut Requirement,
) -> HandlerResult<()> {
    let selectors = task.reviewers.as_deref().filter(|_| task.narrows_policy);
    let Some(selectors) = selectors.filter(|selectors| !selects_everyone(context, selectors))
    else {
        return Ok(());
    };
    let mut reviewers = Vec::new();
    for uri in list_reviewers(context, Some(selectors), usize::MAX, context.seq())? {
        let is_included = match context.find_member(&uri)? {
            Some(member) => includes_member(context, requirement, &member)?,
            None => requirement.reviewers.contains(&uri),
        };
        reviewers.extend(is_included.then_some(uri));
    }
    let omitted = requirement.reviewers.iter().find(|uri| !reviewers.contains(uri));
    match omitted.filter(|_| requirement.rule == ReviewRule::All) {
        Some(uri) => reject_call(
            ErrorCode::NOT_AUTHORISED,
            format!("The policy's rule is all_approve, and reviewers leaves out {uri}"),
        ),
        None if reviewers.is_empty() => reject_call(
            ErrorCode::NOT_AUTHORISED,
            format!("The policy's rule names none of reviewers: {}", selectors.join(", ")),
        ),
        None => {
            (requirement.reviewers, requirement.set) = (reviewers, None);
            Ok(())
        }
    }
}

/// Sets the requirement of a review that no rule matches.
pub(super) fn set_default_requirement(
    context: &mut Context,
    task: &Task,
    review: &mut Review,
) -> HandlerResult<()> {
    let rule = resolve_default_rule(context.require_workspace()?, task);
    // Under `all_approve`, restricting the reviewers would weaken the rule.
    let selectors = task.reviewers.as_deref().filter(|_| rule != ReviewRule::All);
    let source = || Digest::from_data(selectors.unwrap_or_default().join("\n")).hex().into();
    let mut requirement = build_requirement(context, selectors, source, rule)?;
    if !task.narrows_policy && selectors.is_some() {
        // A gate's own list is sent again with each request, after a person on it has been removed.
        for uri in std::mem::take(&mut requirement.reviewers) {
            requirement.reviewers.extend(context.find_member(&uri)?.map(|_| uri));
        }
    }
    assign_requirements(context, task, review, vec![requirement]);
    Ok(())
}

fn assign_requirements(
    context: &Context,
    task: &Task,
    review: &mut Review,
    mut requirements: Vec<Requirement>,
) {
    let is_eligible = |uri: &Text| {
        !review.authors.contains(uri) && (is_human_uri(uri) || !task.requires_review())
    };
    for requirement in &mut requirements {
        requirement.reviewers.retain(is_eligible);
        requirement.approvers.clear();
    }
    review.set_requirements(requirements, context.environment.workspace);
}

/// Rejects a review that the current members could not pass.
pub(crate) fn reject_if_unsatisfiable(
    context: &Context,
    task: &Task,
    review: &Review,
) -> HandlerResult<()> {
    let Some(shortfall) = find_shortfall(context, task, review)? else { return Ok(()) };
    let mut message = match shortfall.reviewer_count {
        0 => {
            "Task requires review but has no eligible human reviewer, other than its authors".into()
        }
        count => format!("The review needs {}, and only {count} may decide it", shortfall.rule),
    };
    let mut absent = Vec::new();
    for uri in review.requested_to.iter().filter(|uri| is_human_uri(uri)) {
        absent.extend(context.find_member(uri)?.is_none().then_some(uri.as_str()));
    }
    if !absent.is_empty() {
        message += &format!("; not a member: {}", absent.join(", "));
    }
    reject_call(ErrorCode::NOT_AUTHORISED, message)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::{ANA, BEN, CY, PAYER, TestWorkspace};

    #[test]
    fn unknown_condition_adds_its_requirement_to_the_next_rules() {
        let workspace = TestWorkspace::with_policy(json!({"rules": [
            {"when": "artefact.amount < 100", "reviewers": [BEN, CY], "expires_in": 60},
            {"reviewers": [ANA, CY]},
        ]}));
        let task_id = workspace.request(json!({"total": 90000}));
        let review = workspace.describe(&task_id)["review"].take();
        assert_eq!(review["unknown_conditions"][0]["condition"], "artefact.amount < 100");
        assert!(review["deadline"].is_string());
        workspace.approve(BEN, &task_id);
        assert_eq!(workspace.get_outcome(&task_id), "pending");
        workspace.approve(ANA, &task_id);
        workspace.call_on_task(PAYER, "task.claim", &task_id).unwrap();

        let task_id = workspace.request(json!({}));
        workspace.approve(CY, &task_id);
        assert_eq!(workspace.get_outcome(&task_id), "approved");
    }

    #[test]
    fn unknown_condition_with_no_later_rule_refuses_the_request() {
        let workspace =
            TestWorkspace::with_policy(json!({"rules": [{"when": "artefact.amount > 1"}]}));
        let message = workspace.try_request(json!({}), json!({})).unwrap_err().message;
        assert!(message.contains("rules[0]") && message.contains("amount"), "{message}");
    }

    #[test]
    fn request_narrows_the_reviewers_of_its_rule() {
        let workspace = TestWorkspace::with_policy(json!({"rules": [
            {"kind": "all", "reviewers": [ANA, BEN], "rule": "all_approve"},
            {"kind": "two", "rule": "quorum:2"},
            {"reviewers": [ANA, BEN]},
        ]}));
        let list_reviewers = |params| {
            let task_id = workspace.try_request(json!({}), params).ok()?;
            Some(workspace.describe(&task_id)["review"]["requested_to"].take())
        };
        assert_eq!(list_reviewers(json!({"reviewers": [BEN, CY]})), Some(json!([BEN])));
        assert_eq!(list_reviewers(json!({"default_reviewers": [CY]})), Some(json!([ANA, BEN])));
        assert_eq!(list_reviewers(json!({"reviewers": [CY]})), None);
        assert_eq!(list_reviewers(json!({"reviewers": []})), None);
        assert_eq!(list_reviewers(json!({"kind": "all", "reviewers": [ANA]})), None);
        assert_eq!(list_reviewers(json!({"kind": "two", "reviewers": [ANA]})), None);
    }

    #[test]
    fn request_that_no_member_could_pass_is_refused_by_name() {
        let rules = json!([{"reviewers": [ANA, "human:dee"], "rule": "quorum:2"}]);
        let workspace = TestWorkspace::with_policy(json!({"rules": rules}));
        let message = workspace.try_request(json!({}), json!({})).unwrap_err().message;
        assert!(message.ends_with("not a member: human:dee"), "{message}");
        workspace.join("human:dee", "participant");
        workspace.request(json!({}));
    }
}
