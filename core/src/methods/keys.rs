use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crypto::Jwk;
use crate::engine::{
    Context, Handler, HandlerResult, filter_non_empty, get_signing_kid, reject_call,
};
use crate::model::{
    Credential, Index, KeyRecord, Member, MetadataRecord, TOKEN_NAMESPACE, TokenKind,
};
use crate::primitives::{Text, Timestamp};
use crate::protocol::ErrorCode;
use crate::storage::ScanRange;

const MAX_KEYS: usize = 1000;

/// Registers a key for the sender, such as a passkey. If the sender has an active key, it must sign
/// the call.
#[derive(Deserialize, JsonSchema)]
pub(super) struct AddKey {
    jwk: Jwk,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct KeyAdded {
    kid: Text,
}

impl Handler for AddKey {
    type Response = KeyAdded;

    fn run(self, context: &mut Context) -> HandlerResult<KeyAdded> {
        let (mut member, kid) = (load_key_owner(context, context.sender_uri())?, self.jwk.kid());
        if member.key(&kid).is_some_and(|existing| existing.is_active() && existing.jwk == self.jwk)
        {
            context.is_noop = true;
            return Ok(KeyAdded { kid });
        }
        if context.call.sig.is_none() && member.keys.iter().any(KeyRecord::is_active) {
            return reject_call(
                ErrorCode::SIG_VERIFY_FAILED,
                "The sender already has an active key, which must sign this call",
            );
        }
        if member.keys.len() >= MAX_KEYS || !member.add_key(self.jwk, context.now()) {
            return reject_call(
                ErrorCode::PARAMS,
                format!(
                    "jwk: kid {kid:?} is already used, or the member has {MAX_KEYS} keys; a new key takes a new kid"
                ),
            );
        }
        context.buffer.put(member);
        Ok(KeyAdded { kid })
    }
}

/// Replaces one of the sender's keys with a new one. The old key must sign the call.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RotateKey {
    old_kid: Text,
    new_jwk: Jwk,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Rotated")]
pub(super) struct KeyRotated {
    rotated: bool,
    old_kid: Text,
    new_kid: Text,
    valid_from: Timestamp,
}

impl Handler for RotateKey {
    type Response = KeyRotated;

    fn run(self, context: &mut Context) -> HandlerResult<KeyRotated> {
        let Self { old_kid, new_jwk } = self;
        if context.rules().require_signatures && get_signing_kid(context.call) != Some(&old_kid) {
            return reject_call(
                ErrorCode::SIG_ROTATION_KEY_MISMATCH,
                "Rotation must be signed with the old key",
            );
        }
        let (mut member, new_kid) = (load_key_owner(context, context.sender_uri())?, new_jwk.kid());
        let old = get_key_mut(&mut member, &old_kid)?;
        if old.revoked_at.is_some() {
            return reject_call(ErrorCode::SIG_KEY_REVOKED, format!("Key {old_kid} is revoked"));
        }
        old.valid_until = Some(context.now());
        let is_new = member.add_key(new_jwk, context.now());
        context.reject_if(
            !is_new,
            ErrorCode::PARAMS,
            &format!("new_jwk: kid {new_kid:?} is already used; a new key takes a new kid"),
        )?;
        context.buffer.put(member);
        Ok(KeyRotated { rotated: true, old_kid, new_kid, valid_from: context.now() })
    }
}

/// Revokes a key immediately, and ends its member's console sessions.
/// Revoking another member's key requires the admin role.
#[derive(Deserialize, JsonSchema)]
pub(super) struct RevokeKey {
    target_uri: Text,
    kid: Text,
    reason: Option<Text>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct KeyRevoked {
    revoked: bool,
    kid: Text,
    revoked_at: Timestamp,
    reason: Text,
}

impl Handler for RevokeKey {
    type Response = KeyRevoked;

    fn run(self, context: &mut Context) -> HandlerResult<KeyRevoked> {
        context.require_workspace()?;
        if context.resolve_member_uri(&self.target_uri)? != *context.sender_uri()
            && !context.sender_is_admin()
        {
            return reject_call(
                ErrorCode::NOT_AUTHORISED,
                "Revoking another member's key requires the admin role",
            );
        }
        let mut member = load_key_owner(context, &self.target_uri)?;
        let reason = filter_non_empty(self.reason).unwrap_or(Text::const_new("unspecified"));
        let revoked = get_key_mut(&mut member, &self.kid)?;
        (revoked.revoked_at, revoked.revoked_reason) = (Some(context.now()), Some(reason.clone()));
        end_sessions(context, &member)?;
        context.buffer.put(member);
        Ok(KeyRevoked { revoked: true, kid: self.kid, revoked_at: context.now(), reason })
    }
}

/// Whoever holds a lost key's device may also hold its sessions, which could then add a new key.
fn end_sessions(context: &mut Context, member: &Member) -> HandlerResult<()> {
    let position = member.seq as i64;
    let range = ScanRange { positions: position..position + 1, ..ScanRange::ALL };
    let items = context.view().scan_index(&Index::Metadata.with_key(TOKEN_NAMESPACE), &range)?;
    for (item, record) in items.iter().zip(context.view().load_objects(&items)?) {
        if Credential::from_record(&record).is_some_and(|token| token.kind == TokenKind::Session) {
            context.buffer.remove::<MetadataRecord>(&item.id);
        }
    }
    Ok(())
}

fn load_key_owner(context: &Context, uri: &str) -> HandlerResult<Member> {
    context.require_workspace()?;
    match context.find_member(uri)? {
        Some(member) => Ok(Arc::unwrap_or_clone(member)),
        None => reject_call(ErrorCode::SIG_KEY_NOT_FOUND, format!("Unknown participant: {uri}")),
    }
}

fn get_key_mut<'a>(member: &'a mut Member, kid: &str) -> HandlerResult<&'a mut KeyRecord> {
    match member.keys.iter_mut().find(|key| key.kid == kid) {
        Some(key) => Ok(key),
        None => {
            reject_call(ErrorCode::SIG_KEY_NOT_FOUND, format!("No key {kid} for {}", member.uri))
        }
    }
}
