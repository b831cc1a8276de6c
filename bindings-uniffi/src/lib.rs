//! A small interface for Kotlin, Ruby and Swift. Calls, artefacts and results are JSON text.

mod coordinator;
mod error;
mod gate;

pub use crate::coordinator::{Coordinator, verify_file};
pub use crate::error::ChapError;
pub use crate::gate::{Claim, Gate, Standing, Ticket};

uniffi::setup_scaffolding!("chap");
