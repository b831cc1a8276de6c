//! The encoding of a commit in a journal slot: a sequence of write batches in postcard.
//!
//! A call modifies about a dozen table pages, and each costs about a tenth of an fsync. So a small
//! commit overwrites only one slot, which is one page, and many slots are flushed at once.

use chap_core::model::{Index, IndexKey, Kind};
use chap_core::storage::{Head, IndexEntry};
use chap_core::{Digest, Entry, ErrorCode, Json, Text, Timestamp};
use serde::{Deserialize, Serialize};

use crate::common::pending::EncodedBatch;

/// Every slot has this size, so that SQLite overwrites it in place, and it fills one page.
/// `format_2.sql` refuses format 1's size, which is 4000.
pub(super) const SLOT_BYTES: usize = 4001;
pub(super) const SLOT_COUNT: u32 = 256;

/// The index, key, position and id.
type IndexEntryRecord<'a> = (u8, &'a str, i64, &'a str);

#[derive(Serialize, Deserialize)]
struct BatchRecord<'a> {
    workspace: &'a str,
    head: (u64, u64, [u8; 32], u64, u64, Option<i64>),
    entries: Vec<EntryRecord<'a>>,
    objects: Vec<(u8, &'a str, Option<&'a serde_bytes::Bytes>)>,
    index_removals: Vec<IndexEntryRecord<'a>>,
    index_inserts: Vec<IndexEntryRecord<'a>>,
}

#[derive(Serialize, Deserialize)]
struct EntryRecord<'a> {
    seq: u64,
    arrived: i64,
    refused: Option<i32>,
    prev_hash: Option<[u8; 32]>,
    assigned: Option<&'a str>,
    call: &'a str,
}

/// Appends `batch` to a slot's `body`. Returns `None` if the slot would overflow.
pub(super) fn append_batch(
    mut body: Vec<u8>,
    workspace: &str,
    batch: &EncodedBatch,
) -> Option<Vec<u8>> {
    fn encode_index_entries(index_entries: &[(IndexKey, IndexEntry)]) -> Vec<IndexEntryRecord<'_>> {
        index_entries
            .iter()
            .map(|(index_key, item)| {
                (index_key.index as u8, index_key.key.as_str(), item.position, item.id.as_str())
            })
            .collect()
    }
    if body.len() + batch.estimate_size() > SLOT_BYTES {
        return None;
    }
    let Head { revision, length, link, task_count, override_count, next_due } = batch.head;
    let entries = batch.entries.iter().map(|entry| EntryRecord {
        seq: entry.seq,
        arrived: entry.arrived.0,
        refused: entry.refused.map(|code| code.0),
        prev_hash: entry.prev_hash.map(|link| link.0),
        assigned: entry.assigned.as_ref().map(Json::as_str),
        call: entry.call.as_str(),
    });
    let objects = batch.objects.iter().map(|(kind, id, body)| {
        (*kind as u8, id.as_str(), body.as_deref().map(serde_bytes::Bytes::new))
    });
    let record = BatchRecord {
        workspace,
        head: (revision, length, link.0, task_count, override_count, next_due.map(|due| due.0)),
        entries: entries.collect(),
        objects: objects.collect(),
        index_removals: encode_index_entries(&batch.index_removals),
        index_inserts: encode_index_entries(&batch.index_inserts),
    };
    // The slot's zero padding then decodes as the terminating `None`.
    postcard::to_extend(&Some(record), &mut body).ok()?;
    (body.len() < SLOT_BYTES).then_some(body)
}

/// Decodes the write batches in a slot. Returns `None` if it is corrupt.
pub(super) fn decode_slot(mut body: &[u8]) -> Option<Vec<(Text, EncodedBatch)>> {
    let mut batches = Vec::new();
    while let (Some(record), rest) = postcard::take_from_bytes::<Option<BatchRecord>>(body).ok()? {
        batches.push((record.workspace.into(), decode_batch(record)?));
        body = rest;
    }
    (!batches.is_empty()).then_some(batches)
}

fn decode_batch(record: BatchRecord) -> Option<EncodedBatch> {
    let decode_index_entry = |(index, key, position, id): IndexEntryRecord| {
        Some((
            Index::from_discriminant(index)?.with_key(key),
            IndexEntry { position, id: id.into() },
        ))
    };
    let entries = record.entries.into_iter().map(|entry| Entry {
        seq: entry.seq,
        arrived: Timestamp(entry.arrived),
        refused: entry.refused.map(ErrorCode),
        prev_hash: entry.prev_hash.map(Digest),
        assigned: entry.assigned.map(Json::from_canonical),
        call: Json::from_canonical(entry.call),
    });
    let objects = record.objects.into_iter().map(|(kind_code, id, body)| {
        Some((Kind::from_discriminant(kind_code)?, id.into(), body.map(|body| body[..].into())))
    });
    let (revision, length, link, task_count, override_count, next_due) = record.head;
    Some(EncodedBatch {
        head: Head {
            revision,
            length,
            link: Digest(link),
            task_count,
            override_count,
            next_due: next_due.map(Timestamp),
        },
        entries: entries.collect(),
        objects: objects.collect::<Option<_>>()?,
        index_removals: record
            .index_removals
            .into_iter()
            .map(decode_index_entry)
            .collect::<Option<_>>()?,
        index_inserts: record
            .index_inserts
            .into_iter()
            .map(decode_index_entry)
            .collect::<Option<_>>()?,
    })
}
