//! Pause, resume and cancel. Resuming requires a human or an admin.

use compact_str::format_compact;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{
    AgentScope, Context, Handler, HandlerResult, NewState, filter_non_empty, reject_call,
    reject_param, to_json_or_null,
};
use crate::json::Json;
use crate::model::{Member, Mode, TaskState};
use crate::primitives::{Text, string_enum};
use crate::protocol::ErrorCode;
use crate::rules::{reject_if_author_ends_review, reject_if_replaced, require_person_or_admin};

string_enum! {
    #[schemars(rename = "Scope")]
    enum PauseScope { Task = "task", Participant = "participant", Workspace = "workspace" }
}

#[derive(Deserialize, JsonSchema)]
#[schemars(inline)]
pub(super) struct PauseTarget {
    /// Defaults to `task`.
    scope: Option<PauseScope>,
    task_id: Option<Text>,
    participant_uri: Option<Text>,
    /// Alias of `participant_uri`.
    uri: Option<Text>,
    /// Returned in the result, and has no other effect.
    in_flight_policy: Option<Text>,
    #[expect(dead_code, reason = "is only recorded in the log")]
    reason: Option<Text>,
}

#[derive(Serialize, JsonSchema, Default)]
#[schemars(rename = "Braked")]
pub(super) struct PauseResponse {
    scope: &'static str,
    task_id: Option<Text>,
    participant_uri: Option<Text>,
    workspace: Option<Text>,
    state: Option<&'static str>,
    paused: Option<bool>,
    in_flight_policy: Option<Text>,
}

impl PauseTarget {
    fn set_paused(self, context: &mut Context, paused: bool) -> HandlerResult<PauseResponse> {
        let scope = self.scope.unwrap_or(PauseScope::Task);
        let mut response = PauseResponse { scope: scope.name(), ..PauseResponse::default() };
        match scope {
            PauseScope::Task => {
                let Some(task_id) = &self.task_id else {
                    return reject_param("task_id", "Missing field");
                };
                let state = set_task_paused(context, task_id, paused)?;
                (response.task_id, response.state) = (self.task_id, Some(state.name()));
            }
            PauseScope::Participant => {
                let Some(uri) = filter_non_empty(self.participant_uri).or(self.uri) else {
                    return reject_param("participant_uri", "Missing field");
                };
                reject_if_agent_pauses_others(context, paused, Some(&uri))?;
                let member: Member =
                    context.load_required("participant_uri", "participant", &uri)?;
                context.buffer.put(Member { paused, ..member });
                (response.participant_uri, response.paused) = (Some(uri), Some(paused));
                response.in_flight_policy =
                    paused.then(|| self.in_flight_policy.unwrap_or("allow_to_complete".into()));
            }
            PauseScope::Workspace => {
                reject_if_agent_pauses_others(context, paused, None)?;
                context.update_workspace(|workspace| workspace.paused = paused)?;
                response.workspace = Some(context.environment.workspace.clone());
                response.state = Some(if paused { "paused" } else { "active" });
            }
        }
        Ok(response)
    }
}

/// `target_uri` is `None` for the whole workspace.
fn reject_if_agent_pauses_others(
    context: &Context,
    paused: bool,
    target_uri: Option<&Text>,
) -> HandlerResult<()> {
    match AgentScope::from_context(context) {
        Some(scope) if paused && target_uri != Some(scope.uri) => {
            let target = target_uri.map_or("the workspace", Text::as_str);
            let message =
                format!("{} can pause only itself and its own tasks, not {target}", scope.uri);
            reject_call(ErrorCode::NOT_AUTHORISED, message)
        }
        _ => Ok(()),
    }
}

fn set_task_paused(context: &mut Context, task_id: &str, paused: bool) -> HandlerResult<TaskState> {
    let mut task = context.load_task(task_id)?;
    let (state, note) = match (paused, task.state) {
        (true, previous_state) if !previous_state.is_settled() => {
            reject_if_replaced(context, &task)?;
            task.paused_from = if previous_state == TaskState::Paused {
                task.paused_from
            } else {
                Some(previous_state)
            };
            (TaskState::Paused, Some(format_compact!("was {previous_state}")))
        }
        (false, TaskState::Paused) => {
            (task.paused_from.take().unwrap_or(TaskState::InProgress), None)
        }
        (_, state) => {
            let action = if paused { "pause" } else { "resume" };
            return reject_call(
                ErrorCode::CONTROL_NOT_AUTHORISED,
                format!("Cannot {action} {state} task"),
            );
        }
    };
    task.transition_to(state, context.sender_uri(), context.now(), note);
    context.save_task(task);
    Ok(state)
}

/// Pauses a task, a member or the whole workspace. An authenticated agent can pause only itself
/// and its own tasks.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct ControlPause(PauseTarget);

impl Handler for ControlPause {
    type Response = PauseResponse;

    fn run(self, context: &mut Context) -> HandlerResult<PauseResponse> {
        self.0.set_paused(context, true)
    }
}

/// Resumes a task, a member or the workspace. The sender must be a human or an admin, and not
/// paused.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct ControlResume(PauseTarget);

impl Handler for ControlResume {
    type Response = PauseResponse;

    fn run(self, context: &mut Context) -> HandlerResult<PauseResponse> {
        let response = self.0.set_paused(context, false)?;
        require_person_or_admin(context, "Resuming")?;
        context.reject_if(
            context.sender_is_paused(),
            ErrorCode::CONTROL_NOT_AUTHORISED,
            "A paused member cannot resume anything",
        )?;
        Ok(response)
    }
}

/// Cancels a task permanently.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ControlCancel {
    task_id: Text,
    reason: Option<Text>,
}

impl Handler for ControlCancel {
    type Response = NewState;

    fn run(self, context: &mut Context) -> HandlerResult<NewState> {
        let mut task = context.load_task(&self.task_id)?;
        if task.state.is_settled() {
            return reject_call(
                ErrorCode::CONTROL_NOT_AUTHORISED,
                format!("Cannot cancel {} task", task.state),
            );
        }
        reject_if_author_ends_review(context, &task)?;
        reject_if_replaced(context, &task)?;
        task.transition_to(TaskState::Cancelled, context.sender_uri(), context.now(), self.reason);
        context.save_task(task);
        Ok(NewState { state: TaskState::Cancelled })
    }
}

/// Sets the highest mode that new tasks may have. Raising it requires a human or an admin.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SetModeCeiling {
    new_ceiling: Option<Mode>,
    /// Alias of `new_ceiling`.
    mode_ceiling: Option<Mode>,
    reason: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "CeilingSet")]
pub(super) struct ModeCeilingResponse {
    mode_ceiling: Mode,
    reason: Json,
}

impl Handler for SetModeCeiling {
    type Response = ModeCeilingResponse;

    fn run(self, context: &mut Context) -> HandlerResult<ModeCeilingResponse> {
        let Some(mode_ceiling) = self.new_ceiling.or(self.mode_ceiling) else {
            return reject_param("new_ceiling", "Missing field");
        };
        if mode_ceiling > context.require_workspace()?.mode_ceiling {
            require_person_or_admin(context, "Raising the mode ceiling")?;
        }
        context.update_workspace(|workspace| workspace.mode_ceiling = mode_ceiling)?;
        Ok(ModeCeilingResponse { mode_ceiling, reason: to_json_or_null(self.reason.as_ref()) })
    }
}
