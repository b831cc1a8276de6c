//! Extractors that authenticate a request.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use chap_core::model::Member;
use chap_core::{Caller, Digest, ErrorCode, Text};
use chap_runtime::Session;
use chap_runtime::admin::tokens;
use chap_runtime::admin::tokens::{Token, TokenKind};
use governor::{Quota, RateLimiter};

use super::cookies::{build_session_cookie_name, find_cookie};
use super::response::Rejection;
use crate::state::app::{AppState, SharedState};
use crate::state::credentials::Credential;

/// A cross-origin page cannot set this header, so it cannot write with the session cookie.
const CSRF_HEADER: &str = "x-chap-console";

pub(crate) fn require_console_header(headers: &HeaderMap) -> Result<(), Rejection> {
    match headers.contains_key(CSRF_HEADER) {
        true => Ok(()),
        false => Err(ErrorCode::NOT_AUTHORISED
            .with_message(format!(
                "A request authenticated by cookie requires the {CSRF_HEADER} header"
            ))
            .into()),
    }
}

fn extract_secret<'a>(
    app: &AppState,
    request: &'a Parts,
) -> Result<(&'a str, TokenKind), Rejection> {
    let authorization =
        request.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    if let Some((_, secret)) =
        authorization.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
    {
        return Ok((secret.trim(), TokenKind::Bearer));
    }
    let missing_token = || {
        ErrorCode::UNAUTHENTICATED.with_message(
            "Missing token: send Authorization: Bearer TOKEN; `chap token create` issues one",
        )
    };
    let secret = find_cookie(&request.headers, &build_session_cookie_name(&app.base_url))
        .ok_or_else(missing_token)?;
    if !request.method.is_safe() {
        require_console_header(&request.headers)?;
    }
    Ok((secret, TokenKind::Session))
}

async fn authenticate_request(
    app: &SharedState,
    request: &Parts,
) -> Result<Arc<Credential>, Rejection> {
    let (secret, kind) = extract_secret(app, request)?;
    let hash = Digest::from_data(secret);
    let credential = match app.credentials.get(&hash) {
        Some(cached) => cached,
        None => {
            let secret = secret.to_owned();
            let (workspace, token) = app
                .run_blocking(move |app| tokens::authenticate_secret(app.store(), &secret))
                .await?;
            let caller = token.to_caller(workspace.clone());
            let rate_limiter = RateLimiter::direct(Quota::per_second(app.settings.rate_limit));
            app.credentials
                .get_or_insert(hash, Credential { workspace, token, caller, rate_limiter })
        }
    };
    if credential.token.kind != kind || credential.token.is_expired() {
        return Err(tokens::build_invalid_token_error().into());
    }
    if credential.rate_limiter.check().is_err() {
        let message = format!(
            "The token exceeded its rate limit of {} requests per second. Nothing was changed; retry the call shortly.",
            app.settings.rate_limit
        );
        return Err(Rejection(
            StatusCode::TOO_MANY_REQUESTS,
            ErrorCode::UNAVAILABLE.with_message(message),
        ));
    }
    Ok(credential)
}

/// The caller of a method. The core checks in each call that its credential is still valid.
pub(crate) struct AuthenticatedCaller(pub Caller);

impl FromRequestParts<SharedState> for AuthenticatedCaller {
    type Rejection = Rejection;

    async fn from_request_parts(request: &mut Parts, app: &SharedState) -> Result<Self, Rejection> {
        match app.settings.requires_authentication {
            true => Ok(Self(authenticate_request(app, request).await?.caller.clone())),
            false => Ok(Self(Caller::Unauthenticated)),
        }
    }
}

/// A member whose credential was just checked against the store, for endpoints that bypass the
/// core.
#[derive(Clone)]
pub(crate) struct AuthenticatedMember {
    pub workspace: Text,
    pub member: Member,
    pub token: Token,
    pub caller: Caller,
}

impl AuthenticatedMember {
    pub fn open_session(&self, app: &AppState) -> Session {
        Session::new(
            app.local.for_caller(self.caller.clone()),
            self.workspace.clone(),
            self.member.uri.clone(),
        )
    }

    /// For a route that returns data from every task, which an agent may not read.
    pub fn require_workspace_reader(&self) -> Result<(), Rejection> {
        if self.member.can_read_all_tasks() {
            return Ok(());
        }
        let message = format!(
            "This route covers the whole workspace, and {} has access to its own tasks only",
            self.member.uri
        );
        Err(ErrorCode::NOT_AUTHORISED.with_message(message).into())
    }

    pub fn require_admin_or_auditor(&self) -> Result<(), Rejection> {
        if self.member.is_auditor() { Ok(()) } else { self.require_admin() }
    }

    pub fn require_admin(&self) -> Result<(), Rejection> {
        if self.member.is_admin() {
            Ok(())
        } else {
            Err(ErrorCode::NOT_AUTHORISED
                .with_message(format!(
                    "The admin role is required; {} has the role {}",
                    self.member.uri, self.member.role
                ))
                .into())
        }
    }
}

impl FromRequestParts<SharedState> for AuthenticatedMember {
    type Rejection = Rejection;

    async fn from_request_parts(request: &mut Parts, app: &SharedState) -> Result<Self, Rejection> {
        let credential = authenticate_request(app, request).await?;
        let (workspace, caller) = (credential.workspace.clone(), credential.caller.clone());
        let valid_token = app
            .read_workspace(workspace.clone(), move |view| {
                tokens::find_valid_token(view, &credential.token.id)
            })
            .await?;
        let (token, member) = valid_token.ok_or_else(tokens::build_invalid_token_error)?;
        Ok(Self { workspace, member, token, caller })
    }
}
