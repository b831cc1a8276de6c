//! Commands that read, verify, copy and restore the log.

pub mod backup;
pub mod log;
pub mod proof;
pub mod transfer;
pub mod verify;
