//! OpenID Connect sign-in: the authorization code flow with PKCE.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::HeaderMap;
use axum::http::header::SET_COOKIE;
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chap_core::json::Limits;
use chap_core::model::{Member, ParticipantType, Workspace};
use chap_core::{Digest, ErrorCode, Json, RpcError, Text, object};
use chap_runtime::admin::tokens::IssuedToken;
use chap_runtime::admin::{members, tokens};
use chap_runtime::client::update_metadata;
use chap_runtime::platform::http::{parse_secure_url, send_blocking};
use chap_runtime::{Session, generate_random_bytes};
use serde::{Deserialize, Serialize};

use crate::http::cookies::{build_session_cookie, build_session_cookie_name, find_cookie};
use crate::http::response::{HttpResult, serialize_response};
use crate::state::app::{AppState, SharedState};
use crate::state::settings::OidcClient;

const LOGIN_TTL_SECONDS: u32 = 600;

/// Stored in a cookie during the redirect, so that any node can finish the sign-in.
#[derive(Serialize, Deserialize)]
struct LoginAttempt {
    /// The PKCE verifier. The state and the nonce derive from it.
    secret: String,
    workspace: Option<Text>,
}

impl LoginAttempt {
    fn derive_value(&self, purpose: &str) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(Digest::from_data(format!("{purpose}{}", self.secret)).0)
    }
}

fn build_attempt_cookie(app: &AppState, value: &str, max_age: u32) -> String {
    let secure = if app.base_url.starts_with("https:") { "; Secure" } else { "" };
    // Lax, because the provider's redirect comes from another site.
    format!(
        "{}_attempt={value}; Max-Age={max_age}; Path=/; HttpOnly; SameSite=Lax{secure}",
        build_session_cookie_name(&app.base_url)
    )
}

fn build_sign_in_error(cause: impl std::fmt::Display) -> RpcError {
    ErrorCode::NOT_AUTHORISED.with_message(format!("Sign-in failed: {cause}"))
}

fn get_oidc_client(app: &AppState) -> Result<&OidcClient, RpcError> {
    app.settings
        .oidc_client
        .as_ref()
        .ok_or_else(|| build_sign_in_error("this server has no identity provider"))
}

fn build_callback_url(app: &AppState) -> String {
    format!("{}auth/callback", app.base_url)
}

pub(super) async fn get_provider(State(app): State<SharedState>) -> HttpResult {
    serialize_response(
        &object! { "issuer": app.settings.oidc_client.as_ref().map(|oidc_client| &oidc_client.oidc.settings.issuer) }?,
    )
}

#[derive(Deserialize)]
pub(super) struct LoginQuery {
    workspace: Option<Text>,
    /// Forces reauthentication at the provider, for step-up.
    fresh: Option<String>,
}

pub(super) async fn start_login(
    State(app): State<SharedState>,
    Query(query): Query<LoginQuery>,
) -> HttpResult {
    let attempt = LoginAttempt {
        secret: BASE64_URL_SAFE_NO_PAD.encode(generate_random_bytes()?),
        workspace: query.workspace,
    };
    let cookie = build_attempt_cookie(
        &app,
        &BASE64_URL_SAFE_NO_PAD.encode(Json::from_value(&attempt)?.as_str()),
        LOGIN_TTL_SECONDS,
    );
    let authorization_url = app.run_blocking(move |app| {
        let oidc = &get_oidc_client(app)?.oidc;
        let discovery = &oidc.get_provider().map_err(build_sign_in_error)?.discovery;
        let endpoint = discovery.authorization_endpoint.as_deref().ok_or_else(|| {
            build_sign_in_error("the discovery document has no authorization_endpoint")
        })?;
        let mut url = parse_secure_url(endpoint).map_err(build_sign_in_error)?;
        let has_groups = discovery.scopes_supported.iter().flatten().any(|scope| scope == "groups");
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &oidc.settings.audience)
            .append_pair("redirect_uri", &build_callback_url(app))
            .append_pair("scope", if has_groups { "openid email groups" } else { "openid email" })
            .append_pair("state", &attempt.derive_value("state:"))
            .append_pair("nonce", &attempt.derive_value("nonce:"))
            .append_pair("code_challenge", &attempt.derive_value(""))
            .append_pair("code_challenge_method", "S256")
            // With max_age set, the provider must return auth_time.
            .append_pair("max_age", if query.fresh.is_some() { "0" } else { "86400" })
            .extend_pairs(query.fresh.map(|_| ("prompt", "login")));
        Ok(url)
    });
    Ok(([(SET_COOKIE, cookie)], Redirect::to(authorization_url.await?.as_str())).into_response())
}

#[derive(Deserialize)]
pub(super) struct CallbackQuery {
    code: Option<String>,
    state: Option<String>,
    error: Option<String>,
}

pub(super) async fn finish_login(
    State(app): State<SharedState>,
    headers: HeaderMap,
    Query(query): Query<CallbackQuery>,
) -> HttpResult {
    let attempt =
        find_cookie(&headers, &format!("{}_attempt", build_session_cookie_name(&app.base_url)))
            .and_then(|cookie| {
                Json::parse(BASE64_URL_SAFE_NO_PAD.decode(cookie).ok()?, Limits::CALL)
                    .ok()?
                    .deserialize::<LoginAttempt>()
                    .ok()
            })
            .filter(|attempt| query.state == Some(attempt.derive_value("state:")))
            .ok_or_else(|| {
                build_sign_in_error("it was not started in this browser, or has expired")
            })?;
    let code = query.code.ok_or_else(|| {
        build_sign_in_error(query.error.as_deref().unwrap_or("the callback has no code parameter"))
    })?;
    let session = app
        .run_blocking(move |app| {
            join_and_open_session(app, &attempt, &exchange_code(app, &attempt, &code)?)
        })
        .await?;
    let session_cookie = build_session_cookie(&app.base_url, Some(&session.secret));
    Ok((
        AppendHeaders([
            (SET_COOKIE, session_cookie),
            (SET_COOKIE, build_attempt_cookie(&app, "", 0)),
        ]),
        Redirect::to(&app.base_url),
    )
        .into_response())
}

/// Exchanges the authorization `code` for an ID token.
fn exchange_code(app: &AppState, attempt: &LoginAttempt, code: &str) -> Result<Text, RpcError> {
    let OidcClient { oidc, client_secret } = get_oidc_client(app)?;
    let endpoint = oidc.get_provider().and_then(|provider| {
        parse_secure_url(
            provider
                .discovery
                .token_endpoint
                .as_deref()
                .ok_or("the discovery document has no token_endpoint")?,
        )
    });
    let (client_id, redirect_uri) = (oidc.settings.audience.as_str(), build_callback_url(app));
    let form = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("redirect_uri", &redirect_uri),
        ("client_id", client_id),
        ("code_verifier", &attempt.secret),
    ];
    // RFC 6749 form-encodes the client id and secret before Basic authentication joins them.
    let form_encode =
        |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let response = send_blocking(&endpoint.map_err(build_sign_in_error)?, |http, url| {
        client_secret.iter().fold(http.post(url).form(&form), |request, secret| {
            request.basic_auth(form_encode(client_id), Some(form_encode(secret)))
        })
    });
    let response =
        Json::parse(response.map_err(build_sign_in_error)?.body, Limits::NONE).unwrap_or_default();
    response.get_text("id_token").ok_or_else(|| {
        build_sign_in_error(format_args!(
            "the provider returned no ID token ({})",
            response.get_text("error").unwrap_or_default()
        ))
    })
}

/// Calls `participant.join`, which records how and when the person authenticated, and opens a
/// session.
fn join_and_open_session(
    app: &AppState,
    attempt: &LoginAttempt,
    token: &str,
) -> Result<IssuedToken, RpcError> {
    let claims = get_oidc_client(app)?.oidc.verify(token).map_err(build_sign_in_error)?;
    if claims.get_text("nonce").is_none_or(|nonce| nonce != attempt.derive_value("nonce:")) {
        return Err(build_sign_in_error("the ID token's nonce belongs to another sign-in"));
    }
    let claimed_uri =
        claims.get_text("chap_participant_uri").or_else(|| claims.get_text("chap_default_uri"));
    let claimed_uri =
        claimed_uri.filter(|uri| ParticipantType::from_uri(uri) == Some(ParticipantType::Human));
    let claimed_uri = claimed_uri.ok_or_else(|| {
        build_sign_in_error(
            "the ID token has neither a verified email nor a person's chap_participant_uri",
        )
    })?;
    let is_same_account = |member: &Arc<Member>| {
        member.is_person() && member.oidc_sub.is_some() && member.oidc_sub == claims.get_text("sub")
    };
    let groups: Vec<Text> =
        claims.get("groups").and_then(|groups| groups.deserialize().ok()).unwrap_or_default();
    for workspace in attempt
        .workspace
        .clone()
        .map_or_else(|| app.store().list_workspaces(), |requested| Ok(vec![requested]))?
    {
        // Matching on `sub` keeps the member's URI when the account's email address changes.
        let member = app
            .store()
            .with_read_view(&workspace, |view| view.load_all::<Member>())?
            .into_iter()
            .find(is_same_account);
        let uri = member.map_or(claimed_uri.clone(), |member| member.uri.clone());
        let (is_member_or_invited, is_in_group) =
            app.coordinator().inspect_workspace(&workspace, |view, _| {
                let is_in_group = view.get::<Workspace>("")?.is_some_and(|record| {
                    record
                        .policy
                        .as_ref()
                        .is_some_and(|policy| policy.references_any_group(&groups))
                });
                Ok((
                    view.find_member(&uri)?.is_some() || view.find_invitation(&uri)?.is_some(),
                    is_in_group,
                ))
            })?;
        match (is_member_or_invited, is_in_group) {
            (false, false) => continue,
            (false, true) => drop(
                members::open_operator_session(&app.local, &workspace)?
                    .call::<Json>("workspace.invite", object! { "uri": uri })?,
            ),
            (true, _) => {}
        }
        let joined = Session::new(app.local.clone(), workspace.clone(), uri.clone())
            .call::<Json>("participant.join", object! { "type": "human", "oidc_token": token })?;
        let uri = joined.get_text("as").unwrap_or(uri);
        return update_metadata(app.store(), &workspace, |buffer| {
            tokens::open_session(buffer, &workspace, &uri, None)
        });
    }
    Err(build_sign_in_error(format_args!(
        "{claimed_uri} has not been invited, and is in no group that a policy names"
    )))
}
