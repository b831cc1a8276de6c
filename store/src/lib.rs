//! Durable stores behind [`chap_core::storage::Store`].

mod common;
mod open;
mod postgres;
mod sqlite;

pub use common::fork::{prepare_fork, resume_after_fork};
pub use common::format::FORMAT_VERSION;
pub use common::options::IfMissing;
pub use open::{is_url, open_store};
pub use postgres::PostgresStore;
pub use sqlite::{FileKind, SqliteStore, detect_file_kind, read_reference_file};
