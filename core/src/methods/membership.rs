use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crypto::Jwk;
use crate::engine::{
    Context, Handler, HandlerResult, Hook, Jwks, filter_non_empty, reject_call, reject_param,
    requires_signature,
};
use crate::json::{Json, JsonObject, object};
use crate::model::{Invitation, JoinPolicy, Member, ParticipantType, is_scope};
use crate::primitives::Text;
use crate::protocol::{COORDINATOR, ErrorCode, OPERATOR};
use crate::rules::{
    JoinRequest, WorkspaceSettings, create_workspace, exclude_reviewer, remove_member,
    verify_identity,
};

/// Joins a workspace, and creates it if it does not exist. A repeated join updates only the
/// verified identity.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ParticipantJoin {
    /// Must match the scheme of `from`.
    r#type: ParticipantType,
    /// `admin` is granted only to the first member, or by invitation.
    role: Option<Text>,
    display_name: Option<Text>,
    capabilities: Option<JsonObject>,
    scopes: Option<Vec<Text>>,
    /// Public keys to sign with.
    jwks: Option<Jwks>,
    /// Logged as its digest.
    oidc_token: Option<Text>,
    /// Logged as its digest.
    vc_presentation: Option<Json>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Joined")]
pub(super) struct JoinResponse {
    joined: bool,
    r#as: Text,
}

impl Handler for ParticipantJoin {
    type Response = JoinResponse;

    fn run(self, context: &mut Context) -> HandlerResult<JoinResponse> {
        let uri = context.sender_uri();
        check_uri(context, "from", uri, self.r#type)?;
        if context.workspace.is_none() && context.call.workspace.is_some() {
            create_workspace(context, WorkspaceSettings::default())?;
        }
        let invitation = context.view().get::<Invitation>(uri)?;
        let existing = context.find_member(uri)?;
        let mut member = match &existing {
            Some(existing) => Member::clone(existing),
            None => Member {
                display_name: self.display_name,
                capabilities: self.capabilities,
                scopes: self.scopes,
                ..Member::new(
                    uri.clone(),
                    self.r#type,
                    resolve_role(
                        context,
                        self.r#type,
                        filter_non_empty(self.role),
                        invitation.as_deref(),
                    )?,
                    context.seq(),
                    context.now(),
                )
            },
        };
        let offered = self.jwks.unwrap_or_default().keys;
        let join = JoinRequest {
            is_new: existing.is_none(),
            invitation: invitation.as_deref(),
            offered: &offered,
        };
        let bound =
            verify_identity(context, &mut member, &join, self.oidc_token, self.vc_presentation)?;
        for key in select_new_keys(context, &member, &join, bound)? {
            member.add_key(key, context.now());
        }
        if existing.is_none() {
            member.is_indexed = context.rules_version().has_requirements();
            let lacks_key =
                member.keys.is_empty() && requires_signature(context, member.is_person());
            context.reject_if(
                lacks_key,
                ErrorCode::PARAMS,
                &format!("{uri} must sign in this workspace, and joins with no key"),
            )?;
            if !context.require_workspace()?.had_member {
                context.update_workspace(|workspace| workspace.had_member = true)?;
            }
        }
        if invitation.is_some() {
            context.buffer.remove::<Invitation>(uri);
        }
        context.buffer.put(member);
        Ok(JoinResponse { joined: true, r#as: uri.clone() })
    }
}

/// The URI's scheme must match `declared`, so that an agent cannot appear as a human in the log.
fn check_uri(
    context: &Context,
    path: &str,
    uri: &Text,
    declared: ParticipantType,
) -> HandlerResult<()> {
    if uri.is_empty() {
        reject_param(path, "Missing field")
    } else if context.uses_reference_rules() {
        Ok(())
    } else if is_scope(uri) || [COORDINATOR, OPERATOR].contains(uri) {
        reject_param(
            path,
            format_args!("{uri} is a reserved URI or a scope, so a member cannot use it"),
        )
    } else if ParticipantType::from_uri(uri) != Some(declared) {
        reject_param(
            path,
            format_args!(
                "a participant of type {declared} needs a URI that starts with {declared}:, got {uri}"
            ),
        )
    } else {
        Ok(())
    }
}

fn check_role(
    context: &Context,
    role: &str,
    participant_type: ParticipantType,
) -> HandlerResult<()> {
    let is_agent_admin = role == Member::ADMIN && participant_type == ParticipantType::Agent;
    context.reject_if(
        is_agent_admin,
        ErrorCode::PARAMS,
        "The admin role can be held only by a human or a service",
    )
}

/// Returns a new member's role, or rejects the join.
fn resolve_role(
    context: &Context,
    kind: ParticipantType,
    requested: Option<Text>,
    invitation: Option<&Invitation>,
) -> HandlerResult<Text> {
    let workspace = context.require_workspace()?;
    let is_uninvited = workspace.join_policy == JoinPolicy::Invite && invitation.is_none();
    if is_uninvited && (workspace.had_member || kind == ParticipantType::Agent) {
        return reject_call(
            ErrorCode::NOT_AUTHORISED,
            format!("{} has no invitation to this workspace", context.sender_uri()),
        );
    }
    // The first member of an invite-only workspace is its admin, since only an admin can invite
    // others.
    let granted = if is_uninvited {
        Some(Member::ADMIN.into())
    } else {
        invitation.and_then(|invitation| invitation.role.clone())
    };
    let is_admin = |role: &Option<Text>| role.as_deref() == Some(Member::ADMIN);
    let is_escalation = is_admin(&requested) && !is_admin(&granted) && workspace.had_member;
    context.reject_if(
        is_escalation,
        ErrorCode::NOT_AUTHORISED,
        "The admin role can be granted by an admin only",
    )?;
    let role = granted.or(requested).unwrap_or(Text::const_new("participant"));
    check_role(context, &role, kind).map(|()| role)
}

/// In order of precedence: the invitation's pinned keys, the key that a credential binds, the
/// join's `jwks`.
fn select_new_keys(
    context: &Context,
    member: &Member,
    join: &JoinRequest,
    bound: Vec<Jwk>,
) -> HandlerResult<Vec<Jwk>> {
    let reject_keys = |message: String| {
        let kids: Vec<_> = join.offered.iter().map(Jwk::kid).collect();
        Err(ErrorCode::NOT_AUTHORISED
            .with_message(message)
            .with_data(object! { "kids": kids })
            .into())
    };
    if let Some(pinned) =
        join.invitation.map(|invitation| &invitation.keys).filter(|keys| !keys.is_empty())
    {
        if !join
            .offered
            .iter()
            .chain(&bound)
            .all(|key| pinned.iter().any(|pin| pin.is_same_key(key)))
        {
            return reject_keys(format!(
                "{} joins with keys its invitation does not name",
                member.uri
            ));
        }
        return Ok(pinned.clone());
    }
    let is_registered =
        |key: &Jwk| member.keys.iter().any(|registered| registered.jwk.is_same_key(key));
    if !bound.is_empty() {
        Ok(bound)
    } else if join.is_new {
        Ok(join.offered.to_vec())
    } else if join.offered.is_empty()
        || join.offered.iter().any(is_registered)
        || context.uses_reference_rules()
    {
        Ok(Vec::new())
    } else {
        let uri = &member.uri;
        reject_keys(format!(
            "{uri} is already a member, with other keys; use participant.rotate_key to register a new key"
        ))
    }
}

/// Leaves the workspace.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ParticipantLeave {}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Left")]
pub(super) struct LeaveResponse {
    left: bool,
}

impl Handler for ParticipantLeave {
    type Response = LeaveResponse;

    fn run(self, context: &mut Context) -> HandlerResult<LeaveResponse> {
        // Otherwise leaving and joining again would clear the pause.
        context.reject_if(
            context.sender_is_paused(),
            ErrorCode::NOT_AUTHORISED,
            "A paused participant cannot leave until it is resumed",
        )?;
        if let Some(member) = context.sender.clone() {
            remove_member(context, &member)?;
        }
        Ok(LeaveResponse { left: true })
    }
}

/// Invites a participant with a role. For an existing member, sets the role, or registers keys if
/// none is active.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkspaceInvite {
    uri: Text,
    /// By default, the scheme of `uri`.
    r#type: Option<ParticipantType>,
    role: Option<Text>,
    /// The only keys that the invitee may join with.
    jwks: Option<Jwks>,
    /// The subject that the invitee's token must have.
    oidc_sub: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Invited")]
pub(super) struct InviteResponse {
    invited: bool,
    uri: Text,
    /// The `kid` of each key that was registered for an existing member.
    registered: Option<Vec<Text>>,
}

impl Handler for WorkspaceInvite {
    type Response = InviteResponse;

    fn run(self, context: &mut Context) -> HandlerResult<InviteResponse> {
        let Self { uri, oidc_sub, .. } = self;
        let Some(kind) = self.r#type.or_else(|| ParticipantType::from_uri(&uri)) else {
            return reject_param(
                "uri",
                format_args!("must start with human:, agent: or service:, got {uri:?}"),
            );
        };
        check_uri(context, "uri", &uri, kind)?;
        let (role, keys) = (filter_non_empty(self.role), self.jwks.unwrap_or_default().keys);
        check_role(context, role.as_deref().unwrap_or_default(), kind)?;
        // An admin who could choose a verified human's key could sign as that member.
        if !keys.is_empty()
            && kind == ParticipantType::Human
            && context.has_hook(Hook::VerifyOidcToken)
        {
            return reject_param("jwks", "a person's key is the one that their token binds");
        }
        let Some(mut member) = context.find_member(&uri)?.map(Arc::unwrap_or_clone) else {
            context.buffer.put(Invitation { uri: uri.clone(), role, keys, oidc_sub });
            return Ok(InviteResponse { invited: true, uri, registered: None });
        };
        if !keys.is_empty() && member.keys.iter().any(|key| key.is_active()) {
            return reject_param(
                "jwks",
                format_args!("{uri} already has an active key; use participant.rotate_key"),
            );
        }
        let registered = (!keys.is_empty()).then(|| keys.iter().map(Jwk::kid).collect());
        if !keys.into_iter().all(|key| member.add_key(key, context.now())) {
            return reject_param("jwks", "a kid is already used; a new key takes a new kid");
        }
        member.role = role.unwrap_or(member.role);
        if member.is_auditor() && context.rules_version().cleans_up_after_removal() {
            exclude_reviewer(context, &member)?
                .into_iter()
                .for_each(|task| context.save_task(task));
        }
        member.oidc_sub = member.oidc_sub.or(oidc_sub);
        context.buffer.put(member);
        Ok(InviteResponse { invited: true, uri, registered })
    }
}

/// Removes a member or an invitation. The member's past decisions remain valid. A person drops out
/// of groups and open reviews, and an agent's open reviews are withdrawn.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkspaceEvict {
    #[serde(alias = "participant_uri", alias = "target_uri")]
    uri: Text,
    #[expect(dead_code, reason = "is only recorded in the log")]
    reason: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Evicted")]
pub(super) struct EvictResponse {
    evicted: bool,
    uri: Text,
}

impl Handler for WorkspaceEvict {
    type Response = EvictResponse;

    fn run(self, context: &mut Context) -> HandlerResult<EvictResponse> {
        if self.uri == *context.sender_uri() {
            return reject_param("uri", "an admin cannot evict themselves; use participant.leave");
        } else if let Some(member) = context.find_member(&self.uri)? {
            remove_member(context, &member)?;
        } else {
            context.load_required::<Invitation>("uri", "participant", &self.uri)?;
            context.buffer.remove::<Invitation>(&self.uri);
        }
        Ok(EvictResponse { evicted: true, uri: self.uri })
    }
}
