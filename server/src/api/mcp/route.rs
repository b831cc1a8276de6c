//! MCP over streamable HTTP, at `/mcp`.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::routing::{MethodRouter, any};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};

use super::handler::ToolServer;
use crate::http::agent::Agent;
use crate::http::auth::AuthenticatedCaller;
use crate::http::body::{MAX_BODY_BYTES, read_body};
use crate::http::response::Rejection;
use crate::state::app::SharedState;

/// Stateless, so any node of a cluster can serve any request.
pub(crate) fn build_route(app: &SharedState) -> MethodRouter<SharedState> {
    let config = StreamableHttpServerConfig::default()
        // `guard_request` checks Host and Origin.
        .disable_allowed_hosts()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_BODY_BYTES)
        .with_cancellation_token(app.shutdown.clone());
    let handler = ToolServer::new(None, app.settings.mcp_all_methods);
    let service = StreamableHttpService::new(
        move || Ok(handler.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    any(
        move |State(app): State<SharedState>,
              AuthenticatedCaller(caller): AuthenticatedCaller,
              mut request: Request| async move {
            let _permit = app.acquire_wait_permit()?;
            request.extensions_mut().insert(Agent::from_caller(&app, caller).await?);
            let (parts, body) = request.into_parts();
            let (text, _reservation) = read_body(&app, body).await?;
            let request = Request::from_parts(parts, Body::from(text));
            Ok::<_, Rejection>(service.handle(request).await.map(Body::new))
        },
    )
}
