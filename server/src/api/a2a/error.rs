//! Maps CHAP errors to A2A errors.

use a2a::A2AError;
use a2a::error_code::{INTERNAL_ERROR, INVALID_PARAMS};
use chap_core::{ErrorCode, RpcError};

/// Wraps `A2AError`, so that `?` also converts CHAP errors.
pub(super) struct RequestError(pub A2AError);

impl From<A2AError> for RequestError {
    fn from(error: A2AError) -> Self {
        Self(error)
    }
}

impl From<RpcError> for RequestError {
    /// CHAP's error codes collide with A2A's, so the CHAP code goes in the message.
    fn from(error: RpcError) -> Self {
        let code = if matches!(error.code, ErrorCode::INTERNAL | ErrorCode::UNAVAILABLE) {
            INTERNAL_ERROR
        } else {
            INVALID_PARAMS
        };
        Self(A2AError::new(code, format!("{} (CHAP {})", error.message, error.code.0)))
    }
}
