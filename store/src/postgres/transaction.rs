//! Buffered writes and prefetching for one workspace in a transaction.

use std::cell::RefCell;
use std::collections::BTreeSet;

use chap_core::Text;
use chap_core::model::Kind;
use chap_core::storage::{StoreResult, Transaction, WriteBatch};

use super::bulk::{self, WorkspaceUpdate};
use super::schema::upgrade_format;
use super::tables::PostgresTables;
use crate::common::cache::ObjectCache;
use crate::common::format::requires_current_format;
use crate::common::overlay::{Overlay, impl_view_with_overlay};
use crate::common::pending::{EncodedBatch, MAX_PENDING_BYTES, PendingWrites};

/// The maximum number of objects in one prefetch.
const MAX_PREFETCH_OBJECTS: usize = 512;

/// A transaction's access to one workspace.
pub(super) struct WorkspaceTransaction<'a> {
    pub name: Text,
    pub tables: PostgresTables<'a>,
    pub pending: PendingWrites,
    pub pending_bytes: usize,
    pub cache: RefCell<ObjectCache>,
}

impl WorkspaceTransaction<'_> {
    fn overlay(&self) -> Overlay<'_, PostgresTables<'_>> {
        Overlay {
            workspace: &self.name,
            tables: self.tables,
            pending: &self.pending,
            cache: &self.cache,
        }
    }

    pub fn get_pending_update(&self) -> Option<WorkspaceUpdate<'_>> {
        self.pending.is_changed.then_some((&self.name, self.tables.number, &self.pending))
    }

    fn needs_fetch(&self, key: &(Kind, Text)) -> bool {
        !self.cache.borrow().contains(&self.name, key.0, &key.1)
            && !self.pending.objects.contains_key(key)
    }
}

/// Fetches in one round trip the objects that each workspace is about to read.
pub(super) fn prefetch_objects(
    requested: &[(&WorkspaceTransaction, &[(Kind, Text)])],
) -> StoreResult<()> {
    let missing = requested.iter().flat_map(|&(transaction, keys)| {
        let missing: BTreeSet<_> = keys.iter().filter(|key| transaction.needs_fetch(key)).collect();
        missing.into_iter().map(move |(kind, id)| (transaction, *kind, id))
    });
    let missing: Vec<_> = missing.take(MAX_PREFETCH_OBJECTS).collect();
    let [(first, ..), _, ..] = &*missing else { return Ok(()) };
    let keys: Vec<_> = missing
        .iter()
        .map(|(transaction, kind, id)| (transaction.tables.number, *kind, *id))
        .collect();
    let bodies = bulk::fetch_small_bodies(first.tables.connection, &keys)?;
    for ((transaction, kind, id), body) in missing.iter().zip(bodies) {
        // A decoding error is reported later, by the call that reads the object.
        let _ = body.map(|body| {
            transaction.cache.borrow_mut().get(&transaction.name, *kind, id, || Ok(body))
        });
    }
    Ok(())
}

impl_view_with_overlay!(WorkspaceTransaction<'_>);

impl Transaction for WorkspaceTransaction<'_> {
    fn prefetch_objects(
        &mut self,
        requested: &mut dyn Iterator<Item = (Kind, Text)>,
    ) -> StoreResult<()> {
        prefetch_objects(&[(self, &Vec::from_iter(requested))])
    }

    fn apply(&mut self, batch: Box<WriteBatch>) -> StoreResult<()> {
        let connection = self.tables.connection;
        if !connection.has_current_format.get() && requires_current_format(&batch) {
            upgrade_format(connection)?;
        }
        if self.tables.number == 0 {
            let sql =
                "INSERT INTO chap_workspaces VALUES ($1, DEFAULT, 0, 0, '', 0, 0) RETURNING number";
            let rows = connection.query((sql, &[&self.name.as_bytes()]))?;
            self.tables.number = connection.decode_rows(|| {
                Ok(rows.first().ok_or("INSERT INTO chap_workspaces returned no row")?.try_get(0)?)
            })?;
        }
        let batch = EncodedBatch::new(&self.name, batch, self.cache.get_mut())?;
        self.pending_bytes += batch.estimate_size();
        self.pending.add(batch);
        if self.pending_bytes > MAX_PENDING_BYTES {
            bulk::write_pending(connection, self.get_pending_update().as_slice(), false)?;
            (self.pending, self.pending_bytes) = (PendingWrites::new(self.pending.head), 0);
        }
        Ok(())
    }
}
