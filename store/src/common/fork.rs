//! Blocks `fork` while a transaction is open. SQLite tracks its locks in memory too, so a child
//! that is forked during a transaction could never acquire them.

use std::cell::Cell;
use std::sync::{PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

static FORK_LOCK: RwLock<()> = RwLock::new(());

thread_local! {
    static HAS_GUARD: Cell<bool> = const { Cell::new(false) };
    static FORK_WRITE_GUARD: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
}

/// Held for the duration of each transaction. Only a thread's outermost guard takes the lock.
pub(crate) struct ForkGuard(Option<RwLockReadGuard<'static, ()>>);

impl ForkGuard {
    pub fn acquire() -> Self {
        Self(
            (!HAS_GUARD.replace(true))
                .then(|| FORK_LOCK.read().unwrap_or_else(PoisonError::into_inner)),
        )
    }
}

impl Drop for ForkGuard {
    fn drop(&mut self) {
        HAS_GUARD.set(self.0.is_none());
    }
}

/// Waits for open transactions to end, and blocks new ones until [`resume_after_fork`].
pub fn prepare_fork() {
    FORK_WRITE_GUARD.set(Some(FORK_LOCK.write().unwrap_or_else(PoisonError::into_inner)));
}

/// Must be called in both the parent and the child.
pub fn resume_after_fork() {
    FORK_WRITE_GUARD.take();
}
