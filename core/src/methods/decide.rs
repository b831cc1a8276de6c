use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Context, Handler, HandlerResult, NewState, filter_non_empty, reject_call};
use crate::json::{Json, JsonObject, apply_patch};
use crate::model::{Decision, DecisionKind, Override, Review, Task, TaskState, push_bounded};
use crate::primitives::Text;
use crate::protocol::ErrorCode;
use crate::rules::{
    add_approval, build_decision, check_edit, find_shortfall, load_decidable_review, reopen_on_edit,
};

/// Records the sender's approval of the current artefact, and returns the task's next state.
fn count_approval(context: &Context, review: &mut Review) -> HandlerResult<TaskState> {
    add_approval(context, review)?;
    Ok(if review.is_met() { TaskState::Completed } else { TaskState::ReviewRequested })
}

fn record_decision(
    context: &mut Context,
    mut task: Task,
    mut review: Box<Review>,
    decision: Decision,
    state: TaskState,
) -> NewState {
    let note = match decision.kind {
        DecisionKind::Override => Some(Text::const_new("override applied")),
        DecisionKind::Abstain => decision.comment.clone(),
        _ => None,
    };
    if state == TaskState::Completed {
        review.approved_at = Some(context.now());
        review.needs_reassignment = false;
        review.claim_by =
            review.claim_deadline().filter(|_| context.rules_version().logs_approval_expiry());
        task.output = task.pending_artefact.clone();
    }
    push_bounded(&mut review.decisions, decision);
    task.review = Some(review);
    task.transition_to(state, context.sender_uri(), context.now(), note);
    context.save_task(task);
    NewState { state }
}

/// Approves the artefact under review. The task completes once the rule is met.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DecideApprove {
    task_id: Text,
    /// The digest of the artefact that the reviewer saw. The call is refused if it does not match.
    approved_artefact_digest: Option<Text>,
    comment: Option<Text>,
    tags: Option<Vec<Text>>,
}

impl Handler for DecideApprove {
    type Response = NewState;

    fn run(self, context: &mut Context) -> HandlerResult<NewState> {
        let (task, mut review) =
            load_decidable_review(context, &self.task_id, self.approved_artefact_digest.as_ref())?;
        let state = count_approval(context, &mut review)?;
        Ok(record_decision(
            context,
            task,
            review,
            build_decision(context, DecisionKind::Approve, self.comment, self.tags),
            state,
        ))
    }
}

/// Rejects the artefact under review, or requests a revision.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DecideReject {
    task_id: Text,
    /// The digest of the artefact that the reviewer saw. The call is refused if it does not match.
    approved_artefact_digest: Option<Text>,
    /// The reason, which is returned to the agent.
    comment: Option<Text>,
    /// Alias of `comment`.
    reason: Option<Text>,
    tags: Option<Vec<Text>>,
    request_revision: Option<bool>,
}

impl Handler for DecideReject {
    type Response = NewState;

    fn run(self, context: &mut Context) -> HandlerResult<NewState> {
        let (task, review) =
            load_decidable_review(context, &self.task_id, self.approved_artefact_digest.as_ref())?;
        let state = if self.request_revision == Some(true) {
            TaskState::InProgress
        } else {
            TaskState::Declined
        };
        let rejection =
            build_decision(context, DecisionKind::Reject, self.comment.or(self.reason), self.tags);
        Ok(record_decision(context, task, review, rejection, state))
    }
}

/// Edits the artefact under review and approves the result. Earlier approvals are discarded.
#[derive(Deserialize, JsonSchema)]
pub(super) struct DecideOverride {
    task_id: Text,
    /// A JSON Patch (RFC 6902).
    diff: Vec<JsonObject>,
    rationale: Text,
    /// The digest of the artefact that the reviewer saw, before the edit.
    approved_artefact_digest: Option<Text>,
    tags: Option<Vec<Text>>,
    policy_refs: Option<Vec<Text>>,
    logical_id: Option<Text>,
    instance_id: Option<Text>,
    /// True for a refinement, false for a different decision.
    intent_preserved: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Edited")]
pub(super) struct OverrideResponse {
    /// The artefact after the edit.
    applied: Json,
    override_artefact_id: Text,
    state: TaskState,
}

impl Handler for DecideOverride {
    type Response = OverrideResponse;

    fn run(self, context: &mut Context) -> HandlerResult<OverrideResponse> {
        let (mut task, mut review) =
            load_decidable_review(context, &self.task_id, self.approved_artefact_digest.as_ref())?;
        let Some(based_on_artefact) = task.pending_artefact.take() else {
            return reject_call(ErrorCode::PARAMS, "No base artefact for override");
        };
        let (diff, rules) = (Json::from_value(&self.diff)?, context.rules());
        let applied = apply_patch(&based_on_artefact, &diff, rules.max_envelope_bytes)
            .map_err(|error| ErrorCode::PATCH_FAILED.with_message(error.to_string()))?;
        if let Some(field) = &task.editable
            && (!applied.is_object()
                || applied.with_member(field, None)?
                    != based_on_artefact.with_member(field, None)?)
        {
            return reject_call(
                ErrorCode::PATCH_FAILED,
                format!("An edit to this artefact may change only /{field}"),
            );
        }
        check_edit(&task, &based_on_artefact, &applied)?;
        reopen_on_edit(context, &mut task, &mut review, &applied)?;
        let next_state = count_approval(context, &mut review)?;
        let state = if context.uses_reference_rules() { TaskState::Completed } else { next_state };
        task.pending_artefact = Some(applied.clone()).filter(|artefact| !artefact.is_null());

        let id = context.generate_id::<Override>("override_artefact_id", "art")?;
        let mut edit = build_decision(
            context,
            DecisionKind::Override,
            Some(self.rationale.clone()),
            self.tags,
        );
        edit.override_artefact_id = Some(id.clone());
        context.buffer.head_mut().override_count += 1;
        context.buffer.put(Override {
            based_on_artefact,
            diff,
            id: id.clone(),
            instance_id: self.instance_id,
            intent_preserved: self.intent_preserved,
            logical_id: self.logical_id,
            policy_refs: self.policy_refs.unwrap_or_default(),
            rationale: self.rationale,
            result: applied.clone(),
            reviewer: context.sender_uri().clone(),
            seq: context.seq(),
            tags: edit.tags.clone(),
            task_id: self.task_id,
            ts: context.now(),
        });
        record_decision(context, task, review, edit, state);
        Ok(OverrideResponse { applied, override_artefact_id: id, state })
    }
}

/// Abstains from deciding. The review ends only if the other reviewers cannot pass it, and the task
/// can then be escalated.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AbstainDeclare {
    task_id: Text,
    reason: Text,
    /// Such as `out_of_authority` or `conflict_of_interest`.
    category: Option<Text>,
    /// The digest of the artefact that the reviewer saw.
    approved_artefact_digest: Option<Text>,
}

impl Handler for AbstainDeclare {
    type Response = NewState;

    fn run(self, context: &mut Context) -> HandlerResult<NewState> {
        let (task, mut review) =
            load_decidable_review(context, &self.task_id, self.approved_artefact_digest.as_ref())?;
        let mut state = TaskState::Abstained;
        if context.rules_version().continues_after_abstention() {
            let mut remaining = review.clone();
            remaining.excluded.push(context.sender_uri().clone());
            remaining.remove_approvals(|uri| uri == context.sender_uri());
            if find_shortfall(context, &task, &remaining)?.is_none() {
                (review, state) = (remaining, TaskState::ReviewRequested);
            }
        }
        let mut abstention =
            build_decision(context, DecisionKind::Abstain, Some(self.reason), None);
        abstention.abstain_category =
            filter_non_empty(self.category).or(Some(Text::const_new("other")));
        Ok(record_decision(context, task, review, abstention, state))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::{ANA, BEN, CY, TestWorkspace};

    fn abstain(workspace: &TestWorkspace, reviewer: &str, task_id: &str) -> Value {
        workspace.call(
            reviewer,
            "abstain.declare",
            json!({"task_id": task_id, "reason": "conflict"}),
        );
        workspace.get_outcome(task_id)
    }

    #[test]
    fn abstention_ends_a_review_only_when_its_rule_cannot_be_met() {
        for (rule, expected_count) in [("any_one_approves", 3), ("quorum:2", 2), ("all_approve", 1)]
        {
            let workspace = TestWorkspace::with_settings(json!({"review_rule": rule}));
            let task_id = workspace.request(json!({}));
            let final_index = [ANA, BEN, CY]
                .iter()
                .position(|uri| abstain(&workspace, uri, &task_id) == "abstained");
            assert_eq!(final_index, Some(expected_count - 1), "{rule}");
        }
    }

    #[test]
    fn abstainer_loses_their_approval_and_cannot_decide_again() {
        let workspace = TestWorkspace::with_settings(json!({"review_rule": "quorum:2"}));
        let task_id = workspace.request(json!({}));
        workspace.approve(ANA, &task_id);
        assert_eq!(abstain(&workspace, ANA, &task_id), "pending");
        assert!(workspace.call_on_task(ANA, "decide.approve", &task_id).is_err());
        workspace.approve(BEN, &task_id);
        assert_eq!(workspace.get_outcome(&task_id), "pending");
        workspace.approve(CY, &task_id);
        assert_eq!(workspace.get_outcome(&task_id), "approved");
    }
}
