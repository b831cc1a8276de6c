//! Validates an assignment and builds its task.

use crate::engine::{Context, HandlerResult, reject_call, reject_param};
use crate::json::Json;
use crate::model::{HistoryStep, Mode, Task, TaskState};
use crate::primitives::Text;
use crate::protocol::{ErrorCode, MAX_NAME_BYTES};

pub(crate) struct Assignment {
    pub kind: Text,
    pub input: Json,
    pub assignee: Option<Text>,
    pub mode: Mode,
}

/// Validates `assignment` and builds its task. The new id is recorded in `assigned` under
/// `id_name`.
pub(crate) fn build_task(
    context: &mut Context,
    id_name: &'static str,
    assignment: Assignment,
    note: Option<Text>,
) -> HandlerResult<Task> {
    let (workspace, Assignment { kind, input, assignee, mode }) =
        (context.require_workspace()?, assignment);
    let Some(assignee) = assignee.map(|uri| context.find_member(&uri)).transpose()?.flatten()
    else {
        return reject_param("assignee", "Assignee not in workspace");
    };
    if assignee.paused {
        return reject_call(
            ErrorCode::CONTROL_WORKSPACE_PAUSED,
            format!("Assignee {} is paused", assignee.uri),
        );
    }
    if mode > workspace.mode_ceiling {
        let ceiling = workspace.mode_ceiling;
        return reject_call(
            ErrorCode::MODE_CEILING_EXCEEDED,
            format!("Requested mode {mode} exceeds ceiling {ceiling}"),
        );
    }
    if kind.len() > MAX_NAME_BYTES {
        return reject_param(
            "kind",
            format_args!("is longer than {MAX_NAME_BYTES} bytes: got {}", kind.len()),
        );
    }
    let (state, now) = (TaskState::Created, context.now());
    let review_required = (mode == Mode::Trial && workspace.advertises("modes")).then_some(true);
    context.buffer.head_mut().task_count += 1;
    Ok(Task {
        id: context.generate_id::<Task>(id_name, "tsk")?,
        seq: context.seq(),
        kind,
        input,
        mode,
        state,
        assignee: assignee.uri.clone(),
        delegator: context.sender_uri().clone(),
        created_at: now,
        updated_at: now,
        history: vec![HistoryStep { from: context.sender_uri().clone(), note, state, ts: now }],
        review_required,
        completer: None,
        confidence: None,
        deadline: None,
        editable: None,
        expires_in: None,
        min_approvals: None,
        narrows_policy: false,
        origin: None,
        output: None,
        paused_from: None,
        pending_artefact: None,
        prior_authors: Vec::new(),
        review: None,
        reviewers: None,
        routing_hints: None,
        schema: None,
        superseded_by: None,
        supersedes: None,
    })
}
