//! A store in one SQLite file, which any number of threads and processes may share.

mod backup;
mod connection;
mod database;
mod error;
mod file;
mod journal;
mod locks;
mod reference;
mod store;
mod tables;
mod writer;

pub use backup::{FileKind, detect_file_kind};
pub use reference::read_reference_file;
pub use store::SqliteStore;
