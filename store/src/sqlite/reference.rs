//! Reads a file that the reference coordinator wrote.

use std::fs;
use std::path::Path;

use chap_core::storage::StoreResult;
use rusqlite::Connection;

use super::error::create_file_error;
use super::locks::append_path_suffix;

/// The older schema has one JSON row for each workspace. The newer has a table for each part.
const SELECT_LEGACY_WORKSPACES: &str = "SELECT data FROM chap_workspaces ORDER BY id";

/// Returns each workspace as JSON text: its fields, its collections by name, and its log under
/// `audit`.
///
/// SQLite creates files next to a database in WAL mode, so this reads a copy in `temp_directory`.
pub fn read_reference_file(path: &Path, temp_directory: &Path) -> StoreResult<Vec<String>> {
    let copy = temp_directory.join("source.db");
    for suffix in ["", "-wal"] {
        let [source, destination] = [path, &copy].map(|path| append_path_suffix(path, suffix));
        if suffix.is_empty() || source.exists() {
            fs::File::open(&source)
                .and_then(|mut source| {
                    std::io::copy(&mut source, &mut fs::File::create(destination)?)
                })
                .map_err(|error| create_file_error(&source, &error))?;
        }
    }
    read_workspaces(&copy).map_err(|error| {
        create_file_error(path, &format_args!("not a file of the reference coordinator: {error}"))
    })
}

fn read_workspaces(path: &Path) -> rusqlite::Result<Vec<String>> {
    let connection = Connection::open(path)?;
    let query_strings = |sql: &str, params: &[&str]| -> rusqlite::Result<Vec<String>> {
        connection
            .prepare(sql)?
            .query_map(rusqlite::params_from_iter(params), |row| row.get(0))?
            .collect()
    };
    if !connection.table_exists(None, "chap_meta")? {
        return query_strings(SELECT_LEGACY_WORKSPACES, &[]);
    }
    let assemble_workspace = |name: String| {
        let fields_sql = "SELECT json_quote(key) || ':' || (data -> fullkey) FROM chap_meta, json_each(data) WHERE workspace = ?";
        let collections_sql =
            "SELECT json_quote(collection) || ':[' || group_concat(data ORDER BY rowid) || ']'
                           FROM chap_objects WHERE workspace = ? GROUP BY collection";
        let log = query_strings(
            "SELECT data FROM chap_entries WHERE workspace = ? ORDER BY seq",
            &[&name],
        )?;
        let members = [
            query_strings(fields_sql, &[&name])?,
            query_strings(collections_sql, &[&name])?,
            vec![format!(r#""audit":[{}]"#, log.join(","))],
        ];
        Ok(format!("{{{}}}", members.concat().join(",")))
    };
    query_strings("SELECT workspace FROM chap_meta ORDER BY workspace", &[])?
        .into_iter()
        .map(assemble_workspace)
        .collect()
}
