//! Creates the tables, and checks and upgrades their format version.

use chap_core::storage::StoreResult;

use super::connection::Connection;
use super::locks::{BEGIN_WRITE, LOCK_WORKSPACE, compute_lock_id};
use crate::common::format::{FORMAT_VERSION, check_format_version};
use crate::common::options::IfMissing;

const UPGRADE_SCRIPT: &str = include_str!("format_2.sql");

/// Creates or validates the schema. An advisory lock serialises nodes that start together.
pub(super) fn initialise_schema(connection: &Connection, if_missing: IfMissing) -> StoreResult<()> {
    let exists_sql =
        "SELECT FROM pg_tables WHERE tablename = 'chap_format' AND schemaname = current_schema()";
    if connection
        .pipeline(&[BEGIN_WRITE, (LOCK_WORKSPACE, &[&compute_lock_id("")]), (exists_sql, &[])])?
        .last()
        .is_none_or(Vec::is_empty)
    {
        if if_missing == IfMissing::Fail {
            return Err(connection
                .config
                .create_error(&"the database has no store: table chap_format does not exist"));
        }
        connection.execute_script(&format!(
            "{} INSERT INTO chap_format VALUES (1); {UPGRADE_SCRIPT}",
            include_str!("schema.sql")
        ))?;
    }
    connection.has_current_format.set(read_format_version(connection)? == FORMAT_VERSION);
    connection.execute_script("COMMIT")
}

/// Makes a format 1 store format 2. Call it before the transaction's first write: two upgrades
/// that each held a write lock on `chap_workspaces` would deadlock.
pub(super) fn upgrade_format(connection: &Connection) -> StoreResult<()> {
    if read_format_version(connection)? < FORMAT_VERSION {
        connection.execute_script("LOCK TABLE chap_format IN SHARE ROW EXCLUSIVE MODE")?;
        // Another node may have upgraded the store while this one waited for the lock.
        if read_format_version(connection)? < FORMAT_VERSION {
            connection.execute_script(UPGRADE_SCRIPT)?;
        }
    }
    connection.has_current_format.set(true);
    Ok(())
}

/// Fails if the version is newer than this build's.
fn read_format_version(connection: &Connection) -> StoreResult<u32> {
    let version_rows = connection.query(("SELECT max(version) FROM chap_format", &[]))?;
    let version: i32 = connection
        .decode_rows(|| Ok(version_rows.first().ok_or("chap_format is empty")?.try_get(0)?))?;
    check_format_version(version as u32).map_err(|cause| connection.config.create_error(&cause))?;
    Ok(version as u32)
}
