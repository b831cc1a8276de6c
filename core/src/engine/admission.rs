//! The checks that run before a method's handler, in the order that CHAP specifies.

use super::context::Context;
use super::environment::ExecutionMode;
use super::error::{HandlerResult, reject_call, reject_param};
use super::idempotency::find_cached_response;
use super::signature_check::{must_be_signed, verify_call_signature};
use crate::crypto::compute_signed_digest;
use crate::json::{Json, Limits, object};
use crate::model::{MetadataRecord, SignedCall};
use crate::protocol::{Access, Caller, ErrorCode, OPERATOR, RpcError, build_unknown_method_error};

pub(crate) fn admit_call(context: &Context) -> HandlerResult<()> {
    check_connection(context)?;
    check_limits(context)?;
    check_signature_replay(context)?;
    if must_be_signed(context) {
        verify_call_signature(
            context.call,
            context.sender.as_deref(),
            context.workspace.is_some(),
        )?;
    }
    check_step_up(context)?;
    check_profile(context)
}

/// A member's connection may send calls only as that member, and only to its workspace.
fn check_connection(context: &Context) -> HandlerResult<()> {
    match context.environment.caller {
        Caller::Member { workspace, .. } if workspace != context.environment.workspace => {
            reject_call(
                ErrorCode::NOT_AUTHORISED,
                format!(
                    "This credential belongs to the workspace {workspace}, not {}",
                    context.environment.workspace
                ),
            )
        }
        Caller::Member { uri, .. }
            if uri != context.sender_uri()
                && (context.call.method.writes || !context.sender_uri().is_empty()) =>
        {
            let message = format!(
                "This credential belongs to {uri} and cannot send calls as {}",
                if context.sender_uri().is_empty() {
                    "an unnamed sender"
                } else {
                    context.sender_uri()
                }
            );
            reject_call(ErrorCode::NOT_AUTHORISED, message)
        }
        Caller::Member { credential: Some(credential), .. } => {
            let member_seq = context
                .view()
                .get::<MetadataRecord>(credential)?
                .and_then(|record| record.position);
            match context
                .sender
                .as_ref()
                .is_some_and(|sender| member_seq == Some(sender.seq as i64))
            {
                true => Ok(()),
                false => reject_call(
                    ErrorCode::UNAUTHENTICATED,
                    "The token was revoked, or its member was removed",
                ),
            }
        }
        Caller::Member { uri, .. } if context.sender.is_none() => reject_non_member(uri),
        Caller::Operator if *context.sender_uri() != OPERATOR => {
            reject_param("from", format_args!("must be {OPERATOR}, got {:?}", context.sender_uri()))
        }
        _ => Ok(()),
    }
}

/// Applies the workspace's size and number limits. Bindings apply only the process's, which may be
/// looser.
fn check_limits(context: &Context) -> HandlerResult<()> {
    let (rules, text) = (context.rules(), context.call.envelope.as_str());
    if rules.integers_only || text.len() > rules.max_envelope_bytes {
        let bytes = rules.max_envelope_bytes;
        Json::parse(text, Limits { bytes, integers_only: rules.integers_only, ..Limits::CALL })?;
    }
    Ok(())
}

/// Rejects a replayed signed call, since every reader of the log can copy one.
fn check_signature_replay(context: &Context) -> HandlerResult<()> {
    let Some(SignedCall { seq, refused, .. }) = find_signed_call(context)? else { return Ok(()) };
    // A retry on the signer's own connection proceeds, and receives the cached response.
    let is_signer_retry =
        refused.is_none() && matches!(context.environment.caller, Caller::Member { .. });
    if is_signer_retry && find_cached_response(context)?.is_some() {
        return Ok(());
    }
    Err(match refused {
        Some(code) => code
            .with_message(format!("Refused at seq {seq}; a refused request is not evaluated again"))
            .with_data(object! { "refused_at_seq": seq }),
        None => ErrorCode::SIG_ALREADY_ACCEPTED
            .with_message(format!("Accepted at seq {seq}; a signed request takes effect once"))
            .with_data(object! { "accepted_at_seq": seq }),
    }
    .into())
}

fn find_signed_call(context: &Context) -> HandlerResult<Option<SignedCall>> {
    if context.call.sig.is_none() {
        return Ok(None);
    }
    let digest = compute_signed_digest(&context.logged_call()?)?;
    Ok(context.view().get(&digest)?.map(std::sync::Arc::unwrap_or_clone))
}

fn check_step_up(context: &Context) -> HandlerResult<()> {
    let (Some(workspace), Some(sender)) = (&context.workspace, &context.sender) else {
        return Ok(());
    };
    let applies = context.call.method.privileged && context.rules().enforce_step_up;
    if !applies || !(sender.is_person() || sender.oidc_sub.is_some()) {
        return Ok(());
    }
    // The identity provider's `auth_time` is wall-clock time, even under a deterministic clock.
    let now = match context.environment.mode {
        ExecutionMode::Live { platform, .. } => platform.now(),
        ExecutionMode::Replay { .. } => context.now(),
    };
    let (window_seconds, age_seconds) =
        (workspace.step_up_window_sec, sender.oidc_auth_time.map(|at| now.0 / 1000 - at));
    if age_seconds.is_none_or(|age_seconds| age_seconds > window_seconds.into()) {
        let error =
            ErrorCode::OIDC_STEP_UP_REQUIRED.with_message("Step-up authentication required");
        return Err(error
            .with_data(object! { "window_sec": window_seconds, "age_sec": age_seconds })
            .into());
    }
    if workspace.min_acr.is_some() && workspace.min_acr != sender.oidc_acr {
        let error = ErrorCode::OIDC_STEP_UP_REQUIRED
            .with_message("Step-up required: acr below the workspace minimum");
        return Err(error
            .with_data(object! { "required_acr": workspace.min_acr, "acr": sender.oidc_acr })
            .into());
    }
    Ok(())
}

fn check_profile(context: &Context) -> HandlerResult<()> {
    match (&context.workspace, context.call.method.profile) {
        (Some(workspace), Some(profile)) if !workspace.advertises(profile) => {
            let data =
                object! { "profile": format!("{profile}/1.0"), "advertised": workspace.profiles };
            Err(build_unknown_method_error(context.call.method.name).with_data(data).into())
        }
        _ => Ok(()),
    }
}

/// The pause is not disclosed to a non-member, whom [`authorise_call`] rejects.
pub(crate) fn check_workspace_pause(context: &Context) -> HandlerResult<()> {
    let method = context.call.method;
    let is_non_member =
        context.sender.is_none() && matches!(method.access, Access::Member | Access::Admin);
    match &context.workspace {
        Some(workspace) if workspace.paused && !method.while_paused && !is_non_member => {
            reject_call(
                ErrorCode::CONTROL_WORKSPACE_PAUSED,
                format!("Workspace {} is paused", workspace.id),
            )
        }
        _ => Ok(()),
    }
}

/// Checks the method's [`Access`]. It runs after the parameters are deserialised.
pub(crate) fn authorise_call(context: &Context) -> HandlerResult<()> {
    let method = context.call.method;
    if method.writes && method.access != Access::Unregistered && context.sender_uri().is_empty() {
        return reject_param("from", "Missing field");
    }
    if matches!(method.access, Access::Unregistered | Access::Anyone) {
        return Ok(());
    }
    if context.workspace.is_none() {
        return context.require_workspace().map(drop);
    }
    match (method.access, &context.sender) {
        (Access::Reader, _) if !context.rules().require_read_membership => Ok(()),
        (_, None) if !context.uses_reference_rules() => reject_non_member(context.sender_uri()),
        (Access::Admin, _) => context.reject_if(
            !context.sender_is_admin(),
            ErrorCode::NOT_AUTHORISED,
            &format!("{} requires the admin role", method.name),
        ),
        _ => Ok(()),
    }
}

fn reject_non_member(uri: &str) -> HandlerResult<()> {
    reject_call(ErrorCode::NOT_AUTHORISED, format!("Not a workspace member: {uri}"))
}

/// Whether `record_refusals` applies to `error`: a member's write that a governance rule refused.
pub(crate) fn should_record_refusal(context: &Context, error: &RpcError) -> HandlerResult<bool> {
    let method = context.call.method;
    let is_governed = match error.code {
        ErrorCode::PARSE | ErrorCode::REQUEST | ErrorCode::PARAMS | ErrorCode::INTERNAL => false,
        // Signature errors mean that the sender is not authenticated.
        ErrorCode(-32073..=-32070) => false,
        ErrorCode::METHOD => method.privileged,
        _ => true,
    };
    Ok(is_governed
        && method.writes
        && method.access != Access::Unregistered
        && context.workspace.as_ref().is_some_and(|workspace| workspace.rules.record_refusals)
        && context.sender.is_some()
        && check_connection(context).is_ok()
        && find_signed_call(context)?.is_none())
}
