//! The CHAP coordinator: an agent proposes, a person decides, and every accepted change is appended
//! to a hash-linked log.
//!
//! This crate performs no I/O and reads no clock. Storage is injected through [`storage::Store`],
//! and time and randomness through [`Platform`]. The entry point is [`Coordinator`], and every
//! method is declared in [`methods::METHODS`].
//!
//! A module imports only from those before it in this order: [`primitives`], [`json`],
//! [`protocol`], [`crypto`], [`model`], [`storage`], [`proof`], [`capability`], `schema`,
//! [`engine`], [`rules`], [`methods`], [`dispatch`].

pub mod capability;
pub mod crypto;
pub mod dispatch;
pub mod engine;
pub mod json;
pub mod methods;
pub mod model;
pub mod primitives;
pub mod proof;
pub mod protocol;
pub mod rules;
mod schema;
pub mod storage;
#[cfg(test)]
mod testing;

pub use dispatch::{Coordinator, MAX_BATCH_CALLS, MAX_REPLY_BYTES, Request, resolve_references};
pub use engine::{Hook, HookCallback, Options, Platform};
pub use json::Json;
pub use primitives::{Digest, Text, Timestamp};
pub use protocol::{
    COORDINATOR, Caller, Entry, ErrorCode, OPERATOR, Reply, RpcError, build_abort_error,
    collect_batch_calls, with_param,
};
pub use storage::{MemoryStore, MemoryWorkspace, WriteBuffer};
