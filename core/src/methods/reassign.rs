//! Gives an open review to other reviewers, without replacing its task.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Context, Handler, HandlerResult, Recipients, reject_call, reject_param};
use crate::model::{ReviewRule, extend_unique};
use crate::primitives::Text;
use crate::protocol::ErrorCode;
use crate::rules::{
    expand_reviewers, find_requirement_shortfall, is_human_uri, reject_if_unsatisfiable,
};

/// Replaces the reviewers of an open review. The task, its key, the approvals so far and the number
/// of approvals that it needs stay the same. If only some of its requirements can no longer be met,
/// only those change.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReviewReassign {
    task_id: Text,
    /// People who are members, and groups.
    reviewers: Recipients,
    reason: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ReviewReassigned {
    requested_to: Vec<Text>,
}

impl Handler for ReviewReassign {
    type Response = ReviewReassigned;

    fn run(self, context: &mut Context) -> HandlerResult<ReviewReassigned> {
        let mut task = context.load_task(&self.task_id)?;
        let has_requirements = context.rules_version().has_requirements();
        let Some(mut review) = task.open_review().filter(|_| has_requirements).cloned() else {
            let message = format!("Task not awaiting review: {}", task.state);
            return reject_call(ErrorCode::NOT_REVIEWABLE, message);
        };
        let mut reviewers = Vec::new();
        for uri in expand_reviewers(context, "reviewers", self.reviewers.0)? {
            match context.find_member(&uri)?.filter(|member| is_human_uri(&member.uri)) {
                Some(member) if !member.is_auditor() && !review.authors.contains(&member.uri) => {
                    extend_unique(&mut reviewers, [member.uri.clone()]);
                }
                Some(_) => {
                    return reject_param(
                        "reviewers",
                        format_args!("{uri} is an auditor or an author, so cannot review"),
                    );
                }
                None => {
                    return reject_param(
                        "reviewers",
                        format_args!("{uri} is not a person who is a member"),
                    );
                }
            }
        }

        let mut requirements = review.list_requirements().into_owned();
        for requirement in &mut requirements {
            let is_short =
                find_requirement_shortfall(context, &task, &review, requirement)?.is_some();
            if is_short || !review.needs_reassignment {
                let required_count =
                    requirement.rule.count_required_approvals(&requirement.reviewers);
                (requirement.reviewers, requirement.set) = (requirement.approvers.clone(), None);
                extend_unique(&mut requirement.reviewers, reviewers.iter().cloned());
                if requirement.rule == ReviewRule::All
                    && requirement.reviewers.len() < required_count
                {
                    requirement.rule = ReviewRule::Quorum(required_count);
                }
            }
        }
        review.excluded.retain(|uri| !reviewers.contains(uri));
        review.set_requirements(requirements, context.environment.workspace);
        (review.reassigned, review.needs_reassignment) = (true, false);
        reject_if_unsatisfiable(context, &task, &review)?;

        let requested_to = review.requested_to.clone();
        task.review = Some(review.into());
        let note = self.reason.unwrap_or(Text::const_new("review reassigned"));
        task.transition_to(task.state, context.sender_uri(), context.now(), Some(note));
        context.save_task(task);
        Ok(ReviewReassigned { requested_to })
    }
}
