//! `GET /metrics` and `GET /health`.

use axum::extract::{FromRequestParts, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::IntoResponse;
use chap_core::{ErrorCode, object};

use crate::http::auth::AuthenticatedMember;
use crate::http::response::{HttpResult, serialize_response};
use crate::state::app::SharedState;

/// Headers that mark a request from a reverse proxy that the settings do not declare.
const PROXY_HEADERS: [&str; 5] =
    ["forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"];

/// Requires a token, except for a direct request to a server that only loopback can reach.
pub(crate) async fn get_metrics(
    State(app): State<SharedState>,
    mut request: Parts,
    is_loopback_only: bool,
) -> HttpResult {
    if !is_loopback_only || PROXY_HEADERS.iter().any(|name| request.headers.contains_key(*name)) {
        AuthenticatedMember::from_request_parts(&mut request, &app).await?;
    }
    let text = app
        .metrics
        .encode_text(app.open_wait_count())
        .map_err(|_| ErrorCode::INTERNAL.with_message("Internal error"))?;
    Ok(([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
        .into_response())
}

/// Succeeds if the store is readable and the server is not shutting down.
pub(crate) async fn get_health(State(app): State<SharedState>) -> HttpResult {
    let is_healthy =
        !app.shutdown.is_cancelled() && app.read_workspace("".into(), |_| Ok(())).await.is_ok();
    if is_healthy {
        serialize_response(&object! { "status": "ok" }?)
    } else {
        Err(ErrorCode::UNAVAILABLE.with_message("The server is not ready").into())
    }
}
