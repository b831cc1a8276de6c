//! Detects approvals that predate a restore from backup or a copy from an export.

use serde::{Deserialize, Serialize};

use crate::engine::{Context, ExecutionMode, HandlerResult};
use crate::model::{Review, Task};
use crate::storage::MetadataNamespace;

/// Marks a log's first `length` entries as copied from an export, which can lack later claims as a
/// backup can. It is metadata and not an entry, so the chain head is unchanged.
#[derive(Serialize, Deserialize)]
pub struct CopiedLog {
    pub length: u64,
}

impl MetadataNamespace for CopiedLog {
    const NAMESPACE: &str = "copied";
}

/// Replay has no metadata, so an entry that depends on [`CopiedLog`] records the length under this
/// key in `assigned`.
pub(crate) const COPIED_LENGTH: &str = "copied_length";

/// Whether the review predates the latest restore. That includes a review that was open in the
/// backup, which may have been approved and executed since.
pub(crate) fn needs_confirmation(
    context: &Context,
    task: &Task,
    review: &Review,
) -> HandlerResult<bool> {
    match context.require_workspace()?.restored_seq.max(get_copied_length(context)?) {
        Some(restored_seq) => {
            Ok(review.reopened_seq.unwrap_or(context.load_task(task.root_task_id())?.seq)
                < restored_seq)
        }
        None => Ok(false),
    }
}

pub(crate) fn get_copied_length(context: &Context) -> HandlerResult<Option<u64>> {
    match context.get_recorded(COPIED_LENGTH) {
        Some(length) => Ok(Some(length.deserialize()?)),
        None if matches!(context.environment.mode, ExecutionMode::Replay { .. }) => Ok(None),
        None => Ok(CopiedLog::find(context.view(), "")?.map(|copy| copy.length)),
    }
}
