//! Recovers generated ids, which the reference coordinator does not log. An id appears only in
//! later calls, and its ULID timestamp identifies the entry that created it.

use std::collections::{BTreeMap, BTreeSet};

use super::common::build_import_error;
use crate::engine::{format_sequential_id, parse_id_timestamp};
use crate::json::Json;
use crate::primitives::Text;
use crate::protocol::{Entry, RpcError};

/// The key in `assigned` and the prefix of the id that `entry` generated, if any.
fn get_id_field(entry: &Entry) -> Option<(&'static str, &'static str)> {
    let (name, prefix) = match entry.method().as_str() {
        _ if entry.refused.is_some() => return None,
        "task.create" => ("task_id", "tsk"),
        "escalate.raise" | "control.supersede" => ("new_task_id", "tsk"),
        "decide.override" => ("override_artefact_id", "art"),
        "control.snapshot" => ("snapshot_artefact_id", "art"),
        "task.route" | "review.depth" | "escalate.auto" => ("decision_artefact", "art"),
        "whisper.ask" => ("whisper_id", "art"),
        "deliberate.open" => ("deliberation_id", "dlb"),
        "handoff.propose" => ("handoff_id", "hnd"),
        _ => return None,
    };
    let is_caller_supplied =
        prefix != "tsk" && entry.params().get_text(name).is_some_and(|id| !id.is_empty());
    (!is_caller_supplied).then_some((name, prefix))
}

struct Creator<'a> {
    entry: &'a Entry,
    name: &'static str,
    prefix: &'static str,
    id: Option<Text>,
}

/// Returns the `assigned` of each entry that generated an id, by `seq`.
pub(super) fn recover_ids(
    entries: &[Entry],
    warnings: &mut Vec<String>,
) -> Result<BTreeMap<u64, Json>, RpcError> {
    let creators = entries.iter().filter_map(|entry| {
        get_id_field(entry).map(|(name, prefix)| Creator { entry, name, prefix, id: None })
    });
    let (mut creators, references) = (creators.collect::<Vec<_>>(), find_first_references(entries));
    let sequential_ids: Vec<_> = creators
        .iter()
        .zip(1..)
        .map(|(creator, count)| format_sequential_id(creator.prefix, count))
        .collect();
    let sequential_id_set: BTreeSet<_> = sequential_ids.iter().collect();
    let is_sequential =
        !references.is_empty() && references.iter().all(|(id, _)| sequential_id_set.contains(id));
    if !is_sequential {
        match_by_time(entries, &mut creators, references)?;
        let unmatched_count = creators
            .iter()
            .filter(|creator| creator.id.is_none() && creator.prefix != "art")
            .count();
        if unmatched_count > 0 {
            warnings.push(format!(
                "{unmatched_count} objects have new ids, because no later entry names their old ones."
            ));
        }
    }
    let assign = |(creator, sequential_id): (Creator, Text)| {
        let id = Json::string(&creator.id.unwrap_or(sequential_id));
        Ok((creator.entry.seq, Json::EMPTY_OBJECT.with_member(creator.name, Some(&id))?))
    };
    creators.into_iter().zip(sequential_ids).map(assign).collect()
}

/// Each generated id that an accepted call references, with the first such entry.
fn find_first_references(entries: &[Entry]) -> Vec<(Text, &Entry)> {
    let (mut seen, mut references) = (BTreeSet::new(), Vec::new());
    for entry in entries.iter().filter(|entry| entry.refused.is_none()) {
        let (params, method) = (entry.params(), entry.method());
        let supplied_id_param = match method.as_str() {
            "whisper.ask" => Some("whisper_id"),
            "handoff.propose" => Some("handoff_id"),
            "deliberate.open" => Some("deliberation_id"),
            _ => None,
        };
        seen.extend(supplied_id_param.and_then(|name| params.get_text(name)));
        let fields = [
            "task_id",
            "original_task_id",
            "whisper_id",
            "deliberation_id",
            "handoff_id",
            "to_snapshot_artefact_id",
            "snapshot_artefact_id",
            "snapshot_id",
        ];
        // The `task_id` of a deliberation is never validated, so it may reference no task.
        let direct = fields
            .iter()
            .filter(|_| method != "deliberate.open")
            .filter_map(|name| params.get_text(name));
        let handoff_tasks = params.get("tasks").unwrap_or_default();
        for id in direct.chain(handoff_tasks.items().filter_map(|task| task.get_text("task_id"))) {
            if parse_id_timestamp(&id).is_some() && seen.insert(id.clone()) {
                references.push((id, entry));
            }
        }
    }
    references
}

/// Repeatedly assigns each id that has exactly one candidate entry, until all are assigned.
fn match_by_time(
    entries: &[Entry],
    creators: &mut [Creator],
    mut unresolved: Vec<(Text, &Entry)>,
) -> Result<(), RpcError> {
    while let Some((first, reference)) = unresolved.first().cloned() {
        let previous_count = unresolved.len();
        unresolved.retain(|(id, reference)| {
            let creator = find_unique_creator(entries, creators, id, reference)
                .and_then(|index| creators.get_mut(index));
            creator.map(|creator| creator.id = Some(id.clone())).is_none()
        });
        if unresolved.len() == previous_count {
            let seq = reference.seq;
            return Err(build_import_error(format!(
                "The log alone does not show which entry created {first}, which seq {seq} references. Import the SQLite file instead."
            )));
        }
    }
    Ok(())
}

fn find_unique_creator(
    entries: &[Entry],
    creators: &[Creator],
    id: &str,
    reference: &Entry,
) -> Option<usize> {
    let created_at = parse_id_timestamp(id)?;
    let end = creators.partition_point(|creator| {
        creator.entry.seq < reference.seq && creator.entry.arrived <= created_at
    });
    let was_running = |creator: &Creator| {
        entries.get(creator.entry.seq as usize + 1).is_none_or(|next| created_at <= next.arrived)
    };
    let running =
        creators.iter().enumerate().take(end).rev().take_while(|(_, creator)| was_running(creator));
    let mut candidates: Vec<_> = running
        .filter(|(_, creator)| creator.id.is_none() && id.starts_with(creator.prefix))
        .collect();
    // An id is generated just after its call arrives, so recent calls take precedence.
    let is_recent = |(_, creator): &(usize, &Creator)| created_at.0 - creator.entry.arrived.0 <= 2;
    if candidates.iter().any(is_recent) {
        candidates.retain(is_recent);
    }
    // A task's first output often equals its input. No weaker heuristic is used.
    let params = reference.params();
    let content = params.get("artefact").or_else(|| params.get("output"));
    let matches_content = |(_, creator): &(usize, &Creator)| {
        content.is_some() && creator.entry.params().get("input") == content
    };
    if candidates.iter().any(matches_content) {
        candidates.retain(matches_content);
    }
    let (index, earliest) = candidates.pop()?;
    candidates
        .iter()
        .all(|(_, other)| other.entry.params() == earliest.entry.params())
        .then_some(index)
}
