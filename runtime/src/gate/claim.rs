//! The result of claiming an approval.

use chap_core::model::{Claim, Settlement};
use chap_core::{Digest, Json, Text};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

use super::error::GateError;
use super::secrets::SecretValues;

const MAX_MESSAGE_CHARS: usize = 4000;

/// The right to run an artefact once. Pass it to `Gate::record_success` or `Gate::record_failure`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ClaimToken {
    pub task_id: Text,
    pub artefact: Json,
    pub artefact_digest: Digest,
    /// Set by the claimant. They are redacted from the result or error before it is logged.
    #[serde(default)]
    pub secrets: SecretValues,
}

impl ClaimToken {
    pub(super) fn sanitize_message(&self, message: &str) -> String {
        sanitize_message(&self.secrets, &self.artefact, message)
    }
}

/// Redacts before it truncates, so that no prefix of a secret remains.
pub(super) fn sanitize_message(secrets: &SecretValues, artefact: &Json, message: &str) -> String {
    secrets.redact_message(artefact, message).chars().take(MAX_MESSAGE_CHARS).collect()
}

pub enum ClaimResult {
    /// This caller, and no other, may now run the artefact.
    Claimed(ClaimToken),
    /// The artefact has already run, with this result.
    Finished(Json),
}

pub(super) fn resolve_existing_claim(claim: Arc<Claim>) -> Result<ClaimResult, GateError> {
    match claim.late_settlement.as_ref().or(claim.settlement.as_ref()).cloned() {
        None => Err(GateError::Unsettled(claim)),
        Some(Settlement { succeeded: true, result, .. }) => {
            Ok(ClaimResult::Finished(result.unwrap_or_default()))
        }
        Some(Settlement { error, note, .. }) => {
            let error =
                error.map(|error| error.text().map_or_else(|| error.as_str().into(), Text::from));
            Err(GateError::FailedBefore { claim, cause: error.or(note).unwrap_or_default() })
        }
    }
}
