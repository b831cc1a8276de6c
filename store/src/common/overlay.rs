//! Reads that merge pending writes with the tables.

use std::cell::RefCell;
use std::ops::{ControlFlow, Range};

use chap_core::Text;
use chap_core::model::{IndexKey, Kind, Object};
use chap_core::storage::{EntryVisitor, Head, IndexEntry, ReadView, Row, ScanRange, StoreResult};

use super::cache::{EncodedObject, ObjectCache};
use super::pending::PendingWrites;

/// Read access to one workspace's database tables.
pub(crate) trait Tables {
    fn read_object_body(&self, kind: Kind, id: &str) -> StoreResult<Option<EncodedObject>>;
    fn scan_index(
        &self,
        index_key: &IndexKey,
        scan_range: &ScanRange,
    ) -> StoreResult<Vec<IndexEntry>>;
    fn scan_entries(
        &self,
        seqs: Range<u64>,
        visit: EntryVisitor<'_>,
    ) -> StoreResult<ControlFlow<()>>;
    fn scan_rows(&self, visit: &mut dyn FnMut(Row) -> StoreResult<()>) -> StoreResult<()>;
}

/// A read view that merges a workspace's pending writes with its tables.
pub(crate) struct Overlay<'a, T> {
    pub workspace: &'a Text,
    pub tables: T,
    pub pending: &'a PendingWrites,
    pub cache: &'a RefCell<ObjectCache>,
}

impl<T: Tables> ReadView for Overlay<'_, T> {
    fn head(&self) -> Head {
        self.pending.head
    }

    fn get_object(&self, kind: Kind, id: &str) -> StoreResult<Option<Object>> {
        let fetch = || {
            self.pending
                .objects
                .get(&(kind, id.into()))
                .cloned()
                .map_or_else(|| self.tables.read_object_body(kind, id), Ok)
        };
        self.cache.borrow_mut().get(self.workspace, kind, id, fetch)
    }

    fn scan_index(
        &self,
        index_key: &IndexKey,
        scan_range: &ScanRange,
    ) -> StoreResult<Vec<IndexEntry>> {
        let Some(pending_entries) = self.pending.indexes.get(index_key) else {
            return self.tables.scan_index(index_key, scan_range);
        };
        let removed_count = pending_entries.values().filter(|is_added| !**is_added).count();
        let mut items = self.tables.scan_index(
            index_key,
            &ScanRange {
                limit: scan_range.limit.saturating_add(removed_count),
                ..scan_range.clone()
            },
        )?;
        items.retain(|item| !pending_entries.contains_key(item));
        let added = pending_entries
            .iter()
            .filter(|(item, is_added)| **is_added && scan_range.positions.contains(&item.position));
        items.extend(added.map(|(item, _)| item.clone()));
        Ok(scan_range.select(items))
    }

    fn scan_entries(&self, seqs: Range<u64>, visit: EntryVisitor<'_>) -> StoreResult<()> {
        let flushed_length =
            self.pending.entries.first().map_or(self.head().length, |first| first.seq);
        if seqs.start >= flushed_length
            || self
                .tables
                .scan_entries(seqs.start..seqs.end.min(flushed_length), visit)?
                .is_continue()
        {
            let _ = self
                .pending
                .entries
                .iter()
                .filter(|entry| seqs.contains(&entry.seq))
                .cloned()
                .try_for_each(visit);
        }
        Ok(())
    }

    fn scan_rows(&self, visit: &mut dyn FnMut(Row) -> StoreResult<()>) -> StoreResult<()> {
        let PendingWrites { objects, indexes, .. } = self.pending;
        self.tables.scan_rows(&mut |row| {
            let is_pending = match &row {
                Row::Object(kind, id) => objects.contains_key(&(*kind, id.clone())),
                Row::IndexEntry(index_key, item) => {
                    indexes.get(index_key).is_some_and(|items| items.contains_key(item))
                }
            };
            if is_pending { Ok(()) } else { visit(row) }
        })?;
        let written_objects = objects
            .iter()
            .filter(|(_, body)| body.is_some())
            .map(|((kind, id), _)| Row::Object(*kind, id.clone()));
        written_objects
            .chain(
                self.pending
                    .iter_index_entries(true)
                    .map(|(index_key, item)| Row::IndexEntry(index_key.clone(), item.clone())),
            )
            .try_for_each(visit)
    }
}

/// Implements [`ReadView`] for a type by delegating to its `overlay` method.
macro_rules! impl_view_with_overlay {
    ($type:ty) => {
        impl chap_core::storage::ReadView for $type {
            fn head(&self) -> chap_core::storage::Head {
                self.overlay().head()
            }

            fn get_object(
                &self,
                kind: chap_core::model::Kind,
                id: &str,
            ) -> StoreResult<Option<chap_core::model::Object>> {
                self.overlay().get_object(kind, id)
            }

            fn scan_index(
                &self,
                index_key: &chap_core::model::IndexKey,
                scan_range: &chap_core::storage::ScanRange,
            ) -> StoreResult<Vec<chap_core::storage::IndexEntry>> {
                self.overlay().scan_index(index_key, scan_range)
            }

            fn scan_entries(
                &self,
                seqs: std::ops::Range<u64>,
                visit: chap_core::storage::EntryVisitor<'_>,
            ) -> StoreResult<()> {
                self.overlay().scan_entries(seqs, visit)
            }

            fn scan_rows(
                &self,
                visit: &mut dyn FnMut(chap_core::storage::Row) -> StoreResult<()>,
            ) -> StoreResult<()> {
                self.overlay().scan_rows(visit)
            }
        }
    };
}

pub(crate) use impl_view_with_overlay;
