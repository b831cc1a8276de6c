//! Requests a review of a call with its secrets removed, and claims the approval at most once.

use chap_core::capability::{
    Denial, Event, PolicyDecision, Secrets, compute_action_digest, redact_for_evidence, redact_text,
};
use chap_core::rules::{ReviewOutcome, ReviewStatus};
use chap_core::{Digest, Json, RpcError, object};

use super::evidence::create_event;
use crate::gate::{ClaimResult, ClaimToken, Gate, GateError, PendingCall, ReviewOptions};

/// The right to run `payload` once.
pub(crate) struct Grant {
    pub payload: Json,
    pub is_edited: bool,
    token: ClaimToken,
    pending_call: PendingCall,
}

pub(crate) struct ApprovalRequest<'a> {
    gate: &'a Gate,
    base: &'a Event,
    payload: &'a Json,
    requirement: &'a PolicyDecision,
    /// The payload as submitted for review, without secrets.
    redacted_payload: Json,
    secrets: Secrets,
    pub pending_call: PendingCall,
}

impl<'a> ApprovalRequest<'a> {
    /// Opens a review of the call, or finds the one that is open.
    pub fn request(
        gate: &'a Gate,
        base: &'a Event,
        payload: &'a Json,
        requirement: &'a PolicyDecision,
    ) -> Result<Self, Denial> {
        let open = || {
            let (redacted_payload, secrets) = Secrets::extract(payload)?;
            let artefact = object! { "tool": base.capability_id, "version": base.capability_version, "arguments": redacted_payload, "subject": base.subject }?;
            let hints = object! { "host_id": base.host_id, "correlation_id": base.correlation_id(), "invocation_id": base.invocation_id, "reason": requirement.explanation }?;
            // The digest covers the secrets too, so an approval does not apply to a call with other
            // secrets.
            let key = base.action_digest.map(|digest| digest.to_string().into());
            let pending_call = gate.request_deduplicated(
                &artefact,
                &ReviewOptions {
                    key,
                    routing_hints: Some(hints),
                    ..ReviewOptions::from_kind(base.capability_id.clone())
                },
            )?;
            Ok(Self { gate, base, payload, requirement, redacted_payload, secrets, pending_call })
        };
        open().map_err(|error: RpcError| Denial {
            message: redact_text(&format!(
                "{}. It needs a person's approval, and no review could be opened: {}. A host takes reviewers, and chap hooks install takes --reviewer.",
                requirement.explanation, error.message
            )),
            ..requirement.to_denial()
        })
    }

    fn build_details(&self, status: Option<&ReviewStatus>) -> Result<Json, RpcError> {
        let details = object! {
            "task_id": self.pending_call.task_id, "workspace": self.gate.session().workspace, "matched_rule": self.requirement.rule,
            "outcome": status.map(|status| status.outcome), "decided_by": status.map(|status| &status.decided_by), "edited": status.map(|status| status.edited),
            "reason": status.and_then(|status| status.reason.as_ref()), "artefact_digest": status.and_then(|status| status.artefact_digest),
        };
        Ok(redact_for_evidence(&details?)?)
    }

    pub fn build_requested_event(&self) -> Result<Event, RpcError> {
        create_event(self.base, "approval_requested", self.build_details(None)?)
    }

    pub fn compute_action_digest(&self, payload: &Json) -> Result<Digest, RpcError> {
        let Event { capability_id, capability_version, subject, .. } = self.base;
        Ok(compute_action_digest(
            capability_id,
            capability_version.as_deref(),
            &subject.clone().unwrap_or_default(),
            payload,
        )?)
    }

    /// Returns the edited payload and the review's details, if an edit is approved and unclaimed.
    pub fn get_approved_edit(&self) -> Result<Option<(Json, Json)>, RpcError> {
        let status = self.gate.get_review_status(&self.pending_call.task_id)?;
        let is_claimable = status.outcome == ReviewOutcome::Approved && status.claim.is_none();
        let Some(call) = status.artefact.as_ref().filter(|_| is_claimable) else { return Ok(None) };
        self.extract_edited_payload(call)?
            .map(|edited| Ok((edited, self.build_details(Some(&status))?)))
            .transpose()
    }

    /// Returns the approved payload if it differs from the submitted one.
    fn extract_edited_payload(&self, call: &Json) -> Result<Option<Json>, RpcError> {
        let approved = call.get("arguments").unwrap_or_default();
        Ok((approved != self.redacted_payload)
            .then(|| self.secrets.restore(&approved))
            .transpose()?)
    }

    /// Reopens the review if `validate` refuses an approved edit, which then is not claimed.
    pub fn reopen_if_invalid(
        &self,
        validate: impl FnOnce(&Json) -> Result<(), String>,
    ) -> Result<(), RpcError> {
        let status = self.gate.get_review_status(&self.pending_call.task_id)?;
        let is_claimable = status.outcome == ReviewOutcome::Approved && status.claim.is_none();
        if let Some(call) = status.artefact.filter(|_| is_claimable)
            && let Some(edited) = self.extract_edited_payload(&call)?
            && let Err(cause) = validate(&edited)
        {
            let reason = redact_text(&cause);
            self.gate.refuse_edit(&status.task_id, &call, &reason, &Default::default())?;
        }
        Ok(())
    }

    /// Claims the approval if there is one, and appends the review's outcome to `events`.
    pub fn try_claim(self, events: &mut Vec<Event>) -> Result<Result<Grant, Denial>, RpcError> {
        let claimed = self.gate.claim(&self.pending_call.task_id);
        let status = self.gate.get_review_status(&self.pending_call.task_id)?;
        let details = self.build_details(Some(&status))?;
        let denial = self.requirement.to_denial();
        let deny_with = |message| {
            Ok(Err(Denial { message, details: denial.details.merge(&details)?, ..denial.clone() }))
        };
        match claimed {
            Ok(ClaimResult::Claimed(token)) => {
                let edited = self.extract_edited_payload(&token.artefact)?;
                let is_edited = edited.is_some();
                let payload = edited.unwrap_or_else(|| self.payload.clone());
                let digest_field =
                    object! { "approved_action_digest": self.compute_action_digest(&payload)? }?;
                events.push(create_event(
                    self.base,
                    "approval_granted",
                    details.merge(&digest_field)?,
                )?);
                Ok(Ok(Grant { payload, is_edited, token, pending_call: self.pending_call }))
            }
            Err(GateError::NotApproved { outcome: ReviewOutcome::Pending, .. }) => {
                deny_with(format!(
                    "{}. It waits for a person's approval as {}; send the same call again.",
                    self.requirement.explanation, self.pending_call.task_id
                ))
            }
            Err(error @ GateError::NotApproved { .. }) => {
                self.gate.release_key(&self.pending_call)?;
                events.push(create_event(self.base, "approval_denied", details.clone())?);
                Ok(Err(Denial {
                    details,
                    ..Denial::new("approval_denied", redact_text(&error.to_string()))
                }))
            }
            Ok(ClaimResult::Finished(_)) | Err(GateError::FailedBefore { .. }) => {
                self.gate.release_key(&self.pending_call)?;
                deny_with(
                    "The approval has been used. Send the call again to ask for another.".into(),
                )
            }
            Err(other) => deny_with(other.to_string()),
        }
    }
}

impl Grant {
    /// Settles the claim with the run's outcome and a reference to its evidence.
    pub fn settle(&self, gate: &Gate, base: &Event, failure: Option<&str>) -> Result<(), RpcError> {
        match failure {
            Some(cause) => gate.record_failure(
                &self.token,
                &format!("{} ({})", redact_text(cause), base.invocation_id),
            )?,
            None => gate.record_success(&self.token, Ok(build_evidence_reference(base)?))?,
        }
        gate.release_key(&self.pending_call)
    }
}

/// The ids that locate an invocation's evidence.
pub(crate) fn build_evidence_reference(base: &Event) -> Result<Json, RpcError> {
    Ok(object! { "correlation_id": base.correlation_id(), "invocation_id": base.invocation_id }?)
}
