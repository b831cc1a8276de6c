//! Converts one workspace's log.

use std::collections::BTreeMap;

use super::common::{CreatedObject, build_import_error};
use super::rebuild::rebuild_objects;
use super::state::{convert_state, migrate_object};
use crate::dispatch::replay::{IMPORTED_KEY, ImportedObject, ImportedState};
use crate::engine::{compute_request_digest, format_scoped_key};
use crate::json::{Json, object};
use crate::model::{
    IdempotencyRecord, Kind, Model, Object, RulesVersion, Workspace, extend_unique,
};
use crate::primitives::{Digest, Text, Timestamp};
use crate::proof::ChainVerifier;
use crate::protocol::{Entry, RpcError};
use crate::rules::GenesisRecord;

/// One workspace, as the reference coordinator stored it.
pub struct ImportSource {
    pub entries: Vec<Entry>,
    /// The workspace's fields and collections. If `None`, they are rebuilt from the log.
    pub state: Option<Json>,
    /// The chain head that the source declares.
    pub head: Option<Digest>,
}

pub struct ImportedLog {
    pub workspace: Text,
    /// Valid input for a [`Replay`](crate::dispatch::Replay).
    pub entries: Vec<Entry>,
    /// Warnings for the user.
    pub warnings: Vec<String>,
}

pub fn import_log(
    source: ImportSource,
    log_id: Text,
    now: Timestamp,
) -> Result<ImportedLog, RpcError> {
    let ImportSource { mut entries, state, head } = source;
    let mut verifier = ChainVerifier::default();
    let verification = entries
        .iter()
        .try_for_each(|entry| verifier.push(entry).map(drop))
        .and_then(|()| verifier.finish(head.map(|head| (entries.len() as u64, head))));
    let chain = verification
        .map_err(|error| build_import_error(format!("The source's chain is broken at {error}")))?;

    let mut warnings = Vec::new();
    let mut objects = match state {
        Some(state) => convert_state(&state, &entries)?,
        None => rebuild_objects(&entries, &mut warnings)?,
    };
    let records_refusals = entries.iter().any(|entry| entry.refused.is_some());
    let mut workspace = None;
    for (_, object) in &mut objects {
        migrate_object(object, &log_id, records_refusals, now, &mut warnings);
        workspace = workspace.or_else(|| Workspace::from_object(object.clone()));
    }
    let workspace = workspace
        .filter(|_| !entries.is_empty())
        .ok_or_else(|| build_import_error("The source holds no workspace's log"))?;
    annotate_entries(
        &mut entries,
        objects,
        &GenesisRecord::new(
            log_id,
            RulesVersion::FIRST,
            workspace.rules,
            workspace.profiles.clone(),
        ),
    )?;

    if chain.entries_unchecked > 0 {
        let count = chain.entries_unchecked;
        warnings.push(format!("The log had no chain over its first {count} entries, so nothing shows that they are unchanged."));
    }
    if entries.iter().any(|entry| {
        entry.params().get_text("oidc_token").is_some_and(|token| token.parse::<Digest>().is_err())
    }) {
        warnings.push("The log holds sign-in tokens in the clear, and the chain keeps them there. Revoke them.".into());
    }
    Ok(ImportedLog { workspace: workspace.id.clone(), entries, warnings })
}

fn annotate_entries(
    entries: &mut [Entry],
    objects: Vec<CreatedObject>,
    genesis: &GenesisRecord,
) -> Result<(), RpcError> {
    let mut whisper_task_ids = BTreeMap::new();
    let mut objects_by_seq = BTreeMap::<_, Vec<_>>::new();
    for (seq, object) in objects {
        if let Object::Whisper(whisper) = &object {
            whisper_task_ids.insert(whisper.id.clone(), whisper.task_id.clone());
        }
        objects_by_seq.entry(seq).or_default().push(object);
    }
    for entry in entries {
        let (params, mut objects) =
            (entry.params(), objects_by_seq.remove(&entry.seq).unwrap_or_default());
        let new_task = objects.iter().find(|object| object.kind() == Kind::Task).map(Object::id);
        if let (Some(task_id), Some(key)) = (&new_task, params.get_text("idempotency_key")) {
            let id = format_scoped_key(&params.get_text("from").unwrap_or_default(), &key);
            let (request, result) =
                (compute_request_digest(&entry.call)?, object! { "task_id": task_id }?);
            objects
                .push(Object::IdempotencyRecord(IdempotencyRecord { id, request, result }.into()));
        }
        let whisper_task_id =
            params.get_text("whisper_id").and_then(|id| whisper_task_ids.get(&id).cloned());
        let task_ids = [
            whisper_task_id.or_else(|| params.get_text("task_id")),
            params.get_text("original_task_id"),
            new_task.clone(),
        ];
        let mut imported = ImportedState::default();
        extend_unique(&mut imported.tasks, task_ids.into_iter().flatten());
        for object in objects {
            imported
                .objects
                .push(ImportedObject { kind: object.kind().name(), body: object.encode()? });
        }
        let mut assigned = object! { "task_id": new_task }?
            .with_member(IMPORTED_KEY, Some(&Json::from_value(&imported)?))?;
        if entry.seq == 0 {
            assigned =
                assigned.with_member(GenesisRecord::FIELD, Some(&Json::from_value(genesis)?))?;
        }
        entry.assigned = Some(assigned);
    }
    Ok(())
}
