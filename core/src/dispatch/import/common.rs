//! Definitions that the import steps share.

use crate::model::Object;
use crate::protocol::{ErrorCode, RpcError};

/// An object, with the `seq` of the entry that created it.
pub(super) type CreatedObject = (u64, Object);

pub(super) fn build_import_error(message: impl Into<String>) -> RpcError {
    ErrorCode::PARAMS.with_message(message)
}
