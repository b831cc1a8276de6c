//! Wire types: calls, replies, errors, log entries and method declarations.

mod batch;
mod call;
mod caller;
mod entry;
mod envelope;
mod error;
mod method_spec;
mod reply;

pub use batch::{build_abort_error, collect_batch_calls};
pub(crate) use call::{Call, MAX_NAME_BYTES};
pub use caller::{COORDINATOR, Caller, OPERATOR};
pub use entry::Entry;
pub use envelope::with_param;
pub use error::{ErrorCode, RpcError};
pub(crate) use method_spec::build_unknown_method_error;
pub use method_spec::{Access, MethodSpec};
pub use reply::Reply;
