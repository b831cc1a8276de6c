//! Reopens approved reviews: after a restore from backup, which lacks later claims, and when the
//! assignee refuses an edit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Context, Handler, HandlerResult, NewState, reject_call, reject_param};
use crate::json::Json;
use crate::model::TaskState;
use crate::primitives::Text;
use crate::protocol::ErrorCode;
use crate::rules::{
    COPIED_LENGTH, check_artefact_digest, get_copied_length, needs_confirmation, reopen_round,
    require_unclaimed_approval,
};

const MAX_REASON_CHARS: usize = 4000;
const RESTORE_CAUTION: &str = "The store was restored from a backup, so this may have run already. Approve it only if it has not.";

/// Records that the store was restored from a backup. Every earlier task needs `review.reopen`
/// before it can be claimed.
#[derive(Deserialize, JsonSchema)]
pub(super) struct MarkRestored {}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Restored")]
pub(super) struct MarkRestoredResponse {
    seq: u64,
}

impl Handler for MarkRestored {
    type Response = MarkRestoredResponse;

    fn run(self, context: &mut Context) -> HandlerResult<MarkRestoredResponse> {
        let seq = context.seq();
        context.update_workspace(|workspace| workspace.restored_seq = Some(seq))?;
        Ok(MarkRestoredResponse { seq })
    }
}

/// Reopens an approved review that has not been claimed, and discards its approvals. Either the
/// approval predates a restore, or the assignee gives a `reason` for refusing an edit.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReviewReopen {
    task_id: Text,
    /// Why the assignee cannot run the edited artefact. Reviewers see it as the review's `caution`.
    #[schemars(with = "Option<Text>")]
    reason: Option<Json>,
    /// The digest of the artefact that was refused. The call is refused if it does not match.
    #[schemars(with = "Option<Text>")]
    artefact_digest: Option<Json>,
}

/// Rules version 1 ignores the parameter, whatever its type.
fn read_text_param(
    context: &Context,
    name: &'static str,
    value: Option<Json>,
) -> HandlerResult<Option<Text>> {
    let Some(value) = value.filter(|_| context.rules_version().validates_edits()) else {
        return Ok(None);
    };
    match value.text().filter(|text| !text.is_empty()) {
        Some(text) => Ok(Some(text.into())),
        None => reject_param(name, "must be a non-empty string"),
    }
}

impl Handler for ReviewReopen {
    type Response = NewState;

    fn run(self, context: &mut Context) -> HandlerResult<NewState> {
        let reason = read_text_param(context, "reason", self.reason)?;
        let digest = read_text_param(context, "artefact_digest", self.artefact_digest)?;
        let mut task = context.load_task(&self.task_id)?;
        let is_assignee = task.assignee == *context.sender_uri();
        if !is_assignee && !context.sender_is_person() && !context.sender_is_admin() {
            return reject_call(
                ErrorCode::NOT_AUTHORISED,
                "Only the assignee, a person or an admin can reopen a review",
            );
        }
        if reason.is_some() && !is_assignee {
            return reject_call(ErrorCode::NOT_AUTHORISED, "Only the assignee can refuse an edit");
        }
        let review = require_unclaimed_approval(context, &task)?;
        check_artefact_digest(&task, digest.as_ref())?;
        let predates_restore = needs_confirmation(context, &task, review)?;
        let caution: Text = match reason {
            None if predates_restore => Text::const_new(RESTORE_CAUTION),
            None => {
                return reject_call(
                    ErrorCode::NOT_REVIEWABLE,
                    "The approval does not predate a restore",
                );
            }
            Some(_) if !review.is_edited() => {
                return reject_call(
                    ErrorCode::NOT_REVIEWABLE,
                    "No reviewer edited the artefact; task.withdraw gives up the request",
                );
            }
            Some(reason) => {
                let refusal = format!("The agent refused the edit: {reason:.MAX_REASON_CHARS$}");
                if predates_restore { format!("{RESTORE_CAUTION} {refusal}") } else { refusal }
                    .into()
            }
        };
        let reopened_seq = if predates_restore { Some(context.seq()) } else { review.reopened_seq };
        if let Some(length) = get_copied_length(context)? {
            context.assign_value(COPIED_LENGTH, &length)?;
        }
        let previous = task.clone();
        task.review.iter_mut().for_each(|review| review.deadline = None);
        task.output = None;
        reopen_round(context, &mut task, &previous)?;
        task.history.last_mut().into_iter().for_each(|step| step.note = Some(caution.clone()));
        if let Some(review) = &mut task.review {
            (review.caution, review.reopened_seq) = (Some(caution), reopened_seq);
        }
        context.save_task(task);
        Ok(NewState { state: TaskState::ReviewRequested })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::protocol::{ErrorCode, RpcError};
    use crate::testing::{ANA, BEN, PAYER, TestWorkspace, to_json};

    fn edit_amount(workspace: &TestWorkspace, task_id: &str, amount: i32) {
        let diff = json!([{"op": "replace", "path": "/amount", "value": amount}]);
        let params = json!({"task_id": task_id, "diff": diff, "rationale": "edited"});
        workspace.call(ANA, "decide.override", params);
    }

    fn refuse_amount(
        workspace: &TestWorkspace,
        sender: &str,
        task_id: &str,
        amount: i32,
    ) -> Result<Value, RpcError> {
        let digest = to_json(&json!({"amount": amount})).digest().to_string();
        let params = json!({"task_id": task_id, "reason": "negative", "artefact_digest": digest});
        workspace.try_call(sender, "review.reopen", params)
    }

    #[test]
    fn refused_edit_reopens_review_without_approvals() {
        let workspace = TestWorkspace::with_policy(json!({"rules": [{"rule": "quorum:2"}]}));
        let task_id = workspace.request(json!({"amount": 5}));
        edit_amount(&workspace, &task_id, -1);
        workspace.approve(BEN, &task_id);
        refuse_amount(&workspace, PAYER, &task_id, -1).unwrap();
        let review = workspace.describe(&task_id)["review"].take();
        assert_eq!(review["caution"], "The agent refused the edit: negative");
        edit_amount(&workspace, &task_id, 1);
        assert_eq!(workspace.get_outcome(&task_id), "pending");
        workspace.approve(BEN, &task_id);
        let claim = workspace.call_on_task(PAYER, "task.claim", &task_id).unwrap();
        assert_eq!(claim["artefact"], json!({"amount": 1}));
    }

    #[test]
    fn only_assignee_refuses_and_only_the_current_unclaimed_edit() {
        let workspace = TestWorkspace::new();
        let get_code = |sender, task_id, amount| {
            refuse_amount(&workspace, sender, task_id, amount).unwrap_err().code
        };
        let [unedited, edited] = [5, 6].map(|amount| workspace.request(json!({"amount": amount})));
        workspace.approve(ANA, &unedited);
        assert_eq!(get_code(PAYER, &unedited, 5), ErrorCode::NOT_REVIEWABLE);
        edit_amount(&workspace, &edited, -1);
        assert_eq!(get_code(BEN, &edited, -1), ErrorCode::NOT_AUTHORISED);
        assert_eq!(get_code(PAYER, &edited, -2), ErrorCode::SIG_ARTEFACT_DIGEST_MISMATCH);
        workspace.call_on_task(PAYER, "task.claim", &edited).unwrap();
        assert_eq!(get_code(PAYER, &edited, -1), ErrorCode::ALREADY_CLAIMED);
    }

    #[test]
    fn first_rules_ignore_reason() {
        let workspace = TestWorkspace::under_first_rules();
        let task_id = workspace.request(json!({"amount": 5}));
        edit_amount(&workspace, &task_id, -1);
        let error = refuse_amount(&workspace, PAYER, &task_id, -1).unwrap_err();
        assert_eq!(error.code, ErrorCode::NOT_REVIEWABLE);
    }
}
