//! An async wrapper around one agent's `Gate`, for MCP and A2A.

use std::sync::Arc;
use std::time::Duration;

use chap_core::json::JsonError;
use chap_core::model::ParticipantType;
use chap_core::rules::ReviewStatus;
use chap_core::{Caller, ErrorCode, Json, RpcError, Text};
use chap_runtime::admin::members;
use chap_runtime::{Gate, GateOptions};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::response::sanitize_error;
use crate::state::app::{AppState, SharedState};

/// MCP clients time out after a minute.
pub const MAX_WAIT: Duration = Duration::from_secs(40);
/// The caller when authentication is disabled.
const ANONYMOUS_AGENT_URI: &str = "agent:anonymous";

#[derive(Clone)]
pub struct Agent(Arc<Gate>);

impl Agent {
    /// Rejects a non-agent `uri`: a model with a person's credential could approve its own work.
    pub fn check_uri(uri: &str) -> Result<(), RpcError> {
        match ParticipantType::from_uri(uri) {
            Some(ParticipantType::Agent) => Ok(()),
            _ => Err(ErrorCode::NOT_AUTHORISED
                .with_message(format!("MCP and A2A require an agent: URI, and {uri} is not one"))),
        }
    }

    pub fn new(gate: Gate) -> Result<Self, RpcError> {
        Self::check_uri(&gate.session().from).map(|()| Self(Arc::new(gate)))
    }

    /// Opens the gate as the authenticated `caller`.
    pub(crate) async fn from_caller(app: &SharedState, caller: Caller) -> Result<Self, RpcError> {
        let Caller::Member { workspace, uri, .. } = caller.clone() else {
            return app.run_blocking(Self::open_anonymous).await;
        };
        let options = GateOptions { workspace, agent: uri, reviewers: None, signing_key: None };
        Self::new(Gate::open(app.local.for_caller(caller), options)?)
    }

    fn open_anonymous(app: &AppState) -> Result<Self, RpcError> {
        let workspace = members::resolve_default_workspace(
            &app.local,
            app.settings.default_workspace.as_ref(),
        )?;
        let client =
            members::open_member_client(&app.local, &workspace, &ANONYMOUS_AGENT_URI.into())?;
        Self::new(Gate::open(
            client,
            GateOptions {
                workspace,
                agent: ANONYMOUS_AGENT_URI.into(),
                reviewers: None,
                signing_key: None,
            },
        )?)
    }

    pub fn uri(&self) -> &Text {
        &self.0.session().from
    }

    pub fn workspace(&self) -> &Text {
        &self.0.session().workspace
    }

    pub fn reviewers(&self) -> Option<&[Text]> {
        self.0.reviewers()
    }

    /// Runs `operation` with the gate on the blocking thread pool.
    pub async fn with_gate<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Gate) -> Result<T, RpcError> + Send + 'static,
    ) -> Result<T, RpcError> {
        let gate = self.0.clone();
        let joined = tokio::task::spawn_blocking(move || operation(&gate)).await;
        joined
            .unwrap_or_else(|_| Err(ErrorCode::INTERNAL.with_message("Internal error")))
            .map_err(sanitize_error)
    }

    pub async fn call<T: DeserializeOwned + Send + 'static>(
        &self,
        method: &'static str,
        params: Result<Json, JsonError>,
    ) -> Result<T, RpcError> {
        self.with_gate(move |gate| gate.session().call(method, params)).await
    }

    /// Calls method `name` with `params` from a model. `task.wait` is capped at `max_wait`.
    pub async fn call_by_name(
        &self,
        name: &str,
        params: Json,
        max_wait: Duration,
    ) -> Result<Json, RpcError> {
        let method = chap_core::methods::find_method(name)
            .ok_or_else(|| ErrorCode::METHOD.with_message(format!("Unknown method: {name}")))?;
        for (name, expected) in [("from", self.uri()), ("workspace", self.workspace())] {
            if params.get(name).is_some_and(|actual| actual != Json::string(expected)) {
                return Err(ErrorCode::NOT_AUTHORISED.with_message(format!(
                    "{name}: this connection is authenticated as {} in {}",
                    self.uri(),
                    self.workspace()
                )));
            }
        }
        if method.name != "task.wait" {
            return self.call(method.name, Ok(params)).await;
        }
        let requested_seconds =
            params.get("timeout").and_then(|seconds| seconds.deserialize().ok());
        let task_id = params.get_text("task_id").ok_or_else(|| {
            ErrorCode::PARAMS.with_message("task_id: Missing field, or not a string")
        })?;
        Ok(Json::from_value(
            &self.wait_for_review(task_id, clamp_timeout(requested_seconds, max_wait)).await?,
        )?)
    }

    /// Returns the review's status once it has ended or `timeout` has elapsed.
    pub async fn wait_for_review(
        &self,
        task_id: Text,
        timeout: Duration,
    ) -> Result<ReviewStatus, RpcError> {
        let (sender, receiver) = oneshot::channel();
        let start_wait = move |gate: &Gate| {
            let call = gate.build_wait_call(&task_id, Some(timeout.as_secs_f64()))?;
            Ok(gate.session().client.wait(&call, Box::new(|reply| drop(sender.send(reply)))))
        };
        // A client disconnect drops this future, and dropping the handle cancels the wait.
        let _wait_handle = self.with_gate(start_wait).await?;
        let reply = receiver
            .await
            .map_err(|_| ErrorCode::INTERNAL.with_message("task.wait ended without a reply"))?;
        Ok(reply.outcome.map_err(sanitize_error)?.deserialize()?)
    }
}

pub(crate) fn clamp_timeout(seconds: Option<f64>, max_wait: Duration) -> Duration {
    seconds.map_or(max_wait, |seconds| {
        Duration::from_secs_f64(seconds.clamp(0.0, max_wait.as_secs_f64()))
    })
}
