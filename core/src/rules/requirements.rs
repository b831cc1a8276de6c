//! Who may decide a review, and whether they can still meet its requirements.

use super::reviewer_sets::{includes_member, list_set_members};
use crate::engine::{Context, HandlerResult};
use crate::model::{Member, Requirement, Review, ReviewRule, Task, extend_unique, is_scope};
use crate::primitives::Text;

/// Whether the review is addressed to `uri`. An author is not excluded here.
pub(crate) fn is_reviewer(context: &Context, review: &Review, uri: &Text) -> HandlerResult<bool> {
    if review.excluded.contains(uri) {
        return Ok(false);
    }
    if review.requirements.is_empty() {
        return Ok(review.addresses(uri));
    }
    let Some(member) = context.find_member(uri)? else { return Ok(false) };
    for requirement in &review.requirements {
        if !member.is_auditor() && includes_member(context, requirement, &member)? {
            return Ok(true);
        }
    }
    Ok(false)
}

pub(crate) fn sender_is_reviewer(context: &Context, task: &Task) -> HandlerResult<bool> {
    task.review
        .as_ref()
        .map_or(Ok(false), |review| is_reviewer(context, review, context.sender_uri()))
}

/// Counts the sender's approval towards every requirement that includes them.
pub(crate) fn add_approval(context: &Context, review: &mut Review) -> HandlerResult<()> {
    let uri = context.sender_uri();
    if is_reviewer(context, review, uri)? {
        extend_unique(&mut review.approvers, [uri.clone()]);
    }
    let Some(sender) = &context.sender else { return Ok(()) };
    for requirement in &mut review.requirements {
        if includes_member(context, requirement, sender)? {
            extend_unique(&mut requirement.approvers, [uri.clone()]);
        }
    }
    Ok(())
}

/// A requirement that its remaining reviewers cannot meet.
pub(crate) struct Shortfall {
    pub rule: ReviewRule,
    /// Those who have approved, and those who still can.
    pub reviewer_count: usize,
}

pub(crate) fn find_shortfall(
    context: &Context,
    task: &Task,
    review: &Review,
) -> HandlerResult<Option<Shortfall>> {
    for requirement in review.list_requirements().iter() {
        if let Some(shortfall) = find_requirement_shortfall(context, task, review, requirement)? {
            return Ok(Some(shortfall));
        }
    }
    Ok(None)
}

pub(crate) fn find_requirement_shortfall(
    context: &Context,
    task: &Task,
    review: &Review,
    requirement: &Requirement,
) -> HandlerResult<Option<Shortfall>> {
    let missing_count = requirement.count_missing_approvals();
    let is_available = |uri: &Text| {
        !review.authors.contains(uri)
            && !review.excluded.contains(uri)
            && !requirement.approvers.contains(uri)
    };
    let count_available = |uris: &[Text]| -> HandlerResult<usize> {
        let mut available_count = 0;
        for uri in uris.iter().filter(|uri| is_available(uri)) {
            if available_count == missing_count {
                break;
            }
            // A review that is not required may be addressed to an agent, or to a future member.
            available_count += usize::from(match context.find_member(uri)? {
                Some(member) => {
                    !member.is_auditor() && (member.is_person() || !task.requires_review())
                }
                None => !task.requires_review() && !is_scope(uri),
            });
        }
        Ok(available_count)
    };
    let mut available_count = count_available(&requirement.reviewers)?;
    if let Some(set) = &requirement.set {
        // The prefix doubles, because a set can name people who have not joined.
        let mut limit = missing_count.max(1);
        while available_count < missing_count {
            let mut uris = list_set_members(context, set, limit)?;
            let is_complete = uris.len() < limit;
            extend_unique(&mut uris, requirement.reviewers.iter().cloned());
            available_count = count_available(&uris)?;
            if is_complete {
                break;
            }
            limit *= 2;
        }
    } else if requirement.rule != ReviewRule::All && review.has_scope() {
        let members = context.view().load_all::<Member>()?;
        available_count =
            count_available(&Vec::from_iter(members.iter().map(|member| member.uri.clone())))?;
    }
    let reviewer_count = requirement.approvers.len() + available_count;
    Ok((available_count < missing_count)
        .then_some(Shortfall { rule: requirement.rule, reviewer_count }))
}
