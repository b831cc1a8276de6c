//! A backup is a store's file with another application id, so that it cannot be opened by mistake.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use chap_core::storage::StoreResult;

use super::database::Database;
use super::error::create_file_error;
use super::file::{APPLICATION_ID, BACKUP_ID, read_application_id};
use super::store::SqliteStore;
use crate::common::fork::ForkGuard;
use crate::common::options::IfMissing;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Store,
    Backup,
}

/// Returns `None` if the file is neither a store nor a backup.
pub fn detect_file_kind(path: &Path) -> StoreResult<Option<FileKind>> {
    let mut header = Vec::new();
    File::open(path)
        .and_then(|file| file.take(100).read_to_end(&mut header))
        .map_err(|error| create_file_error(path, &error))?;
    Ok(match read_application_id(&header) {
        Some(APPLICATION_ID) => Some(FileKind::Store),
        Some(BACKUP_ID) => Some(FileKind::Backup),
        _ => None,
    })
}

fn set_application_id(path: &Path, id: u32) -> StoreResult<()> {
    Database::connect(path)?.execute_script(&format!("PRAGMA application_id = {id}"))
}

impl SqliteStore {
    /// Writes a consistent snapshot to the empty file `destination`, without blocking writers.
    pub fn write_backup(&self, destination: &Path) -> StoreResult<()> {
        let _guards = (ForkGuard::acquire(), self.get_connections()?);
        let name = destination
            .to_str()
            .ok_or_else(|| create_file_error(destination, &"the path is not UTF-8"))?;
        Database::connect(&self.path)?.execute_with_params("VACUUM INTO ?", [name])?;
        set_application_id(destination, BACKUP_ID)
    }

    /// Converts a copy of a backup into a store, in place, and opens it.
    pub fn open_backup_copy(path: &Path) -> StoreResult<Self> {
        set_application_id(path, APPLICATION_ID)?;
        Self::open(path, IfMissing::Fail)
    }
}
