//! Derives webhook events from a range of the log. Events contain no artefact.

use std::ops::ControlFlow;

use chap_core::model::{Task, TaskState, Workspace};
use chap_core::storage::{ReadView, StoreResult};
use chap_core::{Entry, Text, Timestamp};
use serde::Serialize;

const MAX_ENTRIES_PER_SCAN: u64 = 512;

chap_core::string_enum! {
    pub enum EventType { Opened = "review.opened", Decided = "review.decided", Expired = "review.expired" }
}

#[derive(Serialize)]
pub(super) struct Event {
    #[serde(skip)]
    pub id: String,
    #[serde(skip)]
    pub event_type: EventType,
    #[serde(skip)]
    pub timestamp: Timestamp,
    pub workspace: Text,
    pub seq: u64,
    pub task_id: Text,
    pub kind: Text,
    pub assignee: Text,
    #[serde(rename = "by")]
    pub sender: Text,
    /// `approve`, `override`, `reject`, `abstain` or `revoke`.
    pub decision: Option<&'static str>,
    /// `state` and `reviewers` are read at delivery time.
    pub state: TaskState,
    pub reviewers: Vec<Text>,
    /// The review's page in the console.
    pub url: String,
}

/// Returns the events from `start` onwards, and the `seq` at which the scan ended.
pub(super) fn scan_events(
    view: &dyn ReadView,
    start: u64,
    base_url: &str,
) -> StoreResult<(Vec<Event>, u64)> {
    let end = view.head().length.min(start + MAX_ENTRIES_PER_SCAN).max(start);
    let (mut candidates, mut events) = (Vec::new(), Vec::new());
    let Some(workspace) = view.get::<Workspace>("")? else { return Ok((events, start)) };
    view.scan_entries(start..end, &mut |entry| {
        candidates
            .extend(entry.refused.is_none().then(|| EventCandidate::from_entry(&entry)).flatten());
        ControlFlow::Continue(())
    })?;
    for EventCandidate { seq, timestamp, sender, task_id, event_type, decision, has_step_note } in
        candidates
    {
        let Some(task) = view.get::<Task>(&task_id)? else { continue };
        let Some(review) = &task.review else { continue };
        // Only the task's history shows whether a call opened a review, and long histories are
        // truncated.
        let mut steps = task
            .history
            .iter()
            .filter(|step| step.ts == timestamp && step.from == sender)
            .peekable();
        let is_step_truncated = steps.peek().is_none()
            && task.history.get(1).is_some_and(|oldest| oldest.ts > timestamp)
            && task.history.len() >= chap_core::model::MAX_HISTORY_STEPS;
        let did_open = steps.any(|step| {
            step.state == TaskState::ReviewRequested && step.note.is_some() == has_step_note
        });
        if event_type != EventType::Opened || did_open || is_step_truncated {
            events.push(Event {
                id: format!("msg_{}_{seq}", workspace.log_id),
                event_type,
                timestamp,
                workspace: workspace.id.clone(),
                seq,
                url: format!("{base_url}#/task/{task_id}"),
                task_id,
                kind: task.kind.clone(),
                assignee: task.assignee.clone(),
                sender,
                decision,
                state: task.state,
                reviewers: review.requested_to.clone(),
            });
        }
    }
    Ok((events, end))
}

/// A logged call that may produce an event.
struct EventCandidate {
    seq: u64,
    timestamp: Timestamp,
    sender: Text,
    task_id: Text,
    event_type: EventType,
    decision: Option<&'static str>,
    /// Whether the history step that opens the review has a note. Only `review.request` writes
    /// none.
    has_step_note: bool,
}

impl EventCandidate {
    fn from_entry(entry: &Entry) -> Option<Self> {
        let (method, params) = (entry.method(), entry.params());
        let decision = match method.as_str() {
            "decide.approve" => Some("approve"),
            "decide.override" => Some("override"),
            "decide.reject" => Some("reject"),
            "decide.revoke" => Some("revoke"),
            "abstain.declare" => Some("abstain"),
            _ => None,
        };
        let event_type = match method.as_str() {
            _ if decision.is_some() => EventType::Decided,
            "task.complete" | "review.request" | "review.reopen" | "escalate.raise"
            | "control.supersede" => EventType::Opened,
            "notify.message" if params.get_text("kind")? == "review_lapsed" => EventType::Expired,
            _ => return None,
        };
        let task_id = entry
            .get_assigned("new_task_id")
            .and_then(|id| id.deserialize().ok())
            .or_else(|| params.get_text("task_id"))?;
        let (sender, has_step_note) = (params.get_text("from")?, method != "review.request");
        Some(Self {
            seq: entry.seq,
            timestamp: entry.arrived,
            sender,
            task_id,
            event_type,
            decision,
            has_step_note,
        })
    }
}
