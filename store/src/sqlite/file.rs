//! Identifies, creates and initialises a store's file.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use chap_core::storage::{StoreError, StoreResult};

use super::database::Database;
use super::error::create_file_error;
use super::locks::retry_with_backoff;
use super::tables::list_workspace_names;
use crate::common::format::check_format_version;
use crate::common::options::IfMissing;

/// "CHAP" in ASCII.
pub(super) const APPLICATION_ID: u32 = 0x4348_4150;
/// "CHBK".
pub(super) const BACKUP_ID: u32 = 0x4348_424b;
const MAGIC: &[u8] = b"SQLite format 3\0";
const HEADER_BYTES: u64 = 100;
const VERSION_OFFSET: usize = 60;
const APPLICATION_ID_OFFSET: usize = 68;
/// A file up to this size gets a `quick_check` when opened. In a larger one, corruption is detected
/// when it is read.
const MAX_QUICK_CHECK_BYTES: u64 = 1 << 20;

fn read_u32(header: &[u8], offset: usize) -> Option<u32> {
    header.get(offset..)?.first_chunk().copied().map(u32::from_be_bytes)
}

/// `None` if the header is not SQLite's.
pub(super) fn read_application_id(header: &[u8]) -> Option<u32> {
    read_u32(header, APPLICATION_ID_OFFSET).filter(|_| header.starts_with(MAGIC))
}

/// Creates the file if allowed, and validates its header before SQLite can modify it. Returns the
/// canonical path.
pub(super) fn prepare_file(path: &Path, if_missing: IfMissing) -> StoreResult<PathBuf> {
    let mut options = OpenOptions::new();
    options.read(true).write(true).create(if_missing == IfMissing::Create);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut header = Vec::new();
    let read_result =
        options.open(path).and_then(|file| file.take(HEADER_BYTES).read_to_end(&mut header));
    let path = read_result.and_then(|_| path.canonicalize()).map_err(|error| {
        match (error.kind(), if_missing) {
            (ErrorKind::NotFound, IfMissing::Fail) => {
                create_file_error(path, &"there is no such store")
            }
            _ => create_file_error(path, &error),
        }
    })?;
    let display_path = path.display();
    match (read_application_id(&header), read_u32(&header, VERSION_OFFSET)) {
        _ if header.is_empty() && if_missing == IfMissing::Create => Ok(path),
        (Some(APPLICATION_ID), Some(version)) => check_file_version(&path, version).map(|()| path),
        (Some(BACKUP_ID), _) => Err(StoreError(format!(
            "{display_path} is a backup. To use it, run: chap restore {display_path} --db NEW.db. \
             If chp-core wrote it, move it away or name another file."
        ))),
        (Some(_), _) => Err(StoreError(format!(
            "{display_path} is a SQLite file, but not a store of this coordinator. \
             If the reference coordinator wrote it, run: chap import {display_path} --db NEW.db. \
             If chp-core wrote it, move it away or name another file."
        ))),
        _ => Err(StoreError(format!(
            "{display_path} is not a CHAP store, or is corrupt: it has no SQLite header"
        ))),
    }
}

/// Makes a format 1 store format 2. Requires a write transaction.
pub(super) fn upgrade_format(database: &Database) -> StoreResult<()> {
    database.execute_script(include_str!("format_2.sql"))
}

pub(super) fn check_file_version(path: &Path, version: u32) -> StoreResult<()> {
    check_format_version(version).map_err(|cause| create_file_error(path, &cause))
}

/// Creates the schema in an empty file, validates an existing one, and enables WAL mode.
pub(super) fn initialise_database(database: &Database) -> StoreResult<()> {
    if database.query_pragma::<u32>("user_version")? == 0 {
        // WAL mode is not enabled yet, so the first commit writes the application id to the file's
        // header.
        database.execute("BEGIN EXCLUSIVE")?;
        if database.query_pragma::<u32>("user_version")? == 0 {
            let header_pragmas = format!("PRAGMA application_id = {APPLICATION_ID};");
            database.execute_script(&[include_str!("schema.sql"), &header_pragmas].concat())?;
            upgrade_format(database)?;
        }
        database.execute("COMMIT")?;
    }
    check_file_version(database.path(), database.query_pragma("user_version")?)?;
    let size =
        database.query_pragma::<u64>("page_count")? * database.query_pragma::<u64>("page_size")?;
    if size <= MAX_QUICK_CHECK_BYTES {
        let check_result: String = database.query_pragma("quick_check(1)")?;
        if check_result != "ok" {
            return Err(create_file_error(
                database.path(),
                &format_args!("corrupt store: {}", check_result.replace('\n', " ")),
            ));
        }
    }
    // SQLite ignores the busy timeout when it changes the journal mode.
    let journal_mode = retry_with_backoff(|| {
        database.try_query_pragma::<String>("journal_mode = WAL").transpose()
    });
    match journal_mode.transpose()? {
        Some(mode) if mode == "wal" => list_workspace_names(database).map(drop),
        _ => Err(create_file_error(database.path(), &"cannot set journal_mode to WAL")),
    }
}
