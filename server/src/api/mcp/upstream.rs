//! The proxy's connection to the upstream server.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::model::{
    ClientConfig, ClientRequest, ClientResult, ProgressToken, ServerNotification, ServerRequest,
    Tool,
};
use rmcp::service::{NotificationContext, PeerRequestOptions, RequestContext, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use rmcp::{ErrorData, Peer, RoleClient, RoleServer, Service, ServiceError, ServiceExt};
use serde::de::DeserializeOwned;
use tokio::sync::broadcast;
use tokio_util::task::TaskTracker;

use super::errors::build_cancelled_error;
use crate::http::body::MAX_BODY_BYTES;

/// Removed from the upstream's environment, so that it cannot act as the agent or open the store.
const PRIVATE_VARIABLES: [&str; 5] =
    ["CHAP_TOKEN", "CHAP_DB", "CHAP_KEY", "CHAP_CHECKPOINT_KEY", "CHAP_UPSTREAM_TOKEN"];

/// No response arrived, but the request may have reached the upstream server.
pub(super) const NO_RESPONSE: rmcp::model::ErrorCode = rmcp::model::ErrorCode(-32099);

pub enum Upstream {
    /// `hidden_variables` are removed from its environment, in addition to `PRIVATE_VARIABLES`.
    Command {
        program: OsString,
        arguments: Vec<OsString>,
        hidden_variables: &'static [&'static str],
    },
    Url {
        url: reqwest::Url,
        token: Option<String>,
    },
}

/// A client that requested progress notifications, and its progress token.
type ProgressSubscriber = (Peer<RoleServer>, ProgressToken);

/// Handles requests and notifications that the upstream server initiates.
#[derive(Clone)]
pub(super) struct UpstreamListener {
    notifications: broadcast::Sender<ServerNotification>,
    /// Keyed by the progress token of the upstream request.
    progress: Arc<Mutex<HashMap<ProgressToken, ProgressSubscriber>>>,
    /// The cached tool list. It is loaded lazily and cleared by `tools/list_changed`.
    tools: Arc<Mutex<Option<Vec<Tool>>>>,
}

impl Service<RoleClient> for UpstreamListener {
    /// Roots, sampling and elicitation are unsupported because they would bypass review.
    async fn handle_request(
        &self,
        request: ServerRequest,
        _: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        match request {
            ServerRequest::PingRequest(_) => Ok(ClientResult::empty(())),
            other => Err(ErrorData::new(
                rmcp::model::ErrorCode::METHOD_NOT_FOUND,
                other.method().to_owned(),
                None,
            )),
        }
    }

    async fn handle_notification(
        &self,
        notification: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        match notification {
            ServerNotification::ProgressNotification(mut progress) => {
                let subscriber = self.progress.lock().get(&progress.params.progress_token).cloned();
                if let Some((client, token)) = subscriber {
                    progress.params.progress_token = token;
                    let _ = client.notify_progress(progress.params).await;
                }
            }
            ServerNotification::CancelledNotification(_) => {}
            other => {
                self.tools.lock().take_if(|_| {
                    matches!(other, ServerNotification::ToolListChangedNotification(_))
                });
                // Fails only when there is no subscriber.
                let _ = self.notifications.send(other);
            }
        }
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info =
            rmcp::model::Implementation::new("chap-proxy", env!("CARGO_PKG_VERSION"));
        info
    }
}

#[derive(Clone)]
pub(super) struct UpstreamClient {
    pub server: Peer<RoleClient>,
    /// The server's command line or URL, which may contain secrets.
    pub identity: String,
    /// In-flight tool calls, which run to completion even if the client disconnects.
    pub tool_calls: TaskTracker,
    listener: UpstreamListener,
}

impl Upstream {
    pub(super) async fn connect(
        self,
    ) -> io::Result<(UpstreamClient, RunningService<RoleClient, UpstreamListener>)> {
        let listener = UpstreamListener {
            notifications: broadcast::Sender::new(1024),
            progress: Arc::default(),
            tools: Arc::default(),
        };
        let identity = match &self {
            Self::Command { program, arguments, .. } => [program]
                .into_iter()
                .chain(arguments)
                .map(|argument| argument.to_string_lossy())
                .collect::<Vec<_>>()
                .join(" "),
            Self::Url { url, .. } => url.to_string(),
        };
        let connection = match self {
            Self::Command { program, arguments, hidden_variables } => {
                let mut command = tokio::process::Command::new(&program);
                PRIVATE_VARIABLES
                    .iter()
                    .chain(hidden_variables)
                    .fold(command.args(arguments), |command, name| command.env_remove(name));
                let builder = TokioChildProcess::builder(command).max_line_length(MAX_BODY_BYTES);
                let (child, _) = builder.spawn().map_err(|error| {
                    io::Error::other(format!("cannot start {}: {error}", program.display()))
                })?;
                listener.clone().serve(child).await
            }
            Self::Url { url, token } => {
                let http = chap_runtime::platform::http::create_client_builder_for(&url)
                    .build()
                    .map_err(io::Error::other)?;
                let mut config = token.into_iter().fold(
                    StreamableHttpClientTransportConfig::with_uri(url.as_str()),
                    |config, token| config.auth_header(token),
                );
                // A resend after the session expires could run an approved call twice.
                config.reinit_on_expired_session = false;
                config.max_sse_event_size = MAX_BODY_BYTES;
                config.max_json_response_size = MAX_BODY_BYTES;
                listener
                    .clone()
                    .serve(StreamableHttpClientTransport::with_client(http, config))
                    .await
            }
        };
        let connection = connection.map_err(|error| {
            io::Error::other(format!("the upstream MCP server did not start a session: {error}"))
        })?;
        Ok((
            UpstreamClient {
                server: connection.peer().clone(),
                identity,
                tool_calls: TaskTracker::new(),
                listener,
            },
            connection,
        ))
    }
}

pub(super) fn map_upstream_error(error: ServiceError) -> ErrorData {
    match error {
        ServiceError::McpError(error) => error,
        other => ErrorData::new(NO_RESPONSE, format!("The upstream server: {other}"), None),
    }
}

impl UpstreamClient {
    pub fn subscribe_notifications(&self) -> broadcast::Receiver<ServerNotification> {
        self.listener.notifications.subscribe()
    }

    pub async fn wait_until_closed(&self) {
        while !self.server.is_transport_closed() {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    pub async fn find_tool(&self, name: &str) -> Result<Option<Tool>, ErrorData> {
        let find_by_name = |tools: &Vec<Tool>| tools.iter().find(|tool| tool.name == name).cloned();
        if let Some(cached) = self.listener.tools.lock().as_ref().and_then(find_by_name) {
            return Ok(Some(cached));
        }
        let tools = self.server.list_all_tools().await.map_err(map_upstream_error)?;
        Ok(find_by_name(self.listener.tools.lock().insert(tools)))
    }

    /// Sends `request` once and relays its progress. If `may_cancel`, the client can cancel it.
    pub async fn send_request<T: DeserializeOwned>(
        &self,
        request: ClientRequest,
        client: &RequestContext<RoleServer>,
        may_cancel: bool,
    ) -> Result<T, ErrorData> {
        let handle = self
            .server
            .send_cancellable_request(request, PeerRequestOptions::no_options())
            .await
            .map_err(map_upstream_error)?;
        let (id, upstream_token) = (handle.id.clone(), handle.progress_token.clone());
        self.listener.progress.lock().extend(
            client
                .meta
                .get_progress_token()
                .map(|client_token| (upstream_token.clone(), (client.peer.clone(), client_token))),
        );
        let result = tokio::select! {
            result = handle.await_response() => result.map_err(map_upstream_error),
            () = client.ct.cancelled(), if may_cancel => {
                let _ = self.server.notify_cancelled(rmcp::model::CancelledNotificationParam::new(Some(id), None)).await;
                Err(build_cancelled_error())
            }
        };
        // Notifications are handled on separate tasks. Yield so that the last one is relayed.
        tokio::task::yield_now().await;
        self.listener.progress.lock().remove(&upstream_token);
        // The SDK infers a result's type from its shape, so convert to the type that the request
        // implies.
        serde_json::to_value(result?).and_then(serde_json::from_value).map_err(|error| {
            ErrorData::internal_error(
                format!("The upstream server's response is invalid: {error}"),
                None,
            )
        })
    }
}
