//! The storage traits.
//!
//! For each workspace, a store contains the log, the objects derived from the log, and ordered
//! indexes over both. It implements no protocol rule.

use std::ops::{ControlFlow, Range};

use super::batch::{Head, WriteBatch};
use super::error::{StoreError, StoreResult};
use super::scan::{IndexEntry, ScanRange};
use crate::model::{IndexKey, Kind, Object};
use crate::primitives::Text;
use crate::protocol::Entry;

pub type EntryVisitor<'a> = &'a mut dyn FnMut(Entry) -> ControlFlow<()>;

/// A consistent snapshot of one workspace.
pub trait ReadView {
    fn head(&self) -> Head;
    fn get_object(&self, kind: Kind, id: &str) -> StoreResult<Option<Object>>;
    fn scan_index(&self, list: &IndexKey, range: &ScanRange) -> StoreResult<Vec<IndexEntry>>;
    /// Streams the log entries in `seqs` to `visit`, in order.
    fn scan_entries(&self, seqs: Range<u64>, visit: EntryVisitor<'_>) -> StoreResult<()>;
    /// Streams every object and index entry to `visit`, in unspecified order.
    fn scan_rows(&self, visit: &mut dyn FnMut(Row) -> StoreResult<()>) -> StoreResult<()>;

    /// Whether the store derives index entries from objects, so that a batch need not list them.
    fn derives_object_indexes(&self) -> bool {
        false
    }
}

pub enum Row {
    Object(Kind, Text),
    IndexEntry(IndexKey, IndexEntry),
}

/// A view with exclusive write access.
pub trait Transaction: ReadView {
    fn apply(&mut self, batch: Box<WriteBatch>) -> StoreResult<()>;

    /// Prefetches objects, for a store in which each read is a network round trip.
    fn prefetch_objects(
        &mut self,
        _keys: &mut dyn Iterator<Item = (Kind, Text)>,
    ) -> StoreResult<()> {
        Ok(())
    }
}

pub trait Store: Send + Sync {
    fn read(
        &self,
        workspace: &str,
        operation: &mut dyn FnMut(&dyn ReadView) -> StoreResult<()>,
    ) -> StoreResult<()>;

    /// Runs `operation` once under the workspace's cross-process write lock, and returns `Ok` only
    /// when its writes are durable. `operation` may fail only with an error from the store.
    fn write(
        &self,
        workspace: &str,
        operation: &mut dyn FnMut(&mut dyn Transaction) -> StoreResult<()>,
    ) -> StoreResult<()>;

    /// Whether [`Store::try_write_group`] is implemented.
    fn supports_group_commit(&self) -> bool {
        false
    }

    /// Like [`Store::write`] for each of `workspaces` that is not locked, with one commit for all.
    /// It does not wait for locks. Each workspace is paired with the objects to prefetch.
    ///
    /// Returns `Ok(false)` if it failed and committed nothing. After `Err`, the commit's status is
    /// unknown.
    fn try_write_group(
        &self,
        _workspaces: &[(Text, Vec<(Kind, Text)>)],
        _operation: &mut dyn FnMut(&Text, &mut dyn Transaction) -> StoreResult<()>,
    ) -> StoreResult<bool> {
        Ok(false)
    }

    fn list_workspaces(&self) -> StoreResult<Vec<Text>>;

    /// Returns the heads of the workspaces in `filter`, or of all workspaces if it is `None`.
    fn get_heads(&self, filter: Option<&[Text]>) -> StoreResult<Vec<(Text, Head)>> {
        let mut heads = Vec::new();
        for name in filter.map_or_else(|| self.list_workspaces(), |names| Ok(names.to_vec()))? {
            self.read(&name, &mut |view| {
                heads.push((name.clone(), view.head()));
                Ok(())
            })?;
        }
        Ok(heads)
    }

    /// The default path of the checkpoint signing key; `None` if the store is not persistent.
    fn key_path(&self) -> Option<std::path::PathBuf> {
        None
    }

    /// Whether calls may block on I/O. If not, a binding can run them on the calling thread.
    fn is_blocking(&self) -> bool {
        true
    }

    /// Releases files and connections. Later calls fail.
    fn close(&self) {}
}

impl dyn Store + '_ {
    /// Like [`Store::read`], and returns the result of `operation`.
    pub fn with_read_view<T, E: From<StoreError>>(
        &self,
        workspace: &str,
        operation: impl FnOnce(&dyn ReadView) -> Result<T, E>,
    ) -> Result<T, E> {
        let (mut operation, mut result) = (Some(operation), None);
        self.read(workspace, &mut |view| {
            result = operation.take().map(|operation| operation(view));
            Ok(())
        })?;
        result.unwrap_or_else(|| Err(build_skipped_transaction_error().into()))
    }

    /// Like [`Store::write`], and returns the result of `operation`.
    pub fn with_transaction<T>(
        &self,
        workspace: &str,
        operation: impl FnOnce(&mut dyn Transaction) -> StoreResult<T>,
    ) -> StoreResult<T> {
        let (mut operation, mut result) = (Some(operation), None);
        self.write(workspace, &mut |transaction| {
            result = operation.take().map(|operation| operation(transaction)).transpose()?;
            Ok(())
        })?;
        result.ok_or_else(build_skipped_transaction_error)
    }
}

fn build_skipped_transaction_error() -> StoreError {
    StoreError("The store returned without running the transaction".into())
}
