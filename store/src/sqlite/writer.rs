//! A store's single write connection, with group commit for the threads that queue for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use chap_core::storage::{StoreError, StoreResult};
use parking_lot::Mutex;

use super::connection::JournaledConnection;
use super::error::create_file_error;
use super::locks::WriterLock;

/// Bounds the latency of the first writer in a group.
const MAX_GROUP_SIZE: usize = 64;

#[derive(Default)]
pub(super) struct GroupCommitWriter {
    /// The connection is `None` until the first write.
    state: Mutex<(Option<JournaledConnection>, Option<CommitGroup>)>,
    queued_count: AtomicUsize,
}

/// An open transaction that `size` writers share.
struct CommitGroup {
    size: usize,
    commit_result: Arc<OnceLock<StoreResult<()>>>,
    _lock: WriterLock,
}

impl GroupCommitWriter {
    pub fn has_used_slots(&self) -> bool {
        self.state.lock().0.as_ref().is_some_and(|connection| connection.has_used_slots)
    }

    /// Runs `operation` in the open transaction. The last writer in the queue commits for all of them.
    pub fn write(
        &self,
        connect: impl FnOnce() -> StoreResult<JournaledConnection>,
        operation: impl FnOnce(&mut JournaledConnection) -> StoreResult<()>,
    ) -> StoreResult<()> {
        self.queued_count.fetch_add(1, Ordering::SeqCst);
        let mut state = self.state.lock();
        self.queued_count.fetch_sub(1, Ordering::SeqCst);
        let (connection, open_group) = &mut *state;
        let connection = match connection {
            Some(connection) => connection,
            None => connection.insert(connect()?),
        };
        let mut group = open_group.take().map_or_else(|| CommitGroup::begin(connection), Ok)?;
        group.size += 1;
        let commit_result = group.commit_result.clone();

        let operation_result = catch_unwind(AssertUnwindSafe(|| operation(connection)));
        let operation_result = operation_result.unwrap_or_else(|_| {
            Err(StoreError("The coordinator panicked in a write transaction".into()))
        });
        if operation_result.is_ok()
            && group.size < MAX_GROUP_SIZE
            && self.queued_count.load(Ordering::SeqCst) > 0
        {
            *open_group = Some(group);
        } else {
            let result = operation_result.and_then(|()| connection.commit());
            if result.is_err() {
                connection.roll_back();
            }
            commit_result.get_or_init(|| result);
            drop(group);
        }
        drop(state);
        commit_result.wait().clone()
    }
}

impl CommitGroup {
    fn begin(connection: &mut JournaledConnection) -> StoreResult<Self> {
        let lock = WriterLock::acquire(connection.database.path())
            .map_err(|error| create_file_error(connection.database.path(), &error))?;
        connection.begin("BEGIN IMMEDIATE")?;
        Ok(Self { size: 0, commit_result: Arc::default(), _lock: lock })
    }
}
