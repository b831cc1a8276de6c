//! Errors of atomic batches.

use super::error::{ErrorCode, RpcError};
use super::reply::Reply;
use crate::json::{Json, object};

/// The error for the other calls of a batch whose call at `failed_index` was refused.
pub fn build_abort_error(failed_index: usize, cause: &RpcError) -> RpcError {
    ErrorCode::BATCH_ABORTED
        .with_message(format!(
            "Not applied, because call {failed_index} of the batch was refused: {}",
            cause.message
        ))
        .with_data(object! { "failed": failed_index })
}

/// Returns the envelopes if all of `calls` parsed, and otherwise one error reply for each call.
pub fn collect_batch_calls(calls: Vec<Result<Json, Reply>>) -> Result<Vec<Json>, Vec<Reply>> {
    let mut failures = calls.iter().enumerate().filter_map(|(index, call)| {
        Some(build_abort_error(index, call.as_ref().err()?.outcome.as_ref().err()?))
    });
    let Some(abort) = failures.next() else { return Ok(calls.into_iter().flatten().collect()) };
    Err(calls
        .into_iter()
        .map(|call| {
            call.map_or_else(|reply| reply, |call| Reply::for_envelope(&call, Err(abort.clone())))
        })
        .collect())
}
