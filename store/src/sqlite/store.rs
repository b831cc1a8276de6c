//! The `Store` implementation and its connections.

use chap_core::Text;
use chap_core::storage::{ReadView, Store, StoreError, StoreResult, Transaction};
use parking_lot::{MappedRwLockReadGuard, Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::connection::JournaledConnection;
use super::error::create_file_error;
use super::file::{initialise_database, prepare_file};
use super::locks::{SHARED_LOCKS, SharedFileLock, append_path_suffix};
use super::writer::GroupCommitWriter;
use crate::common::fork::ForkGuard;
use crate::common::options::IfMissing;

/// The maximum number of idle connections that are kept for reuse.
const MAX_IDLE_CONNECTIONS: usize = 4;

pub struct SqliteStore {
    pub(super) path: PathBuf,
    /// `None` once closed.
    connections: RwLock<Option<Connections>>,
}

pub(super) struct Connections {
    process_id: u32,
    /// The writer also takes its connection from here, so a read followed by a write connects once.
    idle: Mutex<Vec<JournaledConnection>>,
    writer: GroupCommitWriter,
    shared_lock: Arc<SharedFileLock>,
}

impl SqliteStore {
    /// Fails without modifying a file that is corrupt, is not a store, or has a newer format.
    pub fn open(path: impl AsRef<Path>, if_missing: IfMissing) -> StoreResult<Self> {
        let _fork_guard = ForkGuard::acquire();
        let (path, connections) = Connections::connect(path.as_ref(), if_missing)?;
        Ok(Self { path, connections: RwLock::new(Some(connections)) })
    }

    /// Reconnects after a fork. `close` blocks until every returned guard is dropped.
    pub(super) fn get_connections(&self) -> StoreResult<MappedRwLockReadGuard<'_, Connections>> {
        let is_inherited =
            |connections: &mut Connections| connections.process_id != std::process::id();
        let mut connections = self.connections.read();
        if connections
            .as_ref()
            .is_some_and(|connections| connections.process_id != std::process::id())
        {
            drop(connections);
            let mut write_guard = self.connections.write();
            // A forked child must neither use nor close an inherited connection.
            if let Some(inherited) = write_guard.take_if(is_inherited) {
                std::mem::forget(inherited);
                *write_guard = Some(Connections::connect(&self.path, IfMissing::Fail)?.1);
            }
            connections = RwLockWriteGuard::downgrade(write_guard);
        }
        RwLockReadGuard::try_map(connections, Option::as_ref)
            .map_err(|_| StoreError(format!("{}: the store is closed", self.path.display())))
    }

    fn run_read_transaction<T>(
        &self,
        operation: impl FnOnce(&mut JournaledConnection) -> StoreResult<T>,
    ) -> StoreResult<T> {
        let (_fork_guard, connections) = (ForkGuard::acquire(), self.get_connections()?);
        let mut reader = connections.take_connection(&self.path)?;
        reader.begin("BEGIN")?;
        let result = operation(&mut reader);
        reader.commit()?;
        let mut idle = connections.idle.lock();
        if idle.len() < MAX_IDLE_CONNECTIONS {
            idle.push(reader);
        }
        result
    }
}

impl Connections {
    fn connect(path: &Path, if_missing: IfMissing) -> StoreResult<(PathBuf, Self)> {
        let mut registry = SHARED_LOCKS.lock();
        let path = prepare_file(path, if_missing)?;
        let connection = JournaledConnection::connect(&path)?;
        initialise_database(&connection.database)?;
        let shared_lock =
            registry.get_or_acquire(&path).map_err(|error| create_file_error(&path, &error))?;
        let (idle, writer) = (Mutex::new(vec![connection]), GroupCommitWriter::default());
        Ok((path, Self { process_id: std::process::id(), idle, writer, shared_lock }))
    }

    fn take_connection(&self, path: &Path) -> StoreResult<JournaledConnection> {
        let idle = self.idle.lock().pop();
        idle.map_or_else(|| JournaledConnection::connect(path), Ok)
    }

    fn close(self, path: &Path) {
        if self.process_id != std::process::id() {
            return std::mem::forget(self);
        }
        if self.writer.has_used_slots() {
            // If this fails, the next connection replays the journal.
            let _ = self
                .writer
                .write(|| self.take_connection(path), JournaledConnection::truncate_journal);
        }
        let _registry_guard = SHARED_LOCKS.lock();
        self.shared_lock.release_shared_lock();
        drop((self.idle, self.writer));
        drop(self.shared_lock);
    }
}

impl Store for SqliteStore {
    fn read(
        &self,
        workspace: &str,
        operation: &mut dyn FnMut(&dyn ReadView) -> StoreResult<()>,
    ) -> StoreResult<()> {
        self.run_read_transaction(|reader| operation(&reader.open_workspace(workspace)?))
    }

    fn write(
        &self,
        workspace: &str,
        operation: &mut dyn FnMut(&mut dyn Transaction) -> StoreResult<()>,
    ) -> StoreResult<()> {
        let (_fork_guard, connections) = (ForkGuard::acquire(), self.get_connections()?);
        connections.writer.write(
            || connections.take_connection(&self.path),
            |connection| operation(&mut connection.open_workspace(workspace)?),
        )
    }

    fn list_workspaces(&self) -> StoreResult<Vec<Text>> {
        self.run_read_transaction(|reader| reader.list_workspace_names())
    }

    fn key_path(&self) -> Option<PathBuf> {
        Some(append_path_suffix(&self.path, ".key"))
    }

    fn close(&self) {
        let _fork_guard = ForkGuard::acquire();
        let connections = self.connections.write().take();
        connections.into_iter().for_each(|connections| connections.close(&self.path));
    }
}

impl Drop for SqliteStore {
    fn drop(&mut self) {
        self.close();
    }
}
