//! MCP over stdin and stdout.

use std::io;
use std::time::Duration;

use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::{ServerHandler, ServiceExt};

use super::handler::ToolServer;
use super::proxy::Proxy;
use super::tool_gate::ProxyRules;
use super::upstream::Upstream;
use crate::http::agent::Agent;
use crate::http::body::MAX_BODY_BYTES;
use crate::http::signal::listen_for_shutdown;

/// Serves the sign-off tools until stdin closes.
pub fn serve_stdio(agent: Agent, all_methods: bool) -> io::Result<()> {
    run_to_completion(serve_session(ToolServer::new(Some(agent), all_methods)))
}

/// Proxies `upstream` until either side closes.
pub fn proxy_stdio(agent: Agent, upstream: Upstream, rules: ProxyRules) -> io::Result<()> {
    run_to_completion(async {
        let (client, mut connection) = upstream.connect().await?;
        let outcome = tokio::select! {
            result = serve_session(Proxy::new(agent, client.clone(), rules)) => result,
            () = client.wait_until_closed() => Err(io::Error::other("the upstream MCP server closed the connection")),
        };
        // Lets in-flight calls record their outcomes.
        client.tool_calls.close();
        let _ = tokio::time::timeout(Duration::from_secs(10), client.tool_calls.wait()).await;
        let _ = connection.close().await;
        outcome
    })
}

fn run_to_completion(future: impl Future<Output = io::Result<()>>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(future);
    // A read of stdin cannot be cancelled.
    runtime.shutdown_background();
    outcome
}

async fn serve_session(handler: impl ServerHandler) -> io::Result<()> {
    let signal = listen_for_shutdown()?;
    let session = async {
        let (stdin, stdout) = rmcp::transport::stdio();
        let transport =
            AsyncRwTransport::new_server(stdin, stdout).with_max_line_length(MAX_BODY_BYTES);
        let service = handler.serve(transport).await.map_err(io::Error::other)?;
        service.waiting().await.map(drop).map_err(io::Error::other)
    };
    tokio::select! {
        result = session => result,
        () = signal => Ok(()),
    }
}
