//! The reasons that a claim fails.

use std::sync::Arc;

use chap_core::model::Claim;
use chap_core::rules::ReviewOutcome;
use chap_core::{ErrorCode, RpcError, Text, object};

#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error("Not approved ({outcome}){}", reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default())]
    NotApproved { outcome: ReviewOutcome, reason: Option<Text> },
    #[error(
        "{} was claimed at {} and has not been settled: it is running elsewhere, or its process died. \
         It is not run again; a person can resolve it.", .0.task_id, .0.claimed_at
    )]
    Unsettled(Arc<Claim>),
    #[error("{} ran before and failed, and is not run again: {cause}", claim.task_id)]
    FailedBefore { claim: Arc<Claim>, cause: Text },
    #[error(transparent)]
    Rpc(#[from] RpcError),
}

impl GateError {
    /// The form in which every binding receives this error. `data.gate` identifies the variant.
    pub fn into_rpc_error(self) -> RpcError {
        let message = self.to_string();
        match self {
            Self::NotApproved { outcome, reason } => {
                ErrorCode::NOT_APPROVED.with_message(message).with_data(
                    object! { "gate": "not_approved", "outcome": outcome, "reason": reason },
                )
            }
            Self::Unsettled(claim) => ErrorCode::ALREADY_CLAIMED
                .with_message(message)
                .with_data(object! { "gate": "unsettled", "claim": claim }),
            Self::FailedBefore { claim, .. } => ErrorCode::ALREADY_CLAIMED
                .with_message(message)
                .with_data(object! { "gate": "failed_before", "claim": claim }),
            Self::Rpc(error) => error,
        }
    }
}
