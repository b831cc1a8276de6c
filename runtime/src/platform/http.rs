//! Outbound HTTP requests.

use std::sync::mpsc;
use std::time::Duration;

use chap_core::{ErrorCode, RpcError};
use parking_lot::Mutex;
use reqwest::header::LOCATION;
use reqwest::{RequestBuilder, StatusCode, Url};
use tokio::runtime::{Handle, Runtime};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BODY_BYTES: usize = 4 << 20;

pub struct HttpResponse {
    pub status: StatusCode,
    pub location: Option<Url>,
    pub body: Vec<u8>,
}

/// Follows no redirects and trusts the system's certificates. The caller sets the request timeout.
pub fn create_client_builder() -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    builder.connect_timeout(Duration::from_secs(10))
}

/// The single-threaded runtime that drives the process's connections. A forked child creates its
/// own.
pub fn get_background_runtime() -> Result<Handle, RpcError> {
    static RUNTIME: Mutex<Option<(u32, Runtime)>> = Mutex::new(None);
    let mut cached = RUNTIME.lock();
    if let Some((_, runtime)) =
        cached.as_ref().filter(|(process_id, _)| *process_id == std::process::id())
    {
        return Ok(runtime.handle().clone());
    }
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .max_blocking_threads(16)
        .thread_name("chap-client")
        .enable_all()
        .build();
    let runtime = runtime.map_err(|error| {
        ErrorCode::INTERNAL.with_message(format!("Cannot start the HTTP runtime: {error}"))
    })?;
    let handle = runtime.handle().clone();
    std::mem::forget(cached.replace((std::process::id(), runtime)));
    Ok(handle)
}

pub fn parse_http_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or("must be an http:// or https:// URL")
}

/// Requires HTTPS or a loopback host, since requests carry keys and tokens.
pub fn parse_secure_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("{text}: {error}"))?;
    if url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url)) {
        Ok(url)
    } else {
        Err(format!("{text} must be https, or on loopback"))
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse::<std::net::IpAddr>()
            .is_ok_and(|address| address.is_loopback())
}

/// A client builder for requests to `url`.
pub fn create_client_builder_for(url: &Url) -> reqwest::ClientBuilder {
    // Loading the system's certificates takes longer than most commands do.
    let builder = if url.scheme() == "http" {
        create_client_builder().tls_certs_only([])
    } else {
        create_client_builder()
    };
    if is_loopback(url) { builder.no_proxy() } else { builder }
}

/// Sends a request and blocks the calling thread until the response has been read.
pub fn send_blocking(
    url: &Url,
    request: impl FnOnce(reqwest::Client, Url) -> RequestBuilder,
) -> Result<HttpResponse, String> {
    let describe_error = |error: reqwest::Error| {
        format!("{}: {}", url.host_str().unwrap_or_default(), error.without_url())
    };
    let request = request(
        create_client_builder_for(url).timeout(REQUEST_TIMEOUT).build().map_err(describe_error)?,
        url.clone(),
    );
    let (sender, receiver) = mpsc::channel();
    get_background_runtime()
        .map_err(|error| error.message)?
        .spawn(async move { sender.send(read_response(request).await) });
    match receiver.recv().map_err(|error| error.to_string())?.map_err(describe_error)? {
        response if response.body.len() <= MAX_BODY_BYTES => Ok(response),
        _ => Err(format!(
            "{}: the response body is larger than 4 MiB",
            url.host_str().unwrap_or_default()
        )),
    }
}

async fn read_response(request: RequestBuilder) -> reqwest::Result<HttpResponse> {
    let mut response = request.send().await?;
    let location = response
        .headers()
        .get(LOCATION)
        .and_then(|location| response.url().join(location.to_str().ok()?).ok());
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await?.filter(|_| body.len() <= MAX_BODY_BYTES) {
        body.extend(chunk);
    }
    Ok(HttpResponse { status: response.status(), location, body })
}
