//! Parses and builds the console's cookies.

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use chap_core::Digest;
use chap_runtime::admin::tokens::SESSION_TTL_MS;

pub(crate) fn find_cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut pairs = headers
        .get_all(COOKIE)
        .iter()
        .filter_map(|value| value.to_str().ok())
        .flat_map(|value| value.split(';'));
    pairs.find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}

/// Browsers scope cookies by host and not by port, so the name includes a hash of `base_url`.
pub(crate) fn build_session_cookie_name(base_url: &str) -> String {
    let prefix = if base_url.starts_with("https:") { "__Host-" } else { "" };
    format!(
        "{prefix}chap_{}",
        Digest::from_data(base_url).hex().chars().take(8).collect::<String>()
    )
}

/// The `Set-Cookie` value that stores the session's `secret`, or clears it if `None`.
pub(crate) fn build_session_cookie(base_url: &str, secret: Option<&str>) -> String {
    let name = build_session_cookie_name(base_url);
    let max_age = secret.map_or(0, |_| SESSION_TTL_MS / 1000);
    let secure = if base_url.starts_with("https:") { "; Secure" } else { "" };
    let value = secret.unwrap_or_default();
    format!("{name}={value}; Max-Age={max_age}; Path=/; HttpOnly; SameSite=Strict{secure}")
}
