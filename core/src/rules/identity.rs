//! Binds a joining member to the claims of a verified OIDC token or credential presentation.

use serde::{Deserialize, Serialize};

use super::genesis::{OIDC_PROFILE, VC_PROFILE};
use crate::crypto::{Jwk, compute_thumbprint};
use crate::engine::{
    Context, ExecutionMode, HandlerResult, Hook, HookResult, filter_non_empty, reject_call,
    reject_param,
};
use crate::json::Json;
use crate::model::{Invitation, Member};
use crate::primitives::Text;
use crate::protocol::ErrorCode;

pub(crate) struct JoinRequest<'a> {
    pub is_new: bool,
    pub invitation: Option<&'a Invitation>,
    /// The keys in the join's `jwks`.
    pub offered: &'a [Jwk],
}

/// The token claims that the coordinator uses. Only these are recorded in the entry.
#[derive(Serialize, Deserialize)]
struct TokenClaims {
    sub: Option<Json>,
    chap_participant_uri: Option<Json>,
    /// The participant URI for the token, unless its subject is already bound to another.
    chap_default_uri: Option<Text>,
    auth_time: Option<f64>,
    acr: Option<Text>,
    nonce: Option<Text>,
    groups: Option<Json>,
    cnf: Option<Confirmation>,
}

#[derive(Serialize, Deserialize)]
struct Confirmation {
    jwk: Option<Json>,
}

#[derive(Serialize, Deserialize)]
struct PresentationSubject {
    holder: Option<Text>,
    id: Option<Text>,
    cnf_jwk: Option<Json>,
    chap_participant_uri: Option<Text>,
}

/// Verifies the join's credentials, records their claims on `member`, and returns the keys that
/// they bind.
pub(crate) fn verify_identity(
    context: &mut Context,
    member: &mut Member,
    join: &JoinRequest,
    token: Option<Text>,
    presentation: Option<Json>,
) -> HandlerResult<Vec<Jwk>> {
    let is_live = matches!(context.environment.mode, ExecutionMode::Live { .. });
    if is_live && presentation.as_ref().is_some_and(|presentation| !presentation.is_object()) {
        return reject_param("vc_presentation", "must be an object");
    }
    let token_keys =
        token.map(|token| bind_token(context, member, join, &token)).transpose()?.flatten();
    let presentation_keys = presentation
        .map(|presentation| bind_presentation(context, member, join, presentation))
        .transpose()?
        .flatten();

    let workspace = context.require_workspace()?;
    let requires_token = workspace.advertises(OIDC_PROFILE);
    let requires_presentation =
        workspace.advertises(VC_PROFILE) && context.has_hook(Hook::VerifyVc);
    let is_unverified_person =
        member.is_person() && token_keys.is_none() && presentation_keys.is_none();
    let has_invited_subject =
        join.invitation.is_some_and(|invitation| invitation.oidc_sub.is_some());
    let lacks_token =
        (is_unverified_person && requires_token) || (has_invited_subject && token_keys.is_none());
    context.reject_if(
        lacks_token,
        ErrorCode::OIDC_TOKEN_INVALID,
        "A verified oidc_token is required to join",
    )?;
    context.reject_if(
        is_unverified_person && requires_presentation,
        ErrorCode::VC_VP_INVALID,
        "A vc_presentation is required to join",
    )?;
    Ok(token_keys.into_iter().chain(presentation_keys).flatten().collect())
}

/// `None` if no verifier is configured.
fn bind_token(
    context: &mut Context,
    member: &mut Member,
    join: &JoinRequest,
    token: &str,
) -> HandlerResult<Option<Vec<Jwk>>> {
    let claims: TokenClaims =
        match context.call_hook(Hook::VerifyOidcToken, || Ok(vec![Json::string(token)]))? {
            HookResult::NoHook => return Ok(None),
            HookResult::Failed => {
                return reject_call(ErrorCode::OIDC_TOKEN_INVALID, "OIDC token invalid");
            }
            HookResult::Returned(claims) => claims,
        };
    let (sub, claimed_uri) = (
        filter_non_empty(claims.sub.and_then(|sub| sub.deserialize().ok())),
        claims.chap_participant_uri,
    );
    let known_sub = member
        .oidc_sub
        .as_ref()
        .or(join.invitation.and_then(|invitation| invitation.oidc_sub.as_ref()));
    let is_member_uri = |uri: &str| context.is_same_participant(uri, &member.uri);
    let mismatch = match known_sub {
        _ if claimed_uri
            .as_ref()
            .is_some_and(|uri| !uri.text().is_some_and(|uri| is_member_uri(&uri))) =>
        {
            Some("is bound to another participant")
        }
        Some(known) => (sub.as_ref() != Some(known)).then_some("subject does not match the member"),
        // Otherwise any user of the identity provider could join under any unused URI.
        None => (claimed_uri.is_none()
            && !claims.chap_default_uri.as_deref().is_some_and(is_member_uri)
            && (member.is_person() || !join.is_new))
            .then_some("does not name this member"),
    };
    if let Some(mismatch) = mismatch {
        return reject_call(ErrorCode::OIDC_CNF_MISMATCH, format!("OIDC token {mismatch}"));
    }
    if sub != member.oidc_sub
        && is_identity_in_use(context, member, sub.as_ref(), |other| &other.oidc_sub)?
    {
        return reject_call(
            ErrorCode::OIDC_CNF_MISMATCH,
            "OIDC token subject belongs to another member",
        );
    }
    member.oidc_sub = sub.or(member.oidc_sub.take());
    member.oidc_auth_time = claims.auth_time.map(|at| at.floor() as i64).or(member.oidc_auth_time);
    member.oidc_acr = claims.acr;
    member.oidc_groups = claims.groups.and_then(|groups| groups.deserialize().ok());
    // A provider that does not support `cnf` binds a key by its thumbprint, sent as the nonce.
    let find_key_by_nonce = || {
        let mut offered = join.offered.iter().map(Jwk::as_json);
        offered
            .find(|key| claims.nonce.is_some() && compute_thumbprint(key) == claims.nonce)
            .cloned()
    };
    let confirmed = claims.cnf.and_then(|cnf| cnf.jwk).or_else(find_key_by_nonce);
    resolve_bound_keys(member, join, confirmed, ErrorCode::OIDC_CNF_MISMATCH).map(Some)
}

fn bind_presentation(
    context: &mut Context,
    member: &mut Member,
    join: &JoinRequest,
    presentation: Json,
) -> HandlerResult<Option<Vec<Jwk>>> {
    let subject: PresentationSubject =
        match context.call_hook(Hook::VerifyVc, || Ok(vec![presentation]))? {
            HookResult::NoHook => return Ok(None),
            HookResult::Failed => {
                return reject_call(ErrorCode::VC_VP_INVALID, "VC presentation invalid");
            }
            HookResult::Returned(subject) => subject,
        };
    if subject
        .chap_participant_uri
        .is_some_and(|uri| !context.is_same_participant(&uri, &member.uri))
    {
        return reject_call(
            ErrorCode::VC_HOLDER_BINDING_INVALID,
            "The credential is bound to another participant",
        );
    }
    let holder = filter_non_empty(subject.holder).or(filter_non_empty(subject.id));
    if !join.is_new && (holder.is_none() || holder != member.vc_holder) {
        return reject_call(
            ErrorCode::VC_HOLDER_BINDING_INVALID,
            "Presentation holder does not match the member",
        );
    }
    if join.is_new
        && is_identity_in_use(context, member, holder.as_ref(), |other| &other.vc_holder)?
    {
        return reject_call(
            ErrorCode::VC_HOLDER_BINDING_INVALID,
            "Presentation holder is another member",
        );
    }
    member.vc_holder = holder;
    resolve_bound_keys(member, join, subject.cnf_jwk, ErrorCode::VC_HOLDER_BINDING_INVALID)
        .map(Some)
}

/// Whether another human member has `identity`. One person with two URIs could meet a quorum alone.
fn is_identity_in_use(
    context: &Context,
    member: &Member,
    identity: Option<&Text>,
    get_identity: fn(&Member) -> &Option<Text>,
) -> HandlerResult<bool> {
    if identity.is_none() || !member.is_person() || context.uses_reference_rules() {
        return Ok(false);
    }
    Ok(context.view().load_all::<Member>()?.iter().any(|other| {
        other.is_person() && other.uri != member.uri && get_identity(other).as_ref() == identity
    }))
}

/// Returns the key that the credential binds. It rejects other keys, so a stolen credential cannot
/// register one.
fn resolve_bound_keys(
    member: &Member,
    join: &JoinRequest,
    confirmed: Option<Json>,
    code: ErrorCode,
) -> HandlerResult<Vec<Jwk>> {
    let is_confirmed = |key: &&Jwk| {
        confirmed
            .as_ref()
            .is_some_and(|jwk| compute_thumbprint(jwk) == compute_thumbprint(key.as_json()))
    };
    let offered = join.offered.iter().find(is_confirmed).cloned();
    let is_pinned = join.invitation.is_some_and(|invitation| !invitation.keys.is_empty());
    let must_match = confirmed.is_some() || (join.is_new && member.is_person() && !is_pinned);
    if must_match && offered.is_none() && !join.offered.is_empty() {
        return reject_call(code, "The join's keys are not the key that the credential binds");
    }
    Ok(confirmed.and_then(|jwk| Jwk::try_from(jwk).ok()).or(offered).into_iter().collect())
}
