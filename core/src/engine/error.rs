//! Early exits from a handler.

use super::hooks::Hook;
use crate::json::{Json, JsonError, ShapeError};
use crate::protocol::{ErrorCode, RpcError};
use crate::storage::StoreError;

/// The reason that a handler returned early.
pub(crate) enum HandlerError {
    Rpc(RpcError),
    Store(StoreError),
    /// The handler needs the hook's response to each argument list. The hook is called outside the
    /// transaction, and then the handler runs again from the start.
    NeedsHook(Hook, Vec<Vec<Json>>),
}

pub(crate) type HandlerResult<T> = Result<T, HandlerError>;

impl From<RpcError> for HandlerError {
    fn from(error: RpcError) -> Self {
        Self::Rpc(error)
    }
}

impl From<StoreError> for HandlerError {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

impl From<JsonError> for HandlerError {
    fn from(error: JsonError) -> Self {
        Self::Rpc(error.into())
    }
}

impl From<ShapeError> for HandlerError {
    fn from(error: ShapeError) -> Self {
        Self::Rpc(error.into())
    }
}

pub(crate) fn reject_call<T>(code: ErrorCode, message: impl Into<String>) -> HandlerResult<T> {
    Err(code.with_message(message).into())
}

/// Returns a `PARAMS` error for the parameter at `path`.
pub(crate) fn reject_param<T>(path: &str, message: impl std::fmt::Display) -> HandlerResult<T> {
    Err(ShapeError::new(path, message).into())
}
