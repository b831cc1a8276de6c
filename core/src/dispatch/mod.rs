//! The entry points: live dispatch, replay and import.

mod coordinator;
mod handle;
pub mod import;
mod internal;
mod pending_request;
mod replay;
mod request;
mod resources;

pub use coordinator::Coordinator;
pub use internal::InternalWriter;
pub use pending_request::{MAX_BATCH_CALLS, MAX_REPLY_BYTES};
pub use replay::Replay;
pub use request::{Request, resolve_references};
