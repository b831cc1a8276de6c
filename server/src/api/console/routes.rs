//! The console's routes.

use axum::Router;
use axum::routing::{delete, get, post};

use super::{assets, edit, insights, log, oidc, session, tokens};
use crate::state::app::SharedState;

pub(crate) fn build_routes() -> Router<SharedState> {
    Router::new()
        .route("/api/session", post(session::sign_in).delete(session::sign_out))
        .route("/api/provider", get(oidc::get_provider))
        .route("/auth/login", get(oidc::start_login))
        .route("/auth/callback", get(oidc::finish_login))
        .route("/api/challenge", post(session::create_challenge))
        .route("/api/me", get(session::get_identity))
        .route("/api/tokens", get(tokens::list_tokens).post(tokens::create_token))
        .route("/api/tokens/{id}", delete(tokens::revoke_token))
        .route("/api/changes", get(log::poll_changes))
        .route("/api/log", get(log::search_log))
        .route("/api/export", get(log::export_log))
        .route("/api/insights", get(insights::get_insights))
        .route("/api/diff", post(edit::diff_json))
        .route("/api/parse", post(edit::parse_json))
        .fallback(get(assets::get_asset))
}
