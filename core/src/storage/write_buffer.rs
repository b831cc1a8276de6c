use std::ops::Range;
use std::sync::Arc;

use super::batch::{Head, WriteBatch};
use super::error::{StoreError, StoreResult};
use super::review_counts::{self, REVIEW_COUNT_MARKER_ID, ReviewCountChanges};
use super::scan::{IndexEntry, ScanRange};
use super::traits::{EntryVisitor, ReadView, Row};
use crate::model::{Index, IndexEntries, IndexKey, Kind, Model, Object};
use crate::primitives::Text;
use crate::protocol::Entry;

/// The values under which a log entry is indexed.
pub(crate) struct EntryKeys<T> {
    pub method: Text,
    pub sender: Text,
    pub task_ids: T,
    pub correlation_id: Option<Text>,
}

impl<T> EntryKeys<T> {
    /// Reads `method` and `sender` from the call in `entry`.
    pub fn from_entry(entry: &Entry, task_ids: T) -> Self {
        let sender = entry.params().get_text("from").unwrap_or_default();
        Self { method: entry.method(), sender, task_ids, correlation_id: None }
    }
}

/// Uncommitted writes over a view. Handlers write only here, so a refused call changes nothing.
pub struct WriteBuffer<'a> {
    base: &'a dyn ReadView,
    batch: Box<WriteBatch>,
    /// Newly generated ids. No object in `base` has one, so their lookup is skipped.
    new_ids: smallvec::SmallVec<Text, 1>,
}

impl<'a> WriteBuffer<'a> {
    pub fn new(base: &'a dyn ReadView) -> Self {
        Self { base, batch: WriteBatch::with_head(base.head()), new_ids: Default::default() }
    }

    pub fn view(&self) -> &dyn ReadView {
        self
    }

    pub fn put<T: Model>(&mut self, object: T) {
        self.put_object(T::into_object(Arc::new(object)));
    }

    pub fn put_object(&mut self, object: Object) {
        self.set_object(object.kind(), object.id(), Some(object));
    }

    pub fn remove<T: Model>(&mut self, id: &str) {
        self.set_object(T::KIND, id.into(), None);
    }

    pub(crate) fn mark_new_id(&mut self, id: &Text) {
        self.new_ids.push(id.clone());
    }

    pub(crate) fn head_mut(&mut self) -> &mut Head {
        &mut self.batch.head
    }

    /// Appends `entry` to the log, and indexes it under `keys`.
    #[inline(always)]
    pub(crate) fn append_entry(
        &mut self,
        entry: Entry,
        keys: EntryKeys<impl IntoIterator<Item = Text>>,
    ) {
        if let Some(correlation_id) = keys.correlation_id {
            self.index_next_entry(Index::EntriesByCorrelation.with_key(correlation_id));
        }
        self.index_next_entry(Index::EntriesByMethod.with_key(keys.method));
        self.index_next_entry(Index::EntriesBySender.with_key(keys.sender));
        for task_id in keys.task_ids {
            self.index_next_entry(Index::EntriesByTask.with_key(task_id));
        }
        if entry.refused.is_some() {
            self.index_next_entry(Index::RefusedEntries.with_key(Text::default()));
        }
        self.push_entry(entry);
    }

    #[inline(always)]
    fn index_next_entry(&mut self, index_key: IndexKey) {
        let position = self.batch.head.length as i64;
        self.batch.index_inserts.push((index_key, IndexEntry { position, id: Text::default() }));
    }

    fn push_entry(&mut self, entry: Entry) {
        self.batch.head.length += 1;
        if entry.prev_hash.is_some() {
            self.batch.head.link = entry.compute_link();
        }
        self.batch.entries.push(entry);
    }

    /// The net change that the buffered writes make to each assignee's number of open reviews.
    pub(crate) fn compute_review_count_changes(&self) -> StoreResult<ReviewCountChanges> {
        review_counts::compute_count_changes(self.base, &self.batch.objects)
    }

    /// Returns the number of open reviews of `assignee` before the buffered writes, and stores it
    /// if it is not stored yet.
    pub(crate) fn load_review_count(&mut self, assignee: &str) -> StoreResult<i64> {
        if let Some(count) = review_counts::find_stored_count(self, assignee)? {
            return Ok(count);
        }
        let count = review_counts::count_open_reviews(self.base, assignee)?;
        self.put(review_counts::build_marker_record()?);
        self.put(review_counts::build_count_record(assignee, count)?);
        Ok(count)
    }

    fn update_review_counts(&mut self) -> StoreResult<()> {
        if self.batch.objects.iter().find_map(review_counts::get_reviewed_task).is_none()
            || self.get_object(Kind::MetadataRecord, &REVIEW_COUNT_MARKER_ID)?.is_none()
        {
            return Ok(());
        }
        for (assignee, change) in self.compute_review_count_changes()? {
            if let Some(count) = review_counts::find_stored_count(self, &assignee)? {
                self.put(review_counts::build_count_record(&assignee, count + change)?);
            }
        }
        Ok(())
    }

    /// Returns the batch that commits the buffered writes; `None` if there are none.
    pub fn finish(mut self) -> StoreResult<Option<Box<WriteBatch>>> {
        self.update_review_counts()?;
        let Self { base, mut batch, ref new_ids } = self;
        if batch.objects.is_empty() && batch.head == base.head() {
            return Ok(None);
        }
        batch.head.revision += 1;
        let deadlines =
            batch.objects.iter().filter_map(|(_, _, object)| object.as_ref()?.deadline());
        batch.head.next_due = deadlines.chain(batch.head.next_due).min();
        if base.derives_object_indexes() {
            return Ok(Some(batch));
        }
        let WriteBatch { objects, index_removals, index_inserts, .. } = &mut *batch;
        for (kind, id, new) in objects {
            let old = if new_ids.contains(id) { None } else { base.get_object(*kind, id)? };
            let (before, after) = (get_index_entries(&old), get_index_entries(new));
            let to_index_entry = |(index_key, position): &(IndexKey, i64)| {
                (index_key.clone(), IndexEntry { position: *position, id: id.clone() })
            };
            index_removals.extend(
                before
                    .iter()
                    .filter(|index_entry| !after.contains(index_entry))
                    .map(to_index_entry),
            );
            index_inserts.extend(
                after
                    .iter()
                    .filter(|index_entry| !before.contains(index_entry))
                    .map(to_index_entry),
            );
        }
        Ok(Some(batch))
    }

    fn set_object(&mut self, kind: Kind, id: Text, object: Option<Object>) {
        let mut buffered = self.batch.objects.iter_mut();
        match buffered
            .rfind(|(buffered_kind, buffered_id, _)| *buffered_kind == kind && *buffered_id == id)
        {
            Some((_, _, slot)) => *slot = object,
            None => self.batch.objects.push((kind, id, object)),
        }
    }
}

fn get_index_entries(object: &Option<Object>) -> IndexEntries {
    object.as_ref().map(Object::index_entries).unwrap_or_default()
}

impl ReadView for WriteBuffer<'_> {
    fn head(&self) -> Head {
        self.batch.head
    }

    fn get_object(&self, kind: Kind, id: &str) -> StoreResult<Option<Object>> {
        let mut buffered = self.batch.objects.iter();
        match buffered
            .rfind(|(buffered_kind, buffered_id, _)| *buffered_kind == kind && buffered_id == id)
        {
            Some((_, _, object)) => Ok(object.clone()),
            None => self.base.get_object(kind, id),
        }
    }

    fn scan_index(&self, index_key: &IndexKey, range: &ScanRange) -> StoreResult<Vec<IndexEntry>> {
        let WriteBatch { objects, index_inserts, .. } = &*self.batch;
        if objects.is_empty() && index_inserts.is_empty() {
            return self.base.scan_index(index_key, range);
        }
        let extended_range =
            ScanRange { limit: range.limit.saturating_add(objects.len()), ..range.clone() };
        let mut items = self.base.scan_index(index_key, &extended_range)?;
        let find_index_entry = |object: &Option<Object>, id: &Text| {
            let index_entry =
                get_index_entries(object).into_iter().find(|(key, _)| key == index_key);
            index_entry.map(|(_, position)| IndexEntry { position, id: id.clone() })
        };
        for (kind, id, object) in objects {
            if let Some(old) = find_index_entry(&self.base.get_object(*kind, id)?, id) {
                items.retain(|item| *item != old);
            }
            items.extend(find_index_entry(object, id));
        }
        items.extend(
            index_inserts.iter().filter(|(key, _)| key == index_key).map(|(_, item)| item.clone()),
        );
        items.retain(|item| range.positions.contains(&item.position));
        Ok(range.select(items))
    }

    fn scan_entries(&self, seqs: Range<u64>, visit: EntryVisitor<'_>) -> StoreResult<()> {
        let mut stopped = false;
        self.base.scan_entries(seqs.clone(), &mut |entry| {
            let flow = visit(entry);
            stopped = flow.is_break();
            flow
        })?;
        let added = self.batch.entries.iter().filter(|entry| !stopped && seqs.contains(&entry.seq));
        let _ = added.cloned().try_for_each(visit);
        Ok(())
    }

    fn scan_rows(&self, _: &mut dyn FnMut(Row) -> StoreResult<()>) -> StoreResult<()> {
        Err(StoreError("scan_rows is not supported on a WriteBuffer".into()))
    }
}
