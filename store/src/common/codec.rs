//! The stored encoding of objects: canonical JSON in one length-prefixed LZ4 block.

use chap_core::Json;
use chap_core::model::{Index, Kind, Object};
use chap_core::storage::{IndexEntry, Row, StoreError, StoreResult};
use lz4_flex::block;

/// The LZ4 dictionary. It is part of the stored format and must never change.
const DICTIONARY: &[u8] = br#"{"based_on_artefact":{"diff":[{"op":"replace","path":"/","value":}],"id":"art_01","intent_preserved":true,"policy_refs":[],"rationale":"","result":{"task_id":"tsk_01{"assignee":"agent:","completer":"agent:","created_at":"20","delegator":"agent:","history":[{"from":"agent:","state":"created","ts":"20Z"},{"from":"human:","note":"override applied","state":"completed","ts":"20review required; opened on task.complete","state":"review_requested"}],"id":"tsk_01","input":{"kind":"","mode":"trial","output":{"pending_artefact":{"review":{"approved_at":"20Z","approvers":["human:"],"authors":["agent:"],"decisions":[{"comment":"","kind":"override","override_artefact_id":"art_01","reviewer":"human:","tags":[],"ts":"20Z"}],"requested_at":"20Z","requested_to":["human:"],"rule":"any_one_approves"},"review_required":true,"seq":,"state":"completed","updated_at":"20"#;

/// Prepends `id`, which the object's JSON repeats.
fn build_dictionary(id: &str) -> Vec<u8> {
    [id.as_bytes(), DICTIONARY].concat()
}

/// A task contains its artefact up to three times, which LZ4 deduplicates cheaply.
pub(crate) fn encode_object(object: &Object) -> StoreResult<Vec<u8>> {
    let json = object.encode().map_err(|error| StoreError(error.to_string()))?;
    Ok(block::compress_prepend_size_with_dict(
        json.as_str().as_bytes(),
        &build_dictionary(&object.id()),
    ))
}

/// The uncompressed size of `body`, in bytes.
pub(crate) fn read_decoded_size(body: &[u8]) -> usize {
    block::uncompressed_size(body).map_or(0, |(size, _)| size)
}

pub(crate) fn decode_object(kind: Kind, id: &str, body: &[u8]) -> StoreResult<Object> {
    let create_corruption_error = |cause: &dyn std::fmt::Display| {
        StoreError(format!(
            "corrupt store: cannot decode object kind={} id={id}: {cause}",
            kind.name()
        ))
    };
    // LZ4's maximum ratio is 255, so a corrupt length prefix causes no allocation.
    if read_decoded_size(body) > body.len().saturating_mul(255) {
        return Err(create_corruption_error(&"its length prefix exceeds LZ4's maximum ratio"));
    }
    let bytes = block::decompress_size_prepended_with_dict(body, &build_dictionary(id))
        .map_err(|error| create_corruption_error(&error))?;
    let text =
        simdutf8::basic::from_utf8(&bytes).map_err(|error| create_corruption_error(&error))?;
    kind.decode(&Json::from_canonical(text)).map_err(|error| create_corruption_error(&error))
}

/// Decodes an object's key or, given an index key and position, an index entry.
pub(crate) fn decode_row(
    type_code: u8,
    key_and_position: Option<(&str, i64)>,
    id: &str,
) -> StoreResult<Row> {
    let row = match key_and_position {
        None => Kind::from_discriminant(type_code).map(|kind| Row::Object(kind, id.into())),
        Some((key, position)) => Index::from_discriminant(type_code).map(|index| {
            Row::IndexEntry(index.with_key(key), IndexEntry { position, id: id.into() })
        }),
    };
    row.ok_or_else(|| {
        StoreError(format!("corrupt store: row id={id} has the unknown type {type_code}"))
    })
}
