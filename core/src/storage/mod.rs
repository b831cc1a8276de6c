//! The storage traits, the write buffer, typed queries and the in-memory store.

mod batch;
mod error;
mod memory;
mod metadata;
mod query;
mod review_counts;
mod scan;
mod traits;
mod write_buffer;

pub use batch::{Head, WriteBatch};
pub use error::{StoreError, StoreResult};
pub use memory::{MemoryStore, MemoryWorkspace};
pub use metadata::MetadataNamespace;
pub(crate) use review_counts::REVIEW_COUNT_MARKER_ID;
pub use scan::{IndexEntry, ScanRange};
pub use traits::{EntryVisitor, ReadView, Row, Store, Transaction};
pub(crate) use write_buffer::EntryKeys;
pub use write_buffer::WriteBuffer;
