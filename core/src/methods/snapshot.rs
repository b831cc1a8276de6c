use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Context, Handler, HandlerResult, filter_non_empty, reject_call, reject_param};
use crate::json::Json;
use crate::model::{Index, Member, Mode, ParticipantType, Snapshot, Task, TaskState};
use crate::primitives::{Digest, Text, Timestamp};
use crate::protocol::ErrorCode;
use crate::rules::{reject_if_last_admin, require_person_or_admin};
use crate::storage::{IndexEntry, ScanRange};

#[derive(Serialize, Deserialize)]
struct SnapshotContent {
    workspace: Text,
    audit_seq: u64,
    include: Vec<Text>,
    label: Option<Text>,
    state: CapturedState,
}

#[derive(Serialize, Deserialize)]
struct CapturedState {
    members: Option<Vec<CapturedMember>>,
    open_tasks: Option<Vec<CapturedTask>>,
    mode_ceiling: Option<Mode>,
    routing_policy_uri: Option<Text>,
    audit_seq: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct CapturedMember {
    uri: Text,
    r#type: ParticipantType,
    role: Text,
    scopes: Option<Vec<Text>>,
}

#[derive(Serialize, Deserialize)]
struct CapturedTask {
    id: Text,
    kind: Text,
    state: TaskState,
    assignee: Text,
}

/// Captures parts of the workspace's state as an artefact.
#[derive(Deserialize, JsonSchema)]
pub(super) struct TakeSnapshot {
    /// Any of `members`, `open_tasks`, `mode_ceiling`, `policy` and `audit`. Defaults to the first
    /// three.
    include: Option<Vec<Text>>,
    label: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct SnapshotTaken {
    snapshot_artefact_id: Text,
    audit_seq: u64,
    artefact: SnapshotArtefact,
}

#[derive(Serialize, JsonSchema)]
struct SnapshotArtefact {
    id: Text,
    kind: &'static str,
    produced_by: Text,
    produced_at: Timestamp,
    content_hash: Digest,
    content: Json,
}

impl Handler for TakeSnapshot {
    type Response = SnapshotTaken;

    fn run(self, context: &mut Context) -> HandlerResult<SnapshotTaken> {
        let include = self
            .include
            .unwrap_or_else(|| ["members", "open_tasks", "mode_ceiling"].map(Text::from).into());
        if include.is_empty() {
            return reject_param("include", "must not be empty");
        }
        let (workspace, seq) = (context.require_workspace()?, context.seq());
        let is_requested = |part: &str| include.iter().any(|requested| requested == part);
        let state = CapturedState {
            members: is_requested("members")
                .then(|| capture_members(context))
                .transpose()?
                .filter(|all| !all.is_empty()),
            open_tasks: is_requested("open_tasks")
                .then(|| capture_open_tasks(context))
                .transpose()?
                .filter(|all| !all.is_empty()),
            mode_ceiling: is_requested("mode_ceiling").then_some(workspace.mode_ceiling),
            routing_policy_uri: workspace
                .routing_policy_uri
                .clone()
                .filter(|_| is_requested("policy")),
            audit_seq: (is_requested("audit") || is_requested("all")).then_some(seq),
        };
        let label = filter_non_empty(self.label);
        let content = Json::from_value(&SnapshotContent {
            workspace: workspace.id.clone(),
            audit_seq: seq,
            include,
            label,
            state,
        })?;
        let id = context.generate_id::<Snapshot>("snapshot_artefact_id", "art")?;
        let (produced_by, produced_at, content_hash) =
            (context.sender_uri().clone(), context.now(), content.digest());
        let snapshot =
            Snapshot { id: id.clone(), seq, produced_by, produced_at, content, content_hash };
        let Snapshot { produced_by, content, .. } = snapshot.clone();
        context.buffer.put(snapshot);
        let artefact = SnapshotArtefact {
            id: id.clone(),
            kind: "snapshot",
            produced_by,
            produced_at,
            content_hash,
            content,
        };
        Ok(SnapshotTaken { snapshot_artefact_id: id, audit_seq: seq, artefact })
    }
}

fn capture_members(context: &Context) -> HandlerResult<Vec<CapturedMember>> {
    let capture = |member: Arc<Member>| {
        let Member { uri, r#type, role, scopes, .. } = Arc::unwrap_or_clone(member);
        CapturedMember { uri, r#type, role, scopes: scopes.filter(|scopes| !scopes.is_empty()) }
    };
    Ok(context.view().load_all()?.into_iter().map(capture).collect())
}

fn capture_open_tasks(context: &Context) -> HandlerResult<Vec<CapturedTask>> {
    let states = TaskState::ALL.iter().filter(|state| !state.is_settled());
    let index_keys: Vec<_> =
        states.map(|state| Index::TasksByState.with_key(state.name())).collect();
    let items = context.view().union_indexes(&index_keys, &ScanRange::ALL)?;
    let capture = |item: &IndexEntry| {
        let Task { id, kind, state, assignee, .. } = context.load_task(&item.id)?;
        Ok(CapturedTask { id, kind, state, assignee })
    };
    items.iter().map(capture).collect()
}

/// Restores the mode ceiling and members' roles from a snapshot. No log entry is removed.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ControlRollback {
    #[serde(alias = "snapshot_artefact_id", alias = "snapshot_id")]
    to_snapshot_artefact_id: Text,
    /// Defaults to everything that the snapshot included.
    what_to_restore: Option<Vec<Text>>,
    reason: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "RolledBack")]
pub(super) struct RollbackResponse {
    rolled_back_to: Text,
    audit_seq: u64,
    restored: Vec<&'static str>,
    reason: Option<Text>,
}

impl Handler for ControlRollback {
    type Response = RollbackResponse;

    fn run(self, context: &mut Context) -> HandlerResult<RollbackResponse> {
        let id = self.to_snapshot_artefact_id;
        let Some(snapshot) = context.view().get::<Snapshot>(&id)? else {
            return reject_call(
                ErrorCode::CONTROL_SNAPSHOT_NOT_FOUND,
                format!("Unknown snapshot: {id}"),
            );
        };
        let SnapshotContent { audit_seq, include, state, .. } = snapshot.content.deserialize()?;
        let parts = self.what_to_restore.unwrap_or(include);
        if parts.is_empty() {
            return reject_param("what_to_restore", "must not be empty");
        }
        require_person_or_admin(context, "Rolling back")?;
        let (is_requested, mut restored) =
            (|part: &str| parts.iter().any(|requested| requested == part), Vec::new());
        if let Some(ceiling) = state.mode_ceiling.filter(|_| is_requested("mode_ceiling")) {
            context.update_workspace(|workspace| workspace.mode_ceiling = ceiling)?;
            restored.push("mode_ceiling");
        }
        if let Some(members) = state.members.filter(|_| is_requested("members")) {
            members.into_iter().try_for_each(|captured| restore_member(context, captured))?;
            // Only an admin can demote one, so an admin remains unless the sender was demoted.
            if let Some(sender) = &context.sender
                && context.find_member(&sender.uri)?.is_some_and(|restored| !restored.is_admin())
            {
                reject_if_last_admin(context, sender, "be demoted")?;
            }
            restored.push("members");
        }
        Ok(RollbackResponse {
            rolled_back_to: id,
            audit_seq,
            restored,
            reason: filter_non_empty(self.reason),
        })
    }
}

fn restore_member(
    context: &mut Context,
    CapturedMember { uri, role, scopes, .. }: CapturedMember,
) -> HandlerResult<()> {
    let Some(member) = context.find_member(&uri)? else { return Ok(()) };
    let changes_admin_role =
        member.is_admin() != (role == Member::ADMIN) && !context.sender_is_admin();
    context.reject_if(
        changes_admin_role,
        ErrorCode::CONTROL_NOT_AUTHORISED,
        "Only an admin can grant or remove the admin role",
    )?;
    let changes_auditor_role = member.is_auditor() != role.eq_ignore_ascii_case(Member::AUDITOR);
    context.reject_if(
        changes_auditor_role
            && !context.sender_is_admin()
            && context.rules_version().enforces_roles(),
        ErrorCode::CONTROL_NOT_AUTHORISED,
        "Only an admin can grant or remove the auditor role",
    )?;
    context.buffer.put(Member { role, scopes, ..Arc::unwrap_or_clone(member) });
    Ok(())
}
