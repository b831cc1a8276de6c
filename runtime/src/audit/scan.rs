//! Iterates over a store's entries, with progress reports.

use chap_core::Entry;
use chap_core::storage::ReadView;
use std::ops::ControlFlow;

use super::error::LogError;

/// Called with the number of processed entries and the total.
pub type ProgressCallback<'a> = &'a mut dyn FnMut(u64, u64);

/// Calls `visit` for each of the first `length` entries, until it returns an error.
pub fn for_each_entry(
    view: &dyn ReadView,
    length: u64,
    progress: ProgressCallback<'_>,
    mut visit: impl FnMut(Entry) -> Result<(), LogError>,
) -> Result<(), LogError> {
    let mut visit_result = Ok(());
    let read_result = view.scan_entries(0..length, &mut |entry| {
        if entry.seq.is_multiple_of(4096) {
            progress(entry.seq, length);
        }
        visit_result = visit(entry);
        if visit_result.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    read_result?;
    visit_result
}
