//! Credentials. Each belongs to one member of one workspace, and only its hash is stored.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chap_core::dispatch::InternalWriter;
pub use chap_core::model::TokenKind;
use chap_core::model::{Member, MetadataRecord, ParticipantType, TOKEN_NAMESPACE};
use chap_core::primitives::Seconds;
use chap_core::storage::{MetadataNamespace, ReadView, Store};
use chap_core::{
    Caller, Digest, ErrorCode, Json, OPERATOR, RpcError, Text, Timestamp, WriteBuffer, object,
};
use serde::{Deserialize, Serialize};

use super::members::{
    admit_member, is_removed_member, open_operator_session, parse_participant_type,
};
use crate::client::{LocalClient, Session, update_metadata};
use crate::platform::{generate_random_bytes, generate_random_hex, get_current_time};

const SECRET_PREFIX: &str = "chap_";
const LINK_TTL_MS: i64 = 24 * 3_600_000;
pub const SESSION_TTL_MS: i64 = 12 * 3_600_000;

/// A credential's metadata, without its secret.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Token {
    pub id: Text,
    pub uri: Text,
    pub kind: TokenKind,
    pub label: Option<Text>,
    pub created: Timestamp,
    pub expires: Option<Timestamp>,
    /// For a session, the id of the token or link that opened it. Revoking that revokes the session.
    pub parent: Option<Text>,
}

#[derive(Serialize, Deserialize)]
struct TokenRecord {
    token: Token,
    hash: Digest,
}

impl MetadataNamespace for TokenRecord {
    const NAMESPACE: &str = TOKEN_NAMESPACE;
}

/// A request for a credential.
#[derive(Debug, Clone, Serialize, Deserialize, Default)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    pub uri: Text,
    pub role: Option<Text>,
    pub label: Option<Text>,
    pub expires_in: Option<Seconds>,
    /// Whether to issue a one-time sign-in link instead of a bearer token.
    pub link: Option<bool>,
    /// The member's public signing key.
    pub jwk: Option<Json>,
    /// Whether to admit `uri` again if it was removed from the workspace.
    pub readmit: Option<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct IssuedToken {
    /// Not stored, so it cannot be retrieved again.
    pub secret: String,
    pub token: Token,
}

impl Token {
    pub fn is_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= get_current_time())
    }

    pub fn to_caller(&self, workspace: Text) -> Caller {
        Caller::Member {
            workspace,
            uri: self.uri.clone(),
            credential: Some(MetadataRecord::format_id(TokenRecord::NAMESPACE, &self.id)),
        }
    }
}

pub fn build_sign_in_link(base_url: &str, secret: &str) -> String {
    // Browsers do not send the fragment, so it is never logged and a link preview cannot consume
    // it.
    format!("{}/#link={secret}", base_url.trim_end_matches('/'))
}

pub fn build_invalid_token_error() -> RpcError {
    ErrorCode::UNAUTHENTICATED.with_message("The token is unknown, expired or revoked")
}

/// Admits the member as the operator, creating `workspace` if necessary, and issues a credential.
pub fn issue_token_as_operator(
    local: &LocalClient,
    workspace: &Text,
    request: &TokenRequest,
) -> Result<IssuedToken, RpcError> {
    parse_participant_type(&request.uri)?;
    open_operator_session(local, workspace)?;
    issue_token(local, workspace, &Caller::Operator, request)
}

/// Admits the member and issues a credential. `issuer` must be an admin or the operator.
pub fn issue_token(
    local: &LocalClient,
    workspace: &Text,
    issuer: &Caller,
    request: &TokenRequest,
) -> Result<IssuedToken, RpcError> {
    let admin = open_issuer_session(local, workspace, issuer);
    admit_token_owner(local, &admin, request)?;
    local
        .coordinator()
        .write_internal(workspace, issuer, |writer| log_new_token(writer, &admin, request))
}

fn open_issuer_session(local: &LocalClient, workspace: &Text, issuer: &Caller) -> Session {
    let uri = if let Caller::Member { uri, .. } = issuer { uri.clone() } else { OPERATOR };
    Session::new(local.for_caller(issuer.clone()), workspace.clone(), uri)
}

fn admit_token_owner(
    local: &LocalClient,
    admin: &Session,
    request: &TokenRequest,
) -> Result<(), RpcError> {
    let TokenRequest { uri, role, link, jwk, readmit, .. } = request;
    if parse_participant_type(uri)? == ParticipantType::Agent && *link == Some(true) {
        return Err(ErrorCode::PARAMS.with_message(format!(
            "link: {uri} is an agent and cannot sign in to the console; issue a bearer token"
        )));
    }
    let store = local.coordinator().store();
    if *readmit != Some(true)
        && store.with_read_view(&admin.workspace, |view| is_removed_member(view, uri))?
    {
        return Err(ErrorCode::PARAMS.with_message(format!(
            "uri: {uri} was removed from the workspace; add them as a member first"
        )));
    }
    admit_member(local, admin, uri, role.as_ref(), jwk.as_ref())
}

/// Writes a new credential's record and its `token.issue` entry.
fn log_new_token(
    writer: &mut InternalWriter,
    admin: &Session,
    request: &TokenRequest,
) -> Result<IssuedToken, RpcError> {
    let now = get_current_time();
    let (kind, default_expiry) = if request.link == Some(true) {
        (TokenKind::Link, Some(now.plus_millis(LINK_TTL_MS)))
    } else {
        (TokenKind::Bearer, None)
    };
    let member = writer.buffer.view().find_member(&request.uri)?;
    let token = Token {
        id: generate_token_id()?,
        uri: member.map_or_else(|| request.uri.clone(), |member| member.uri.clone()),
        kind,
        label: request.label.clone(),
        created: now,
        expires: request.expires_in.map(|ttl| now.plus(ttl)).or(default_expiry),
        parent: None,
    };
    log_token_change(writer, admin, "token.issue", &token)?;
    store_new_token(&mut writer.buffer, &admin.workspace, token)
}

fn log_token_change(
    writer: &mut InternalWriter,
    admin: &Session,
    method: &str,
    token: &Token,
) -> Result<(), RpcError> {
    let Token { id, uri, kind, label, expires, .. } = token;
    let params =
        object! { "token_id": id, "uri": uri, "kind": kind, "label": label, "expires": expires };
    writer.log_call(&admin.build_envelope(method, params)?)
}

fn generate_token_id() -> Result<Text, RpcError> {
    Ok(generate_random_hex()?.chars().take(12).collect())
}

/// Generates a secret for `token` and stores its hash.
fn store_new_token(
    buffer: &mut WriteBuffer,
    workspace: &str,
    token: Token,
) -> Result<IssuedToken, RpcError> {
    let member = buffer.view().get::<Member>(&token.uri)?.ok_or_else(build_invalid_token_error)?;
    let encode = |bytes: &[u8]| BASE64_URL_SAFE_NO_PAD.encode(bytes);
    let secret = format!(
        "{SECRET_PREFIX}{}.{}.{}",
        encode(workspace.as_bytes()),
        token.id,
        encode(&generate_random_bytes()?)
    );
    TokenRecord { token: token.clone(), hash: Digest::from_data(&secret) }.save(
        buffer,
        &token.id,
        Some(member.seq as i64),
    )?;
    Ok(IssuedToken { secret, token })
}

/// Returns the workspace and token id encoded in `secret`.
fn parse_secret(secret: &str) -> Option<(Text, &str)> {
    let (workspace, rest) = secret.strip_prefix(SECRET_PREFIX)?.split_once('.')?;
    let workspace = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(workspace).ok()?).ok()?;
    Some((workspace.into(), rest.split_once('.')?.0))
}

/// Returns token `id` and its member, unless the token has expired or the member was removed.
pub fn find_valid_token(
    view: &dyn ReadView,
    id: &str,
) -> Result<Option<(Token, Member)>, RpcError> {
    let Some(note) =
        view.get::<MetadataRecord>(&MetadataRecord::format_id(TokenRecord::NAMESPACE, id))?
    else {
        return Ok(None);
    };
    let TokenRecord { token, .. } = note.body.deserialize()?;
    let member =
        view.get::<Member>(&token.uri)?.filter(|member| note.position == Some(member.seq as i64));
    Ok(member.filter(|_| !token.is_expired()).map(|member| (token, Member::clone(&member))))
}

fn verify_secret(view: &dyn ReadView, id: &str, secret: &str) -> Result<Token, RpcError> {
    // Hashes are compared, so timing reveals nothing about `secret`.
    let is_hash_equal =
        TokenRecord::find(view, id)?.is_some_and(|record| record.hash == Digest::from_data(secret));
    find_valid_token(view, id)?
        .map(|(token, _)| token)
        .filter(|_| is_hash_equal)
        .ok_or_else(build_invalid_token_error)
}

pub fn authenticate_secret(store: &dyn Store, secret: &str) -> Result<(Text, Token), RpcError> {
    let (workspace, id) = parse_secret(secret).ok_or_else(build_invalid_token_error)?;
    let token = store.with_read_view(&workspace, |view| verify_secret(view, id, secret))?;
    Ok((workspace, token))
}

/// Opens a console session with a person's bearer token, or with a link, which is consumed.
pub fn sign_in(store: &dyn Store, secret: &str) -> Result<IssuedToken, RpcError> {
    let (workspace, presented) = authenticate_secret(store, secret)?;
    if presented.kind == TokenKind::Session
        || ParticipantType::from_uri(&presented.uri) == Some(ParticipantType::Agent)
    {
        return Err(ErrorCode::NOT_AUTHORISED.with_message(format!(
            "Sign-in requires a link or a person's bearer token, not a {} token of {}",
            presented.kind, presented.uri
        )));
    }
    update_metadata(store, &workspace, |buffer| {
        verify_secret(buffer.view(), &presented.id, secret)?;
        if presented.kind == TokenKind::Link {
            TokenRecord::remove(buffer, &presented.id);
        }
        open_session(buffer, &workspace, &presented.uri, Some(&presented))
    })
}

/// Issues a session token for `uri`, and deletes expired links and sessions.
pub fn open_session(
    buffer: &mut WriteBuffer,
    workspace: &str,
    uri: &Text,
    parent: Option<&Token>,
) -> Result<IssuedToken, RpcError> {
    for TokenRecord { token, .. } in TokenRecord::load_indexed(buffer.view())? {
        if token.kind != TokenKind::Bearer && token.is_expired() {
            TokenRecord::remove(buffer, &token.id);
        }
    }
    let now = get_current_time();
    let expires = parent
        .filter(|parent| parent.kind == TokenKind::Bearer)
        .and_then(|parent| parent.expires)
        .into_iter()
        .chain([now.plus_millis(SESSION_TTL_MS)])
        .min();
    let parent = parent.map(|parent| parent.id.clone());
    store_new_token(
        buffer,
        workspace,
        Token {
            id: generate_token_id()?,
            uri: uri.clone(),
            kind: TokenKind::Session,
            label: None,
            created: now,
            expires,
            parent,
        },
    )
}

/// Lists the valid credentials of the workspace's current members, oldest first.
pub fn list_tokens(store: &dyn Store, workspace: &str) -> Result<Vec<Token>, RpcError> {
    store.with_read_view(workspace, |view| {
        let mut tokens = Vec::new();
        for TokenRecord { token, .. } in TokenRecord::load_indexed(view)? {
            tokens.extend(find_valid_token(view, &token.id)?.map(|(token, _)| token));
        }
        tokens.sort_by_key(|token| token.created);
        Ok(tokens)
    })
}

/// Returns the token id, given either the id or the whole secret.
pub fn extract_token_id(id_or_secret: &str) -> &str {
    parse_secret(id_or_secret).map_or(id_or_secret, |(_, id)| id)
}

/// Revokes a credential and the sessions opened with it. `issuer` must be an admin or the operator.
pub fn revoke_token(
    local: &LocalClient,
    workspace: &Text,
    issuer: &Caller,
    id_or_secret: &str,
) -> Result<(), RpcError> {
    let (id, admin) =
        (extract_token_id(id_or_secret), open_issuer_session(local, workspace, issuer));
    local.coordinator().write_internal(workspace, issuer, |writer| {
        let mut tokens: Vec<_> = TokenRecord::load_indexed(writer.buffer.view())?
            .into_iter()
            .map(|record| record.token)
            .collect();
        tokens.retain(|token| token.id == id || token.parent.as_deref() == Some(id));
        // A used link has no record, but the session that it opened has.
        let revoked = tokens.iter().min_by_key(|token| token.id != id).ok_or_else(|| {
            // The value is not echoed: a malformed one may be a secret.
            ErrorCode::PARAMS.with_message(format!("id: no such token in workspace {workspace}"))
        })?;
        // Logged first, since it may be the issuer's own credential.
        log_token_change(writer, &admin, "token.revoke", revoked)?;
        tokens.iter().for_each(|token| TokenRecord::remove(&mut writer.buffer, &token.id));
        Ok(())
    })
}

/// Ends a session at its holder's request. Like a sign-in, this is not logged.
pub fn sign_out(store: &dyn Store, workspace: &str, token: &Token) -> Result<(), RpcError> {
    if token.kind != TokenKind::Session {
        return Ok(());
    }
    update_metadata(store, workspace, |buffer| {
        TokenRecord::remove(buffer, &token.id);
        Ok(())
    })
}

/// Records that a workspace's bootstrap link has been issued.
#[derive(Serialize, Deserialize)]
struct BootstrapMarker {}

impl MetadataNamespace for BootstrapMarker {
    const NAMESPACE: &str = "welcomed";
}

/// On a workspace's first start, issues a sign-in link for its admin, or else for its first person.
/// If it has no person, `human:admin` is admitted as its admin.
pub fn issue_bootstrap_link(
    local: &LocalClient,
    workspace: &Text,
) -> Result<Option<IssuedToken>, RpcError> {
    let store = local.coordinator().store();
    let (marker, members) = store.with_read_view(workspace, |view| {
        Ok::<_, RpcError>((BootstrapMarker::find(view, "")?, view.load_all::<Member>()?))
    })?;
    if marker.is_some() {
        return Ok(None);
    }
    let person =
        members.iter().filter(|member| member.is_person()).min_by_key(|member| !member.is_admin());
    let (uri, role) = person.map_or(("human:admin".into(), Some(Member::ADMIN.into())), |person| {
        (person.uri.clone(), None)
    });
    let request = TokenRequest {
        uri,
        role,
        link: Some(true),
        readmit: Some(true),
        ..TokenRequest::default()
    };
    let operator = open_operator_session(local, workspace)?;
    admit_token_owner(local, &operator, &request)?;
    local.coordinator().write_internal(workspace, &Caller::Operator, |writer| {
        // If several servers start concurrently, only one issues a link.
        if BootstrapMarker::find(writer.buffer.view(), "")?.is_some() {
            return Ok(None);
        }
        BootstrapMarker {}.save(&mut writer.buffer, "", None)?;
        log_new_token(writer, &operator, &request).map(Some)
    })
}
