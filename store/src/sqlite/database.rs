//! One SQLite connection, with its errors converted to `StoreError`.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use chap_core::storage::{StoreError, StoreResult};
use rusqlite::types::{FromSql, FromSqlError, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Row, Statement};

use super::error::create_file_error;
use super::locks::LOCK_TIMEOUT;

pub(super) struct Database {
    connection: Connection,
    path: PathBuf,
}

impl Database {
    pub fn connect(path: &Path) -> StoreResult<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(path, flags)
            .map_err(|error| create_file_error(path, &error))?;
        connection.set_prepared_statement_cache_capacity(32);
        let database = Self { connection, path: path.into() };
        database.convert_result(database.connection.busy_timeout(LOCK_TIMEOUT))?;
        // `fullfsync` matters on macOS, whose plain fsync stops at the drive's cache.
        database.execute_script(
            "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA trusted_schema = OFF;
             PRAGMA cache_size = -8000; PRAGMA journal_size_limit = 67108864;",
        )?;
        Ok(database)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn execute(&self, sql: &str) -> StoreResult<()> {
        self.execute_with_params(sql, [])
    }

    pub fn execute_script(&self, sql: &str) -> StoreResult<()> {
        self.convert_result(self.connection.execute_batch(sql))
    }

    pub fn query_pragma<T: FromSql>(&self, pragma: &str) -> StoreResult<T> {
        self.try_query_pragma(pragma)?.ok_or_else(|| {
            create_file_error(
                &self.path,
                &format_args!("PRAGMA {pragma} timed out: another process has locked the store"),
            )
        })
    }

    /// Returns `None` on `SQLITE_BUSY`.
    pub fn try_query_pragma<T: FromSql>(&self, pragma: &str) -> StoreResult<Option<T>> {
        match self.connection.query_row(&format!("PRAGMA {pragma}"), [], |row| row.get(0)) {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => Ok(None),
            result => self.convert_result(result).map(Some),
        }
    }

    pub fn last_row_id(&self) -> i64 {
        self.connection.last_insert_rowid()
    }

    pub fn execute_with_params(&self, sql: &str, params: impl Params) -> StoreResult<()> {
        self.convert_result(
            self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(params)),
        )
        .map(drop)
    }

    /// Prepares `sql` once, and calls `run` with the statement for each item.
    pub fn execute_for_each<T>(
        &self,
        sql: &str,
        items: impl IntoIterator<Item = T>,
        mut run: impl FnMut(&mut Statement, T) -> rusqlite::Result<usize>,
    ) -> StoreResult<()> {
        self.convert_result(self.connection.prepare_cached(sql).and_then(|mut statement| {
            items.into_iter().try_for_each(|item| run(&mut statement, item).map(drop))
        }))
    }

    pub fn query_optional<T>(
        &self,
        sql: &str,
        params: impl Params,
        map_row: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> StoreResult<Option<T>> {
        self.convert_result(
            self.connection
                .prepare_cached(sql)
                .and_then(|mut statement| statement.query_row(params, map_row).optional()),
        )
    }

    pub fn query_all<T>(
        &self,
        sql: &str,
        params: impl Params,
        map_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> StoreResult<Vec<T>> {
        self.convert_result(
            self.connection
                .prepare_cached(sql)
                .and_then(|mut statement| statement.query_map(params, map_row)?.collect()),
        )
    }

    /// Calls `visit` for each row, until it returns `Break`.
    pub fn for_each_row(
        &self,
        sql: &str,
        params: impl Params,
        mut visit: impl FnMut(&Row) -> rusqlite::Result<ControlFlow<()>>,
    ) -> StoreResult<ControlFlow<()>> {
        self.convert_result(self.connection.prepare_cached(sql).and_then(|mut statement| {
            let mut rows = statement.query(params)?;
            while let Some(row) = rows.next()? {
                if visit(row)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        }))
    }

    fn convert_result<T>(&self, result: rusqlite::Result<T>) -> StoreResult<T> {
        result.map_err(|error| self.convert_error(&error))
    }

    fn convert_error(&self, error: &rusqlite::Error) -> StoreError {
        match error.sqlite_error_code() {
            None | Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                create_file_error(&self.path, &format_args!("corrupt store: {error}"))
            }
            Some(_) => create_file_error(&self.path, error),
        }
    }
}

pub(super) fn get_text_column<'a>(row: &'a Row, column: usize) -> rusqlite::Result<&'a str> {
    // A blob with the same bytes would match no text key, so it is an error.
    let ValueRef::Text(bytes) = row.get_ref(column)? else {
        return Err(FromSqlError::InvalidType.into());
    };
    Ok(simdutf8::basic::from_utf8(bytes).map_err(FromSqlError::other)?)
}
