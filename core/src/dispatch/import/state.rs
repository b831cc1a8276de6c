//! Converts the reference coordinator's stored objects, which have the same fields as ours.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::common::{CreatedObject, build_import_error};
use crate::json::{Json, JsonError, object};
use crate::model::{DecisionKind, Kind, Object, Rules, Task, TaskState, extend_unique};
use crate::primitives::{Deadline, Text, Timestamp};
use crate::protocol::{Entry, RpcError};
use crate::rules::enforce_profiles;

/// Each collection's kind, its creation time field, and the methods that create its objects.
const COLLECTIONS: [(Kind, &str, &[&str]); 8] = [
    (Kind::Member, "joined", &["participant.join"]),
    (Kind::Task, "created_at", &["task.create", "escalate.raise", "control.supersede"]),
    (Kind::Override, "ts", &["decide.override"]),
    (Kind::Whisper, "asked_at", &["whisper.ask"]),
    (Kind::Deliberation, "opened_at", &["deliberate.open"]),
    (Kind::Handoff, "proposed_at", &["handoff.propose"]),
    (Kind::Snapshot, "produced_at", &["control.snapshot"]),
    (Kind::RouteDecision, "produced_at", &["task.route", "review.depth", "escalate.auto"]),
];

/// The number of entries, from an object's creation time, that are searched for its creator.
const MAX_CANDIDATE_ENTRIES: usize = 64;

pub(super) fn convert_state(
    state: &Json,
    entries: &[Entry],
) -> Result<Vec<CreatedObject>, RpcError> {
    let defaults = object! {
        "log_id": "", "rules": Rules::default(), "join_policy": "open", "review_rule": "any_one_approves",
        "paused": state.get_text("state").is_some_and(|state| state == "paused"), "had_member": true,
        "mode": "trial", "mode_ceiling": "production", "step_up_window_sec": 300,
    }?;
    let mut workspace_fields =
        state.members().filter(|(name, _)| Kind::from_name(name).is_none() && name != "audit");
    let workspace = workspace_fields
        .try_fold(defaults, |fields, (name, value)| fields.with_member(&name, Some(&value)))?;
    let mut objects = vec![(0, decode_object(Kind::Workspace, &workspace)?)];

    for (kind, time_field, methods) in COLLECTIONS {
        let is_creator =
            |entry: &&Entry| entry.refused.is_none() && methods.contains(&entry.method().as_str());
        let mut creators: BTreeSet<_> =
            entries.iter().filter(is_creator).map(|entry| (entry.arrived, entry.seq)).collect();
        let collection = state.get(&kind.name()).unwrap_or_default();
        let mut bodies: Vec<_> =
            collection.members().map(|(_, body)| body).chain(collection.items()).collect();
        if kind == Kind::Snapshot {
            bodies = bodies.iter().map(upgrade_snapshot).collect::<Result<_, _>>()?;
        }
        bodies.sort_by_cached_key(|body| body.get_text(time_field));
        for body in bodies {
            let created_at =
                body.get_text(time_field).and_then(|at| at.parse().ok()).unwrap_or_default();
            let candidates =
                || creators.range((created_at, 0)..).take(MAX_CANDIDATE_ENTRIES).copied();
            let is_match = |&(_, seq): &(Timestamp, u64)| {
                entries.get(seq as usize).is_some_and(|entry| could_have_created(entry, &body))
            };
            let creator = candidates().find(is_match).or_else(|| candidates().next());
            let creator = creator.filter(|creator| creators.remove(creator));
            let seq = creator.map_or(0, |(_, seq)| seq);
            let body = remove_invalid_deadlines(&body)?
                .with_member("seq", Some(&Json::from_value(&seq)?))?;
            objects.push((seq, decode_object(kind, &body)?));
        }
    }
    Ok(objects)
}

fn decode_object(kind: Kind, body: &Json) -> Result<Object, RpcError> {
    kind.decode(body).map_err(|error| {
        let id = body.get_text("id").or_else(|| body.get_text("uri")).unwrap_or_default();
        build_import_error(format!("Cannot read {id} in the source's {}: {error}", kind.name()))
    })
}

/// Upgrades a snapshot from before 0.3, which was flat and had no hash.
fn upgrade_snapshot(body: &Json) -> Result<Json, JsonError> {
    if body.get("content").is_some() {
        return Ok(body.clone());
    }
    let [workspace, audit_seq, include, state] =
        ["workspace", "audit_seq", "include", "state"].map(|name| body.get(name));
    let content = object! {
        "workspace": workspace, "audit_seq": audit_seq, "include": include, "state": state, "label": body.get_text("label"),
    }?;
    object! {
        "id": body.get("id"), "produced_by": body.get("by"), "produced_at": body.get("ts"),
        "content_hash": content.digest(), "content": content,
    }
}

/// Disambiguates entries that arrived in the same millisecond.
fn could_have_created(entry: &Entry, body: &Json) -> bool {
    let params = entry.params();
    let fields_match = |param: &str, field: &str| {
        params.get(param).zip(body.get(field)).is_none_or(|(param, field)| param == field)
    };
    [
        ("from", "uri"),
        ("from", "delegator"),
        ("kind", "kind"),
        ("input", "input"),
        ("task_id", "task_id"),
    ]
    .iter()
    .all(|(param, field)| fields_match(param, field))
}

/// Removes invalid deadlines. The reference coordinator stores any value, since it never parses
/// one.
pub(super) fn remove_invalid_deadlines(body: &Json) -> Result<Json, JsonError> {
    let review = body
        .get("review")
        .filter(Json::is_object)
        .map(|review| remove_invalid_deadlines(&review))
        .transpose()?;
    let deadline =
        body.get("deadline").filter(|deadline| deadline.deserialize::<Deadline>().is_ok());
    body.with_member("deadline", deadline.as_ref())?.with_member("review", review.as_ref())
}

/// Adapts `object` to the current rules.
pub(super) fn migrate_object(
    object: &mut Object,
    log_id: &Text,
    records_refusals: bool,
    now: Timestamp,
    warnings: &mut Vec<String>,
) {
    let mut drop_expired_deadline = |deadline: &mut Option<Deadline>, id: &Text| {
        if deadline.take_if(|deadline| deadline.at <= now).is_some() {
            warnings.push(format!("{id} stays open: its deadline had passed under rules that gave deadlines no effect."));
        }
    };
    match object {
        Object::Workspace(workspace) => {
            let workspace = Arc::make_mut(workspace);
            workspace.log_id = log_id.clone();
            workspace.rules = Rules { record_refusals: records_refusals, ..Rules::default() };
            enforce_profiles(&workspace.profiles, &mut workspace.rules);
        }
        Object::Task(task) => {
            let task = Arc::make_mut(task);
            derive_authors_and_approvers(task);
            let is_open = task.open_review().is_some();
            if let Some(review) = task.review.as_mut().filter(|_| is_open) {
                drop_expired_deadline(&mut review.deadline, &task.id);
            }
        }
        Object::Deliberation(deliberation) if deliberation.outcome.is_none() => {
            let deliberation = Arc::make_mut(deliberation);
            drop_expired_deadline(&mut deliberation.deadline, &deliberation.id);
        }
        _ => {}
    }
}

fn derive_authors_and_approvers(task: &mut Task) {
    let submitted =
        if task.requires_review() { TaskState::ReviewRequested } else { TaskState::Completed };
    let before_review = task.history.iter().take_while(|step| step.state != submitted).count();
    task.completer = task.completer.take().or_else(|| {
        let step = task.history.get(before_review)?;
        let was_decision = task
            .history
            .iter()
            .take(before_review)
            .any(|step| step.state == TaskState::ReviewRequested);
        (!was_decision).then(|| step.from.clone())
    });
    let authors = task.authors();
    let resubmitted =
        task.history.iter().rfind(|step| step.state == TaskState::InProgress).map(|step| step.ts);
    let Some(review) = &mut task.review else { return };
    // An approval from before the import may have been executed, so it must not be claimable.
    review.approved_at = None;
    let is_current = |reviewer: &Text, at| {
        !authors.contains(reviewer) && resubmitted.is_none_or(|since| at > since)
    };
    let approvals =
        review.decisions.iter().filter(|decision| decision.kind == DecisionKind::Approve);
    let approvers = approvals.filter(|approval| is_current(&approval.reviewer, approval.ts));
    review.approvers.clear();
    extend_unique(&mut review.approvers, approvers.map(|approval| approval.reviewer.clone()));
    review.authors = authors;
}
