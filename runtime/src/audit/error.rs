//! The error of the log tools.

use chap_core::RpcError;
use std::io;

/// An error in reading, verifying or writing a log.
#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("{}", .0.message)]
    Rpc(#[from] RpcError),
    #[error(transparent)]
    Store(#[from] chap_core::storage::StoreError),
    #[error(transparent)]
    Integrity(#[from] chap_core::proof::ChainError),
    #[error("{0}")]
    InvalidInput(String),
}
