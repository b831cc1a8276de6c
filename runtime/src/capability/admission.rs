//! The admission checks of an invocation, in the order in which they run.

use chap_core::capability::{
    Denial, Descriptor, PolicyAction, PolicyDecision, SafetyOptions, redact_text,
};
use chap_core::json::JsonError;
use chap_core::{Json, RpcError, Text, object};
use parking_lot::RwLock;

use super::approval::{ApprovalRequest, Grant};
use super::evidence::EvidenceLog;
use super::invocation::InvocationEvents;
use super::policies::{PolicyEvaluation, PolicySet};
use crate::gate::Gate;
use crate::platform::Schema;

pub(super) struct RegisteredCapability {
    pub descriptor: Descriptor,
    pub uri: Text,
    pub schema: Option<Schema>,
}

/// The reason that an invocation was not admitted.
pub(super) enum AdmissionError {
    Denied(Denial),
    Failed(RpcError),
}

impl From<Denial> for AdmissionError {
    fn from(denial: Denial) -> Self {
        Self::Denied(denial)
    }
}

impl From<RpcError> for AdmissionError {
    fn from(error: RpcError) -> Self {
        Self::Failed(error)
    }
}

impl From<JsonError> for AdmissionError {
    fn from(error: JsonError) -> Self {
        Self::Failed(error.into())
    }
}

/// The parts of a host that admission reads.
pub(super) struct AdmissionChecks<'a> {
    pub evidence: &'a EvidenceLog,
    pub gate: &'a Gate,
    pub policies: &'a PolicySet,
    pub safety: &'a RwLock<Option<SafetyOptions>>,
}

impl AdmissionChecks<'_> {
    pub(super) fn admit(
        &self,
        capability: &RegisteredCapability,
        mode: &str,
        payload: &Json,
        events: &mut InvocationEvents,
        grant: &mut Option<Grant>,
    ) -> Result<(), AdmissionError> {
        let descriptor = &capability.descriptor;
        descriptor.check_mode(mode)?;
        let policy_requirement = self.check_rules(descriptor, payload, events)?;
        if let Some(limit) = get_action_limit(descriptor)
            && self.evidence.describe(Some(&events.base.correlation_id()), None)?.executions
                >= limit
        {
            return Err(deny_over_budget(events, limit));
        }
        let create_tier_requirement = || PolicyDecision {
            decision: PolicyAction::RequiresApproval,
            ..PolicyDecision::deny(
                "autonomy.tier",
                format!("{} runs only with approval", descriptor.id),
            )
        };
        let validate_payload = |payload: &Json| match &capability.schema {
            _ if !payload.is_object() => Err("The payload must be an object".into()),
            schema => schema.as_ref().map_or(Ok(()), |schema| schema.validate(payload)),
        };
        let mut payload = payload;
        if let Some(requirement) =
            policy_requirement.or_else(|| descriptor.needs_approval().then(create_tier_requirement))
        {
            let claim_result =
                ApprovalRequest::request(self.gate, &events.base, payload, &requirement)
                    .map_err(AdmissionError::from)
                    .and_then(|approval| {
                        events.unwritten.push(approval.build_requested_event()?);
                        approval.reopen_if_invalid(validate_payload)?;
                        Ok(approval.try_claim(&mut events.unwritten)??)
                    });
            if events.unwritten.iter().all(|event| event.event_type != "approval_requested") {
                events.add_event(
                    "approval_requested",
                    object! { "matched_rule": requirement.rule }?,
                )?;
            }
            let granted = grant.insert(claim_result?);
            payload = &granted.payload;
            if granted.is_edited {
                self.check_rules(descriptor, payload, events)?;
            }
        }
        validate_payload(payload)
            .map_err(|cause| Denial::new("input_schema_validation_failed", redact_text(&cause)))?;
        self.safety
            .read()
            .as_ref()
            .map_or(Ok(()), |safety| assess_safety(safety, capability, events))
    }

    /// Checks policy and invariants. Returns the policy decision if it requires approval.
    fn check_rules(
        &self,
        descriptor: &Descriptor,
        payload: &Json,
        events: &mut InvocationEvents,
    ) -> Result<Option<PolicyDecision>, AdmissionError> {
        let PolicyEvaluation { enforced, audited } =
            self.policies.evaluate(&descriptor.id, descriptor.risk(), payload, true);
        audited
            .map(|policy_decision| {
                events.add_event("policy_would_deny", policy_decision.to_denial().details)
            })
            .transpose()?;
        if let Some(policy_decision) = enforced
            .as_ref()
            .filter(|policy_decision| policy_decision.decision != PolicyAction::RequiresApproval)
        {
            return Err(policy_decision.to_denial().into());
        }
        descriptor.check_invariants(payload)?;
        Ok(enforced)
    }
}

pub(super) fn get_action_limit(descriptor: &Descriptor) -> Option<u64> {
    descriptor.autonomy?.action_limit
}

pub(super) fn deny_over_budget(events: &mut InvocationEvents, limit: u64) -> AdmissionError {
    let mut deny = || {
        let details = object! { "action_limit": limit }?;
        events.add_event("budget_exceeded", details.clone())?;
        let message = format!("The correlation has used its {limit} actions");
        Ok::<_, RpcError>(Denial { details, ..Denial::new("budget_exceeded", message) })
    };
    deny().map_or_else(AdmissionError::from, AdmissionError::from)
}

fn assess_safety(
    safety: &SafetyOptions,
    capability: &RegisteredCapability,
    events: &mut InvocationEvents,
) -> Result<(), AdmissionError> {
    let (safety_result, event_payload) =
        (safety.check(&capability.descriptor), object! { "capability_uri": capability.uri }?);
    events.add_event("safety_assessment_started", event_payload.clone())?;
    events.add_event(
        "safety_assessment_completed",
        event_payload.merge(
            &object! { "level": capability.descriptor.risk(), "approved": safety_result.is_ok() }?,
        )?,
    )?;
    match &safety_result {
        Ok(()) => events.add_event("safety_action_approved", event_payload)?,
        Err(denial) => {
            let details =
                event_payload.with_member("reason", Some(&Json::string(&denial.message)))?;
            events.add_event("safety_guardrail_triggered", details.clone())?;
            events.add_event("safety_action_blocked", details)?;
        }
    }
    Ok(safety_result?)
}
