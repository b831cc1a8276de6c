//! Selects a backend from a path or URL.

use std::sync::Arc;

use chap_core::MemoryStore;
use chap_core::storage::{Store, StoreError, StoreResult};

use crate::common::options::IfMissing;
use crate::postgres::PostgresStore;
use crate::sqlite::SqliteStore;

/// A URL may contain a password, so it must not appear in a message.
pub fn is_url(location: &str) -> bool {
    location.contains("://")
}

/// Opens the store at a file path or a `postgres://` URL. `:memory:` creates an in-memory store.
pub fn open_store(location: &str, if_missing: IfMissing) -> StoreResult<Arc<dyn Store>> {
    Ok(match location {
        ":memory:" => Arc::new(MemoryStore::default()),
        url if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
            Arc::new(PostgresStore::open(url, if_missing)?)
        }
        url if is_url(url) => {
            return Err(StoreError("Unsupported store URL: it must start with postgres://".into()));
        }
        path => Arc::new(SqliteStore::open(path, if_missing)?),
    })
}
