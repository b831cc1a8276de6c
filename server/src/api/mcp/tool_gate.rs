//! Gates a proxied tool call: logs it, or runs it once after approval.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use chap_core::capability::redact_text;
use chap_core::model::Glob;
use chap_core::rules::{ReviewOutcome, ReviewStatus};
use chap_core::{Digest, Json, RpcError, Text, object};
use chap_runtime::{ClaimResult, ClaimToken, GateError, ReviewOptions};
use foldhash::HashMap;
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, ClientRequest, ContentBlock, Tool,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer};

use super::errors::{build_cancelled_error, build_unknown_tool_error};
use super::upstream::{NO_RESPONSE, UpstreamClient};
use crate::http::agent::Agent;
use crate::http::sdk_json::{from_canonical_json, to_canonical_json};

type ClientContext = RequestContext<RoleServer>;

/// Added to `ProxyRules::timeout` so that an approved call can finish within the same request.
const RUN_GRACE_PERIOD: Duration = Duration::from_secs(10);

const UNKNOWN_OUTCOME_MESSAGE: &str = "The server gave no answer, so the call may have run.";

pub struct ProxyRules {
    /// Tools that run without a review.
    pub allowed_tools: Vec<Glob>,
    /// How long a call waits for a decision before it reports the review as pending.
    pub timeout: Duration,
    /// Seconds until a review expires.
    pub expires_in: Option<f64>,
}

pub(super) struct ToolGate {
    agent: Agent,
    upstream: UpstreamClient,
    rules: ProxyRules,
    /// One lock per task. A retry waits on it for the run in progress, then reads the stored
    /// result.
    task_locks: Mutex<HashMap<Text, Weak<tokio::sync::Mutex<()>>>>,
}

/// The response to the model. After `Pending`, it must retry with the same arguments.
enum ToolResponse {
    Final(CallToolResult),
    Pending(String),
}

fn build_error_result(text: String) -> CallToolResult {
    CallToolResult::error(vec![ContentBlock::text(text)])
}

fn validate_arguments(tool: &Tool, arguments: &Json) -> Result<(), String> {
    chap_runtime::Schema::compile(&serde_json::Value::Object((*tool.input_schema).clone()))?
        .validate(arguments)
}

impl ToolGate {
    pub fn new(agent: Agent, upstream: UpstreamClient, rules: ProxyRules) -> Self {
        Self { agent, upstream, rules, task_locks: Mutex::default() }
    }

    pub async fn call_tool(
        self: &Arc<Self>,
        call: CallToolRequestParams,
        context: ClientContext,
    ) -> Result<CallToolResult, ErrorData> {
        let tool = self
            .upstream
            .find_tool(&call.name)
            .await?
            .ok_or_else(|| build_unknown_tool_error(&call.name))?;
        let (gate, cancellation) = (self.clone(), context.ct.clone());
        let execution = async move {
            let arguments = to_canonical_json(&call.arguments.unwrap_or_default())?;
            match gate.rules.allowed_tools.iter().any(|pattern| pattern.matches(&tool.name)) {
                true => gate.call_unreviewed(&tool, &arguments, &context).await,
                false => gate.call_reviewed(tool, &arguments, context).await,
            }
        };
        let response = cancellation
            .run_until_cancelled(self.upstream.tool_calls.spawn(execution))
            .await
            .ok_or_else(build_cancelled_error)?;
        let response =
            response.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(response.unwrap_or_else(|error: RpcError| {
            build_error_result(format!("CHAP refused the call: {}", error.message))
        }))
    }

    /// Sends only the name and `arguments`, since nothing else was reviewed or logged.
    /// Returns `None` if no response arrived, in which case the tool may have run.
    async fn send_tool_call(
        &self,
        tool: &Tool,
        arguments: &Json,
        context: &ClientContext,
        may_cancel: bool,
    ) -> Result<Option<CallToolResult>, RpcError> {
        let params = CallToolRequestParams::new(tool.name.clone())
            .with_arguments(from_canonical_json(arguments)?);
        let response = self.upstream.send_request(
            ClientRequest::CallToolRequest(CallToolRequest::new(params)),
            context,
            may_cancel,
        );
        Ok(response.await.map_or_else(
            |error| (error.code != NO_RESPONSE).then(|| build_error_result(error.message.into())),
            Some,
        ))
    }

    /// Logs the call, runs it and logs the outcome. The result is unreviewed, so only its digest is
    /// logged.
    async fn call_unreviewed(
        &self,
        tool: &Tool,
        arguments: &Json,
        context: &ClientContext,
    ) -> Result<CallToolResult, RpcError> {
        let call = object! { "tool": tool.name, "arguments": arguments }?;
        let call_note: Json =
            self.agent.call("audit.note", object! { "kind": "tool_call", "body": call }).await?;
        let result = self
            .send_tool_call(tool, arguments, context, true)
            .await?
            .unwrap_or_else(|| build_error_result(UNKNOWN_OUTCOME_MESSAGE.into()));
        let digest = serde_json::to_vec(&result).ok().map(Digest::from_data);
        let outcome = object! { "call_seq": call_note.get("seq"), "tool": tool.name, "failed": result.is_error == Some(true), "result_digest": digest }?;
        log_write_failure(
            self.agent
                .call::<Json>("audit.note", object! { "kind": "tool_result", "body": outcome })
                .await,
        );
        Ok(result)
    }

    async fn call_reviewed(
        self: Arc<Self>,
        tool: Tool,
        arguments: &Json,
        context: ClientContext,
    ) -> Result<CallToolResult, RpcError> {
        if let Err(cause) = validate_arguments(&tool, arguments) {
            return Ok(build_error_result(format!("Invalid arguments for {}: {cause}", tool.name)));
        }
        let (deadline, artefact) = (
            Instant::now() + self.rules.timeout + RUN_GRACE_PERIOD,
            object! { "tool": tool.name, "arguments": arguments }?,
        );
        // The key binds an approval to one upstream server, so one for staging cannot run on
        // production.
        let (key, routing_hints) = (
            Some(self.upstream.identity.as_str().into()),
            Some(object! { "mcp_server": redact_text(&self.upstream.identity) }?),
        );
        let options = ReviewOptions {
            key,
            routing_hints,
            expires_in: self.rules.expires_in,
            ..ReviewOptions::from_kind(&*tool.name)
        };
        let request = self
            .agent
            .with_gate(move |gate| gate.request_deduplicated(&artefact, &options))
            .await?;
        let (task_id, cancellation) = (request.task_id.clone(), context.ct.clone());
        let Some(status) = cancellation
            .run_until_cancelled(self.agent.wait_for_review(task_id.clone(), self.rules.timeout))
            .await
        else {
            return Ok(build_error_result("Cancelled".into()));
        };
        let gate = self.clone();
        let execution = self
            .upstream
            .tool_calls
            .spawn(async move { gate.handle_decision(status?, &tool, &context).await });
        let response = match tokio::time::timeout_at(deadline.into(), execution).await {
            Ok(Ok(response)) => response?,
            _ => ToolResponse::Pending("It was approved and is still running.".into()),
        };
        match response {
            ToolResponse::Pending(reason) => Ok(build_error_result(format!(
                "Pending ({task_id}). {reason} Call the tool again with the same arguments to keep waiting; it will not run twice."
            ))),
            // A client that cancelled never receives this result, so the key is kept for its retry.
            ToolResponse::Final(result) if cancellation.is_cancelled() => Ok(result),
            ToolResponse::Final(result) => {
                log_write_failure(
                    self.agent.with_gate(move |gate| gate.release_key(&request)).await,
                );
                Ok(result)
            }
        }
    }

    async fn handle_decision(
        &self,
        status: ReviewStatus,
        tool: &Tool,
        context: &ClientContext,
    ) -> Result<ToolResponse, RpcError> {
        if status.outcome == ReviewOutcome::Pending {
            return Ok(ToolResponse::Pending(
                "The call has not run: it is waiting for a person's approval.".into(),
            ));
        }
        let task_lock = self.get_task_lock(&status.task_id);
        let (_guard, task_id) = (task_lock.lock().await, status.task_id.clone());
        let mut result = match self.agent.with_gate(move |gate| Ok(gate.claim(&task_id))).await? {
            Ok(ClaimResult::Claimed(claim_token)) => {
                match self.run_claimed_call(claim_token, tool, context).await? {
                    Some(result) => result,
                    None => return Ok(ToolResponse::Pending(UNKNOWN_OUTCOME_MESSAGE.into())),
                }
            }
            Ok(ClaimResult::Finished(stored)) if stored.is_null() => build_error_result(
                "The call ran, and its result was too large to keep. Do not repeat it.".into(),
            ),
            Ok(ClaimResult::Finished(stored)) => from_canonical_json(&stored)?,
            Err(GateError::Rpc(error)) => return Err(error),
            Err(
                unresolved @ (GateError::Unsettled(_)
                | GateError::NotApproved { outcome: ReviewOutcome::Pending, .. }),
            ) => return Ok(ToolResponse::Pending(unresolved.to_string())),
            Err(not_approved @ GateError::NotApproved { .. }) => {
                return Ok(ToolResponse::Final(build_error_result(format!(
                    "The call did not run. {not_approved}"
                ))));
            }
            Err(GateError::FailedBefore { cause, .. }) => build_error_result(cause.into()),
        };
        if let Some(arguments) =
            status.artefact.filter(|_| status.edited).and_then(|call| call.get("arguments"))
        {
            let reason = status.reason.unwrap_or_default();
            result.content.push(ContentBlock::text(format!(
                "A reviewer edited the arguments ({reason}). The call was made with: {arguments}"
            )));
        }
        Ok(ToolResponse::Final(result))
    }

    async fn run_claimed_call(
        &self,
        claim_token: ClaimToken,
        tool: &Tool,
        context: &ClientContext,
    ) -> Result<Option<CallToolResult>, RpcError> {
        let arguments = claim_token.artefact.get("arguments").unwrap_or_default();
        let is_same_tool =
            claim_token.artefact.get_text("tool").is_some_and(|name| name == *tool.name);
        let result = match validate_arguments(tool, &arguments) {
            _ if !is_same_tool => {
                build_error_result("The call did not run: another tool was approved".into())
            }
            Err(cause) => build_error_result(format!(
                "The call did not run: the approved arguments do not fit the tool: {cause}"
            )),
            Ok(()) => match self.send_tool_call(tool, &arguments, context, false).await? {
                Some(result) => result,
                // The claim stays unsettled, for a person to resolve.
                None => return Ok(None),
            },
        };
        let texts = result.content.iter().filter_map(|block| Some(block.as_text()?.text.as_str()));
        let failure = (result.is_error == Some(true)).then(|| texts.collect::<Vec<_>>().join("\n"));
        let stored = to_canonical_json(&result).map_err(|error| error.message);
        let settle = self.agent.with_gate(move |gate| match failure {
            Some(cause) => gate.record_failure(&claim_token, &cause),
            None => gate.record_success(&claim_token, stored),
        });
        log_write_failure(settle.await);
        Ok(Some(result))
    }

    fn get_task_lock(&self, task_id: &Text) -> Arc<tokio::sync::Mutex<()>> {
        let mut task_locks = self.task_locks.lock();
        task_locks.retain(|_, task_lock| task_lock.strong_count() > 0);
        let task_lock = task_locks.get(task_id).and_then(Weak::upgrade).unwrap_or_default();
        task_locks.insert(task_id.clone(), Arc::downgrade(&task_lock));
        task_lock
    }
}

/// The tool has already run, so its result is returned even if recording the outcome fails.
fn log_write_failure<T>(write_result: Result<T, RpcError>) {
    if let Err(error) = write_result {
        tracing::error!(error = error.message, "failed to record a tool call's outcome");
    }
}
