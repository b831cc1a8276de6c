//! Applies policy to a coding agent's tool calls and records them, from its hooks' JSON input.

use std::path::Path;
use std::time::Duration;

use chap_core::capability::{
    Denial, Event, EvidenceOutcome, PolicyAction, PolicyDecision, Risk, compute_action_digest,
    redact, redact_for_evidence, redact_text, references_protected_path,
};
use chap_core::{Digest, ErrorCode, Json, RpcError, Text, object};

use super::coding_agent::CodingAgent;
use super::input::HookInput;
use crate::capability::approval::{ApprovalRequest, build_evidence_reference};
use crate::capability::evidence::{AppendOptions, create_event, format_id, generate_id};
use crate::capability::policies::PolicyEvaluation;
use crate::capability::{EvidenceLog, PolicySet};
use crate::client::wait_blocking;
use crate::gate::{ClaimResult, Gate, GateError};

const PREVIEW_CHARS: usize = 512;
const PATH_FIELDS: [&str; 5] =
    ["file_path", "notebook_path", "path", "absolute_path", "destination"];

pub enum HookDecision {
    /// The agent's own permission rules apply as usual.
    Defer,
    /// Reviewers approved exactly this call.
    Approved,
    Denied(String),
}

enum ApprovalResult {
    Approved,
    /// Some agents ignore a hook's replacement input and run the original. So an edit denies the
    /// call, and the approval is claimed when the agent sends the edited call.
    Edited(Json),
    Denied(Denial),
}

pub struct AgentHook {
    pub agent: CodingAgent,
    pub evidence: EvidenceLog,
    pub input: HookInput,
}

impl AgentHook {
    fn build_base_event(&self, capability_id: Text) -> Result<Event, RpcError> {
        let HookInput { session_id, tool_use_id, .. } = &self.input;
        let derived_id = tool_use_id
            .as_ref()
            .map(|id| format_id("inv", &Digest::from_data(format!("{session_id}\n{id}")).0));
        let invocation_id = derived_id.map_or_else(|| generate_id("inv"), Ok)?;
        Ok(Event {
            capability_id,
            correlation: object! { "correlation_id": session_id }?,
            host_id: self.agent.name().into(),
            invocation_id,
            ..Event::default()
        })
    }

    fn parse_tool_call(&self) -> Result<(Event, Risk, Json), RpcError> {
        let (name, input) =
            self.input.tool_name.as_ref().zip(self.input.tool_input.clone()).ok_or_else(|| {
                ErrorCode::PARAMS.with_message("The hook's input has no tool_name or tool_input")
            })?;
        let mcp_tool_name = self.input.mcp_context.as_ref().and_then(|mcp| {
            Some(format!("mcp__{}__{}", mcp.get_text("server_name")?, mcp.get_text("tool_name")?))
        });
        let (id, risk) = self.agent.resolve_capability(mcp_tool_name.as_deref().unwrap_or(name));
        // The model's description varies between attempts and does not affect what runs.
        let input = if id.ends_with(".bash") && input.is_object() {
            input.with_member("description", None)?
        } else {
            input
        };
        // An approval is scoped to one session and working directory.
        let subject = object! { "id": self.input.session_id, "type": "agent_session", "cwd": self.input.cwd }?;
        let action_digest = Some(compute_action_digest(&id, None, &subject, &input)?);
        Ok((
            Event { action_digest, subject: Some(subject), ..self.build_base_event(id)? },
            risk,
            input,
        ))
    }

    fn build_tool_event(
        &self,
        base: &Event,
        event_type: &str,
        outcome: Option<EvidenceOutcome>,
        extra_fields: &Json,
    ) -> Result<Event, RpcError> {
        let HookInput { tool_name, tool_use_id, agent_id, cwd, tool_input, .. } = &self.input;
        let tool_input = tool_input.as_ref().map(redact_for_evidence).transpose()?;
        let common = object! { "tool_name": tool_name, "tool_use_id": tool_use_id, "agent_id": agent_id, "cwd": cwd, "tool_input": tool_input }?;
        Ok(Event { outcome, ..create_event(base, event_type, common.merge(extra_fields)?)? })
    }

    fn evaluate_policies(
        &self,
        policies: &PolicySet,
        base: &Event,
        risk: Risk,
        input: &Json,
    ) -> PolicyEvaluation {
        let is_protected = |path: Text| {
            let path = self.input.cwd.as_deref().unwrap_or(Path::new("")).join(path);
            // The file may not exist yet, and an ancestor directory may be a symlink.
            let canonical_path = path.ancestors().find_map(|ancestor| {
                Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?))
            });
            canonical_path
                .iter()
                .chain([&path])
                .any(|path| references_protected_path(&path.to_string_lossy(), &policies.protected))
        };
        let patch = input
            .get_text("command")
            .filter(|_| self.input.tool_name.as_deref() == Some("apply_patch"));
        let patched = patch.iter().flat_map(|patch| patch.lines()).filter_map(|line| {
            Some(line.trim().strip_prefix("*** ")?.split_once(": ")?.1.trim().into())
        });
        let mut evaluation = policies.evaluate(&base.capability_id, risk, input, patch.is_none());
        if risk > Risk::Low
            && PATH_FIELDS
                .iter()
                .filter_map(|name| input.get_text(name))
                .chain(patched)
                .any(is_protected)
        {
            evaluation.enforced = Some(PolicyDecision::deny(
                "built_in",
                "An agent does not write to the evidence store, a policy or the hook settings",
            ));
        }
        evaluation
    }

    /// Decides a call before it runs. `open_gate` is called only if a review is involved.
    pub fn handle_before_tool(
        &self,
        policies: &PolicySet,
        open_gate: impl Fn() -> Result<Gate, RpcError>,
        timeout: Duration,
    ) -> Result<HookDecision, RpcError> {
        let ((base, risk, input), mut events) = (self.parse_tool_call()?, Vec::new());
        let PolicyEvaluation { enforced, audited } =
            self.evaluate_policies(policies, &base, risk, &input);
        events.extend(
            audited
                .map(|policy_decision| {
                    create_event(&base, "policy_would_deny", policy_decision.to_denial().details)
                })
                .transpose()?,
        );
        let mut message_suffix = String::new();
        let decision = match enforced {
            Some(policy_decision) if policy_decision.decision != PolicyAction::RequiresApproval => {
                Err(policy_decision.to_denial())
            }
            _ if self.claim_edit(&base, &open_gate)? => Ok(HookDecision::Approved),
            None => Ok(HookDecision::Defer),
            Some(requirement) => match self.await_approval(
                &open_gate()?,
                &base,
                &input,
                &requirement,
                timeout,
                &mut events,
            )? {
                ApprovalResult::Approved => Ok(HookDecision::Approved),
                ApprovalResult::Denied(denial) => Err(denial),
                ApprovalResult::Edited(edited) => {
                    message_suffix = format!(" {edited}");
                    Err(Denial {
                        retryable: true,
                        ..Denial::new(
                            "approval_edited",
                            "A reviewer approved an edit of this call. Send it again with exactly this input:",
                        )
                    })
                }
            },
        };
        let denial = decision.as_ref().err().cloned();
        let details = object! { "blocked": denial.is_some(), "block_reason": denial.as_ref().map(|denial| Json::string(&denial.message)).unwrap_or_default() }?;
        let requested = self.build_tool_event(
            &base,
            "tool_use_requested",
            denial.as_ref().map(|_| EvidenceOutcome::Denied),
            &details,
        )?;
        events.push(Event { denial, ..requested });
        self.evidence.append(&events, AppendOptions::default())?;
        Ok(decision.unwrap_or_else(|denial| HookDecision::Denied(denial.message + &message_suffix)))
    }

    fn await_approval(
        &self,
        gate: &Gate,
        base: &Event,
        input: &Json,
        requirement: &PolicyDecision,
        timeout: Duration,
        events: &mut Vec<Event>,
    ) -> Result<ApprovalResult, RpcError> {
        let approval = match ApprovalRequest::request(gate, base, input, requirement) {
            Ok(approval) => approval,
            Err(denial) => return Ok(ApprovalResult::Denied(denial)),
        };
        self.evidence.append(&[approval.build_requested_event()?], AppendOptions::default())?;
        let wait_envelope =
            gate.build_wait_call(&approval.pending_call.task_id, Some(timeout.as_secs_f64()))?;
        wait_blocking(&*gate.session().client, &wait_envelope, || Ok::<_, RpcError>(()))?.outcome?;
        if let Some((edited, details)) = approval.get_approved_edit()? {
            let edited_call = Event {
                action_digest: Some(approval.compute_action_digest(&edited)?),
                ..base.clone()
            };
            self.record_edit_event(&edited_call, "approval_edited", &details, &details)?;
            return gate
                .release_key(&approval.pending_call)
                .map(|()| ApprovalResult::Edited(edited));
        }
        Ok(match approval.try_claim(events)? {
            Err(denial) => ApprovalResult::Denied(denial),
            Ok(grant) if grant.is_edited => {
                let message = "The call was edited just as the wait ended. Send it again.";
                grant
                    .settle(gate, base, Some(message))
                    .map(|()| ApprovalResult::Denied(Denial::new("approval_denied", message)))?
            }
            // The agent runs the tool itself, so the claim is settled when the call is allowed.
            Ok(grant) => grant.settle(gate, base, None).map(|()| ApprovalResult::Approved)?,
        })
    }

    /// Logs an event under the call's digest, and stores `stored_result` for the next identical
    /// call.
    fn record_edit_event(
        &self,
        call: &Event,
        event_type: &str,
        details: &Json,
        stored_result: &Json,
    ) -> Result<(), RpcError> {
        let edit_event = Event {
            invocation_id: derive_edit_invocation_id(call)?,
            ..create_event(call, event_type, details.clone())?
        };
        self.evidence.append(
            &[edit_event],
            AppendOptions { result: Some(stored_result), ..AppendOptions::default() },
        )
    }

    /// Claims the approval if this call is an approved edit, and returns whether it did.
    fn claim_edit(
        &self,
        base: &Event,
        open_gate: impl Fn() -> Result<Gate, RpcError>,
    ) -> Result<bool, RpcError> {
        let details = self
            .evidence
            .describe(None, Some(&derive_edit_invocation_id(base)?))?
            .invocation
            .and_then(|edited_call| edited_call.result.clone())
            .unwrap_or_default();
        let Some(task_id) = details.get_text("task_id") else { return Ok(false) };
        let gate = open_gate()?;
        let token = match gate.claim(&task_id) {
            Ok(ClaimResult::Claimed(token))
                if details.get("artefact_digest")
                    == Some(Json::from_value(&token.artefact_digest)?) =>
            {
                token
            }
            Err(GateError::Rpc(error)) => return Err(error),
            _ => return Ok(false),
        };
        self.record_edit_event(base, "approval_granted", &details, &Json::EMPTY_OBJECT)?;
        gate.record_success(&token, Ok(build_evidence_reference(base)?)).map(|()| true)
    }

    pub fn handle_after_tool(&self) -> Result<(), RpcError> {
        let (HookInput { session_id, agent_id, tool_name, duration_ms, .. }, (base, ..)) =
            (&self.input, self.parse_tool_call()?);
        let response = self.input.tool_response.clone().unwrap_or_default();
        let error = self
            .input
            .error
            .clone()
            .or_else(|| response.get("error"))
            .filter(|error| !error.is_null());
        let exit_code = ["exit_code", "exitCode"]
            .iter()
            .find_map(|name| response.get(name)?.deserialize::<i64>().ok());
        let preview = |value: &Json| {
            redact(value).map(|redacted| {
                redacted
                    .text()
                    .unwrap_or(redacted.as_str().into())
                    .chars()
                    .take(PREVIEW_CHARS)
                    .collect::<String>()
            })
        };
        let details = object! {
            "tool_output_preview": if response.is_null() { String::new() } else { preview(&response)? },
            "exit_code": exit_code.map(|code| Json::from_value(&code)).transpose()?.unwrap_or_default(), "duration_ms": duration_ms.map(|millis| millis as u32),
        }?;
        let outcome = if error.is_some() || exit_code.is_some_and(|code| code != 0) {
            EvidenceOutcome::Failure
        } else {
            EvidenceOutcome::Success
        };
        let error = error
            .map(|error| object! { "type": "ToolError", "message": preview(&error)? })
            .transpose()?;
        let mut events = vec![Event {
            error,
            ..self.build_tool_event(&base, "tool_use", Some(outcome), &details)?
        }];
        if let Some(child) = ["agentId", "agent_id"]
            .iter()
            .find_map(|name| response.get_text(name))
            .filter(|_| base.capability_id.ends_with(".agent"))
        {
            let spawn = object! { "parent_session_id": agent_id.as_ref().unwrap_or(session_id), "child_session_id": redact_text(&child), "tool_name": tool_name }?;
            events.push(create_event(&base, "session_spawn", spawn)?);
        }
        self.evidence.append(&events, AppendOptions::default())
    }

    /// Called after each turn, and when the session ends.
    pub fn handle_stop(&self) -> Result<(), RpcError> {
        let HookInput { session_id, transcript_path, hook_event_name, cwd, .. } = &self.input;
        let tool_count = self
            .evidence
            .describe(Some(session_id), None)?
            .session
            .map_or(0, |session| session.tool_count);
        let details = object! { "tool_count": tool_count, "transcript_path": transcript_path, "cwd": cwd, "ended": hook_event_name.as_deref() == Some("SessionEnd") }?;
        let base = self
            .build_base_event(format!("{}.session", self.agent.name().replace('-', "_")).into())?;
        self.evidence.append(
            &[Event {
                outcome: Some(EvidenceOutcome::Success),
                ..create_event(&base, "session_completed", details)?
            }],
            AppendOptions::default(),
        )
    }
}

fn derive_edit_invocation_id(call: &Event) -> Result<Text, RpcError> {
    let digest = call.action_digest.ok_or_else(|| {
        ErrorCode::INTERNAL
            .with_message(format!("Invocation {} has no action_digest", call.invocation_id))
    })?;
    Ok(format_id("inv", &digest.0))
}
