//! A bounded pool of connections.

use std::sync::Arc;

use chap_core::storage::StoreResult;
use parking_lot::{Condvar, Mutex};

use super::config::ConnectionConfig;
use super::connection::{Connection, QUERY_TIMEOUT};
use crate::common::fork::ForkGuard;

pub(super) struct Pool {
    config: Arc<ConnectionConfig>,
    state: Mutex<PoolState>,
    permit_released: Condvar,
}

#[derive(Default)]
struct PoolState {
    process_id: u32,
    idle: Vec<Connection>,
    in_use_count: usize,
    is_closed: bool,
}

/// The right to use one of the pool's connections.
struct PoolPermit<'a>(&'a Pool);

impl Drop for PoolPermit<'_> {
    fn drop(&mut self) {
        self.0.state.lock().in_use_count -= 1;
        self.0.permit_released.notify_one();
    }
}

impl Pool {
    pub fn new(config: ConnectionConfig) -> Self {
        Self { config: Arc::new(config), state: Mutex::default(), permit_released: Condvar::new() }
    }

    /// Runs `start`, which must be safe to retry, and then `operation`. After any error the connection
    /// is closed, which also ends its transaction.
    pub fn run_with_connection<S, T>(
        &self,
        start: impl Fn(&Connection) -> StoreResult<S>,
        operation: impl FnOnce(&Connection, S) -> StoreResult<T>,
    ) -> StoreResult<T> {
        let _fork_guard = ForkGuard::acquire();
        let (_permit, idle) = self.acquire_permit()?;
        let (start_result, connection) =
            match idle.map(|connection| (start(&connection), connection)) {
                Some((Ok(start_result), connection)) => (start_result, connection),
                // An idle connection may be stale after a server restart.
                _ => Connection::open(&self.config)
                    .and_then(|connection| Ok((start(&connection)?, connection)))?,
            };
        let result = operation(&connection, start_result)?;
        let mut state = self.state.lock();
        if !state.is_closed {
            state.idle.push(connection);
        }
        Ok(result)
    }

    fn acquire_permit(&self) -> StoreResult<(PoolPermit<'_>, Option<Connection>)> {
        let mut state = self.state.lock();
        state.leak_inherited_connections();
        let is_full = |state: &mut PoolState| state.in_use_count >= self.config.pool_size;
        if self.permit_released.wait_while_for(&mut state, is_full, QUERY_TIMEOUT).timed_out() {
            return Err(self.config.create_error(&format_args!(
                "all {} pooled connections were in use for {QUERY_TIMEOUT:?}",
                self.config.pool_size
            )));
        }
        if state.is_closed {
            return Err(self.config.create_error(&"the store is closed"));
        }
        state.in_use_count += 1;
        Ok((PoolPermit(self), state.idle.pop()))
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        state.leak_inherited_connections();
        state.is_closed = true;
        state.idle.clear();
    }
}

impl PoolState {
    /// A forked child must neither use nor close an inherited connection.
    fn leak_inherited_connections(&mut self) {
        if std::mem::replace(&mut self.process_id, std::process::id()) != self.process_id {
            self.idle.drain(..).for_each(std::mem::forget);
        }
    }
}
