//! Storage errors.

use crate::json::object;
use crate::protocol::{ErrorCode, RpcError};

/// A storage failure. The failed transaction changed nothing.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

pub type StoreResult<T> = Result<T, StoreError>;

impl From<StoreError> for RpcError {
    fn from(error: StoreError) -> Self {
        ErrorCode::INTERNAL.with_message(error.to_string()).with_data(object! { "reason": "store" })
    }
}
