use std::collections::BTreeSet;
use std::ops::Range;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard, RwLock};
use smallvec::SmallVec;

use super::batch::{Head, WriteBatch};
use super::error::StoreResult;
use super::scan::{IndexEntry, ScanRange};
use super::traits::{EntryVisitor, ReadView, Row, Store, Transaction};
use crate::model::{IndexKey, Kind, Object};
use crate::primitives::Text;
use crate::protocol::Entry;

/// Preserves insertion order for locality, and grows without rehashing keys.
type IndexMap<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;

/// A non-persistent, in-memory store.
#[derive(Default)]
pub struct MemoryStore(RwLock<HashMap<Text, MemoryWorkspace>>);

/// One workspace in memory.
#[derive(Default)]
pub struct MemoryWorkspace {
    head: Head,
    entries: Vec<Entry>,
    tables: [ObjectTable; Kind::ALL.len() + 1],
    /// Indexes of log entries are append-only, so a sorted vector is sufficient.
    seqs: IndexMap<IndexKey, SmallVec<i64, 4>>,
}

/// The objects of one kind.
#[derive(Default)]
struct ObjectTable {
    objects: IndexMap<Text, Object>,
    indexes: Mutex<ObjectIndexes>,
}

/// Indexes that are updated lazily, on the first scan. Most objects stop changing before then.
#[derive(Default)]
struct ObjectIndexes {
    /// The number of objects, in insertion order, that are indexed.
    indexed_count: usize,
    items: HashMap<IndexKey, BTreeSet<IndexEntry>>,
}

impl ObjectIndexes {
    fn insert_object(&mut self, id: &Text, object: &Object) {
        for (index_key, position) in object.index_entries() {
            self.items
                .entry(index_key)
                .or_default()
                .insert(IndexEntry { position, id: id.clone() });
        }
    }

    fn remove(&mut self, id: &Text, object: &Object) {
        for (index_key, position) in object.index_entries() {
            self.items
                .get_mut(&index_key)
                .map(|items| items.remove(&IndexEntry { position, id: id.clone() }));
        }
    }
}

impl ObjectTable {
    fn update_indexes(&self) -> MutexGuard<'_, ObjectIndexes> {
        let mut indexes = self.indexes.lock();
        let unindexed = std::mem::replace(&mut indexes.indexed_count, self.objects.len())..;
        for (id, object) in self.objects.get_range(unindexed).unwrap_or_default() {
            indexes.insert_object(id, object);
        }
        indexes
    }

    fn put(&mut self, id: Text, object: Object) {
        let (index, old) = self.objects.insert_full(id, object);
        let indexes = self.indexes.get_mut();
        if index < indexes.indexed_count
            && let Some((old, (id, new))) = old.zip(self.objects.get_index(index))
        {
            indexes.remove(id, &old);
            indexes.insert_object(id, new);
        }
    }

    fn remove(&mut self, id: &Text) {
        // `swap_remove` moves the newest object to a lower index, so it must be indexed first.
        drop(self.update_indexes());
        let indexes = self.indexes.get_mut();
        self.objects.swap_remove(id).inspect(|old| indexes.remove(id, old));
        indexes.indexed_count = self.objects.len();
    }
}

#[expect(clippy::indexing_slicing, reason = "`tables` has a slot for every discriminant of `Kind`")]
impl MemoryWorkspace {
    fn table(&self, kind: Kind) -> &ObjectTable {
        &self.tables[kind as usize]
    }

    fn table_mut(&mut self, kind: Kind) -> &mut ObjectTable {
        &mut self.tables[kind as usize]
    }
}

impl Store for MemoryStore {
    fn read(
        &self,
        workspace: &str,
        operation: &mut dyn FnMut(&dyn ReadView) -> StoreResult<()>,
    ) -> StoreResult<()> {
        match self.0.read().get(workspace) {
            Some(state) => operation(state),
            None => operation(&MemoryWorkspace::default()),
        }
    }

    fn write(
        &self,
        workspace: &str,
        operation: &mut dyn FnMut(&mut dyn Transaction) -> StoreResult<()>,
    ) -> StoreResult<()> {
        let mut workspaces = self.0.write();
        if let Some(state) = workspaces.get_mut(workspace) {
            return operation(state);
        }
        let mut new_workspace = MemoryWorkspace::default();
        operation(&mut new_workspace)?;
        if new_workspace.head.revision > 0 {
            workspaces.insert(workspace.into(), new_workspace);
        }
        Ok(())
    }

    fn list_workspaces(&self) -> StoreResult<Vec<Text>> {
        let mut names: Vec<_> = self.0.read().keys().cloned().collect();
        names.sort_unstable();
        Ok(names)
    }

    fn is_blocking(&self) -> bool {
        false
    }
}

impl ReadView for MemoryWorkspace {
    fn head(&self) -> Head {
        self.head
    }

    fn get_object(&self, kind: Kind, id: &str) -> StoreResult<Option<Object>> {
        Ok(self.table(kind).objects.get(id).cloned())
    }

    fn scan_index(&self, index_key: &IndexKey, range: &ScanRange) -> StoreResult<Vec<IndexEntry>> {
        fn collect_entries(
            items: impl DoubleEndedIterator<Item = IndexEntry>,
            range: &ScanRange,
        ) -> Vec<IndexEntry> {
            match range.backwards {
                true => items.rev().take(range.limit).collect(),
                false => items.take(range.limit).collect(),
            }
        }
        let entry_at = |position| IndexEntry { position, id: Text::default() };
        let Range { start, end } = range.positions;
        if let Some(seqs) = self.seqs.get(index_key) {
            let bound = |position| seqs.partition_point(|&seq| seq < position);
            let in_range = seqs.get(bound(start)..bound(end)).unwrap_or_default();
            return Ok(collect_entries(in_range.iter().copied().map(entry_at), range));
        }
        let table = Kind::from_index_key(index_key).map(|kind| self.table(kind));
        let indexes = table.map(ObjectTable::update_indexes);
        let items = indexes
            .as_ref()
            .and_then(|indexes| indexes.items.get(index_key))
            .filter(|_| start < end);
        Ok(items
            .map(|items| {
                collect_entries(items.range(entry_at(start)..entry_at(end)).cloned(), range)
            })
            .unwrap_or_default())
    }

    fn scan_entries(&self, seqs: Range<u64>, visit: EntryVisitor<'_>) -> StoreResult<()> {
        let in_range = seqs.start as usize..seqs.end.min(self.head.length) as usize;
        let _ = self.entries.get(in_range).unwrap_or_default().iter().cloned().try_for_each(visit);
        Ok(())
    }

    fn scan_rows(&self, visit: &mut dyn FnMut(Row) -> StoreResult<()>) -> StoreResult<()> {
        let mut index_keys: Vec<_> = self.seqs.keys().cloned().collect();
        for table in &self.tables {
            let mut objects = table.objects.iter();
            objects.try_for_each(|(id, object)| visit(Row::Object(object.kind(), id.clone())))?;
            index_keys.extend(table.update_indexes().items.keys().cloned());
        }
        for index_key in index_keys {
            self.scan_index(&index_key, &ScanRange::ALL)?
                .into_iter()
                .try_for_each(|item| visit(Row::IndexEntry(index_key.clone(), item)))?;
        }
        Ok(())
    }

    fn derives_object_indexes(&self) -> bool {
        true
    }
}

impl Transaction for MemoryWorkspace {
    fn apply(&mut self, mut batch: Box<WriteBatch>) -> StoreResult<()> {
        self.head = batch.head;
        self.entries.extend(batch.entries.drain(..));
        for (kind, id, object) in batch.objects.drain(..) {
            let table = self.table_mut(kind);
            match object {
                Some(object) => table.put(id, object),
                None => table.remove(&id),
            }
        }
        for (index_key, item) in batch
            .index_inserts
            .iter_mut()
            .filter(|(index_key, _)| index_key.index.indexes_log_entries())
        {
            match self.seqs.get_mut(index_key) {
                Some(seqs) => seqs.push(item.position),
                None => {
                    let index_key = index_key.index.with_key(std::mem::take(&mut index_key.key));
                    self.seqs.insert(index_key, SmallVec::from([item.position]));
                }
            }
        }
        Ok(())
    }
}
