//! Commits metadata records together with the entries that record their change.

use super::handle::handle_call;
use crate::engine::{CallEnvironment, Context, HandlerError};
use crate::json::Json;
use crate::methods::find_logged_method;
use crate::protocol::{Call, ErrorCode, RpcError};
use crate::storage::WriteBuffer;

/// The write set of [`Coordinator::write_internal`](super::Coordinator::write_internal).
pub struct InternalWriter<'a> {
    pub buffer: WriteBuffer<'a>,
    pub(super) environment: CallEnvironment<'a>,
}

impl InternalWriter<'_> {
    /// Authorises and logs `envelope`, which may call an internal method such as `token.issue`.
    pub fn log_call(&mut self, envelope: &Json) -> Result<(), RpcError> {
        let (call, method) = Call::parse(envelope, find_logged_method)?;
        Context::new(&mut self.buffer, &call, self.environment)
            .and_then(|mut context| handle_call(&mut context, method))
            .map(drop)
            .map_err(|error| match error {
                HandlerError::Rpc(error) => error,
                HandlerError::Store(error) => error.into(),
                HandlerError::NeedsHook(hook, _) => ErrorCode::INTERNAL
                    .with_message(format!("An internal call cannot use the hook {hook}")),
            })
    }
}
