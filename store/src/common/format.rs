//! The version of the stored format, and which writes require the current one.

use chap_core::model::Object;
use chap_core::storage::WriteBatch;

/// The version of the stored format that this build writes.
pub const FORMAT_VERSION: u32 = 2;

/// Metadata that exports, checkpoints and an idle server write. It is the same in every format.
const FORMAT_1_NAMESPACES: [&str; 6] =
    ["anchor", "anchor_turn", "tree", "tree_size", "webhook", "welcomed"];

/// Whether a format 1 build could misread `batch`, so that its transaction must upgrade the store.
pub(crate) fn requires_current_format(batch: &WriteBatch) -> bool {
    let is_format_1_object = |object: &Object| matches!(object, Object::MetadataRecord(record) if FORMAT_1_NAMESPACES.contains(&&*record.namespace));
    let mut written_objects = batch.objects.iter().filter_map(|(.., object)| object.as_ref());
    !batch.entries.is_empty() || !written_objects.all(is_format_1_object)
}

pub(crate) fn check_format_version(version: u32) -> Result<(), String> {
    match version <= FORMAT_VERSION {
        true => Ok(()),
        false => Err(format!(
            "the store has the newer format version {version}, and this build supports up to {FORMAT_VERSION}; upgrade chap"
        )),
    }
}
