//! Replaces a task with a successor, which inherits its review requirements.

use compact_str::format_compact;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{
    Context, Handler, HandlerResult, Recipients, deserialize_non_empty, filter_non_empty,
    reject_call, reject_param, to_json_or_null,
};
use crate::json::Json;
use crate::model::{Mode, Task, TaskState, extend_unique, is_scope};
use crate::primitives::Text;
use crate::protocol::ErrorCode;
use crate::rules::{
    Assignment, build_task, check_policy_covers_kind, expand_reviewers, get_active_policy,
    is_human_uri, reject_if_author_ends_review, reject_if_replaced, reopen_round,
    require_person_or_admin, restrict_reviewers, sender_is_reviewer,
};

#[derive(Deserialize, JsonSchema)]
pub(super) struct Successor {
    kind: Option<Text>,
    assignee: Option<Text>,
    input: Option<Json>,
    #[serde(default, deserialize_with = "deserialize_non_empty")]
    #[schemars(with = "Option<Mode>")]
    mode: Option<Mode>,
    /// Can require a review, but cannot remove an inherited requirement.
    review_required: Option<bool>,
    /// The successor's reviewers, set by a reviewer or an admin. If the assignee is unchanged, the
    /// review opens immediately.
    reviewers: Option<Recipients>,
}

impl Successor {
    fn replace_task(
        self,
        context: &mut Context,
        old: &mut Task,
        note: Text,
    ) -> HandlerResult<Task> {
        reject_if_replaced(context, old)?;
        let kind = filter_non_empty(self.kind).unwrap_or(old.kind.clone());
        let is_under_policy =
            get_active_policy(context.require_workspace()?).is_some() && !context.sender_is_admin();
        if is_under_policy && (kind != old.kind || self.reviewers.is_some()) {
            return reject_call(
                ErrorCode::NOT_AUTHORISED,
                "Under a policy, only an admin can give a successor another kind or other reviewers",
            );
        }
        let (input, mode) =
            (self.input.unwrap_or(Json::EMPTY_OBJECT), self.mode.unwrap_or(old.mode));
        let mut new = build_task(
            context,
            "new_task_id",
            Assignment { kind, input, assignee: self.assignee, mode },
            Some(note),
        )?;
        let inherited = old.requires_review().then_some(true);
        new.review_required = new.review_required.or(inherited).or(self.review_required);
        new.supersedes = Some(old.id.clone());
        new.origin = Some(old.root_task_id().clone());
        new.prior_authors = old.past_authors();
        extend_unique(
            &mut new.prior_authors,
            Some(old.assignee.clone()).filter(|assignee| assignee == context.sender_uri()),
        );
        new.expires_in = old.expires_in;
        new.editable = old.editable.clone();
        new.schema = old.schema.clone();
        new.reviewers = old.reviewers.clone();
        new.narrows_policy = old.narrows_policy;
        new.min_approvals = old.min_approvals;
        if let Some(review) = old.review.as_ref().filter(|review| review.policy_rule.is_none()) {
            let required_count = review.count_required_approvals();
            if required_count > 1 && !old.requires_review() {
                new.min_approvals = new.min_approvals.max(Some(required_count));
                new.reviewers = Some(review.requested_to.clone());
            }
        }
        if let Some(Recipients(reviewers)) = self.reviewers {
            reassign_reviewers(context, old, &mut new, reviewers)?;
        }
        check_policy_covers_kind(context, &new)?;
        // Otherwise an agent could resume its paused task by replacing it.
        if old.state == TaskState::Paused && require_person_or_admin(context, "Resuming").is_err() {
            new.paused_from = Some(new.state);
            new.transition_to(
                TaskState::Paused,
                context.sender_uri(),
                context.now(),
                Some("replaces a paused task".into()),
            );
        }
        old.superseded_by = Some(new.id.clone());
        Ok(new)
    }
}

fn reassign_reviewers(
    context: &mut Context,
    old: &Task,
    new: &mut Task,
    reviewers: Vec<Text>,
) -> HandlerResult<()> {
    let is_reviewer = sender_is_reviewer(context, old)?;
    let can_assign = context.sender_is_admin() || (context.sender_is_person() && is_reviewer);
    if !can_assign || old.authors().contains(context.sender_uri()) {
        return reject_call(
            ErrorCode::NOT_AUTHORISED,
            "Only one of its reviewers, or an admin, can assign a task to other reviewers",
        );
    }
    let mut added = expand_reviewers(context, "reviewers", reviewers.clone())?;
    added.retain(|uri| !is_scope(uri));
    restrict_reviewers(context, new, reviewers, false)?;
    new.narrows_policy = false;
    if old.review.is_some() && new.assignee == old.assignee {
        reopen_round(context, new, old)?;
        if let Some(review) = new.review.as_mut().filter(|review| review.policy_rule.is_some()) {
            added.retain(|uri| is_human_uri(uri) && !review.authors.contains(uri));
            review.add_reviewers(&added);
            review.added = added;
        }
    }
    Ok(())
}

/// Escalates a task to a new task, which requires review if the original did.
#[derive(Deserialize, JsonSchema)]
pub(super) struct EscalateRaise {
    original_task_id: Text,
    new_task: Successor,
    #[expect(dead_code, reason = "is only recorded in the log")]
    reason: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Escalated")]
pub(super) struct EscalateResponse {
    new_task_id: Text,
    escalated_from: Text,
}

impl Handler for EscalateRaise {
    type Response = EscalateResponse;

    fn run(mut self, context: &mut Context) -> HandlerResult<EscalateResponse> {
        let mut old: Task =
            context.load_required("original_task_id", "original task", &self.original_task_id)?;
        if old.state.is_terminal() {
            return reject_call(
                ErrorCode::PARAMS,
                format!("Cannot escalate a terminal task: {}", old.state),
            );
        }
        self.new_task.review_required =
            (old.review.is_some() && !context.uses_reference_rules()).then_some(true);
        let note = format_compact!("escalated from {}", old.id);
        let new = self.new_task.replace_task(context, &mut old, note)?;
        old.transition_to(
            TaskState::Escalated,
            context.sender_uri(),
            context.now(),
            Some(format_compact!("-> {}", new.id)),
        );
        let response =
            EscalateResponse { new_task_id: new.id.clone(), escalated_from: old.id.clone() };
        context.save_task(old);
        context.save_task(new);
        Ok(response)
    }
}

/// Replaces a task with a new one, even if it has ended.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ControlSupersede {
    task_id: Text,
    successor_task: Successor,
    reason: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Superseded")]
pub(super) struct SupersedeResponse {
    superseded_task_id: Text,
    new_task_id: Text,
    reason: Json,
}

impl Handler for ControlSupersede {
    type Response = SupersedeResponse;

    fn run(self, context: &mut Context) -> HandlerResult<SupersedeResponse> {
        let (mut old, mut successor) = (context.load_task(&self.task_id)?, self.successor_task);
        if successor.kind.is_none() {
            return reject_param("successor_task.kind", "Missing field");
        }
        reject_if_author_ends_review(context, &old)?;
        successor.assignee = filter_non_empty(successor.assignee).or(Some(old.assignee.clone()));
        let reason = self.reason.as_deref().unwrap_or_default();
        let note = format_compact!("supersedes {}: {reason}", old.id);
        let new = successor.replace_task(context, &mut old, note)?;
        old.transition_to(
            TaskState::Superseded,
            context.sender_uri(),
            context.now(),
            Some(format_compact!("-> {}: {reason}", new.id)),
        );
        let new_task_id = new.id.clone();
        context.save_task(old);
        context.save_task(new);
        Ok(SupersedeResponse {
            superseded_task_id: self.task_id,
            new_task_id,
            reason: to_json_or_null(self.reason.as_ref()),
        })
    }
}
