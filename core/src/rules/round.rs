//! Opens review rounds, and sets their reviewers, rule and deadline. Every required review is
//! opened here.

use super::policy::{get_active_policy, reject_unmatched_task};
use super::policy_requirements::{
    reject_if_unsatisfiable, set_default_requirement, set_requirements,
};
use super::requirements::find_shortfall;
use super::reviewers::{resolve_default_reviewers, resolve_reviewers, validate_reviewers};
use crate::engine::{Context, HandlerResult};
use crate::json::Json;
use crate::model::{Review, Task, TaskState, Workspace, extend_unique, is_scope};
use crate::primitives::{Seconds, Text};

/// Opens a review round on `artefact`. Decisions from earlier rounds are discarded.
pub(crate) fn open_round(
    context: &mut Context,
    task: &mut Task,
    artefact: Json,
) -> HandlerResult<()> {
    let mut review =
        Review { requested_at: context.now(), authors: task.authors(), ..Review::default() };
    let previous = task.review.take();
    let is_first_round = previous.is_none();
    match previous.map(|previous| *previous) {
        Some(previous) if context.uses_reference_rules() => review = previous,
        Some(Review {
            requested_to,
            requirements,
            reassigned,
            rule,
            deadline,
            added,
            policy_rule,
            ..
        }) => {
            // Only a reassignment outlasts the match of the previous round.
            let policy_rule = policy_rule.filter(|_| reassigned);
            review = Review {
                requested_to,
                requirements,
                reassigned,
                rule,
                deadline,
                added,
                policy_rule,
                ..review
            };
            review.remove_approvals(|_| true);
        }
        None => {}
    }
    let expires_in = match context.rules_version().has_requirements() {
        true => assign_reviewers(context, task, &mut review, &artefact, is_first_round)?,
        false => {
            assign_first_version_reviewers(context, task, &mut review, &artefact, is_first_round)?
        }
    };
    if let Some(duration) = Seconds::shortest(expires_in, task.expires_in) {
        review.deadline = Some(context.now().plus(duration).into());
    }
    task.review = Some(review.into());
    task.pending_artefact = Some(artefact).filter(|artefact| !artefact.is_null());
    let note = Text::const_new("review required; opened on task.complete");
    task.transition_to(TaskState::ReviewRequested, context.sender_uri(), context.now(), Some(note));
    Ok(())
}

fn assign_reviewers(
    context: &mut Context,
    task: &mut Task,
    review: &mut Review,
    artefact: &Json,
    is_first_round: bool,
) -> HandlerResult<Option<Seconds>> {
    let expires_in = set_requirements(context, task, review, artefact)?;
    if review.policy_rule.is_none() && is_first_round {
        set_default_requirement(context, task, review)?;
    } else if review.policy_rule.is_none() {
        let Review { requested_to, authors, .. } = review;
        requested_to.retain(|uri| !authors.contains(uri));
        // The previous round's reviewers may have been removed since it ended.
        for uri in review
            .requested_to
            .clone()
            .iter()
            .filter(|uri| task.requires_review() && !is_scope(uri))
        {
            if context.find_member(uri)?.is_none() {
                review.remove_reviewer(uri);
            }
        }
        if task.requires_review() && find_shortfall(context, task, review)?.is_some() {
            review.needs_reassignment = true;
            return Ok(expires_in);
        }
    }
    reject_if_unsatisfiable(context, task, review).map(|()| expires_in)
}

fn assign_first_version_reviewers(
    context: &Context,
    task: &mut Task,
    review: &mut Review,
    artefact: &Json,
    is_first_round: bool,
) -> HandlerResult<Option<Seconds>> {
    let workspace = context.require_workspace()?;
    if is_first_round {
        (review.requested_to, review.rule) = resolve_default_reviewers(context, workspace, task)?;
    }
    let expires_in = apply_policy(context, workspace, task, review, artefact)?;
    validate_reviewers(context, task, review).map(|()| expires_in)
}

/// Opens a round on the artefact that `previous` had under review, including its edits.
pub(crate) fn reopen_round(
    context: &mut Context,
    task: &mut Task,
    previous: &Task,
) -> HandlerResult<()> {
    open_round(context, task, previous.artefact())?;
    let edited_earlier = previous.review.as_deref().is_some_and(Review::is_edited);
    task.review.iter_mut().for_each(|review| review.edited_earlier = edited_earlier);
    Ok(())
}

/// Matches the `edited` artefact against the policy again, and clears the approvals.
pub(crate) fn reopen_on_edit(
    context: &mut Context,
    task: &mut Task,
    review: &mut Review,
    edited: &Json,
) -> HandlerResult<()> {
    let previous_rule = review.policy_rule;
    let has_requirements = context.rules_version().has_requirements();
    review.remove_approvals(|_| true);
    let expires_in = match has_requirements {
        true => set_requirements(context, task, review, edited)?,
        false => apply_policy(context, context.require_workspace()?, task, review, edited)?,
    };
    if review.policy_rule != previous_rule {
        // An edit can shorten the deadline, but never extend it.
        let new_deadline = expires_in.map(|duration| context.now().plus(duration));
        if let Some(new_deadline) =
            new_deadline.filter(|at| review.deadline.as_ref().is_none_or(|old| *at < old.at))
        {
            review.deadline = Some(new_deadline.into());
        }
    }
    if review.policy_rule.is_some() && has_requirements {
        reject_if_unsatisfiable(context, task, review)?;
        review.needs_reassignment = false;
    } else if review.policy_rule.is_some() {
        validate_reviewers(context, task, review)?;
    } else if has_requirements {
        // A removed reviewer's approval does not carry over to the edit.
        review.needs_reassignment = find_shortfall(context, task, review)?.is_some();
    }
    Ok(())
}

/// Under rules version 1, sets the reviewers from the first matching policy rule, and returns that rule's `expires_in`.
fn apply_policy(
    context: &Context,
    workspace: &Workspace,
    task: &mut Task,
    review: &mut Review,
    artefact: &Json,
) -> HandlerResult<Option<Seconds>> {
    review.claim_within = workspace.policy.as_ref().and_then(|policy| policy.claim_within);
    let Some(policy) = get_active_policy(workspace) else { return Ok(None) };
    let Some((index, rule)) = policy.find_rule(&task.kind, &task.assignee, artefact) else {
        return if task.requires_review() { reject_unmatched_task(task) } else { Ok(None) };
    };
    task.review_required = Some(true);
    (review.requested_to, review.rule) = resolve_reviewers(context, policy, rule)?;
    extend_unique(&mut review.requested_to, review.added.iter().cloned());
    review.policy_rule = Some(index);
    review.claim_within = rule.claim_within.or(review.claim_within);
    Ok(rule.expires_in)
}
