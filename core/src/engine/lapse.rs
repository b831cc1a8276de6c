//! Logs expired deadlines. There is no timer: the first call after a deadline logs its lapse.

use std::sync::Arc;

use crate::json::{Json, JsonError, object};
use crate::model::{
    Deliberation, DeliberationState, Index, IndexKey, Kind, Model, Task, Whisper, WhisperState,
    Workspace,
};
use crate::primitives::{Text, Timestamp};
use crate::protocol::{COORDINATOR, Entry};
use crate::storage::{
    EntryKeys, IndexEntry, ReadView, ScanRange, StoreError, StoreResult, WriteBatch, WriteBuffer,
};

pub(crate) const LAPSE_METHOD: &str = "notify.message";

/// A type of object that has a deadline.
#[derive(Clone, Copy)]
enum Lapsable {
    Review,
    Whisper,
    Deliberation,
}

impl Lapsable {
    const ALL: [Self; 3] = [Self::Review, Self::Whisper, Self::Deliberation];

    fn due_index_key(self) -> IndexKey {
        let kind = match self {
            Self::Review => Kind::Task,
            Self::Whisper => Kind::Whisper,
            Self::Deliberation => Kind::Deliberation,
        };
        Index::Due.with_key(kind.name())
    }

    /// The `kind` parameter of the lapse notification.
    fn notification_kind(self) -> &'static str {
        match self {
            Self::Review => "review_lapsed",
            Self::Whisper => "whisper_lapsed",
            Self::Deliberation => "deliberation_lapsed",
        }
    }

    /// The parameter of the lapse notification that contains the object's id.
    fn id_param(self) -> &'static str {
        match self {
            Self::Review => "task_id",
            Self::Whisper => "whisper_id",
            Self::Deliberation => "deliberation_id",
        }
    }
}

/// The limit for each object type in one batch. It bounds memory use after a long idle period.
const MAX_LAPSES_PER_BATCH: usize = 128;

/// Lapses up to [`MAX_LAPSES_PER_BATCH`] objects of each type that are due by `now`, and updates
/// `next_due`.
pub(crate) fn lapse_due_objects(
    view: &dyn ReadView,
    now: Timestamp,
) -> StoreResult<Option<Box<WriteBatch>>> {
    let mut buffer = WriteBuffer::new(view);
    for kind in Lapsable::ALL {
        for item in scan_due_objects(view, kind, now, MAX_LAPSES_PER_BATCH)? {
            lapse_object(&mut buffer, kind, &item.id, now)?;
        }
    }
    buffer.head_mut().next_due = find_next_deadline(buffer.view())?;
    buffer.finish()
}

pub(crate) fn lapse_due_whispers(
    view: &dyn ReadView,
    now: Timestamp,
    cutoff: Timestamp,
) -> StoreResult<Option<Box<WriteBatch>>> {
    let mut buffer = WriteBuffer::new(view);
    for item in scan_due_objects(view, Lapsable::Whisper, cutoff, usize::MAX)? {
        lapse_object(&mut buffer, Lapsable::Whisper, &item.id, now)?;
    }
    buffer.finish()
}

/// Applies the lapse that the notification `entry` records.
pub(crate) fn replay_lapse(buffer: &mut WriteBuffer, entry: &Entry) -> StoreResult<()> {
    let params = entry.params();
    let notification_kind = params.get_text("kind");
    let kind = Lapsable::ALL
        .into_iter()
        .find(|kind| notification_kind.as_deref() == Some(kind.notification_kind()));
    match kind.and_then(|kind| Some((kind, params.get_text(kind.id_param())?))) {
        Some((kind, id)) => lapse_object(buffer, kind, &id, entry.arrived),
        None => Ok(()),
    }
}

/// The earliest deadline that has not lapsed.
pub fn find_next_deadline(view: &dyn ReadView) -> StoreResult<Option<Timestamp>> {
    let index_keys = Lapsable::ALL.map(Lapsable::due_index_key);
    Ok(view
        .union_indexes(&index_keys, &ScanRange::with_limit(1))?
        .pop()
        .map(|item| Timestamp(item.position)))
}

fn scan_due_objects(
    view: &dyn ReadView,
    kind: Lapsable,
    cutoff: Timestamp,
    limit: usize,
) -> StoreResult<Vec<IndexEntry>> {
    view.scan_index(
        &kind.due_index_key(),
        &ScanRange { positions: i64::MIN..cutoff.0 + 1, ..ScanRange::with_limit(limit) },
    )
}

fn lapse_object(
    buffer: &mut WriteBuffer,
    kind: Lapsable,
    id: &Text,
    now: Timestamp,
) -> StoreResult<()> {
    let (recipients, task_id, default) = match kind {
        Lapsable::Whisper => update_object(buffer, id, |whisper: &mut Whisper| {
            whisper.state = WhisperState::Lapsed;
            whisper.default_applied =
                Some(whisper.default_if_lapsed.clone()).filter(|value| !value.is_null());
            let recipients = [std::slice::from_ref(&whisper.asker), &whisper.askee].concat();
            (recipients, Some(whisper.task_id.clone()), Some(whisper.default_if_lapsed.clone()))
        }),
        Lapsable::Deliberation => update_object(buffer, id, |deliberation: &mut Deliberation| {
            deliberation.state = DeliberationState::Lapsed;
            (deliberation.participants.clone(), deliberation.task_id.clone(), None)
        }),
        Lapsable::Review => update_object(buffer, id, |task: &mut Task| {
            let mut recipients = vec![task.assignee.clone()];
            if let Some(review) = &mut task.review {
                (review.lapsed_at, review.claim_by) = (Some(now), None);
                recipients.extend_from_slice(&review.requested_to);
            }
            task.updated_at = now;
            (recipients, Some(task.id.clone()), None)
        }),
    }?;
    let workspace = load_required::<Workspace>(buffer, "")?;
    let build_notification = || -> Result<Json, JsonError> {
        let params = object! {
            "workspace": workspace.id, "from": COORDINATOR, "to": recipients, "ts": now,
            "kind": kind.notification_kind(), "task_id": task_id, "default_applied": default,
        }?;
        let params = params.with_member(kind.id_param(), Some(&Json::string(id)))?;
        object! { "jsonrpc": "2.0", "method": LAPSE_METHOD, "params": params }
    };
    let call = build_notification().map_err(|error| StoreError(error.to_string()))?;
    let head = buffer.head();
    let prev_hash = workspace.rules.enable_chain.then_some(head.link);
    let entry =
        Entry { seq: head.length, arrived: now, call, refused: None, prev_hash, assigned: None };
    let method = Text::const_new(LAPSE_METHOD);
    buffer.append_entry(
        entry,
        EntryKeys { method, sender: COORDINATOR, task_ids: task_id, correlation_id: None },
    );
    Ok(())
}

fn update_object<T: Model, R>(
    buffer: &mut WriteBuffer,
    id: &str,
    edit: impl FnOnce(&mut T) -> R,
) -> StoreResult<R> {
    let mut object = Arc::unwrap_or_clone(load_required::<T>(buffer, id)?);
    let result = edit(&mut object);
    buffer.put(object);
    Ok(result)
}

fn load_required<T: Model>(buffer: &WriteBuffer, id: &str) -> StoreResult<Arc<T>> {
    buffer.view().get(id)?.ok_or_else(|| {
        StoreError(format!("A deadline references missing object kind={} id={id}", T::KIND.name()))
    })
}
