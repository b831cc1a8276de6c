//! The result of a verification.

use chap_core::{Digest, Json, RpcError, object};
use serde::Serialize;

use crate::audit::error::LogError;

#[derive(Debug, Default, Serialize)]
pub struct VerificationReport {
    /// False if no check failed but some entries are covered by neither the chain nor a checkpoint.
    pub ok: bool,
    pub entries: u64,
    pub chain_head: Option<Digest>,
    pub established: Vec<String>,
    pub not_established: Vec<String>,
}

pub(super) fn create_input_error(cause: impl Into<String>) -> LogError {
    LogError::InvalidInput(cause.into())
}

/// Encodes a report as JSON. A failed verification has `ok` false, an `error` and often a `seq`.
pub fn encode_report(result: &Result<VerificationReport, LogError>) -> Result<Json, RpcError> {
    Ok(match result {
        Ok(report) => Json::from_value(report)?,
        Err(error) => {
            let seq = if let LogError::Integrity(chain_error) = error {
                Some(chain_error.seq)
            } else {
                None
            };
            object! { "ok": false, "error": error.to_string(), "seq": seq }?
        }
    })
}
