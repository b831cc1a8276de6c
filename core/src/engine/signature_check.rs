//! Decides which calls must be signed, and verifies their signatures.

use super::context::Context;
use crate::crypto::{parse_kid, verify_envelope};
use crate::model::{KeyRecord, Member, SignaturePolicy};
use crate::primitives::Timestamp;
use crate::protocol::{Access, Call, Caller, ErrorCode, RpcError};

pub(crate) fn get_signing_kid<'a>(call: &'a Call) -> Option<&'a str> {
    parse_kid(call.sig.as_ref()?)
}

pub(crate) fn verify_call_signature(
    call: &Call,
    sender: Option<&Member>,
    workspace_exists: bool,
) -> Result<(), RpcError> {
    let verify_error = |message: &str| ErrorCode::SIG_VERIFY_FAILED.with_message(message);
    call.sig.as_ref().ok_or_else(|| verify_error("Missing top-level `sig` field"))?;
    let kid = get_signing_kid(call).ok_or_else(|| verify_error("Malformed signature tag"))?;
    if call.from.is_empty() || !workspace_exists {
        return Err(verify_error("Cannot verify signature: missing from, or unknown workspace"));
    }
    let signed_at = call
        .params::<TimestampParam>()
        .map_err(|_| verify_error("Cannot verify signature: ts must be a string, in RFC 3339"))?;
    let sender = sender.ok_or_else(|| {
        ErrorCode::SIG_KEY_NOT_FOUND.with_message(format!("No member: {}", call.from))
    })?;
    let key = get_active_key(sender, kid, signed_at.ts)?;
    verify_envelope(call.envelope, key.jwk.as_json()).map_err(|cause| verify_error(&cause))
}

#[derive(serde::Deserialize)]
struct TimestampParam {
    ts: Option<Timestamp>,
}

/// Returns the key `kid` if it is active. A rotated or revoked key is rejected for every
/// `signed_at`.
fn get_active_key<'a>(
    sender: &'a Member,
    kid: &str,
    signed_at: Option<Timestamp>,
) -> Result<&'a KeyRecord, RpcError> {
    // Compares whole seconds, since many clients omit the fraction.
    let was_registered =
        |key: &KeyRecord| signed_at.is_none_or(|at| at.0 / 1000 >= key.valid_from.0 / 1000);
    match sender.key(kid) {
        Some(key) if key.revoked_at.is_some() => {
            Err(ErrorCode::SIG_KEY_REVOKED.with_message(format!("Key {kid} is revoked")))
        }
        Some(key) if key.is_active() && was_registered(key) => Ok(key),
        _ => Err(ErrorCode::SIG_KEY_NOT_FOUND
            .with_message(format!("No key {kid} is valid for {} at the call's ts", sender.uri))),
    }
}

/// Whether the workspace requires signatures from a human, or from a non-human member.
pub(crate) fn requires_signature(context: &Context, is_person: bool) -> bool {
    let rules = context.rules();
    rules.require_signatures && (is_person || rules.signature_policy == SignaturePolicy::All)
}

/// Whether the call needs a valid signature. A verifiable signature is always verified, so the log
/// contains no invalid one.
pub(crate) fn must_be_signed(context: &Context) -> bool {
    let (method, is_signed) = (context.call.method, context.call.sig.is_some());
    let is_authenticated_read =
        !method.writes && matches!(context.environment.caller, Caller::Member { .. });
    let keys = context.sender.as_ref().map(|sender| sender.keys.as_slice()).unwrap_or_default();
    let has_passkey =
        || keys.iter().any(|key| key.is_active() && key.jwk.as_json().get("webauthn").is_some());
    let might_be_person = context.sender.as_ref().is_none_or(|sender| sender.is_person());
    match method.access {
        Access::Unregistered => false,
        _ if method.is_internal => false,
        _ if *context.environment.caller == Caller::Operator || is_authenticated_read => false,
        _ if is_signed && !keys.is_empty() => true,
        _ => {
            requires_signature(context, might_be_person || is_signed)
                || (method.requires_passkey && has_passkey())
        }
    }
}
