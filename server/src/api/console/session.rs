//! Sign-in, sign-out, the caller's identity and passkey challenges.

use axum::body::Body;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::IntoResponse;
use chap_core::{Json, object};
use chap_runtime::TokenIdentity;
use chap_runtime::admin::tokens;
use serde::Deserialize;

use crate::http::auth::{AuthenticatedMember, require_console_header};
use crate::http::body::{read_json_body, read_large_json_body};
use crate::http::cookies::build_session_cookie;
use crate::http::response::{HttpResult, serialize_response};
use crate::state::app::SharedState;

#[derive(Deserialize)]
struct SignInRequest {
    /// The secret of a sign-in link, or a person's bearer token.
    secret: String,
}

pub(super) async fn sign_in(
    State(app): State<SharedState>,
    headers: HeaderMap,
    body: Body,
) -> HttpResult {
    require_console_header(&headers)?;
    let SignInRequest { secret } = read_json_body(body).await?;
    let session = app.run_blocking(move |app| tokens::sign_in(app.store(), secret.trim())).await?;
    Ok((
        [(SET_COOKIE, build_session_cookie(&app.base_url, Some(&session.secret)))],
        serialize_response(&Json::EMPTY_OBJECT)?,
    )
        .into_response())
}

pub(super) async fn sign_out(
    State(app): State<SharedState>,
    AuthenticatedMember { workspace, token, .. }: AuthenticatedMember,
) -> HttpResult {
    app.run_blocking(move |app| tokens::sign_out(app.store(), &workspace, &token)).await?;
    Ok((
        [(SET_COOKIE, build_session_cookie(&app.base_url, None))],
        serialize_response(&Json::EMPTY_OBJECT)?,
    )
        .into_response())
}

pub(super) async fn get_identity(
    AuthenticatedMember { workspace, member, .. }: AuthenticatedMember,
) -> HttpResult {
    serialize_response(&TokenIdentity { workspace, uri: member.uri, role: member.role })
}

/// Returns the challenge that a passkey must sign for the call in `body`.
pub(super) async fn create_challenge(
    State(app): State<SharedState>,
    _: AuthenticatedMember,
    body: Body,
) -> HttpResult {
    let (call, _reservation) = read_large_json_body(&app, body).await?;
    serialize_response(&object! { "challenge": chap_core::crypto::compute_challenge(&call) }?)
}
