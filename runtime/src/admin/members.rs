//! Admits members through logged calls, as an admin or as the store's operator.

use std::sync::Arc;

use chap_core::model::{Index, Member, ParticipantType, Workspace, fold_address, is_same_address};
use chap_core::storage::{ReadView, ScanRange, StoreResult};
use chap_core::{Caller, ErrorCode, Json, OPERATOR, RpcError, Text, object};

use crate::client::{Client, LocalClient, Session};

/// The profiles that the console uses.
const DEFAULT_PROFILES: [&str; 6] =
    ["core/1.0", "review/1.0", "control/1.0", "whisper/1.0", "handoff/1.0", "deliberation/1.0"];

pub fn parse_participant_type(uri: &str) -> Result<ParticipantType, RpcError> {
    ParticipantType::from_uri(uri).ok_or_else(|| {
        ErrorCode::PARAMS
            .with_message(format!("{uri:?} must start with human:, agent: or service:"))
    })
}

/// Returns `configured`, or else the store's first workspace, or else `wsp_main`.
pub fn resolve_default_workspace(
    local: &LocalClient,
    configured: Option<&Text>,
) -> Result<Text, RpcError> {
    let find_first = || {
        Ok(local
            .coordinator()
            .store()
            .list_workspaces()?
            .into_iter()
            .next()
            .unwrap_or("wsp_main".into()))
    };
    configured.cloned().map_or_else(find_first, Ok)
}

/// Opens the operator's session in `workspace`, creating the workspace if it is missing.
pub fn open_operator_session(local: &LocalClient, workspace: &Text) -> Result<Session, RpcError> {
    let operator = Session::new(local.for_caller(Caller::Operator), workspace.clone(), OPERATOR);
    let exists = || {
        local
            .coordinator()
            .inspect_workspace(workspace, |view, _| Ok(view.get::<Workspace>("")?.is_some()))
    };
    if !exists()? {
        let created = operator.call::<Json>(
            "workspace.create",
            object! { "profiles": DEFAULT_PROFILES, "join_policy": "invite" },
        );
        created.map(drop).or_else(|error| if exists()? { Ok(()) } else { Err(error) })?;
    }
    Ok(operator)
}

/// Returns `uri` as the workspace's member spells it, or unchanged if it is not a member.
pub fn resolve_member_uri(
    local: &LocalClient,
    workspace: &str,
    uri: &Text,
) -> Result<Text, RpcError> {
    let member = local.coordinator().store().with_read_view(workspace, |view| {
        Ok::<_, RpcError>(match view.find_member(uri)? {
            // A workspace that has not been upgraded has no index of folded URIs.
            None => view
                .load_all::<Member>()?
                .into_iter()
                .find(|member| is_same_address(&member.uri, uri)),
            member => member,
        })
    })?;
    Ok(member.map_or_else(|| uri.clone(), |member| member.uri.clone()))
}

/// Whether `uri` has sent a logged call, and is now neither a member nor invited.
pub(super) fn is_removed_member(view: &dyn ReadView, uri: &str) -> StoreResult<bool> {
    let has_entries = |sender: &str| -> StoreResult<bool> {
        let index_key = Index::EntriesBySender.with_key(sender);
        Ok(!view.scan_index(&index_key, &ScanRange::with_limit(1))?.is_empty())
    };
    Ok(view.find_member(uri)?.is_none()
        && view.find_invitation(uri)?.is_none()
        && (has_entries(uri)? || has_entries(&fold_address(uri))?))
}

/// Makes `uri` a member, with `role` and the public `key` if they are set.
pub fn admit_member(
    local: &LocalClient,
    admin: &Session,
    uri: &Text,
    role: Option<&Text>,
    key: Option<&Json>,
) -> Result<(), RpcError> {
    let (participant_type, workspace) = (parse_participant_type(uri)?, &admin.workspace);
    let member =
        local.coordinator().store().with_read_view(workspace, |view| view.find_member(uri))?;
    let jwks = key.map(|key| object! { "keys": [key] }).transpose()?;
    // An admin with a passkey has already sent a signed invitation.
    let is_invited = local
        .coordinator()
        .store()
        .with_read_view(workspace, |view| view.find_invitation(uri))?
        .is_some();
    if jwks.is_some()
        || member.as_ref().map_or(role.is_some() || !is_invited, |member| {
            role.is_some_and(|role| *role != member.role)
        })
    {
        admin.call::<Json>(
            "workspace.invite",
            object! { "uri": uri, "type": participant_type, "role": role, "jwks": jwks, "members_only": member.as_ref().map(|_| true) },
        )?;
    }
    if member.is_some() {
        return Ok(());
    }
    let join = Json::from_call(
        "participant.join",
        &object! { "workspace": workspace, "from": uri, "type": participant_type }?,
    )?;
    local.dispatch(&join).outcome.map(drop).map_err(|error| match error.code {
        ErrorCode::OIDC_TOKEN_INVALID => error.code.with_message(format!(
            "{uri} is invited, and must first sign in through the identity provider"
        )),
        _ => error,
    })
}

/// Returns a client restricted to `uri`, admitting it as the operator if necessary.
pub fn open_member_client(
    local: &LocalClient,
    workspace: &Text,
    uri: &Text,
) -> Result<Arc<LocalClient>, RpcError> {
    admit_member(local, &open_operator_session(local, workspace)?, uri, None, None)?;
    Ok(local.for_caller(Caller::Member {
        workspace: workspace.clone(),
        uri: uri.clone(),
        credential: None,
    }))
}

/// Ensures that each of `uris` is an admin or is invited as one.
pub fn ensure_admins(local: &LocalClient, workspace: &Text, uris: &[Text]) -> Result<(), RpcError> {
    let operator = open_operator_session(local, workspace)?;
    for uri in uris {
        let role = local.coordinator().inspect_workspace(workspace, |view, _| {
            let invited_role =
                view.find_invitation(uri)?.and_then(|invitation| invitation.role.clone());
            Ok(view.find_member(uri)?.map(|member| member.role.clone()).or(invited_role))
        })?;
        if role.as_deref() != Some(Member::ADMIN) {
            operator
                .call::<Json>("workspace.invite", object! { "uri": uri, "role": Member::ADMIN })?;
        }
    }
    Ok(())
}
