use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Context, Handler, HandlerResult, Recipients, reject_call, reject_param};
use crate::json::Json;
use crate::model::{Acknowledgement, Review, ReviewRule, Task, TaskState, extend_unique, is_scope};
use crate::primitives::{Deadline, Text, Timestamp};
use crate::protocol::ErrorCode;
use crate::rules::{
    expand_reviewers, find_shortfall, is_human_uri, load_decidable_review, policy_requires_review,
    reject_if_replaced, reject_lapsed_review, sender_is_reviewer,
};

/// Requests review of an artefact, or adds reviewers to its open review.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RequestReview {
    task_id: Text,
    artefact: Json,
    to: Recipients,
    /// `any_one_approves`, `all_approve` or `quorum:<n>`.
    rule: Option<ReviewRule>,
    /// Decisions are refused from this time on.
    deadline: Option<Deadline>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "ReviewOpen")]
pub(super) struct ReviewRequestResponse {
    amended: Option<bool>,
    requested_to: Option<Vec<Text>>,
    review_id: Text,
    state: TaskState,
}

impl Handler for RequestReview {
    type Response = ReviewRequestResponse;

    fn run(mut self, context: &mut Context) -> HandlerResult<ReviewRequestResponse> {
        let mut task = context.load_task(&self.task_id)?;
        if matches!(task.state, TaskState::Cancelled | TaskState::Superseded | TaskState::Paused) {
            return reject_call(
                ErrorCode::NOT_REVIEWABLE,
                format!("Cannot request review for task in state: {}", task.state),
            );
        }
        let is_reviewer = sender_is_reviewer(context, &task)?;
        let is_party = [&task.assignee, &task.delegator].contains(&context.sender_uri())
            || is_reviewer
            || context.sender_is_admin();
        let message = "A review can be requested only by the task's assignee, its delegator, one of its reviewers or an admin";
        context.reject_if(!is_party, ErrorCode::NOT_AUTHORISED, message)?;
        reject_if_replaced(context, &task)?;
        self.to.0 = expand_reviewers(context, "to", self.to.0)?;

        let review_id = task.id.clone();
        let requested_to = match task.open_review().cloned() {
            Some(review) => Some(self.amend_review(context, &mut task, review)?),
            None => self.open_new_review(context, &mut task).map(|()| None)?,
        };
        context.save_task(task);
        let amended = requested_to.is_some().then_some(true);
        Ok(ReviewRequestResponse {
            amended,
            requested_to,
            review_id,
            state: TaskState::ReviewRequested,
        })
    }
}

impl RequestReview {
    fn open_new_review(self, context: &Context, task: &mut Task) -> HandlerResult<()> {
        let is_required =
            task.requires_review() || policy_requires_review(context, task, &self.artefact)?;
        if is_required && task.state == TaskState::ReviewRequested {
            return reject_lapsed_review();
        }
        let message = "This task requires a person's review, which opens on task.complete; \
                       review.request only adds reviewers to it once it is open";
        context.reject_if(is_required, ErrorCode::NOT_AUTHORISED, message)?;
        let (Recipients(requested_to), rule) = (self.to, self.rule.unwrap_or_default());
        if !rule.can_be_met(&requested_to) && !context.uses_reference_rules() {
            return reject_param(
                "rule",
                format_args!("{rule} needs more than the {} reviewers named", requested_to.len()),
            );
        }
        if task.assignee == *context.sender_uri()
            && task.completer.as_ref() != Some(context.sender_uri())
        {
            extend_unique(&mut task.prior_authors, [context.sender_uri().clone()]);
        }
        let policy = context.workspace.as_ref().and_then(|workspace| workspace.policy.as_ref());
        task.review = Some(Box::new(Review {
            requested_at: context.now(),
            requested_to,
            rule,
            deadline: self
                .deadline
                .or_else(|| task.expires_in.map(|duration| context.now().plus(duration).into())),
            authors: task.authors(),
            claim_within: policy.and_then(|policy| policy.claim_within),
            ..Review::default()
        }));
        task.pending_artefact = Some(self.artefact).filter(|artefact| !artefact.is_null());
        task.transition_to(TaskState::ReviewRequested, context.sender_uri(), context.now(), None);
        Ok(())
    }

    fn amend_review(
        self,
        context: &Context,
        task: &mut Task,
        mut review: Review,
    ) -> HandlerResult<Vec<Text>> {
        if task.requires_review() && !context.uses_reference_rules() {
            self.check_additions(context, &review)?;
        }
        if task.artefact() != self.artefact {
            let message =
                "A review is already open on this task with different content. Decide it first.";
            return reject_call(ErrorCode::REVIEW_ALREADY_OPEN, message);
        }
        if self.rule.is_some_and(|rule| rule != review.rule) {
            let message = format!(
                "Cannot change the decision rule of an open review (currently {})",
                review.rule
            );
            return reject_call(ErrorCode::REVIEW_ALREADY_OPEN, message);
        }
        if review.policy_rule.is_some() {
            extend_unique(&mut review.added, self.to.0.iter().cloned());
        }
        review.add_reviewers(&self.to.0);
        if review.needs_reassignment {
            review.needs_reassignment = find_shortfall(context, task, &review)?.is_some();
        }
        let extends_deadline = self
            .deadline
            .as_ref()
            .zip(review.deadline.as_ref())
            .is_some_and(|(new, old)| new.at > old.at);
        let message = "Only an admin can extend the deadline of a required review";
        context.reject_if(
            extends_deadline && task.requires_review() && !context.sender_is_admin(),
            ErrorCode::NOT_AUTHORISED,
            message,
        )?;
        review.deadline = self.deadline.or(review.deadline);
        task.updated_at = context.now();
        Ok(task.review.insert(review.into()).requested_to.clone())
    }

    /// In a required review, the authors may not add reviewers, and every reviewer must be human.
    fn check_additions(&self, context: &Context, review: &Review) -> HandlerResult<()> {
        if review.authors.contains(context.sender_uri()) {
            return reject_call(
                ErrorCode::NOT_AUTHORISED,
                "The author of the work under review cannot request its review",
            );
        }
        if review.policy_rule.is_some() && !context.sender_is_admin() {
            return reject_call(
                ErrorCode::NOT_AUTHORISED,
                "Policy fixes this review's reviewers; only an admin can add one",
            );
        }
        // Otherwise an agent could delegate the task to a second agent, and then add a reviewer.
        if !context.sender_is_person() && !context.sender_is_admin() {
            return reject_call(
                ErrorCode::NOT_AUTHORISED,
                "Only a person or an admin can add reviewers to a required review",
            );
        }
        for uri in &self.to.0 {
            if is_scope(uri) {
                return reject_param(
                    "to",
                    format_args!(
                        "a required review names its reviewers, not a scope such as {uri}"
                    ),
                );
            }
            if review.authors.contains(uri) || !is_human_uri(uri) {
                return reject_call(
                    ErrorCode::NOT_AUTHORISED,
                    format!("{uri} is an author, or not a person, so cannot review"),
                );
            }
        }
        Ok(())
    }
}

/// Records that the sender has started the review. It is not a decision.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReviewAcknowledge {
    task_id: Text,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Acknowledged")]
pub(super) struct AcknowledgeResponse {
    acknowledged: bool,
    /// When this round of the review opened.
    requested_at: Timestamp,
}

impl Handler for ReviewAcknowledge {
    type Response = AcknowledgeResponse;

    fn run(self, context: &mut Context) -> HandlerResult<AcknowledgeResponse> {
        let (mut task, mut review) = load_decidable_review(context, &self.task_id, None)?;
        if review.acknowledgements.iter().any(|existing| existing.reviewer == *context.sender_uri())
        {
            return reject_call(ErrorCode::PARAMS, "Already acknowledged in this round");
        }
        review
            .acknowledgements
            .push(Acknowledgement { reviewer: context.sender_uri().clone(), ts: context.now() });
        let requested_at = task.review.insert(review).requested_at;
        context.save_task(task);
        Ok(AcknowledgeResponse { acknowledged: true, requested_at })
    }
}
