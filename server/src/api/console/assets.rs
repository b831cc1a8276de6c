//! Serves the console's embedded files.

use std::borrow::Cow;

use axum::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY};
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use chap_core::ErrorCode;

use crate::http::response::{HttpResult, Rejection};

#[derive(rust_embed::Embed)]
#[folder = "assets"]
struct Assets;

/// Forbids inline code, other origins, DOM injection from strings, and framing.
const CSP_DIRECTIVES: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub(super) async fn get_asset(uri: Uri) -> HttpResult {
    let name = uri.path().strip_prefix('/').filter(|name| !name.is_empty()).unwrap_or("index.html");
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    };
    let content: Option<Cow<[u8]>> = Assets::get(name).map(|file| file.data);
    let content = content.ok_or_else(|| {
        Rejection(StatusCode::NOT_FOUND, ErrorCode::METHOD.with_message("No such page"))
    })?;
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_SECURITY_POLICY, CSP_DIRECTIVES),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, content).into_response())
}
