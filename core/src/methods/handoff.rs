use compact_str::format_compact;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Context, Handler, HandlerResult, reject_call, reject_param};
use crate::json::Json;
use crate::model::{Handoff, HandoffState, HandoffTask, Task};
use crate::primitives::Text;
use crate::protocol::ErrorCode;
use crate::rules::{
    addresses_sender, check_addressed_groups, check_transfer, expand_reviewers, is_group,
};

const MAX_TASKS: usize = 1000;

/// Offers tasks that are assigned to the sender to another member, or to a group.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HandoffPropose {
    to: Text,
    tasks: Vec<HandoffTask>,
    summary: Option<Text>,
    context_links: Option<Vec<Json>>,
    handoff_id: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct HandoffProposed {
    handoff_id: Text,
    state: HandoffState,
    task_ids: Vec<Text>,
}

impl Handler for HandoffPropose {
    type Response = HandoffProposed;

    fn run(self, context: &mut Context) -> HandlerResult<HandoffProposed> {
        let names_defined_group =
            check_addressed_groups(context, "to", std::slice::from_ref(&self.to))?;
        let recipient = context.resolve_member_uri(&self.to)?;
        if !is_group(&self.to) && context.find_member(&self.to)?.is_none() {
            return reject_call(
                ErrorCode::HANDOFF_RECIPIENT_NOT_MEMBER,
                format!("Recipient {} is not a member", self.to),
            );
        }
        if !(1..=MAX_TASKS).contains(&self.tasks.len()) {
            return reject_param(
                "tasks",
                format_args!("must list 1 to {MAX_TASKS} tasks, got {}", self.tasks.len()),
            );
        }
        let task_ids = collect_task_ids(&self.tasks);
        for id in &task_ids {
            check_transfer(
                context,
                &load_assigned_task(context, id, context.sender_uri())?,
                &recipient,
            )?;
            context.index_under_task(id);
        }
        let id = context.resolve_id::<Handoff>("handoff_id", "hnd", self.handoff_id)?;
        context.buffer.put(Handoff {
            id: id.clone(),
            seq: context.seq(),
            proposer: context.sender_uri().clone(),
            recipient,
            names_defined_group,
            proposed_at: context.now(),
            tasks: self.tasks,
            summary: self.summary,
            context_links: self.context_links.unwrap_or_default(),
            state: HandoffState::Proposed,
            resolved_at: None,
            accepted_by: None,
            accepted_task_ids: Vec::new(),
            accept_comment: None,
            decline_reason: None,
            decline_suggested_target: None,
        });
        Ok(HandoffProposed { handoff_id: id, state: HandoffState::Proposed, task_ids })
    }
}

fn is_sender_recipient(context: &Context, handoff: &Handoff) -> HandlerResult<bool> {
    if context.rules_version().expands_addressed_groups() {
        return Ok(addresses_sender(context, &handoff.recipient, handoff.names_defined_group));
    }
    let recipients = expand_reviewers(context, "to", vec![handoff.recipient.clone()])?;
    Ok(recipients.iter().any(|uri| uri == context.sender_uri() || is_group(uri)))
}

fn collect_task_ids(tasks: &[HandoffTask]) -> Vec<Text> {
    tasks.iter().map(|task| task.task_id.clone()).collect()
}

fn load_assigned_task(context: &Context, task_id: &str, proposer: &Text) -> HandlerResult<Task> {
    let task: Task = context.load_required("tasks", "task in handoff", task_id)?;
    let message = format!("Task {task_id} is not currently assigned to {proposer}");
    context.reject_if(
        task.assignee != *proposer,
        ErrorCode::HANDOFF_TASKS_NOT_ASSIGNED_TO_PROPOSER,
        &message,
    )?;
    Ok(task)
}

fn load_open_handoff(context: &Context, id: &str) -> HandlerResult<Handoff> {
    let handoff: Handoff = context.load_required("handoff_id", "handoff", id)?;
    if handoff.state != HandoffState::Proposed {
        return reject_call(
            ErrorCode::HANDOFF_ALREADY_RESOLVED,
            format!("Handoff already {}", handoff.state),
        );
    }
    Ok(handoff)
}

/// Accepts all or some of the offered tasks.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HandoffAccept {
    handoff_id: Text,
    accepted_task_ids: Option<Vec<Text>>,
    comment: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct HandoffAccepted {
    accepted: bool,
    task_ids: Vec<Text>,
    assignee: Text,
}

impl Handler for HandoffAccept {
    type Response = HandoffAccepted;

    fn run(self, context: &mut Context) -> HandlerResult<HandoffAccepted> {
        let (mut handoff, acceptor) =
            (load_open_handoff(context, &self.handoff_id)?, context.sender_uri());
        if !is_sender_recipient(context, &handoff)? {
            return reject_call(
                ErrorCode::HANDOFF_RECIPIENT_NOT_MEMBER,
                "Acceptor is not the named recipient",
            );
        }
        if context.sender_is_paused() {
            return reject_call(
                ErrorCode::CONTROL_WORKSPACE_PAUSED,
                format!("Acceptor {acceptor} is paused"),
            );
        }
        let offered = collect_task_ids(&handoff.tasks);
        let task_ids = self.accepted_task_ids.unwrap_or(offered.clone());
        if !(1..=MAX_TASKS).contains(&task_ids.len()) {
            return reject_param(
                "accepted_task_ids",
                "must not be empty, or list more than was offered",
            );
        }
        if let Some(unknown_id) = task_ids.iter().find(|id| !offered.contains(id)) {
            return reject_param(
                "accepted_task_ids",
                format_args!("Task {unknown_id} not in this handoff"),
            );
        }
        let tasks = task_ids.iter().map(|id| load_assigned_task(context, id, &handoff.proposer));
        for mut task in tasks.collect::<HandlerResult<Vec<_>>>()? {
            check_transfer(context, &task, acceptor)?;
            task.reassign(acceptor, &handoff.proposer);
            let note = format_compact!("handoff accepted from {}", handoff.proposer);
            task.transition_to(task.state, acceptor, context.now(), Some(note));
            context.save_task(task);
        }
        (handoff.state, handoff.resolved_at) = (HandoffState::Accepted, Some(context.now()));
        (handoff.accepted_by, handoff.accept_comment) = (Some(acceptor.clone()), self.comment);
        handoff.accepted_task_ids = task_ids.clone();
        context.buffer.put(handoff);
        Ok(HandoffAccepted { accepted: true, task_ids, assignee: acceptor.clone() })
    }
}

/// Declines a handoff. A handoff to a group stays open for its other members.
#[derive(Deserialize, JsonSchema)]
pub(super) struct HandoffDecline {
    handoff_id: Text,
    reason: Option<Text>,
    suggested_target: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct HandoffDeclined {
    recorded: bool,
    state: HandoffState,
}

impl Handler for HandoffDecline {
    type Response = HandoffDeclined;

    fn run(self, context: &mut Context) -> HandlerResult<HandoffDeclined> {
        let mut handoff = load_open_handoff(context, &self.handoff_id)?;
        if context.rules_version().expands_addressed_groups()
            && is_group(&handoff.recipient)
            && !is_sender_recipient(context, &handoff)?
        {
            return reject_call(
                ErrorCode::HANDOFF_RECIPIENT_NOT_MEMBER,
                format!("{} is not a member of {}", context.sender_uri(), handoff.recipient),
            );
        }
        (handoff.decline_reason, handoff.decline_suggested_target) =
            (self.reason, self.suggested_target);
        if handoff.recipient == *context.sender_uri() {
            (handoff.state, handoff.resolved_at) = (HandoffState::Declined, Some(context.now()));
        }
        let state = handoff.state;
        context.buffer.put(handoff);
        Ok(HandoffDeclined { recorded: true, state })
    }
}
