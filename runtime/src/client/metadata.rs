//! Writes metadata records, which are not on the log.

use chap_core::storage::Store;
use chap_core::{RpcError, WriteBuffer};

/// Commits the metadata records that `update` writes to the buffer, unless it returns an error.
pub fn update_metadata<T>(
    store: &dyn Store,
    workspace: &str,
    update: impl FnOnce(&mut WriteBuffer) -> Result<T, RpcError>,
) -> Result<T, RpcError> {
    store.with_transaction(workspace, |transaction| {
        let mut buffer = WriteBuffer::new(transaction);
        let result = update(&mut buffer);
        if let Some(batch) = buffer.finish()?.filter(|_| result.is_ok()) {
            transaction.apply(batch)?;
        }
        Ok(result)
    })?
}
