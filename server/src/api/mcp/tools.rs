//! The default tools. A type's doc comment is the description that the model reads.

use std::time::{Duration, Instant};

use chap_core::methods::TaskDescription;
use chap_core::model::{ParticipantType, Whisper, WhisperState};
use chap_core::rules::ReviewOutcome;
use chap_core::{ErrorCode, Json, RpcError, Text, object};
use chap_runtime::{ClaimResult, GateError, ReviewOptions};
use rmcp::model::{Tool, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;

use crate::http::agent::{Agent, MAX_WAIT, clamp_timeout};

type ToolResult = Result<Json, RpcError>;

pub(super) fn build_tool(
    name: String,
    schema: fn(&mut SchemaGenerator) -> Schema,
    is_read_only: bool,
) -> Tool {
    let mut generator = SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator();
    let mut schema = schema(&mut generator).ensure_object().clone();
    let description =
        schema.remove("description").and_then(|text| Some(text.as_str()?.replace('\n', " ")));
    // Some clients reject `true` as a property's schema, and an object schema without `properties`.
    let properties = schema.entry("properties").or_insert(serde_json::json!({})).as_object_mut();
    properties
        .into_iter()
        .flat_map(|values| values.values_mut())
        .filter(|property| property.is_boolean())
        .for_each(|property| *property = serde_json::json!({}));
    Tool::new(name, description.unwrap_or_default(), schema)
        .annotate(ToolAnnotations::new().read_only(is_read_only))
}

macro_rules! define_tools {
    ($($name:literal => $type:ident, read_only: $read_only:literal;)*) => {
        pub(super) fn list_tools() -> impl Iterator<Item = Tool> {
            [$(build_tool($name.into(), $type::json_schema, $read_only)),*].into_iter()
        }

        pub(super) async fn call_tool(agent: &Agent, name: &str, arguments: &Json) -> ToolResult {
            match name {
                $($name => arguments.deserialize::<$type>()?.run(agent).await,)*
                _ => Err(ErrorCode::METHOD.with_message(format!("Unknown tool: {name}"))),
            }
        }
    };
}

define_tools! {
    "request_approval" => RequestApproval, read_only: false;
    "wait_for_decision" => WaitForDecision, read_only: true;
    "claim_approval" => ClaimApproval, read_only: false;
    "report_result" => ReportResult, read_only: false;
    "withdraw_request" => WithdrawRequest, read_only: false;
    "ask_question" => AskQuestion, read_only: false;
    "wait_for_answer" => WaitForAnswer, read_only: true;
    "hand_off" => HandOff, read_only: false;
    "escalate" => Escalate, read_only: false;
    "read_audit" => ReadAudit, read_only: true;
}

/// Ask a person to approve something before you do it. Returns a task_id and the outcome so far.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RequestApproval {
    /// Exactly what you intend to do or send, as any JSON value.
    artefact: Json,
    /// What sort of thing it is, such as "transfer" or "email". Policy picks reviewers by it.
    kind: Text,
    /// Your own reference, such as an invoice number. Asking again under it finds the same review.
    key: Option<Text>,
    /// Seconds until the review expires.
    expires_in: Option<f64>,
    /// The task_id whose outcome was "revise", if this is the revision.
    revises: Option<Text>,
    /// How long to wait for the decision: 0 by default, at most 40.
    wait_seconds: Option<f64>,
}

impl RequestApproval {
    async fn run(self, agent: &Agent) -> ToolResult {
        let Self { artefact, kind, key, expires_in, revises, wait_seconds } = self;
        let task_id = agent.with_gate(move |gate| match revises {
            Some(task_id) => gate.revise(&task_id, &artefact).map(|()| task_id),
            None => gate.request(
                &artefact,
                &ReviewOptions { key, expires_in, ..ReviewOptions::from_kind(kind) },
            ),
        });
        WaitForDecision { task_id: task_id.await?, wait_seconds: wait_seconds.or(Some(0.0)) }
            .run(agent)
            .await
    }
}

/// Wait for a review to end. The outcome is approved, rejected, revise, abstained, expired, withdrawn or pending.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WaitForDecision {
    task_id: Text,
    /// At most 40, which is the default.
    wait_seconds: Option<f64>,
}

impl WaitForDecision {
    async fn run(self, agent: &Agent) -> ToolResult {
        let status =
            agent.wait_for_review(self.task_id, clamp_timeout(self.wait_seconds, MAX_WAIT)).await?;
        let next_step = match status.outcome {
            ReviewOutcome::Pending => {
                "Nobody has decided yet. Do not act. Call wait_for_decision with this task_id."
            }
            ReviewOutcome::Approved if status.claim.is_some() => {
                "This was claimed already. Do not do it again."
            }
            ReviewOutcome::Approved => {
                "Call claim_approval with this task_id, and do exactly what it returns."
            }
            ReviewOutcome::Revise => {
                "Change it as the reason says, and call request_approval with revises set to this task_id."
            }
            _ => "It is not approved. Do not do it.",
        };
        let (task_id, outcome, reason, decided_by) =
            (status.task_id, status.outcome, status.reason, status.decided_by);
        Ok(
            object! { "task_id": task_id, "outcome": outcome, "reason": reason, "decided_by": decided_by, "edited": status.edited, "next": next_step }?,
        )
    }
}

/// Take the one right to carry out what was approved. Act on the artefact that this returns, not on your proposal.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ClaimApproval {
    task_id: Text,
}

impl ClaimApproval {
    async fn run(self, agent: &Agent) -> ToolResult {
        Ok(match agent
            .with_gate(move |gate| gate.claim(&self.task_id).map_err(GateError::into_rpc_error))
            .await?
        {
            ClaimResult::Claimed(claim_token) => {
                object! { "claimed": true, "task_id": claim_token.task_id, "artefact": claim_token.artefact, "next": "Do this once, then call report_result." }
            }
            ClaimResult::Finished(result) => {
                object! { "claimed": false, "result": result, "next": "This was done before. Do not do it again." }
            }
        }?)
    }
}

/// Record how the work that you claimed went.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReportResult {
    task_id: Text,
    /// What came of it, as any JSON value.
    result: Option<Json>,
    /// Why it failed. Leave this out if it succeeded.
    error: Option<Text>,
}

impl ReportResult {
    async fn run(self, agent: &Agent) -> ToolResult {
        let task_id = agent.wait_for_review(self.task_id, Duration::ZERO).await?.task_id;
        let error = self.error.filter(|error| !error.is_empty());
        agent
            .call(
                "task.settle",
                object! { "task_id": task_id, "result": self.result, "error": error },
            )
            .await
    }
}

/// Take back a request for approval that you no longer need.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WithdrawRequest {
    task_id: Text,
    reason: Option<Text>,
}

impl WithdrawRequest {
    async fn run(self, agent: &Agent) -> ToolResult {
        agent.with_gate(move |gate| gate.withdraw(&self.task_id, self.reason.as_deref())).await?;
        Ok(object! { "outcome": ReviewOutcome::Withdrawn }?)
    }
}

/// Ask people a quick question. Returns a question_id for wait_for_answer. An answer is not an approval.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AskQuestion {
    question: Text,
    /// The answers to choose from. Without any, the answer is free text.
    options: Option<Vec<Text>>,
    /// The answer that applies if nobody replies in time.
    default_answer: Text,
    /// Seconds for which people may reply; 600 by default.
    expires_in: Option<u32>,
    /// The task that the question is about, if any.
    task_id: Option<Text>,
}

impl AskQuestion {
    async fn run(self, agent: &Agent) -> ToolResult {
        // Recipients are listed explicitly: the asker could answer a question sent to the whole
        // workspace.
        let workspace: Json = agent.call("workspace.describe", Ok(Json::EMPTY_OBJECT)).await?;
        let mut humans: Vec<Text> = workspace
            .get("members")
            .ok_or_else(|| {
                ErrorCode::INTERNAL.with_message("workspace.describe returned no members")
            })?
            .items()
            .filter_map(|member| member.get_text("uri"))
            .collect();
        humans.retain(|uri| ParticipantType::from_uri(uri) == Some(ParticipantType::Human));
        let reviewers: Vec<_> = humans
            .iter()
            .filter(|uri| agent.reviewers().is_some_and(|reviewers| reviewers.contains(uri)))
            .cloned()
            .collect();
        let recipients = if reviewers.is_empty() { humans } else { reviewers };
        let options = self.options.map(|values| {
            values
                .iter()
                .map(|option| object! { "id": option, "label": option })
                .collect::<Result<Vec<_>, _>>()
        });
        let ask_params = object! {
            "task_id": self.task_id.as_deref().map_or(chap_runtime::build_task_reference(0), |id| Ok(Json::string(id)))?,
            "to": recipients, "question": self.question, "options": options.transpose()?,
            "default_if_lapsed": self.default_answer, "deadline_ms": i64::from(self.expires_in.unwrap_or(600)) * 1000,
        };
        let create_params =
            object! { "kind": "question", "input": self.question, "assignee": agent.uri() };
        // One atomic batch, so that a rejected question leaves no task.
        let send_batch = move |gate: &chap_runtime::Gate| {
            let session = gate.session();
            let create_call = self
                .task_id
                .is_none()
                .then(|| session.build_envelope("task.create", create_params));
            let calls =
                create_call.into_iter().chain([session.build_envelope("whisper.ask", ask_params)]);
            let results = session.call_batch(&calls.collect::<Result<Vec<_>, _>>()?);
            results.map_err(|(_, error)| match error.code {
                ErrorCode::METHOD => ErrorCode::METHOD.with_message(
                    "This workspace takes no questions: it lacks the profile whisper/1.0",
                ),
                _ => error,
            })
        };
        let results = agent.with_gate(send_batch).await?;
        let question_id =
            results.last().and_then(|result| result.get_text("whisper_id")).ok_or_else(|| {
                ErrorCode::INTERNAL.with_message("whisper.ask returned no whisper_id")
            })?;
        WaitForAnswer { question_id, wait_seconds: Some(0.0) }.run(agent).await
    }
}

/// Wait for the answer to a question. The state is answered, lapsed or pending; if pending, call this again.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WaitForAnswer {
    question_id: Text,
    /// At most 40, which is the default.
    wait_seconds: Option<f64>,
}

impl WaitForAnswer {
    async fn run(self, agent: &Agent) -> ToolResult {
        let deadline = Instant::now() + clamp_timeout(self.wait_seconds, MAX_WAIT);
        loop {
            let whisper: Whisper =
                agent.call("whisper.describe", object! { "whisper_id": self.question_id }).await?;
            if whisper.state != WhisperState::Pending || Instant::now() >= deadline {
                let answer =
                    whisper.answer_option.or(whisper.answer_text).or(whisper.default_applied);
                return Ok(
                    object! { "question_id": whisper.id, "state": whisper.state, "answer": answer, "answered_by": whisper.answered_by, "comment": whisper.comment }?,
                );
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

/// Offer one of your tasks to another member, who may accept or decline.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct HandOff {
    task_id: Text,
    /// The member's URI, such as "agent:billing".
    to: Text,
    /// What they need to know.
    summary: Text,
}

impl HandOff {
    async fn run(self, agent: &Agent) -> ToolResult {
        agent.call("handoff.propose", object! { "to": self.to, "summary": self.summary, "tasks": [object! { "task_id": self.task_id }?] }).await
    }
}

/// Pass a task that you cannot finish to someone who can. They get what you proposed as its input, and must submit it for review themselves.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Escalate {
    task_id: Text,
    /// The URI of the member who takes it over.
    to: Text,
    reason: Text,
}

impl Escalate {
    async fn run(self, agent: &Agent) -> ToolResult {
        let TaskDescription { task, .. } =
            agent.call("task.describe", object! { "task_id": self.task_id }).await?;
        let input = task.pending_artefact.as_ref().unwrap_or(&task.input);
        agent.call("escalate.raise", object! { "original_task_id": self.task_id, "new_task": object! { "assignee": self.to, "input": input }?, "reason": self.reason }).await
    }
}

/// Read the log entries of your own tasks, newest entries first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadAudit {
    /// Only this task's history.
    task_id: Option<Text>,
    /// The next_seq of the page before.
    before_seq: Option<u64>,
    /// 20 by default.
    limit: Option<u8>,
}

impl ReadAudit {
    async fn run(self, agent: &Agent) -> ToolResult {
        let (filter, range) =
            (object! { "task_id": self.task_id }?, object! { "to_seq": self.before_seq }?);
        agent.call("audit.read", object! { "filter": filter, "range": range, "limit": self.limit.unwrap_or(20), "newest_first": true }).await
    }
}
