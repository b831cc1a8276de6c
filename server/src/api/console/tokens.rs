//! Token management for admins.

use axum::body::Body;
use axum::extract::{Path, State};
use chap_core::{Json, object};
use chap_runtime::admin::tokens;
use chap_runtime::admin::tokens::{TokenKind, TokenRequest};

use crate::http::auth::AuthenticatedMember;
use crate::http::body::read_json_body;
use crate::http::response::{HttpResult, serialize_response};
use crate::state::app::SharedState;

pub(super) async fn list_tokens(
    State(app): State<SharedState>,
    admin: AuthenticatedMember,
) -> HttpResult {
    admin.require_admin_or_auditor()?;
    serialize_response(
        &object! { "tokens": app.run_blocking(move |app| tokens::list_tokens(app.store(), &admin.workspace)).await? }?,
    )
}

pub(super) async fn create_token(
    State(app): State<SharedState>,
    admin: AuthenticatedMember,
    body: Body,
) -> HttpResult {
    admin.require_admin()?;
    let request: TokenRequest = read_json_body(body).await?;
    let issued = app
        .run_blocking(move |app| {
            tokens::issue_token(&app.local, &admin.workspace, &admin.caller, &request)
        })
        .await?;
    let link = (issued.token.kind == TokenKind::Link)
        .then(|| tokens::build_sign_in_link(&app.base_url, &issued.secret));
    serialize_response(&object! { "secret": issued.secret, "token": issued.token, "link": link }?)
}

pub(super) async fn revoke_token(
    State(app): State<SharedState>,
    admin: AuthenticatedMember,
    Path(id): Path<String>,
) -> HttpResult {
    admin.require_admin()?;
    app.run_blocking(move |app| {
        tokens::revoke_token(&app.local, &admin.workspace, &admin.caller, &id)
    })
    .await?;
    serialize_response(&Json::EMPTY_OBJECT)
}
