//! Handles A2A requests at `POST /a2a`.

use std::convert::Infallible;
use std::time::Duration;

use a2a::error_code::{
    INTERNAL_ERROR, INVALID_PARAMS, METHOD_NOT_FOUND, PARSE_ERROR, VERSION_NOT_SUPPORTED,
};
use a2a::{
    A2AError, JsonRpcId, JsonRpcRequest, JsonRpcResponse, Message, Part, PartContent, Role,
    SendMessageRequest, SendMessageResponse, StreamResponse, Task, TaskState, methods,
};
use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use chap_core::{ErrorCode, Json, RpcError, Text, object};
use chap_runtime::ReviewOptions;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::card::{self, APPROVAL_SKILL};
use super::error::RequestError;
use super::task;
use crate::http::agent::{Agent, MAX_WAIT};
use crate::http::auth::AuthenticatedCaller;
use crate::http::body::read_body;
use crate::http::response::{HttpResult, Rejection, build_json_response};
use crate::http::sdk_json::{from_canonical_json, to_canonical_json};
use crate::state::app::SharedState;

fn serialize_rpc_response(id: &JsonRpcId, outcome: Result<impl Serialize, RequestError>) -> String {
    let outcome = outcome.and_then(|result| {
        serde_json::to_value(result).map_err(|error| {
            A2AError::new(INTERNAL_ERROR, format!("Cannot serialize the result: {error}")).into()
        })
    });
    let response = match outcome {
        Ok(result) => JsonRpcResponse::success(id.clone(), result),
        Err(RequestError(error)) => JsonRpcResponse::error(id.clone(), error.to_jsonrpc_error()),
    };
    serde_json::to_string(&response).unwrap_or_else(|error| {
    let error = serde_json::json!({ "code": INTERNAL_ERROR, "message": format!("Cannot serialize the response: {error}") });
    serde_json::json!({ "jsonrpc": "2.0", "id": null, "error": error }).to_string()
    })
}

pub(crate) async fn handle_request(
    State(app): State<SharedState>,
    AuthenticatedCaller(caller): AuthenticatedCaller,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    let (_permit, agent) = (app.acquire_wait_permit()?, Agent::from_caller(&app, caller).await?);
    let respond_with_error = |id, error: A2AError| {
        Ok::<_, Rejection>(build_json_response(serialize_rpc_response(
            id,
            Err::<(), _>(error.into()),
        )))
    };
    let (text, _reservation) = read_body(&app, body).await?;
    let mut request: JsonRpcRequest = match serde_json::from_slice(&text) {
        Ok(request) => request,
        Err(error) => {
            return respond_with_error(
                &JsonRpcId::Null,
                A2AError::new(PARSE_ERROR, error.to_string()),
            );
        }
    };
    drop(text);
    if let Some(version) = headers.get("a2a-version")
        && !version.as_bytes().starts_with(b"1.")
    {
        return respond_with_error(
            &request.id,
            A2AError::new(
                VERSION_NOT_SUPPORTED,
                format!("A2A-Version {version:?} is not supported; expected 1.0"),
            ),
        );
    }
    let params = Mutex::new(request.params.take());
    let handler = RequestHandler { app: app.clone(), agent, request, params };
    Ok(handler
        .dispatch_method()
        .await
        .unwrap_or_else(|error| handler.build_response(Err::<(), _>(error))))
}

struct RequestHandler {
    app: SharedState,
    agent: Agent,
    request: JsonRpcRequest,
    /// Taken by `parse_params`, since a copy could be as large as the body.
    params: Mutex<Option<serde_json::Value>>,
}

/// A message's data part. Without `skill`, it is a request for approval.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SkillRequest {
    skill: Option<Text>,
    params: Option<Json>,
    artefact: Option<Json>,
    kind: Option<Text>,
    key: Option<Text>,
    expires_in: Option<f64>,
}

impl RequestHandler {
    fn parse_params<T: DeserializeOwned>(&self) -> Result<T, RequestError> {
        let params = self.params.lock().take().unwrap_or(serde_json::json!({}));
        serde_json::from_value(params)
            .map_err(|error| A2AError::new(INVALID_PARAMS, error.to_string()).into())
    }

    fn build_response(&self, outcome: Result<impl Serialize, RequestError>) -> Response {
        build_json_response(serialize_rpc_response(&self.request.id, outcome))
    }

    async fn dispatch_method(&self) -> Result<Response, RequestError> {
        let agent = &self.agent;
        Ok(match self.request.method.as_str() {
            methods::SEND_MESSAGE => {
                let SendMessageRequest { message, configuration, .. } = self.parse_params()?;
                let should_wait = configuration
                    .and_then(|configuration| configuration.return_immediately)
                    != Some(true);
                self.build_response(Ok(match self.handle_message(message).await? {
                    SendMessageResponse::Task(open_task) if should_wait => {
                        SendMessageResponse::Task(
                            wait_for_decision(&self.app, agent, open_task).await?,
                        )
                    }
                    other => other,
                }))
            }
            methods::SEND_STREAMING_MESSAGE => self.stream_response(
                self.handle_message(self.parse_params::<SendMessageRequest>()?.message).await?,
            ),
            methods::SUBSCRIBE_TO_TASK => {
                match task::get_task(agent, &self.parse_params::<a2a::SubscribeToTaskRequest>()?.id)
                    .await?
                {
                    task if task.status.state.is_terminal() => {
                        return Err(A2AError::unsupported_operation("The task has ended").into());
                    }
                    open_task => self.stream_response(SendMessageResponse::Task(open_task)),
                }
            }
            methods::GET_TASK => self.build_response(
                task::get_task(agent, &self.parse_params::<a2a::GetTaskRequest>()?.id).await,
            ),
            methods::LIST_TASKS => {
                self.build_response(task::list_tasks(agent, self.parse_params()?).await)
            }
            methods::CANCEL_TASK => self.build_response(
                task::cancel_task(agent, self.parse_params::<a2a::CancelTaskRequest>()?.id).await,
            ),
            methods::GET_EXTENDED_AGENT_CARD => {
                return Err(A2AError::unsupported_operation(
                    "This server has no extended agent card",
                )
                .into());
            }
            push_method if methods::is_valid(push_method) => {
                return Err(A2AError::push_notification_not_supported().into());
            }
            other => {
                return Err(
                    A2AError::new(METHOD_NOT_FOUND, format!("Unknown method: {other}")).into()
                );
            }
        })
    }

    async fn handle_message(&self, message: Message) -> Result<SendMessageResponse, RequestError> {
        let SkillRequest { skill, params, artefact, kind, key, expires_in } =
            parse_skill_request(&message)?;
        if let Some(method) = skill.filter(|skill| skill != APPROVAL_SKILL) {
            card::list_skill_methods().find(|candidate| candidate.name == method).ok_or_else(
                || A2AError::unsupported_operation(format!("Unknown skill: {method}")),
            )?;
            let result = self
                .agent
                .call_by_name(&method, params.unwrap_or(Json::EMPTY_OBJECT), MAX_WAIT)
                .await?;
            let mut reply =
                Message::new(Role::Agent, vec![Part::data(from_canonical_json(&result)?)]);
            reply.context_id = message.context_id.or(Some(self.agent.workspace().to_string()));
            return Ok(SendMessageResponse::Message(reply));
        }
        let artefact =
            artefact.ok_or_else(|| ErrorCode::PARAMS.with_message("artefact: Missing field"))?;
        let task_id = match message.task_id.filter(|id| !id.is_empty()) {
            Some(id)
                if task::get_task(&self.agent, &id).await?.status.state
                    != TaskState::InputRequired =>
            {
                return Err(A2AError::unsupported_operation(format!(
                    "Task {id} accepts a message only after a revision is requested"
                ))
                .into());
            }
            Some(id) => {
                self.agent
                    .with_gate(move |gate| gate.revise(&id, &artefact).map(|()| id.into()))
                    .await?
            }
            None => {
                let context = message
                    .context_id
                    .filter(|id| !id.is_empty())
                    .map(|id| object! { "a2a_context": id });
                let options = ReviewOptions {
                    // The message id is the default idempotency key, so a resent message finds its
                    // task.
                    key: key.or_else(|| {
                        (!message.message_id.is_empty())
                            .then(|| format!("a2a:{}", message.message_id).into())
                    }),
                    routing_hints: context.transpose().map_err(RpcError::from)?,
                    expires_in,
                    ..ReviewOptions::from_kind(kind.unwrap_or("message".into()))
                };
                self.agent.with_gate(move |gate| gate.request(&artefact, &options)).await?
            }
        };
        Ok(SendMessageResponse::Task(task::get_task(&self.agent, &task_id).await?))
    }

    fn stream_response(&self, initial_response: SendMessageResponse) -> Response {
        let (app, agent, id) = (self.app.clone(), self.agent.clone(), self.request.id.clone());
        let (sender, events) = mpsc::channel(4);
        tokio::spawn(async move {
            let send = |event: Result<StreamResponse, RequestError>| {
                sender
                    .try_send(Ok::<_, Infallible>(
                        Event::default().data(serialize_rpc_response(&id, event)),
                    ))
                    .ok()
            };
            let open_task = match initial_response {
                SendMessageResponse::Message(message) => {
                    return send(Ok(StreamResponse::Message(message)));
                }
                SendMessageResponse::Task(task) => task,
            };
            send(Ok(StreamResponse::Task(open_task.clone())))?;
            if open_task.status.state != TaskState::Working {
                return None;
            }
            let decision = async {
                let _permit = app.acquire_wait_permit()?;
                wait_for_decision(&app, &agent, open_task).await
            };
            tokio::select! {
                () = sender.closed() => None,
                result = decision => match result {
                    Ok(task) => task::build_final_events(task).map(Ok).try_for_each(send),
                    Err(error) => send(Err(error)),
                },
            }
        });
        Sse::new(ReceiverStream::new(events))
            .keep_alive(KeepAlive::new().interval(Duration::from_secs(3)))
            .into_response()
    }
}

fn parse_skill_request(message: &Message) -> Result<SkillRequest, RequestError> {
    let data = message.parts.iter().find_map(|part| {
        if let PartContent::Data(data) = &part.content { Some(data) } else { None }
    });
    let texts: Vec<_> = message.parts.iter().filter_map(Part::as_text).collect();
    // Mixed parts are rejected: an ignored part would count as approved without being reviewed.
    let request_json = match (data, message.parts.len() - texts.len()) {
        (Some(data), 1) if texts.is_empty() => to_canonical_json(data)?,
        (None, 0) if !texts.is_empty() => {
            object! { "artefact": texts.join("\n") }.map_err(RpcError::from)?
        }
        _ => return Err(A2AError::content_type_not_supported().into()),
    };
    Ok(request_json.deserialize().map_err(RpcError::from)?)
}

/// Returns the task once it is decided, or its current state on shutdown.
async fn wait_for_decision(
    app: &SharedState,
    agent: &Agent,
    mut task: Task,
) -> Result<Task, RequestError> {
    while task.status.state == TaskState::Working && !app.shutdown.is_cancelled() {
        app.shutdown
            .run_until_cancelled(agent.wait_for_review(task.id.as_str().into(), MAX_WAIT))
            .await
            .transpose()?;
        task = task::get_task(agent, &task.id).await?;
    }
    Ok(task)
}
