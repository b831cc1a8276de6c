//! Wires the endpoints and the background worker to a listener.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::routing::{get, post};
use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use chap_runtime::LocalClient;
use hyper_util::rt::TokioTimer;

use crate::api::{a2a, console, mcp, monitoring, rpc};
use crate::background::worker;
use crate::http::listener::bind_listener;
use crate::http::middleware::guard_request;
use crate::http::signal::listen_for_shutdown;
use crate::state::app::{AppState, SharedState};
use crate::state::settings::Settings;

/// Time allowed for in-flight calls to finish after a shutdown signal.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(10);
/// Timeout for reading request headers, which is also the idle timeout.
const HEADER_TIMEOUT: Duration = Duration::from_secs(75);
/// Size of the blocking pool. Each thread may hold one store connection.
const MAX_STORE_THREADS: usize = 16;

/// Paths of PEM files.
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// A server that is bound to its port but not yet serving.
pub struct Server {
    app: SharedState,
    listener: TcpListener,
    tls: Option<Tls>,
}

impl Server {
    pub fn bind(
        local: Arc<LocalClient>,
        address: SocketAddr,
        tls: Option<Tls>,
        settings: Settings,
    ) -> io::Result<Self> {
        settings.validate(address).map_err(io::Error::other)?;
        let listener = bind_listener(address)
            .map_err(|error| io::Error::other(format!("cannot listen on {address}: {error}")))?;
        let (bound_address, scheme) =
            (listener.local_addr()?, if tls.is_some() { "https" } else { "http" });
        let base_url = match &settings.public_url {
            Some(url) => format!("{}/", url.as_str().trim_end_matches('/')),
            None if bound_address.ip().is_unspecified() => {
                format!("{scheme}://localhost:{}/", bound_address.port())
            }
            None => format!("{scheme}://{bound_address}/"),
        };
        Ok(Self { app: AppState::new(local, settings, base_url), listener, tls })
    }

    /// The console's base URL.
    pub fn url(&self) -> &str {
        &self.app.base_url
    }

    /// Serves until SIGINT or SIGTERM, then drains in-flight calls. `on_ready` runs once startup
    /// can no longer fail.
    pub fn run(self, on_ready: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        raise_file_limit();
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .max_blocking_threads(MAX_STORE_THREADS)
            .enable_all()
            .build()?;
        runtime.block_on(self.serve(on_ready))
    }

    async fn serve(self, on_ready: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let Self { app, listener, tls } = self;
        let address = listener.local_addr()?;
        let handle = axum_server::Handle::new();
        let mut server =
            axum_server::from_tcp(listener)?.handle(handle.clone()).acceptor(NoDelayAcceptor);
        server.http_builder().http1().timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        let http = chap_runtime::create_client_builder();
        let tls = match tls {
            Some(Tls { certificate, key }) => {
                Some(RustlsConfig::from_pem_file(&certificate, &key).await.map_err(|error| {
                    io::Error::other(format!(
                        "cannot load TLS certificate {} and key {}: {error}",
                        certificate.display(),
                        key.display()
                    ))
                })?)
            }
            None => None,
        };
        let (signal, shutdown) = (listen_for_shutdown()?, app.shutdown.clone());
        tokio::spawn(async move {
            signal.await;
            tracing::info!("stopping");
            shutdown.cancel();
            handle.graceful_shutdown(Some(SHUTDOWN_GRACE_PERIOD));
        });
        tracing::info!(url = app.base_url, %address, "listening");
        if !address.ip().is_loopback() && !app.base_url.starts_with("https:") {
            tracing::warn!("tokens are sent unencrypted; pass --tls-cert or use a TLS proxy");
        }
        tokio::task::block_in_place(|| worker::start_worker(&app, http).and_then(|()| on_ready()))?;
        let service = build_router(app, address).into_make_service();
        match tls {
            Some(config) => {
                server
                    .map(|tcp_acceptor| RustlsAcceptor::new(config).acceptor(tcp_acceptor))
                    .serve(service)
                    .await
            }
            None => server.serve(service).await,
        }
    }
}

fn build_router(app: SharedState, address: SocketAddr) -> Router {
    let is_loopback_only = app.settings.is_loopback_only(address);
    Router::new()
        .route("/chap", post(rpc::handle_call))
        .route("/chap/batch", post(rpc::handle_batch))
        .route("/mcp", mcp::build_route(&app))
        .route("/a2a", post(a2a::handle_request))
        .route("/.well-known/agent-card.json", get(a2a::get_agent_card))
        .route("/health", get(monitoring::get_health))
        .route(
            "/metrics",
            get(move |app, request| monitoring::get_metrics(app, request, is_loopback_only)),
        )
        .merge(console::build_routes())
        .layer(axum::middleware::from_fn_with_state(app.clone(), guard_request))
        .with_state(app)
}

/// Each waiting agent holds a socket, and the usual soft `RLIMIT_NOFILE` is 1024.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use nix::sys::resource::{Resource, getrlimit, setrlimit};
        let _ = getrlimit(Resource::RLIMIT_NOFILE)
            .and_then(|(_, hard)| setrlimit(Resource::RLIMIT_NOFILE, hard, hard));
    }
}
