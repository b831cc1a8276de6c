//! The number of open reviews of each assignee, so that a limit on it is checked in constant time.
//!
//! A count is a metadata record. It is created when it is first needed, and from then on every
//! commit in every process updates it.

use super::error::{StoreError, StoreResult};
use super::scan::ScanRange;
use super::traits::ReadView;
use crate::json::Json;
use crate::model::{Index, Kind, MetadataRecord, Object, Task};
use crate::primitives::Text;

const NAMESPACE: Text = Text::const_new("open_reviews");
/// The id of a record that exists if any count does, so that other workspaces skip the update.
pub(crate) const REVIEW_COUNT_MARKER_ID: Text = Text::const_new("open_reviews/*");

pub(crate) type ReviewCountChanges = smallvec::SmallVec<(Text, i64), 1>;
type BufferedObject = (Kind, Text, Option<Object>);

/// A task never loses its `review`, so a task without one cannot change a count.
pub(super) fn get_reviewed_task((_, _, object): &BufferedObject) -> Option<&Task> {
    match object {
        Some(Object::Task(task)) if task.review.is_some() => Some(task),
        _ => None,
    }
}

/// Returns the net change that writing `objects` over `base` makes to each assignee's count.
pub(super) fn compute_count_changes(
    base: &dyn ReadView,
    objects: &[BufferedObject],
) -> StoreResult<ReviewCountChanges> {
    let mut changes = ReviewCountChanges::new();
    let mut add_change = |task: &Task, change| {
        if task.open_review().is_none() {
            return;
        }
        match changes.iter_mut().find(|(assignee, _)| *assignee == task.assignee) {
            Some((_, total)) => *total += change,
            None => changes.push((task.assignee.clone(), change)),
        }
    };
    for task in objects.iter().filter_map(get_reviewed_task) {
        add_change(task, 1);
        if let Some(old) = base.get::<Task>(&task.id)? {
            add_change(&old, -1);
        }
    }
    changes.retain(|(_, change)| *change != 0);
    Ok(changes)
}

pub(super) fn find_stored_count(view: &dyn ReadView, assignee: &str) -> StoreResult<Option<i64>> {
    let record = view.get::<MetadataRecord>(&MetadataRecord::format_id(&NAMESPACE, assignee))?;
    record.map(|record| record.body.deserialize()).transpose().map_err(|error| {
        StoreError(format!("corrupt store: invalid open review count of {assignee}: {error}"))
    })
}

pub(super) fn count_open_reviews(view: &dyn ReadView, assignee: &str) -> StoreResult<i64> {
    let index_keys =
        [Index::Open.with_key(Kind::Task.name()), Index::TasksByAssignee.with_key(assignee)];
    Ok(view.intersect_indexes(&index_keys, &ScanRange::ALL)?.len() as i64)
}

pub(super) fn build_count_record(assignee: &str, count: i64) -> StoreResult<MetadataRecord> {
    let body = Json::from_value(&count).map_err(|error| StoreError(error.to_string()))?;
    Ok(MetadataRecord { namespace: NAMESPACE, name: assignee.into(), position: None, body })
}

pub(super) fn build_marker_record() -> StoreResult<MetadataRecord> {
    build_count_record("*", 0)
}
