//! Verifies a log from a store, an export or a proof bundle, and reports what that establishes.

mod bundle;
mod checkpoints;
mod clock;
mod file;
mod history;
mod log;
mod options;
mod report;
mod state;

pub use file::{verify_file, verify_text};
pub(crate) use log::replay_into;
pub use log::verify_store;
pub use options::VerifyOptions;
pub use report::{VerificationReport, encode_report};
