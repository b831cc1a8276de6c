//! The SQL that reads and writes one workspace's tables.

use std::ops::{ControlFlow, Range};

use chap_core::model::{IndexKey, Kind};
use chap_core::storage::{EntryVisitor, Head, IndexEntry, Row, ScanRange, StoreResult};
use chap_core::{Digest, Entry, ErrorCode, Json, Text, Timestamp};
use rusqlite::params;

use super::database::{Database, get_text_column};
use crate::common::cache::EncodedObject;
use crate::common::codec;
use crate::common::overlay::Tables;
use crate::common::pending::PendingWrites;

/// The low bits of an entry's row id that hold its `seq`.
const SEQ_BITS: u32 = 40;

#[derive(Clone, Copy)]
pub(super) struct SqliteTables<'a> {
    pub database: &'a Database,
    /// Zero until the workspace has a row.
    pub number: i64,
}

pub(super) fn list_workspace_names(database: &Database) -> StoreResult<Vec<Text>> {
    database.query_all("SELECT name FROM workspaces", [], |row| Ok(get_text_column(row, 0)?.into()))
}

/// Returns a workspace's number and head, or zeros if it has no row.
pub(super) fn find_workspace(database: &Database, name: &str) -> StoreResult<(i64, Head)> {
    let sql = "SELECT number, revision, length, link, tasks, overrides, next_due FROM workspaces WHERE name = ?";
    let workspace = database.query_optional(sql, [name], |row| {
        let head = Head {
            revision: row.get(1)?,
            length: row.get(2)?,
            link: Digest(row.get(3)?),
            task_count: row.get(4)?,
            override_count: row.get(5)?,
            next_due: row.get::<_, Option<i64>>(6)?.map(Timestamp),
        };
        Ok((row.get(0)?, head))
    });
    workspace.map(Option::unwrap_or_default)
}

impl SqliteTables<'_> {
    fn compute_row_id(&self, seq: u64) -> i64 {
        self.number << SEQ_BITS | seq as i64
    }

    /// Writes the net effect of `pending`, and returns the workspace's number.
    pub fn write_pending(mut self, name: &str, pending: &PendingWrites) -> StoreResult<i64> {
        let (database, Head { revision, length, link, task_count, override_count, next_due }) =
            (self.database, pending.head);
        let sql = match self.number {
            0 => {
                "INSERT INTO workspaces (revision, length, link, tasks, overrides, next_due, name) VALUES (?, ?, ?, ?, ?, ?, ?)"
            }
            _ => {
                "UPDATE workspaces SET revision = ?, length = ?, link = ?, tasks = ?, overrides = ?, next_due = ? WHERE name = ?"
            }
        };
        database.execute_with_params(
            sql,
            params![
                revision,
                length,
                link.0,
                task_count,
                override_count,
                next_due.map(|due| due.0),
                name
            ],
        )?;
        if self.number == 0 {
            self.number = database.last_row_id();
        }
        let number = self.number;
        database.execute_for_each(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?)",
            &pending.entries,
            |insert, entry| {
                let Entry { seq, arrived, call, refused, prev_hash, assigned } = entry;
                let (refused, prev_hash) =
                    (refused.map(|code| code.0), prev_hash.map(|link| link.0));
                insert.execute(params![
                    self.compute_row_id(*seq),
                    arrived.0,
                    refused,
                    prev_hash,
                    assigned.as_ref().map(Json::as_str),
                    call.as_str()
                ])
            },
        )?;
        for ((kind, id), body) in &pending.objects {
            match body {
                Some(body) => database.execute_with_params(
                    "INSERT INTO objects VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET body = excluded.body",
                    params![number, *kind as u8, id.as_str(), &body[..]],
                ),
                None => database.execute_with_params("DELETE FROM objects WHERE workspace = ? AND kind = ? AND id = ?", params![number, *kind as u8, id.as_str()]),
            }?;
        }
        let delete_sql = "DELETE FROM lists WHERE workspace = ? AND family = ? AND key = ? AND position = ? AND id = ?";
        for (sql, is_added) in
            [(delete_sql, false), ("INSERT OR IGNORE INTO lists VALUES (?, ?, ?, ?, ?)", true)]
        {
            database.execute_for_each(
                sql,
                pending.iter_index_entries(is_added),
                |statement, (index_key, item)| {
                    statement.execute(params![
                        number,
                        index_key.index as u8,
                        index_key.key.as_str(),
                        item.position,
                        item.id.as_str()
                    ])
                },
            )?;
        }
        Ok(number)
    }
}

impl Tables for SqliteTables<'_> {
    fn read_object_body(&self, kind: Kind, id: &str) -> StoreResult<Option<EncodedObject>> {
        let sql = "SELECT body FROM objects WHERE workspace = ? AND kind = ? AND id = ?";
        self.database.query_optional(sql, params![self.number, kind as u8, id], |row| {
            Ok(row.get_ref(0)?.as_blob()?.into())
        })
    }

    fn scan_index(
        &self,
        index_key: &IndexKey,
        scan_range: &ScanRange,
    ) -> StoreResult<Vec<IndexEntry>> {
        // A bare `LIMIT ?` would make SQLite plan the statement again for every value.
        macro_rules! ordered_by {
            ($order:literal) => {
                concat!(
                    "SELECT position, id FROM lists WHERE workspace = ? AND family = ? AND key = ? ",
                    "AND position >= ? AND position < ? ORDER BY ", $order, " LIMIT ? + 0"
                )
            };
        }
        let sql = if scan_range.backwards {
            ordered_by!("position DESC, id DESC")
        } else {
            ordered_by!("position, id")
        };
        let (Range { start, end }, limit) =
            (&scan_range.positions, i64::try_from(scan_range.limit).unwrap_or(i64::MAX));
        let params =
            params![self.number, index_key.index as u8, index_key.key.as_str(), start, end, limit];
        self.database.query_all(sql, params, |row| {
            Ok(IndexEntry { position: row.get(0)?, id: get_text_column(row, 1)?.into() })
        })
    }

    fn scan_entries(
        &self,
        seqs: Range<u64>,
        visit: EntryVisitor<'_>,
    ) -> StoreResult<ControlFlow<()>> {
        let sql = "SELECT place, arrived, refused, prev_hash, assigned, call FROM entries WHERE place >= ? AND place < ? ORDER BY place";
        self.database.for_each_row(
            sql,
            [self.compute_row_id(seqs.start), self.compute_row_id(seqs.end)],
            |row| {
                Ok(visit(Entry {
                    seq: row.get::<_, u64>(0)? & ((1 << SEQ_BITS) - 1),
                    arrived: Timestamp(row.get(1)?),
                    refused: row.get::<_, Option<i32>>(2)?.map(ErrorCode),
                    prev_hash: row.get::<_, Option<[u8; 32]>>(3)?.map(Digest),
                    assigned: row.get_ref(4)?.as_str_or_null()?.map(Json::from_canonical),
                    call: Json::from_canonical(get_text_column(row, 5)?),
                }))
            },
        )
    }

    fn scan_rows(&self, visit: &mut dyn FnMut(Row) -> StoreResult<()>) -> StoreResult<()> {
        let sql = "SELECT kind, NULL, NULL, id FROM objects WHERE workspace = ?1
                   UNION ALL SELECT family, key, position, id FROM lists WHERE workspace = ?1";
        let mut result = Ok(());
        let _ = self.database.for_each_row(sql, [self.number], |row| {
            let key_and_position = row.get_ref(1)?.as_str_or_null()?.zip(row.get(2)?);
            result = codec::decode_row(row.get(0)?, key_and_position, get_text_column(row, 3)?)
                .and_then(&mut *visit);
            Ok(if result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        result
    }
}
