//! Rebuilds a workspace's objects from a log that has no accompanying state.

use super::common::{CreatedObject, build_import_error};
use super::ids::recover_ids;
use super::state::remove_invalid_deadlines;
use crate::dispatch::handle::handle_call;
use crate::dispatch::replay::with_replay_context;
use crate::engine::{HandlerError, LAPSE_METHOD, Options, replay_lapse};
use crate::json::Json;
use crate::methods::find_method;
use crate::model::{Index, Kind, Rules, RulesVersion, contains_profile};
use crate::primitives::Text;
use crate::protocol::{Caller, Entry, RpcError};
use crate::rules::GenesisRecord;
use crate::storage::{EntryKeys, MemoryWorkspace, ReadView, ScanRange, Transaction, WriteBuffer};

/// Replays the accepted calls under [`RulesVersion::REFERENCE`].
pub(super) fn rebuild_objects(
    entries: &[Entry],
    warnings: &mut Vec<String>,
) -> Result<Vec<CreatedObject>, RpcError> {
    let mut assigned = recover_ids(entries, warnings)?;
    let mut rebuilt = MemoryWorkspace::default();
    for original in entries {
        let params = remove_invalid_deadlines(&original.params())?;
        let mut assigned = assigned.remove(&original.seq).unwrap_or(Json::EMPTY_OBJECT);
        if original.seq == 0 {
            assigned = with_genesis(&assigned, &params, entries)?;
        }
        let call = original.call.with_member("params", Some(&params))?;
        let entry = Entry { call, assigned: Some(assigned), ..original.clone() };

        let mut buffer = WriteBuffer::new(&rebuilt);
        let outcome = match find_method(&entry.method()) {
            _ if entry.refused.is_some() => Ok(()),
            Some(method) if method.writes => with_replay_context(
                &mut buffer,
                &entry,
                &Caller::Embedded,
                Some(RulesVersion::REFERENCE),
                |context, method| handle_call(context, method).map(drop),
            ),
            None if entry.method() == LAPSE_METHOD => {
                replay_lapse(&mut buffer, &entry).map_err(HandlerError::from)
            }
            _ => Ok(()),
        };
        if let Err(error) = outcome {
            let cause = if let HandlerError::Rpc(error) = error {
                error.to_string()
            } else {
                "it references an unknown object".into()
            };
            return Err(build_import_error(format!(
                "The state after seq {} cannot be rebuilt from the log alone: {cause}. Import the SQLite file instead.",
                entry.seq
            )));
        }
        // Refusals and reads append no entry, but later objects must have the source's `seq`.
        if buffer.head().length == entry.seq {
            let keys = EntryKeys::from_entry(&entry, None);
            buffer.append_entry(entry, keys);
        }
        buffer.finish()?.map(|batch| rebuilt.apply(batch)).transpose()?;
    }
    collect_objects(&rebuilt)
}

fn with_genesis(assigned: &Json, params: &Json, entries: &[Entry]) -> Result<Json, RpcError> {
    let requested =
        params.get("profiles").and_then(|profiles| profiles.deserialize::<Vec<Text>>().ok());
    let mut profiles = requested
        .filter(|profiles| !profiles.is_empty())
        .unwrap_or(Options::default().default_profiles);
    // The log does not record the coordinator's default profiles, so they are inferred from the
    // accepted methods.
    let used_profiles = entries
        .iter()
        .filter(|entry| entry.refused.is_none())
        .filter_map(|entry| find_method(&entry.method())?.profile);
    let is_changed_later = entries.iter().any(|entry| entry.method() == "workspace.set_profiles");
    for profile in used_profiles.filter(|_| !is_changed_later) {
        if !contains_profile(&profiles, profile) {
            profiles.push(compact_str::format_compact!("{profile}/1.0"));
        }
    }
    let genesis = Json::from_value(&GenesisRecord::new(
        Text::default(),
        RulesVersion::FIRST,
        Rules::default(),
        profiles,
    ))?;
    let name = entries.iter().find_map(|entry| entry.params().get("workspace"));
    Ok(assigned
        .with_member(GenesisRecord::FIELD, Some(&genesis))?
        .with_member("workspace", name.as_ref())?)
}

fn collect_objects(rebuilt: &MemoryWorkspace) -> Result<Vec<CreatedObject>, RpcError> {
    let mut objects: Vec<_> = rebuilt
        .get_object(Kind::Workspace, "")?
        .map(|workspace| (0, workspace))
        .into_iter()
        .collect();
    for kind in Kind::ALL {
        for item in rebuilt.scan_index(&Index::Objects.with_key(kind.name()), &ScanRange::ALL)? {
            objects.extend(
                rebuilt.get_object(*kind, &item.id)?.map(|object| (item.position as u64, object)),
            );
        }
    }
    Ok(objects)
}
