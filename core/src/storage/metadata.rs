//! Typed access to key-value data outside the log, such as tokens, cursors and Merkle tree nodes.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::error::{StoreError, StoreResult};
use super::scan::ScanRange;
use super::traits::ReadView;
use super::write_buffer::WriteBuffer;
use crate::json::Json;
use crate::model::{Index, MetadataRecord};

/// A type that is stored as [`MetadataRecord`]s in one namespace.
pub trait MetadataNamespace: Serialize + DeserializeOwned {
    const NAMESPACE: &str;

    fn find(view: &dyn ReadView, name: &str) -> StoreResult<Option<Self>> {
        view.get::<MetadataRecord>(&MetadataRecord::format_id(Self::NAMESPACE, name))?
            .map(|record| deserialize_body(&record))
            .transpose()
    }

    /// Loads the records that were saved with a position, in position order.
    fn load_indexed(view: &dyn ReadView) -> StoreResult<Vec<Self>> {
        let items = view.scan_index(&Index::Metadata.with_key(Self::NAMESPACE), &ScanRange::ALL)?;
        view.load_objects::<MetadataRecord>(&items)?
            .iter()
            .map(|record| deserialize_body(record))
            .collect()
    }

    fn save(&self, buffer: &mut WriteBuffer, name: &str, position: Option<i64>) -> StoreResult<()> {
        let body = Json::from_value(self).map_err(|error| StoreError(error.to_string()))?;
        buffer.put(MetadataRecord {
            namespace: Self::NAMESPACE.into(),
            name: name.into(),
            position,
            body,
        });
        Ok(())
    }

    fn remove(buffer: &mut WriteBuffer, name: &str) {
        buffer.remove::<MetadataRecord>(&MetadataRecord::format_id(Self::NAMESPACE, name));
    }
}

fn deserialize_body<T: DeserializeOwned>(record: &MetadataRecord) -> StoreResult<T> {
    record.body.deserialize().map_err(|error| {
        StoreError(format!(
            "corrupt store: invalid metadata record namespace={} name={}: {error}",
            record.namespace, record.name
        ))
    })
}
