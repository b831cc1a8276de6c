//! Imports a log that the reference coordinator wrote.
//!
//! Its calls, timestamps and links are unchanged. The objects that they created are written to each
//! entry's `assigned`, which no link covers, so that the log alone can rebuild the workspace.

mod common;
mod ids;
mod log;
mod rebuild;
mod state;

pub use log::{ImportSource, ImportedLog, import_log};
