//! The error for a failed operation on a file.

use chap_core::storage::StoreError;
use std::path::Path;

pub(super) fn create_file_error(path: &Path, cause: &dyn std::fmt::Display) -> StoreError {
    StoreError(format!("{}: {cause}", path.display()))
}
