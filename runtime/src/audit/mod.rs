//! Tools that export, verify, import and copy a log.

pub mod copy;
mod error;
pub mod export;
pub mod import;
mod reader;
mod scan;
pub mod verify;

pub use error::LogError;
pub use reader::ExportReader;
pub use scan::{ProgressCallback, for_each_entry};
