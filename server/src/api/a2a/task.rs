//! Maps CHAP tasks to A2A tasks.

use std::time::Duration;

use a2a::{
    A2AError, Artifact, ListTasksRequest, ListTasksResponse, Message, Part, Role, StreamResponse,
    Task, TaskArtifactUpdateEvent, TaskState, TaskStatus, TaskStatusUpdateEvent,
};
use chap_core::methods::{TaskDescription, TaskPage};
use chap_core::rules::ReviewOutcome;
use chap_core::{ErrorCode, Json, RpcError, object};

use super::error::RequestError;
use crate::http::agent::Agent;
use crate::http::sdk_json::from_canonical_json;

fn to_task_state(outcome: ReviewOutcome) -> TaskState {
    match outcome {
        ReviewOutcome::Pending => TaskState::Working,
        ReviewOutcome::Approved => TaskState::Completed,
        ReviewOutcome::Rejected | ReviewOutcome::Abstained => TaskState::Rejected,
        ReviewOutcome::Revise => TaskState::InputRequired,
        ReviewOutcome::Expired => TaskState::Failed,
        ReviewOutcome::Withdrawn => TaskState::Canceled,
    }
}

/// Returns task `id` if `agent` is its assignee.
pub(super) async fn get_task(agent: &Agent, id: &str) -> Result<Task, RequestError> {
    let task = match agent.call::<TaskDescription>("task.describe", object! { "task_id": id }).await
    {
        Ok(description) if description.task.assignee == *agent.uri() => description.task,
        Err(error) if error.code != ErrorCode::PARAMS => return Err(error.into()),
        _ => return Err(A2AError::task_not_found(id).into()),
    };
    let review_status = agent.wait_for_review(id.into(), Duration::ZERO).await?;
    let context = task.routing_hints.as_ref().and_then(|hints| hints.get_text("a2a_context"));
    let context_id = context.as_ref().unwrap_or(agent.workspace()).to_string();
    let message = review_status.reason.as_ref().map(|reason| Message {
        message_id: format!("{id}:{}:{}", review_status.outcome, task.updated_at.0),
        task_id: Some(id.into()),
        context_id: Some(context_id.clone()),
        ..Message::new(Role::Agent, vec![Part::text(reason.as_str())])
    });
    let approved = review_status
        .artefact
        .as_ref()
        .filter(|_| review_status.outcome == ReviewOutcome::Approved);
    let artifact = approved.map(|artefact| {
        // Clients require a data part to be an object, but an artefact may be any value.
        let parts = vec![Part::data(from_canonical_json(&object! { "artefact": artefact }?)?)];
        Ok::<_, RpcError>(vec![Artifact {
            artifact_id: "approved".into(),
            name: Some("approved".into()),
            description: None,
            parts,
            metadata: None,
            extensions: None,
        }])
    });
    let metadata = object! {
        "task_id": review_status.task_id, "outcome": review_status.outcome, "decided_by": review_status.decided_by,
        "edited": review_status.edited, "artefact_digest": review_status.artefact_digest,
    };
    Ok(Task {
        id: id.into(),
        context_id,
        status: TaskStatus {
            state: to_task_state(review_status.outcome),
            message,
            timestamp: from_canonical_json(
                &Json::from_value(&task.updated_at).map_err(RpcError::from)?,
            )?,
        },
        artifacts: artifact.transpose()?,
        history: None,
        metadata: from_canonical_json(&metadata.map_err(RpcError::from)?)?,
    })
}

/// The events that end a stream.
pub(super) fn build_final_events(task: Task) -> impl Iterator<Item = StreamResponse> {
    let Task { id: task_id, context_id, status, artifacts, metadata, .. } = task;
    let status_event = TaskStatusUpdateEvent {
        task_id: task_id.clone(),
        context_id: context_id.clone(),
        status,
        metadata,
    };
    let to_artifact_event = move |artifact| TaskArtifactUpdateEvent {
        task_id: task_id.clone(),
        context_id: context_id.clone(),
        artifact,
        append: None,
        last_chunk: Some(true),
        metadata: None,
    };
    artifacts
        .into_iter()
        .flatten()
        .map(to_artifact_event)
        .map(StreamResponse::ArtifactUpdate)
        .chain([StreamResponse::StatusUpdate(status_event)])
}

pub(super) async fn cancel_task(agent: &Agent, id: String) -> Result<Task, RequestError> {
    match get_task(agent, &id).await?.status.state {
        TaskState::Canceled => {}
        state if state.is_terminal() => return Err(A2AError::task_not_cancelable(&id).into()),
        _ => {
            let task_id = id.clone();
            agent.with_gate(move |gate| gate.withdraw(&task_id, None)).await?;
        }
    }
    get_task(agent, &id).await
}

/// Lists newest first. Filters apply within a page, so a short page may still have a successor.
pub(super) async fn list_tasks(
    agent: &Agent,
    request: ListTasksRequest,
) -> Result<ListTasksResponse, RequestError> {
    let cursor = request.page_token.filter(|token| !token.is_empty()).map(|token| {
        token.parse::<i64>().map_err(|_| {
            ErrorCode::PARAMS
                .with_message(format!("pageToken: {token:?} was not issued by this server"))
        })
    });
    let cursor = cursor.transpose()?;
    let page_size = request.page_size.unwrap_or(50).clamp(1, 100);
    let page: TaskPage = agent.call("task.list", object! { "assignee": agent.uri(), "newest_first": true, "limit": page_size, "cursor": cursor }).await?;
    let mut tasks = Vec::new();
    for summary in page.tasks.iter().filter(|summary| summary.review.is_some()) {
        let task = get_task(agent, &summary.id).await?;
        tasks.push(Task {
            artifacts: task.artifacts.filter(|_| request.include_artifacts == Some(true)),
            ..task
        });
    }
    tasks.retain(|task| {
        request
            .status
            .as_ref()
            .is_none_or(|state| [&TaskState::Unspecified, &task.status.state].contains(&state))
            && request
                .context_id
                .as_ref()
                .is_none_or(|context| context.is_empty() || *context == task.context_id)
            && request.status_timestamp_after <= task.status.timestamp
    });
    let next_page_token = page.next_cursor.map(|cursor| cursor.to_string()).unwrap_or_default();
    Ok(ListTasksResponse { total_size: tasks.len() as i32, tasks, next_page_token, page_size })
}
