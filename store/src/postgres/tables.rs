//! The SQL that reads one workspace's tables.

use std::borrow::Cow;
use std::ops::{ControlFlow, Range};
use std::str::from_utf8;

use chap_core::model::{IndexKey, Kind};
use chap_core::storage::{EntryVisitor, Head, IndexEntry, Row, ScanRange, StoreResult};
use chap_core::{Digest, Entry, ErrorCode, Json, Text, Timestamp};

use super::connection::Connection;
use crate::common::cache::EncodedObject;
use crate::common::codec;
use crate::common::overlay::Tables;

/// The longest id or key that is indexed without truncation.
pub(super) const MAX_INDEXED_BYTES: usize = 600;

#[derive(Clone, Copy)]
pub(super) struct PostgresTables<'a> {
    pub connection: &'a Connection,
    /// Zero until the workspace has a row.
    pub number: i64,
}

pub(super) fn to_indexed_bytes(text: &str) -> Cow<'_, [u8]> {
    match text.as_bytes().split_at_checked(MAX_INDEXED_BYTES) {
        Some((start, rest)) if !rest.is_empty() => {
            [start, &Digest::from_data(text).0].concat().into()
        }
        _ => text.as_bytes().into(),
    }
}

/// Decodes a row of `chap_workspaces` into its name, number and head.
pub(super) fn decode_workspace(
    connection: &Connection,
    row: &tokio_postgres::Row,
) -> StoreResult<(Text, i64, Head)> {
    connection.decode_rows(|| {
        let count = |name| row.try_get::<_, i64>(name).map(|count| count as u64);
        let head = Head {
            revision: count("revision")?,
            length: count("length")?,
            link: Digest(row.try_get::<_, &[u8]>("link")?.try_into()?),
            task_count: count("tasks")?,
            override_count: count("overrides")?,
            next_due: row.try_get::<_, Option<i64>>("next_due")?.map(Timestamp),
        };
        Ok((from_utf8(row.try_get("name")?)?.into(), row.try_get("number")?, head))
    })
}

pub(super) fn decode_workspaces(
    connection: &Connection,
    rows: &[tokio_postgres::Row],
) -> StoreResult<Vec<(Text, i64, Head)>> {
    rows.iter().map(|row| decode_workspace(connection, row)).collect()
}

impl Tables for PostgresTables<'_> {
    fn read_object_body(&self, kind: Kind, id: &str) -> StoreResult<Option<EncodedObject>> {
        let sql = "SELECT body FROM chap_objects WHERE workspace = $1 AND kind = $2 AND id = $3";
        let rows =
            self.connection.query((sql, &[&self.number, &(kind as i16), &to_indexed_bytes(id)]))?;
        self.connection.decode_rows(|| {
            Ok(rows
                .first()
                .map(|row| row.try_get::<_, &[u8]>(0))
                .transpose()?
                .map(EncodedObject::from))
        })
    }

    fn scan_index(
        &self,
        index_key: &IndexKey,
        scan_range: &ScanRange,
    ) -> StoreResult<Vec<IndexEntry>> {
        macro_rules! ordered_by {
            ($order:literal) => {
                concat!(
                    "SELECT position, coalesce(whole_id, id) FROM chap_lists WHERE workspace = $1 AND family = $2 AND key = $3 ",
                    "AND position >= $4 AND position < $5 ORDER BY ", $order, " LIMIT $6"
                )
            };
        }
        let sql = if scan_range.backwards {
            ordered_by!("position DESC, id DESC")
        } else {
            ordered_by!("position, id")
        };
        let (Range { start, end }, limit) =
            (&scan_range.positions, i64::try_from(scan_range.limit).ok());
        let rows = self.connection.query((
            sql,
            &[
                &self.number,
                &(index_key.index as i16),
                &to_indexed_bytes(&index_key.key),
                start,
                end,
                &limit,
            ],
        ))?;
        self.connection.decode_rows(|| {
            rows.iter()
                .map(|row| {
                    Ok(IndexEntry {
                        position: row.try_get(0)?,
                        id: from_utf8(row.try_get(1)?)?.into(),
                    })
                })
                .collect()
        })
    }

    fn scan_entries(
        &self,
        mut seqs: Range<u64>,
        visit: EntryVisitor<'_>,
    ) -> StoreResult<ControlFlow<()>> {
        // A page is bounded in bytes too, since one entry may be many megabytes.
        let sql = "SELECT seq, arrived, refused, prev_hash, assigned, call FROM (
              SELECT *, sum(octet_length(call)) OVER (ORDER BY seq) - octet_length(call) AS before
              FROM chap_entries WHERE workspace = $1 AND seq >= $2 AND seq < $3 ORDER BY seq LIMIT 1024
            ) page WHERE before < 4194304 ORDER BY seq";
        while !seqs.is_empty() {
            let rows = self
                .connection
                .query((sql, &[&self.number, &(seqs.start as i64), &(seqs.end as i64)]))?;
            seqs.start = seqs.end;
            for row in &rows {
                let entry = self.connection.decode_rows(|| {
                    Ok(Entry {
                        seq: row.try_get::<_, i64>(0)? as u64,
                        arrived: Timestamp(row.try_get(1)?),
                        refused: row.try_get::<_, Option<i32>>(2)?.map(ErrorCode),
                        prev_hash: row
                            .try_get::<_, Option<&[u8]>>(3)?
                            .map(TryInto::try_into)
                            .transpose()?
                            .map(Digest),
                        assigned: row
                            .try_get::<_, Option<&[u8]>>(4)?
                            .map(from_utf8)
                            .transpose()?
                            .map(Json::from_canonical),
                        call: Json::from_canonical(from_utf8(row.try_get(5)?)?),
                    })
                })?;
                seqs.start = entry.seq + 1;
                if visit(entry).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn scan_rows(&self, visit: &mut dyn FnMut(Row) -> StoreResult<()>) -> StoreResult<()> {
        self.connection.execute_script(&format!(
            "DECLARE chap_rows CURSOR FOR
             SELECT kind, NULL::bytea, NULL::int8, coalesce(whole_id, id), NULL::bytea, id FROM chap_objects WHERE workspace = {0} UNION ALL
             SELECT family, coalesce(whole_key, key), position, coalesce(whole_id, id), key, id FROM chap_lists WHERE workspace = {0}",
            self.number
        ))?;
        loop {
            let rows = self.connection.query(("FETCH 4096 FROM chap_rows", &[]))?;
            if rows.is_empty() {
                return self.connection.execute_script("CLOSE chap_rows");
            }
            for row in &rows {
                let (type_code, key_and_position, id) = self.connection.decode_rows(|| {
                    let key = row.try_get::<_, Option<&[u8]>>(1)?.map(from_utf8).transpose()?;
                    let id = from_utf8(row.try_get(3)?)?;
                    let indexed_keys: [Option<&[u8]>; 2] = [row.try_get(4)?, row.try_get(5)?];
                    if indexed_keys
                        != [key.map(to_indexed_bytes).as_deref(), Some(&to_indexed_bytes(id))]
                    {
                        return Err(format!(
                            "the indexed key of row id={id} does not match its full key"
                        )
                        .into());
                    }
                    Ok((row.try_get::<_, i16>(0)?.try_into()?, key.zip(row.try_get(2)?), id))
                })?;
                visit(codec::decode_row(type_code, key_and_position, id)?)?;
            }
        }
    }
}
