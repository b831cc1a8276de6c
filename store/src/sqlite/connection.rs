//! A connection that overlays the journal's commits on the tables.

use std::cell::RefCell;
use std::path::Path;

use chap_core::Text;
use chap_core::storage::{StoreResult, Transaction, WriteBatch};
use foldhash::HashMap;
use rusqlite::params;

use super::database::Database;
use super::error::create_file_error;
use super::file::{check_file_version, upgrade_format};
use super::journal::{self, SLOT_BYTES, SLOT_COUNT};
use super::tables::{SqliteTables, find_workspace, list_workspace_names};
use crate::common::cache::ObjectCache;
use crate::common::format::{FORMAT_VERSION, requires_current_format};
use crate::common::overlay::{Overlay, impl_view_with_overlay};
use crate::common::pending::{EncodedBatch, MAX_PENDING_BYTES, PendingWrites};

const CACHE_BYTES: usize = 4 << 20;
/// Above this many cached workspaces, those with no pending writes are evicted.
const MAX_CACHED_WORKSPACES: usize = 4096;

/// Where the open transaction's writes go on commit.
enum CommitTarget {
    /// The encoded write batches, which fit in one journal slot.
    Journal(Vec<u8>),
    Tables,
}

pub(super) struct JournaledConnection {
    pub database: Database,
    cache: RefCell<ObjectCache>,
    /// Each workspace's number, and its writes that are only in the journal.
    workspaces: HashMap<Text, (i64, PendingWrites)>,
    pending_bytes: usize,
    /// The last value of `PRAGMA data_version`, which changes when another connection commits.
    data_version: Option<i64>,
    /// The store's format as of `data_version`, or after this connection's upgrade.
    format_version: u32,
    generation: i64,
    slots_used: u32,
    commit_target: Option<CommitTarget>,
    has_committed: bool,
    /// Whether the journal must be truncated on close.
    pub has_used_slots: bool,
}

impl JournaledConnection {
    pub fn connect(path: &Path) -> StoreResult<Self> {
        let (database, workspaces) = (Database::connect(path)?, HashMap::default());
        let cache = ObjectCache::with_capacity(CACHE_BYTES).into();
        Ok(Self {
            database,
            cache,
            workspaces,
            pending_bytes: 0,
            data_version: None,
            format_version: 0,
            generation: 0,
            slots_used: 0,
            commit_target: None,
            has_committed: false,
            has_used_slots: false,
        })
    }

    /// Begins a transaction with `sql`, and loads other connections' commits.
    pub fn begin(&mut self, sql: &str) -> StoreResult<()> {
        self.database.execute(sql)?;
        self.load_new_commits().inspect_err(|_| self.roll_back())
    }

    pub fn commit(&mut self) -> StoreResult<()> {
        self.has_committed |= self.commit_target.is_some();
        match self.commit_target.take() {
            Some(CommitTarget::Journal(mut body)) if self.slots_used < SLOT_COUNT => {
                body.resize(SLOT_BYTES, 0);
                (self.slots_used, self.has_used_slots) = (self.slots_used + 1, true);
                let sql = "INSERT INTO journal VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET generation = excluded.generation, body = excluded.body";
                self.database
                    .execute_with_params(sql, params![self.slots_used, self.generation, body])?;
            }
            Some(_) => self.flush_journal()?,
            None => {}
        }
        self.database.execute("COMMIT")
    }

    pub fn roll_back(&mut self) {
        // After some errors SQLite has already rolled back, and `ROLLBACK` fails.
        let _ = self.database.execute("ROLLBACK");
        (self.data_version, self.generation, self.commit_target) = (None, 0, None);
    }

    /// Flushes the journal and deletes its slots. Requires a write transaction.
    pub fn truncate_journal(&mut self) -> StoreResult<()> {
        self.flush_journal()?;
        self.database.execute("DELETE FROM journal WHERE slot > 0")
    }

    pub fn list_workspace_names(&self) -> StoreResult<Vec<Text>> {
        let mut names = list_workspace_names(&self.database)?;
        let unflushed = self
            .workspaces
            .iter()
            .filter(|(_, (number, pending))| *number == 0 && pending.is_changed);
        names.extend(unflushed.map(|(name, _)| name.clone()));
        names.sort_unstable();
        Ok(names)
    }

    pub fn open_workspace(&mut self, name: &str) -> StoreResult<WorkspaceTransaction<'_>> {
        if self.workspaces.len() > MAX_CACHED_WORKSPACES {
            self.workspaces.retain(|_, (_, pending)| pending.is_changed);
        }
        let name = Text::from(name);
        self.load_pending_writes(&name)?;
        Ok(WorkspaceTransaction { connection: self, name, empty_writes: PendingWrites::default() })
    }

    fn load_pending_writes(&mut self, name: &Text) -> StoreResult<&mut PendingWrites> {
        use std::collections::hash_map::Entry;
        let (_, pending) = match self.workspaces.entry(name.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let (number, head) = find_workspace(&self.database, name)?;
                entry.insert((number, PendingWrites::new(head)))
            }
        };
        Ok(pending)
    }

    fn load_new_commits(&mut self) -> StoreResult<()> {
        let data_version =
            self.database.query_optional("PRAGMA data_version", [], |row| row.get(0))?;
        if data_version == self.data_version {
            return Ok(());
        }
        self.cache.get_mut().invalidate();
        let format_version =
            self.database.query_optional("PRAGMA user_version", [], |row| row.get(0))?;
        self.format_version = format_version.unwrap_or_default();
        check_file_version(self.database.path(), self.format_version)?;
        let create_corruption_error = |database: &Database, slot: u32| {
            create_file_error(
                database.path(),
                &format_args!("corrupt store: cannot read journal slot {slot}"),
            )
        };
        let generation = self.database.query_optional(
            "SELECT generation FROM journal WHERE slot = 0",
            [],
            |row| row.get(0),
        )?;
        if generation != Some(self.generation) {
            self.workspaces.clear();
            (self.generation, self.slots_used, self.pending_bytes) =
                (generation.ok_or_else(|| create_corruption_error(&self.database, 0))?, 0, 0);
        }
        let sql = "SELECT body FROM journal WHERE slot = ? AND generation = ?";
        let decode_row = |row: &rusqlite::Row| Ok(journal::decode_slot(row.get_ref(0)?.as_blob()?));
        while let Some(batches) = self.database.query_optional(
            sql,
            params![self.slots_used + 1, self.generation],
            decode_row,
        )? {
            for (name, batch) in batches
                .ok_or_else(|| create_corruption_error(&self.database, self.slots_used + 1))?
            {
                self.load_pending_writes(&name)?.add(batch);
            }
            self.slots_used += 1;
        }
        self.data_version = data_version;
        Ok(())
    }

    /// Writes all pending batches to the tables, which frees every slot.
    fn flush_journal(&mut self) -> StoreResult<()> {
        for (name, (number, pending)) in
            self.workspaces.iter_mut().filter(|(_, (_, pending))| pending.is_changed)
        {
            *number = SqliteTables { database: &self.database, number: *number }
                .write_pending(name, pending)?;
            *pending = PendingWrites::new(pending.head);
        }
        (self.generation, self.slots_used, self.pending_bytes) = (self.generation + 1, 0, 0);
        // `format_2.sql` refuses an `UPDATE` of slot 0.
        self.database
            .execute_with_params("REPLACE INTO journal VALUES (0, ?, x'')", [self.generation])
    }
}

/// A transaction's access to one workspace.
pub(super) struct WorkspaceTransaction<'a> {
    connection: &'a mut JournaledConnection,
    name: Text,
    /// Keeps `overlay` infallible. It is never read, since `open_workspace` loads the entry.
    empty_writes: PendingWrites,
}

impl WorkspaceTransaction<'_> {
    fn overlay(&self) -> Overlay<'_, SqliteTables<'_>> {
        let JournaledConnection { database, cache, workspaces, .. } = &*self.connection;
        let (number, pending) = workspaces
            .get(&self.name)
            .map_or((0, &self.empty_writes), |(number, pending)| (*number, pending));
        Overlay { workspace: &self.name, tables: SqliteTables { database, number }, pending, cache }
    }
}

impl_view_with_overlay!(WorkspaceTransaction<'_>);

impl Transaction for WorkspaceTransaction<'_> {
    fn apply(&mut self, batch: Box<WriteBatch>) -> StoreResult<()> {
        let Self { connection, name, .. } = self;
        if connection.format_version < FORMAT_VERSION && requires_current_format(&batch) {
            upgrade_format(&connection.database)?;
            connection.format_version = FORMAT_VERSION;
        }
        let batch = EncodedBatch::new(name, batch, connection.cache.get_mut())?;
        let body = match connection.commit_target.take() {
            // The first commit skips the journal: a process that commits once would flush it on
            // close.
            None => connection.has_committed.then(|| Vec::with_capacity(SLOT_BYTES)),
            Some(CommitTarget::Journal(body)) => Some(body),
            Some(CommitTarget::Tables) => None,
        };
        let body = body.and_then(|body| journal::append_batch(body, name, &batch));
        connection.commit_target = Some(body.map_or(CommitTarget::Tables, CommitTarget::Journal));
        connection.pending_bytes += batch.estimate_size();
        connection.load_pending_writes(name)?.add(batch);
        if connection.pending_bytes > MAX_PENDING_BYTES {
            connection.commit_target = Some(CommitTarget::Tables);
            connection.flush_journal()?;
        }
        Ok(())
    }
}
