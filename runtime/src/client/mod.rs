//! Clients of a coordinator, in this process or behind a server.

mod interface;
mod local;
mod metadata;
mod remote;
mod session;
mod wait;
mod watcher;

pub use interface::{Client, Signer, wait_blocking};
pub use local::LocalClient;
pub use metadata::update_metadata;
pub use remote::{INTERRUPT_CHECK, RemoteClient, TokenIdentity};
pub(crate) use session::get_created_task_id;
pub use session::{Session, build_task_reference};
pub use wait::{WaitCallback, WaitHandle, is_wait_call};
