//! Middleware for every request: `Host` and `Origin` checks, security headers, metrics and logging.

use std::net::IpAddr;
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::header::{CACHE_CONTROL, HOST, ORIGIN, X_CONTENT_TYPE_OPTIONS};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, Method};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use chap_core::{ErrorCode, RpcError};

use super::large_response::charge_response;
use super::response::Rejection;
use crate::state::app::{AppState, SharedState};

pub(crate) async fn guard_request(
    State(app): State<SharedState>,
    request: Request,
    next: Next,
) -> Response {
    let (start, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    let mut response = match check_host_and_origin(&app, &request) {
        Ok(()) => charge_response(&app, &method, next.run(request).await),
        Err(error) => Rejection::from(error).into_response(),
    };
    let headers = response.headers_mut();
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.entry(CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));

    let (status, seconds) = (response.status().as_u16(), start.elapsed().as_secs_f64());
    app.metrics.record_response(status, seconds);
    // The query string is omitted: it may contain a search term or an authorization code.
    if status >= 400 {
        tracing::info!(%method, path = uri.path(), status, seconds, "request refused");
    } else {
        tracing::debug!(%method, path = uri.path(), status, seconds, "request");
    }
    response
}

fn check_host_and_origin(app: &AppState, request: &Request) -> Result<(), RpcError> {
    let get_header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let authority =
        get_header(HOST).or(request.uri().authority().map(Authority::as_str)).unwrap_or_default();
    if !authority.parse().is_ok_and(|authority| is_allowed_host(app, &authority)) {
        let message =
            format!("Host {authority:?} is not allowed; see --public-url and --allow-host");
        return Err(ErrorCode::NOT_AUTHORISED.with_message(message));
    }
    let is_same_origin = |origin: &str| {
        let is_public = app
            .base_url
            .strip_prefix(origin)
            .is_some_and(|path| path.starts_with('/') && !path.starts_with("//"));
        is_public
            || origin.split_once("://").is_some_and(|(_, origin_authority)| {
                origin_authority.eq_ignore_ascii_case(authority)
            })
    };
    match get_header(ORIGIN) {
        Some(origin) if !is_same_origin(origin) || request.method() == Method::OPTIONS => {
            Err(ErrorCode::NOT_AUTHORISED.with_message(format!(
                "Cross-origin requests are not allowed: Origin is {origin:?}"
            )))
        }
        _ => Ok(()),
    }
}

/// Prevents DNS rebinding, which needs a host name. IP literals are therefore always allowed.
fn is_allowed_host(app: &AppState, authority: &Authority) -> bool {
    let (host, settings) = (authority.host(), &app.settings);
    let public_host = settings.public_url.as_ref().and_then(|url| url.host_str());
    let mut names =
        settings.allowed_hosts.iter().map(String::as_str).chain(public_host).chain(["localhost"]);
    host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || names.any(|name| name.eq_ignore_ascii_case(host))
}
