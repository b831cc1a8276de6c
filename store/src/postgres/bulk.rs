//! The SQL that reads or writes many rows, of any number of workspaces, in one round trip.
//!
//! Each row is located by a subquery or by `ON CONFLICT`, so the planner never chooses a sequential
//! scan.

use chap_core::Text;
use chap_core::model::Kind;
use chap_core::storage::{Head, StoreResult};

use super::connection::{Connection, Query};
use super::tables::{MAX_INDEXED_BYTES, to_indexed_bytes};
use crate::common::cache::EncodedObject;
use crate::common::pending::PendingWrites;

const UPSERT_ROWS: &str = "WITH heads AS (
      INSERT INTO chap_workspaces OVERRIDING SYSTEM VALUE
      SELECT * FROM unnest($1::bytea[], $2::int8[], $3::int8[], $4::int8[], $5::bytea[], $6::int8[], $7::int8[], $8::int8[])
      ON CONFLICT (name) DO UPDATE SET (revision, length, link, tasks, overrides, next_due) =
        (excluded.revision, excluded.length, excluded.link, excluded.tasks, excluded.overrides, excluded.next_due)
    ), entries AS (
      INSERT INTO chap_entries SELECT * FROM unnest($9::int8[], $10::int8[], $11::int8[], $12::int4[], $13::bytea[], $14::bytea[], $15::bytea[])
    ), objects AS (
      INSERT INTO chap_objects SELECT * FROM unnest($16::int8[], $17::int2[], $18::bytea[], $19::bytea[], $20::bytea[])
      ON CONFLICT (workspace, kind, id) DO UPDATE SET body = excluded.body
    )
    INSERT INTO chap_lists SELECT * FROM unnest($21::int8[], $22::int2[], $23::bytea[], $24::int8[], $25::bytea[], $26::bytea[], $27::bytea[])";
const DELETE_OBJECT: &str =
    "DELETE FROM chap_objects WHERE workspace = $1 AND kind = $2 AND id = $3";
// A table's partitions each have their own ctids.
const DELETE_INDEX_ENTRIES: &str = "WITH found AS MATERIALIZED (
      SELECT workspace, (
        SELECT ctid FROM chap_lists
        WHERE (workspace, family, key, position, id) = (removed.workspace, removed.family, removed.key, removed.position, removed.id)
      ) AS row_ctid
      FROM unnest($1::int8[], $2::int2[], $3::bytea[], $4::int8[], $5::bytea[]) removed(workspace, family, key, position, id)
    )
    DELETE FROM chap_lists WHERE ctid = ANY(ARRAY(SELECT row_ctid FROM found))
      AND ((workspace, ctid) IN (SELECT * FROM found)) IS TRUE";
/// A body that is too large to prefetch is returned as an empty string.
const SELECT_SMALL_BODIES: &str = "SELECT (
      SELECT CASE WHEN octet_length(body) <= 16384 THEN body ELSE '' END FROM chap_objects
      WHERE (workspace, kind, id) = (requested.workspace, requested.kind, requested.id)
    ) FROM unnest($1::int8[], $2::int2[], $3::bytea[]) WITH ORDINALITY requested(workspace, kind, id, ordinal) ORDER BY ordinal";

/// A workspace's name, number and pending writes.
pub(super) type WorkspaceUpdate<'a> = (&'a str, i64, &'a PendingWrites);

fn get_overflow_value(text: &str) -> Option<&[u8]> {
    (text.len() > MAX_INDEXED_BYTES).then_some(text.as_bytes())
}

fn collect_column<'a, T, U>(rows: &'a [T], cell: impl Fn(&'a T) -> U) -> Vec<U> {
    rows.iter().map(cell).collect()
}

/// The rows that `select` returns from each update, each paired with its workspace's number.
fn collect_rows<'a, I: IntoIterator>(
    updates: &[WorkspaceUpdate<'a>],
    select: impl Fn(&'a PendingWrites) -> I,
) -> Vec<(i64, I::Item)> {
    let numbered = |&(_, number, pending): &WorkspaceUpdate<'a>| {
        select(pending).into_iter().map(move |row| (number, row))
    };
    updates.iter().flat_map(numbered).collect()
}

/// Writes the net effect of `updates`, and commits if `then_commit` is true.
pub(super) fn write_pending(
    connection: &Connection,
    updates: &[WorkspaceUpdate],
    then_commit: bool,
) -> StoreResult<()> {
    let collect_counts = |select: fn(&Head) -> u64| {
        collect_column(updates, |(.., pending)| select(&pending.head) as i64)
    };
    let entries = collect_rows(updates, |pending| &pending.entries);
    let (objects, removed): (Vec<_>, Vec<_>) = collect_rows(updates, |pending| &pending.objects)
        .into_iter()
        .partition(|(_, (_, body))| body.is_some());
    let [index_inserts, index_removals] = [true, false]
        .map(|added| collect_rows(updates, |pending| pending.iter_index_entries(added)));
    let upsert_rows: Query = (
        UPSERT_ROWS,
        &[
            &collect_column(updates, |(name, ..)| name.as_bytes()),
            &collect_column(updates, |(_, number, _)| number),
            &collect_counts(|head| head.revision),
            &collect_counts(|head| head.length),
            &collect_column(updates, |(.., pending)| &pending.head.link.0[..]),
            &collect_counts(|head| head.task_count),
            &collect_counts(|head| head.override_count),
            &collect_column(updates, |(.., pending)| pending.head.next_due.map(|due| due.0)),
            &collect_column(&entries, |(number, _)| number),
            &collect_column(&entries, |(_, entry)| entry.seq as i64),
            &collect_column(&entries, |(_, entry)| entry.arrived.0),
            &collect_column(&entries, |(_, entry)| entry.refused.map(|code| code.0)),
            &collect_column(&entries, |(_, entry)| {
                entry.prev_hash.as_ref().map(|link| &link.0[..])
            }),
            &collect_column(&entries, |(_, entry)| {
                entry.assigned.as_ref().map(|json| json.as_str().as_bytes())
            }),
            &collect_column(&entries, |(_, entry)| entry.call.as_str().as_bytes()),
            &collect_column(&objects, |(number, _)| number),
            &collect_column(&objects, |(_, ((kind, _), _))| *kind as i16),
            &collect_column(&objects, |(_, ((_, id), _))| to_indexed_bytes(id)),
            &collect_column(&objects, |(_, ((_, id), _))| get_overflow_value(id)),
            &collect_column(&objects, |(_, (_, body))| body.as_deref()),
            &collect_column(&index_inserts, |(number, _)| number),
            &collect_column(&index_inserts, |(_, (index_key, _))| index_key.index as i16),
            &collect_column(&index_inserts, |(_, (index_key, _))| to_indexed_bytes(&index_key.key)),
            &collect_column(&index_inserts, |(_, (_, item))| item.position),
            &collect_column(&index_inserts, |(_, (_, item))| to_indexed_bytes(&item.id)),
            &collect_column(&index_inserts, |(_, (index_key, _))| {
                get_overflow_value(&index_key.key)
            }),
            &collect_column(&index_inserts, |(_, (_, item))| get_overflow_value(&item.id)),
        ],
    );
    let delete_index_entries: Query = (
        DELETE_INDEX_ENTRIES,
        &[
            &collect_column(&index_removals, |(number, _)| number),
            &collect_column(&index_removals, |(_, (index_key, _))| index_key.index as i16),
            &collect_column(&index_removals, |(_, (index_key, _))| {
                to_indexed_bytes(&index_key.key)
            }),
            &collect_column(&index_removals, |(_, (_, item))| item.position),
            &collect_column(&index_removals, |(_, (_, item))| to_indexed_bytes(&item.id)),
        ],
    );
    let removed = collect_column(&removed, |(number, ((kind, id), _))| {
        (number, *kind as i16, to_indexed_bytes(id))
    });
    let removed = collect_column(&removed, |(number, kind, id)| [number as _, kind as _, id as _]);
    let mut queries = Vec::from_iter((!updates.is_empty()).then_some(upsert_rows));
    queries.extend(removed.iter().map(|values| (DELETE_OBJECT, &values[..])));
    queries.extend((!index_removals.is_empty()).then_some(delete_index_entries));
    queries.extend(then_commit.then_some(("COMMIT", &[][..])));
    connection.pipeline(&queries).map(drop)
}

/// Returns for each key `Some(Some(body))`, `Some(None)` if the object does not exist, or `None` if
/// it is too large to prefetch.
pub(super) fn fetch_small_bodies(
    connection: &Connection,
    keys: &[(i64, Kind, &Text)],
) -> StoreResult<Vec<Option<Option<EncodedObject>>>> {
    let rows = connection.query((
        SELECT_SMALL_BODIES,
        &[
            &collect_column(keys, |(number, ..)| number),
            &collect_column(keys, |(_, kind, _)| *kind as i16),
            &collect_column(keys, |(.., id)| to_indexed_bytes(id)),
        ],
    ))?;
    let body = |row: &tokio_postgres::Row| {
        let body = row.try_get::<_, Option<&[u8]>>(0)?;
        Ok((body != Some(&[])).then(|| body.map(EncodedObject::from)))
    };
    connection.decode_rows(|| rows.iter().map(body).collect())
}
