//! The state that a replay produces. It is kept in a temporary file, so memory use is bounded.

use std::ops::Range;

use chap_core::model::{Index, IndexKey, Kind, Object};
use chap_core::storage::{
    EntryVisitor, Head, IndexEntry, ReadView, Row, ScanRange, StoreError, StoreResult, Transaction,
    WriteBatch,
};
use chap_store::{IfMissing, SqliteStore};

use super::report::create_input_error;
use crate::audit::error::LogError;

/// Runs `operation` on an empty workspace that stores no entries. Unless `keeps_all_indexes` is
/// true, it has only the indexes that handlers read.
pub(super) fn with_scratch_workspace<T>(
    keeps_all_indexes: bool,
    operation: impl FnOnce(&mut dyn Transaction) -> Result<T, LogError>,
) -> Result<T, LogError> {
    let directory = tempfile::Builder::new().prefix("chap-verify-").tempdir()?;
    let store: Box<dyn chap_core::storage::Store> =
        Box::new(SqliteStore::open(directory.path().join("state.db"), IfMissing::Create)?);
    let mut result = None;
    // Returning an error rolls the transaction back, which avoids writing it to disk.
    let rollback_result = store.with_transaction("scratch", |inner| {
        result = Some(operation(&mut ScratchTransaction { inner, keeps_all_indexes }));
        Err::<T, _>(StoreError(String::new()))
    });
    result.unwrap_or_else(|| Ok(rollback_result?))
}

struct ScratchTransaction<'a> {
    inner: &'a mut dyn Transaction,
    keeps_all_indexes: bool,
}

impl ReadView for ScratchTransaction<'_> {
    fn head(&self) -> Head {
        self.inner.head()
    }

    fn get_object(&self, kind: Kind, id: &str) -> StoreResult<Option<Object>> {
        self.inner.get_object(kind, id)
    }

    fn scan_index(
        &self,
        index_key: &IndexKey,
        scan_range: &ScanRange,
    ) -> StoreResult<Vec<IndexEntry>> {
        self.inner.scan_index(index_key, scan_range)
    }

    fn scan_entries(&self, _: Range<u64>, _: EntryVisitor<'_>) -> StoreResult<()> {
        Err(StoreError("A replay's temporary store has no entries".into()))
    }

    fn scan_rows(&self, visit: &mut dyn FnMut(Row) -> StoreResult<()>) -> StoreResult<()> {
        self.inner.scan_rows(visit)
    }
}

impl Transaction for ScratchTransaction<'_> {
    fn apply(&mut self, mut batch: Box<WriteBatch>) -> StoreResult<()> {
        batch.entries.clear();
        if !self.keeps_all_indexes {
            let is_read_by_rules = |(index_key, _): &(IndexKey, IndexEntry)| match index_key.index {
                Index::Objects => index_key.key == Kind::Member.name(),
                Index::EntriesByMethod => {
                    index_key.key.starts_with("workspace.") || index_key.key == "participant.leave"
                }
                index => matches!(
                    index,
                    Index::Due
                        | Index::Open
                        | Index::Reviewers
                        | Index::TasksByAssignee
                        | Index::TasksByReviewer
                        | Index::TasksByState
                ),
            };
            batch.index_inserts.retain(|index_entry| is_read_by_rules(index_entry));
            batch.index_removals.retain(is_read_by_rules);
        }
        self.inner.apply(batch)
    }
}

/// Checks that both views have the same rows, ignoring metadata. Returns the number of objects.
pub(super) fn compare_state(
    stored: &dyn ReadView,
    rebuilt: &dyn ReadView,
) -> Result<u64, LogError> {
    let (stored_head, rebuilt_head) = (stored.head(), rebuilt.head());
    if (stored_head.task_count, stored_head.override_count, stored_head.next_due)
        != (rebuilt_head.task_count, rebuilt_head.override_count, rebuilt_head.next_due)
    {
        // The stored `next_due` may differ from the replay's, but must not be later than a real
        // deadline.
        let due = chap_core::engine::find_next_deadline(rebuilt)?;
        if (stored_head.task_count, stored_head.override_count)
            != (rebuilt_head.task_count, rebuilt_head.override_count)
            || due.is_some_and(|due| !stored_head.is_due(due))
        {
            return Err(create_input_error(format!(
                "The store's (tasks, overrides, next_due) differ from what the log produces: expected {:?}, found {:?}",
                (rebuilt_head.task_count, rebuilt_head.override_count, due),
                (stored_head.task_count, stored_head.override_count, stored_head.next_due)
            )));
        }
    }
    let check_no_extra_rows =
        || check_rows_subset(stored, rebuilt, "The store's", "is not what the log produces");
    // A modified row is reported as the store's, not as missing.
    let (object_count, row_count) =
        check_rows_subset(rebuilt, stored, "The log's", "is missing from the store")
            .map_err(|missing| check_no_extra_rows().err().unwrap_or(missing))?;
    let mut stored_row_count = 0;
    stored.scan_rows(&mut |row| {
        stored_row_count += u64::from(!is_metadata(&row));
        Ok(())
    })?;
    if stored_row_count != row_count {
        check_no_extra_rows()?;
        return Err(create_input_error(format!(
            "The store has a duplicate row: expected {row_count} rows, found {stored_row_count}"
        )));
    }
    Ok(object_count)
}

fn is_metadata(row: &Row) -> bool {
    matches!(
        row,
        Row::Object(Kind::MetadataRecord, _)
            | Row::IndexEntry(IndexKey { index: Index::Metadata, .. }, _)
    )
}

/// Checks that every row of `source` is in `target`. Returns the counts of objects and of all rows.
fn check_rows_subset(
    source: &dyn ReadView,
    target: &dyn ReadView,
    source_label: &str,
    problem: &str,
) -> Result<(u64, u64), LogError> {
    let (mut object_count, mut row_count) = (0, 0);
    source.scan_rows(&mut |row| {
        if is_metadata(&row) {
            return Ok(());
        }
        row_count += 1;
        let (is_present, name) = match row {
            Row::Object(kind, id) => {
                object_count += 1;
                let [source_object, target_object] = [source, target].map(|view| {
                    Ok::<_, StoreError>(view.get_object(kind, &id)?.map(|object| object.encode()))
                });
                (source_object? == target_object?, (kind.name(), id))
            }
            Row::IndexEntry(index_key, item) => {
                let scan_range = ScanRange {
                    positions: item.position..item.position.saturating_add(1),
                    ..ScanRange::ALL
                };
                (
                    target.scan_index(&index_key, &scan_range)?.contains(&item),
                    ("index entry for".into(), index_key.key),
                )
            }
        };
        if is_present {
            Ok(())
        } else {
            Err(StoreError(format!("{source_label} {} {} {problem}", name.0, name.1)))
        }
    })?;
    Ok((object_count, row_count))
}
