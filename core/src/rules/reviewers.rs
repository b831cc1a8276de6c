//! Resolves and restricts who may review a task.

use std::sync::Arc;

use super::policy::get_active_policy;
use super::reviewer_sets::list_reviewers;
use crate::engine::{Context, HandlerResult, reject_call, reject_param};
use crate::model::{
    Member, ParticipantType, Policy, PolicyRule, Review, ReviewRule, Task, Workspace,
    extend_unique, is_scope, parse_issuer_group,
};
use crate::primitives::Text;
use crate::protocol::ErrorCode;

/// Replaces groups with their members, if the workspace defines any.
pub(crate) fn expand_reviewers(
    context: &Context,
    path: &str,
    reviewers: Vec<Text>,
) -> HandlerResult<Vec<Text>> {
    match context.workspace.as_ref().and_then(|workspace| workspace.policy.as_ref()) {
        Some(policy) => expand_issuer_groups(
            context,
            policy.expand_groups(&reviewers).map_err(|error| error.with_parent(path))?,
        ),
        None => Ok(reviewers),
    }
}

/// Replaces each identity provider group with the members who were in it at their latest sign-in.
fn expand_issuer_groups(context: &Context, reviewers: Vec<Text>) -> HandlerResult<Vec<Text>> {
    let (groups, mut uris): (Vec<_>, Vec<_>) =
        reviewers.into_iter().partition(|uri| parse_issuer_group(uri).is_some());
    if !groups.is_empty() {
        let is_listed =
            |group: &Text| groups.iter().any(|uri| parse_issuer_group(uri) == Some(group));
        let members = context.view().load_all::<Member>()?.into_iter();
        extend_unique(
            &mut uris,
            members
                .filter(|member| member.oidc_groups.iter().flatten().any(is_listed))
                .map(|member| member.uri.clone()),
        );
    }
    Ok(uris)
}

/// Restricts the task's review to `reviewers`, and makes the review required. Of a default list,
/// only one person has to be a member.
pub(crate) fn restrict_reviewers(
    context: &Context,
    task: &mut Task,
    reviewers: Vec<Text>,
    is_default: bool,
) -> HandlerResult<()> {
    if context.rules_version().has_requirements() {
        for selector in reviewers.iter().filter(|uri| is_scope(uri)) {
            list_reviewers(context, Some(std::slice::from_ref(selector)), 1, context.seq())?;
        }
    } else {
        expand_reviewers(context, "reviewers", reviewers.clone())?;
    }
    let mut absent_count = 0;
    if get_active_policy(context.require_workspace()?).is_none() {
        for uri in reviewers.iter().filter(|uri| !is_scope(uri)) {
            match context.find_member(uri)? {
                Some(member) if member.is_person() => {}
                Some(_) => {
                    return reject_call(
                        ErrorCode::NOT_AUTHORISED,
                        format!("{uri} is not a person, so cannot review"),
                    );
                }
                None if is_default && absent_count + 1 < reviewers.len() => absent_count += 1,
                None => return reject_param("reviewers", format_args!("{uri} is not a member")),
            }
        }
    }
    (task.reviewers, task.review_required) = (Some(reviewers), Some(true));
    Ok(())
}

pub(super) fn resolve_default_rule(workspace: &Workspace, task: &Task) -> ReviewRule {
    match (workspace.review_rule, task.min_approvals) {
        (ReviewRule::All, _) => ReviewRule::All,
        (rule, Some(min_approvals)) if min_approvals > rule.count_required_approvals(&[]) => {
            ReviewRule::Quorum(min_approvals)
        }
        (rule, _) => rule,
    }
}

/// The reviewers and the rule of a first round under rules version 1, before the policy is applied.
pub(crate) fn resolve_default_reviewers(
    context: &Context,
    workspace: &Workspace,
    task: &Task,
) -> HandlerResult<(Vec<Text>, ReviewRule)> {
    let rule = resolve_default_rule(workspace, task);
    // Under `all_approve`, restricting the reviewers would weaken the rule.
    let uris = task.reviewers.clone().filter(|_| rule != ReviewRule::All);
    let uris =
        uris.map(|reviewers| expand_reviewers(context, "reviewers", reviewers)).transpose()?;
    match uris.filter(|uris| !uris.iter().any(|uri| is_scope(uri))) {
        Some(uris) => Ok((uris, rule)),
        None => Ok((list_human_members(context)?, rule)),
    }
}

pub(crate) fn resolve_reviewers(
    context: &Context,
    policy: &Policy,
    rule: &PolicyRule,
) -> HandlerResult<(Vec<Text>, ReviewRule)> {
    let reviewers = match &rule.reviewers {
        Some(reviewers) => expand_issuer_groups(context, policy.expand_groups(reviewers)?)?,
        None => list_human_members(context)?,
    };
    Ok((reviewers, rule.rule.unwrap_or(context.require_workspace()?.review_rule)))
}

/// Removes ineligible reviewers, and rejects the review if the rest cannot satisfy its rule.
pub(crate) fn validate_reviewers(
    context: &Context,
    task: &Task,
    review: &mut Review,
) -> HandlerResult<()> {
    let Review { requested_to, authors, rule, .. } = review;
    let is_eligible = |uri: &Text| is_scope(uri) || !task.requires_review() || is_human_uri(uri);
    if !context.uses_reference_rules() {
        requested_to.retain(|uri| !authors.contains(uri) && is_eligible(uri));
    }
    let message = match requested_to.len() {
        0 => {
            "Task requires review but has no eligible human reviewer, other than its authors".into()
        }
        count if !rule.can_be_met(requested_to) => {
            format!("The review needs {rule}, and only {count} may decide it")
        }
        _ => return Ok(()),
    };
    context.reject_if(true, ErrorCode::NOT_AUTHORISED, &message)
}

pub(crate) fn is_human_uri(uri: &str) -> bool {
    ParticipantType::from_uri(uri) == Some(ParticipantType::Human)
}

pub(crate) fn list_human_members(context: &Context) -> HandlerResult<Vec<Text>> {
    let members: Vec<Arc<Member>> = context.view().load_all()?;
    Ok(members
        .iter()
        .filter(|member| member.is_person())
        .map(|member| member.uri.clone())
        .collect())
}
