//! File locks that remain effective when this process has another copy of SQLite.
//!
//! SQLite uses POSIX locks, which belong to the process. A second copy, such as Python's `sqlite3`,
//! does not conflict with ours and releases them all when it closes the file. It would then delete
//! the WAL as the last connection. Open file description (OFD) locks have neither problem.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// The maximum time that a writer waits for a lock.
pub(super) const LOCK_TIMEOUT: Duration = Duration::from_secs(30);

/// Retries `attempt` with exponential backoff until it returns `Some` or `LOCK_TIMEOUT` elapses.
pub(super) fn retry_with_backoff<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let (start, mut delay) = (Instant::now(), Duration::from_micros(50));
    loop {
        match attempt() {
            None if start.elapsed() < LOCK_TIMEOUT => std::thread::sleep(delay),
            result => return result,
        }
        delay = (delay * 2).min(Duration::from_millis(1));
    }
}

pub(super) fn append_path_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// Shared OFD locks that mark the database and its `-shm` file as in use.
pub(super) struct SharedFileLock {
    path: PathBuf,
    process_id: u32,
    files: Vec<File>,
}

/// Closing any descriptor of a file releases the process's POSIX locks on it. So stores on one path
/// share a `SharedFileLock`, and hold this mutex while they open or close.
pub(super) static SHARED_LOCKS: Mutex<SharedLockRegistry> =
    Mutex::new(SharedLockRegistry(Vec::new()));

pub(super) struct SharedLockRegistry(Vec<Weak<SharedFileLock>>);

impl SharedLockRegistry {
    pub fn get_or_acquire(&mut self, path: &Path) -> io::Result<Arc<SharedFileLock>> {
        self.0.retain(|lock| lock.strong_count() > 0);
        let process_id = std::process::id();
        let is_current = |lock: &Arc<SharedFileLock>| {
            lock.path == path && lock.process_id == process_id && lock.files.iter().all(is_linked)
        };
        if let Some(shared) = self.0.iter().filter_map(Weak::upgrade).find(is_current) {
            return Ok(shared);
        }
        let lock = Arc::new(SharedFileLock {
            path: path.into(),
            process_id,
            files: acquire_shared_locks(path)?,
        });
        self.0.push(Arc::downgrade(&lock));
        Ok(lock)
    }
}

impl SharedFileLock {
    /// Lets the last connection lock the database exclusively to checkpoint the WAL. The
    /// descriptors stay open until that connection has closed.
    pub fn release_shared_lock(self: &Arc<Self>) {
        #[cfg(target_os = "linux")]
        if Arc::strong_count(self) == 1 {
            for (file, range) in self.files.iter().zip([DATABASE_LOCK_RANGE, SHM_LOCK_RANGE]) {
                let _ = set_lock(file, nix::libc::F_UNLCK, range);
            }
        }
    }
}

/// The byte ranges that SQLite locks: `SHARED` in the database, and `DMS` in the `-shm` file.
#[cfg(target_os = "linux")]
const DATABASE_LOCK_RANGE: (nix::libc::off_t, nix::libc::off_t) = (0x4000_0002, 510);
#[cfg(target_os = "linux")]
const SHM_LOCK_RANGE: (nix::libc::off_t, nix::libc::off_t) = (128, 1);

#[cfg(target_os = "linux")]
fn set_lock(
    file: &File,
    lock_type: i32,
    (l_start, l_len): (nix::libc::off_t, nix::libc::off_t),
) -> io::Result<()> {
    use nix::libc;
    let range = libc::flock {
        l_type: lock_type as _,
        l_whence: libc::SEEK_SET as _,
        l_start,
        l_len,
        l_pid: 0,
    };
    Ok(nix::fcntl::fcntl(file, nix::fcntl::FcntlArg::F_OFD_SETLKW(&range)).map(drop)?)
}

#[cfg(target_os = "linux")]
fn acquire_shared_locks(path: &Path) -> io::Result<Vec<File>> {
    let lock = |(suffix, range)| {
        let file = File::open(append_path_suffix(path, suffix))?;
        set_lock(&file, nix::libc::F_RDLCK, range).map(|()| file)
    };
    [("", DATABASE_LOCK_RANGE), ("-shm", SHM_LOCK_RANGE)].into_iter().map(lock).collect()
}

/// Windows locks belong to a handle already. Other systems have no OFD locks.
#[cfg(not(target_os = "linux"))]
fn acquire_shared_locks(_: &Path) -> io::Result<Vec<File>> {
    Ok(Vec::new())
}

#[cfg(unix)]
fn is_linked(file: &File) -> bool {
    file.metadata().is_ok_and(|metadata| std::os::unix::fs::MetadataExt::nlink(&metadata) > 0)
}

#[cfg(not(unix))]
fn is_linked(_: &File) -> bool {
    true
}

/// Excludes other processes' writers, even if SQLite's own write lock is released mid-commit.
///
/// It locks the WAL file, which SQLite never locks. The descriptor is opened for each transaction,
/// so that a forked child cannot keep the lock.
pub(super) struct WriterLock(Option<File>);

impl WriterLock {
    pub fn acquire(path: &Path) -> io::Result<Self> {
        if !cfg!(unix) {
            return Ok(Self(None));
        }
        let wal_file = File::open(append_path_suffix(path, "-wal"))?;
        let lock_result = retry_with_backoff(|| match wal_file.try_lock() {
            Err(TryLockError::WouldBlock) => None,
            other => Some(other),
        });
        lock_result.ok_or_else(|| {
            io::Error::other(format!(
                "timed out after {LOCK_TIMEOUT:?} waiting for another process's write lock"
            ))
        })??;
        Ok(Self(Some(wal_file)))
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        // Closing does not unlock if a forked child has a copy of the descriptor.
        let _ = self.0.as_ref().map(File::unlock);
    }
}
