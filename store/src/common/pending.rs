//! Write batches that have not been flushed to a database's tables.
//!
//! Only their net effect is flushed, which avoids most row writes in a series of calls.

use std::collections::BTreeMap;

use chap_core::model::{IndexKey, Kind};
use chap_core::storage::{Head, IndexEntry, StoreResult, WriteBatch};
use chap_core::{Entry, Text};
use foldhash::HashMap;

use super::cache::{EncodedObject, ObjectCache};
use super::codec;

/// A long transaction, such as an import, flushes whenever it exceeds this many pending bytes.
pub(crate) const MAX_PENDING_BYTES: usize = 2 << 20;

/// A [`WriteBatch`] with its objects encoded.
pub(crate) struct EncodedBatch {
    pub head: Head,
    pub entries: Vec<Entry>,
    pub objects: Vec<(Kind, Text, Option<EncodedObject>)>,
    pub index_removals: Vec<(IndexKey, IndexEntry)>,
    pub index_inserts: Vec<(IndexKey, IndexEntry)>,
}

impl EncodedBatch {
    /// Also inserts the objects into `cache`, since the next call usually reads them.
    pub fn new(
        workspace: &Text,
        batch: Box<WriteBatch>,
        cache: &mut ObjectCache,
    ) -> StoreResult<Self> {
        let WriteBatch { head, entries, objects: decoded, index_removals, index_inserts } = *batch;
        let request_bytes = entries.iter().map(|entry| entry.call.as_str().len()).sum();
        let mut objects = Vec::with_capacity(decoded.len());
        for (kind, id, object) in decoded {
            let body =
                object.as_ref().map(codec::encode_object).transpose()?.map(EncodedObject::from);
            cache.insert(
                (workspace.clone(), kind, id.clone()),
                body.clone().zip(object),
                request_bytes,
            );
            objects.push((kind, id, body));
        }
        Ok(Self {
            head,
            entries: entries.into_vec(),
            objects,
            index_removals,
            index_inserts: index_inserts.into_vec(),
        })
    }

    /// The estimated stored size, in bytes.
    pub fn estimate_size(&self) -> usize {
        let entries =
            self.entries.iter().flat_map(|entry| entry.assigned.iter().chain([&entry.call]));
        let bodies = self.objects.iter().filter_map(|(_, _, body)| body.as_ref());
        let index_bytes = (self.index_inserts.len() + self.index_removals.len()) * 32;
        entries.map(|json| json.as_str().len()).chain(bodies.map(|body| body.len())).sum::<usize>()
            + index_bytes
    }
}

#[derive(Default)]
pub(crate) struct PendingWrites {
    pub head: Head,
    pub entries: Vec<Entry>,
    /// `None` for an object that was removed.
    pub objects: BTreeMap<(Kind, Text), Option<EncodedObject>>,
    /// True for an added index entry, false for a removed one that is still in the tables.
    pub indexes: HashMap<IndexKey, BTreeMap<IndexEntry, bool>>,
    pub is_changed: bool,
}

impl PendingWrites {
    /// No pending writes, over tables whose head is `head`.
    pub fn new(head: Head) -> Self {
        Self { head, ..Self::default() }
    }

    /// The index entries that were added if `added` is true, and otherwise those that were removed.
    pub fn iter_index_entries(
        &self,
        added: bool,
    ) -> impl Iterator<Item = (&IndexKey, &IndexEntry)> {
        self.indexes.iter().flat_map(move |(index_key, items)| {
            items
                .iter()
                .filter(move |(_, is_added)| **is_added == added)
                .map(move |(item, _)| (index_key, item))
        })
    }

    pub fn add(&mut self, batch: EncodedBatch) {
        (self.head, self.is_changed) = (batch.head, true);
        self.entries.extend(batch.entries);
        self.objects.extend(batch.objects.into_iter().map(|(kind, id, body)| ((kind, id), body)));
        for (index_entries, is_added) in
            [(batch.index_removals, false), (batch.index_inserts, true)]
        {
            for (index_key, item) in index_entries {
                let items = self.indexes.entry(index_key).or_default();
                // An addition and a removal of the same entry cancel out.
                if items.remove(&item) != Some(!is_added) {
                    items.insert(item, is_added);
                }
            }
        }
    }
}
