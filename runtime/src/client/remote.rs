//! A coordinator behind `chap serve`.
//!
//! A write without an idempotency key is given one, so every call can be retried and takes effect
//! once.

use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use chap_core::json::Limits;
use chap_core::methods::AuditPage;
use chap_core::{
    ErrorCode, Json, Reply, RpcError, Text, build_abort_error, methods, resolve_references,
    with_param,
};
use parking_lot::Mutex;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode, Url};
use serde::{Deserialize, Serialize};

use super::interface::{Client, Signer};
use super::wait::{WaitCallback, WaitHandle, get_pending_task_id, get_wait_timeout};
use crate::platform::generate_random_hex;
use crate::platform::http::{create_client_builder_for, get_background_runtime, parse_http_url};

/// Longer than a server's maximum `task.wait`.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(70);

/// The member that a token authenticates.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TokenIdentity {
    pub workspace: Text,
    pub uri: Text,
    pub role: Text,
}

fn convert_transport_error(cause: &dyn std::error::Error) -> RpcError {
    let chain = std::iter::successors(Some(cause), |cause| cause.source());
    // A certificate error is not retryable.
    if let Some(certificate_error) =
        chain.clone().find(|cause| cause.to_string().starts_with("invalid peer certificate"))
    {
        return ErrorCode::INTERNAL
            .with_message(format!("The server's certificate is not trusted: {certificate_error}"));
    }
    ErrorCode::UNAVAILABLE
        .with_message(format!("The server is unavailable: {}", chain.last().unwrap_or(cause)))
}

/// Called every 100 ms by a thread that is blocked on a request. Returning true cancels the
/// request.
pub static INTERRUPT_CHECK: std::sync::OnceLock<fn() -> bool> = std::sync::OnceLock::new();

#[derive(Clone)]
pub struct RemoteClient(Arc<Connection>);

struct Connection {
    base_url: Url,
    headers: HeaderMap,
    retry_timeout: Duration,
    /// The client and the id of the process that created it: a forked child must not share its
    /// sockets.
    http: Mutex<Option<(u32, reqwest::Client)>>,
}

impl RemoteClient {
    pub const DEFAULT_RETRY_TIMEOUT: Duration = Duration::from_secs(30);

    /// `url` is the server's address, with or without `/chap`. Nothing is sent yet.
    pub fn new(
        url: &str,
        token: Option<&str>,
        retry_timeout: Duration,
    ) -> Result<Arc<Self>, RpcError> {
        let mut base_url = parse_http_url(url).map_err(|requirement| {
            ErrorCode::PARAMS.with_message(format!("The server's URL {requirement}"))
        })?;
        base_url.set_path(&format!(
            "{}/",
            base_url.path().trim_end_matches('/').trim_end_matches("/chap")
        ));
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(token) = token {
            let bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()));
            let mut bearer = bearer.map_err(|_| {
                ErrorCode::PARAMS.with_message(
                    "The token contains characters that are invalid in an HTTP header",
                )
            })?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        Ok(Arc::new(Self(Arc::new(Connection {
            base_url,
            headers,
            retry_timeout,
            http: Mutex::default(),
        }))))
    }

    pub fn fetch_identity(&self) -> Result<TokenIdentity, RpcError> {
        Ok(self.send_request(Method::GET, "api/me", None)?.deserialize()?)
    }

    /// Calls a server endpoint that reports failure as a JSON-RPC error.
    pub fn send_request(
        &self,
        method: Method,
        path: &str,
        body: Option<Json>,
    ) -> Result<Json, RpcError> {
        let (connection, path) = (self.0.clone(), path.to_owned());
        let (sender, receiver) = mpsc::channel();
        let task = get_background_runtime()?.spawn(async move {
            // Only CHAP calls carry an idempotency key; retrying token creation would create two
            // tokens.
            let is_idempotent = method == Method::GET || path.starts_with("chap");
            let deadline = Instant::now().checked_add(if is_idempotent {
                connection.retry_timeout
            } else {
                Duration::ZERO
            });
            sender.send(connection.send_with_retry(method, &path, body.as_ref(), deadline).await)
        });
        loop {
            match receiver.recv_timeout(Duration::from_millis(100)) {
                Err(mpsc::RecvTimeoutError::Timeout)
                    if INTERRUPT_CHECK.get().is_some_and(|is_interrupted| is_interrupted()) =>
                {
                    task.abort();
                    return Err(ErrorCode::UNAVAILABLE
                        .with_message("Interrupted before the server responded"));
                }
                Err(mpsc::RecvTimeoutError::Timeout) => {}
                received => return received.map_err(|error| convert_transport_error(&error))?,
            }
        }
    }

    fn call(&self, envelope: &Json) -> Result<Json, RpcError> {
        Reply::from_json(&self.send_request(
            Method::POST,
            "chap",
            Some(self.prepare(envelope)?),
        )?)?
        .outcome
    }

    /// Reads every page of an `audit.read`, so that the result matches an embedded coordinator's.
    fn read_all_pages(&self, envelope: &Json, params: &Json) -> Result<Json, RpcError> {
        let mut range = params.get("range").filter(Json::is_object).unwrap_or(Json::EMPTY_OBJECT);
        let bound = if params.get("newest_first").is_some_and(|flag| flag.as_str() == "true") {
            "to_seq"
        } else {
            "from_seq"
        };
        let mut merged_page: AuditPage = self.call(envelope)?.deserialize()?;
        while merged_page.truncated.is_some() {
            range = range.with_member(bound, Some(&Json::from_value(&merged_page.next_seq)?))?;
            let AuditPage { entries, next_seq, truncated } =
                self.call(&with_param(envelope, "range", &range)?)?.deserialize()?;
            merged_page.entries.extend(entries);
            (merged_page.next_seq, merged_page.truncated) = (next_seq, truncated);
        }
        Ok(Json::from_value(&merged_page)?)
    }

    /// The server cannot sign resolved references, so signed calls are sent sequentially.
    fn dispatch_signed_sequentially(&self, envelopes: &[Json], (_, key): Signer<'_>) -> Vec<Reply> {
        let (mut results, mut abort_error) = (Vec::new(), None);
        let mut send = |envelope: &Json| {
            abort_error.clone().map_or(Ok(()), Err)?;
            let signed =
                resolve_references(envelope, &results).and_then(|call| Ok(key.sign(&call)?));
            let outcome = signed.and_then(|call| self.call(&call));
            outcome
                .inspect_err(|error| abort_error = Some(build_abort_error(results.len(), error)))
                .inspect(|result| results.push(result.clone()))
        };
        envelopes.iter().map(|envelope| Reply::for_envelope(envelope, send(envelope))).collect()
    }
}

impl Connection {
    fn get_http_client(&self) -> Result<reqwest::Client, RpcError> {
        let mut http = self.http.lock();
        if let Some((_, client)) =
            http.as_ref().filter(|(process_id, _)| *process_id == std::process::id())
        {
            return Ok(client.clone());
        }
        let builder = create_client_builder_for(&self.base_url)
            .timeout(REQUEST_TIMEOUT)
            .default_headers(self.headers.clone());
        let client = builder.build().map_err(|error| convert_transport_error(&error))?;
        std::mem::forget(http.replace((std::process::id(), client.clone())));
        Ok(client)
    }

    /// Retries with exponential backoff while the error is retryable, until `deadline` if there is
    /// one.
    async fn send_with_retry(
        &self,
        method: Method,
        path: &str,
        body: Option<&Json>,
        deadline: Option<Instant>,
    ) -> Result<Json, RpcError> {
        let mut delay = Duration::from_millis(25);
        loop {
            match self.send_once(method.clone(), path, body).await {
                Err(error)
                    if is_retryable(&error)
                        && deadline.is_none_or(|deadline| Instant::now() + delay < deadline) => {}
                result => return result,
            }
            tokio::time::sleep(delay).await;
            delay = (delay * 2).min(Duration::from_secs(1));
        }
    }

    async fn send_once(
        &self,
        method: Method,
        path: &str,
        body: Option<&Json>,
    ) -> Result<Json, RpcError> {
        let url = self
            .base_url
            .join(path)
            .map_err(|error| ErrorCode::PARAMS.with_message(error.to_string()))?;
        let request = self
            .get_http_client()?
            .request(method, url)
            .body(body.map(Json::to_string).unwrap_or_default());
        let response = request.send().await.map_err(|error| convert_transport_error(&error))?;
        let status = response.status();
        let text = response.bytes().await.map_err(|error| convert_transport_error(&error))?;
        let body_json = Json::parse(&text, Limits::NONE).ok();
        let first = body_json
            .as_ref()
            .map(|body_json| body_json.items().next().unwrap_or(body_json.clone()));
        match (
            body_json,
            first.and_then(|first| first.get("error")?.deserialize::<RpcError>().ok()),
        ) {
            (_, Some(error)) if !status.is_success() || is_retryable(&error) => Err(error),
            (Some(body_json), _) if status.is_success() => Ok(body_json),
            _ if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                Err(ErrorCode::UNAVAILABLE
                    .with_message(format!("The server returned HTTP {status}")))
            }
            _ => Err(ErrorCode::INTERNAL.with_message(format!(
                "{} returned HTTP {status} with no JSON-RPC response; it is not a CHAP server",
                self.base_url
            ))),
        }
    }

    async fn wait(&self, envelope: &Json) -> Result<Json, RpcError> {
        let wait_deadline = Instant::now()
            .checked_add(get_wait_timeout(&envelope.get("params").unwrap_or_default()));
        let mut call = envelope.clone();
        loop {
            let deadline = wait_deadline
                .map(|wait_deadline| wait_deadline.max(Instant::now() + Duration::from_secs(1)));
            let request = self.send_with_retry(Method::POST, "chap", Some(&call), deadline);
            let reply = Reply::from_json(&request.await?)?;
            let remaining = wait_deadline.map_or(Duration::MAX, |wait_deadline| {
                wait_deadline.saturating_duration_since(Instant::now())
            });
            if get_pending_task_id(&reply).is_none() || remaining.is_zero() {
                return reply.outcome;
            }
            // A server that is shutting down responds immediately.
            tokio::time::sleep(remaining.min(Duration::from_millis(20))).await;
            if envelope.get("sig").is_none() {
                call = with_param(
                    envelope,
                    "timeout",
                    &Json::from_value(&remaining.as_secs_f64().min(1e9))?,
                )?;
            }
        }
    }
}

fn is_retryable(error: &RpcError) -> bool {
    error.code == ErrorCode::UNAVAILABLE
        || (error.code == ErrorCode::INTERNAL
            && error.get_data_field("reason") == Some(Json::string("store")))
}

impl Client for RemoteClient {
    fn dispatch(&self, envelope: &Json) -> Reply {
        let params = envelope.get("params").unwrap_or_default();
        let is_unpaged_read =
            envelope.get_text("method").is_some_and(|method| method == "audit.read")
                && params.get("limit").or(envelope.get("sig")).is_none();
        Reply::for_envelope(
            envelope,
            if is_unpaged_read {
                self.read_all_pages(envelope, &params)
            } else {
                self.call(envelope)
            },
        )
    }

    fn dispatch_batch(&self, envelopes: &[Json], signer: Option<Signer<'_>>) -> Vec<Reply> {
        let is_from = |owner: &str, call: &Json| {
            call.get("params")
                .and_then(|params| params.get_text("from"))
                .is_some_and(|from| from == owner)
        };
        if let Some(signer) =
            signer.filter(|(owner, _)| envelopes.iter().all(|call| is_from(owner, call)))
        {
            return self.dispatch_signed_sequentially(envelopes, signer);
        }
        let send = || -> Result<Vec<Reply>, RpcError> {
            let calls =
                envelopes.iter().map(|call| self.prepare(call)).collect::<Result<Vec<_>, _>>()?;
            let body_json =
                self.send_request(Method::POST, "chap/batch", Some(Json::from_value(&calls)?))?;
            Ok(body_json
                .items()
                .map(|response| Reply::from_json(&response))
                .collect::<Result<_, _>>()?)
        };
        send().unwrap_or_else(|error| {
            envelopes.iter().map(|call| Reply::for_envelope(call, Err(error.clone()))).collect()
        })
    }

    fn wait(&self, envelope: &Json, callback: WaitCallback) -> WaitHandle {
        let (connection, envelope) = (self.0.clone(), envelope.clone());
        let runtime = match get_background_runtime() {
            Ok(runtime) => runtime,
            Err(error) => {
                callback(Reply::for_envelope(&envelope, Err(error)));
                return WaitHandle::FINISHED;
            }
        };
        let task = runtime.spawn(async move {
            callback(Reply::for_envelope(&envelope, connection.wait(&envelope).await))
        });
        WaitHandle::from_cancel_fn(move || task.abort())
    }

    fn prepare(&self, envelope: &Json) -> Result<Json, RpcError> {
        let writes = envelope
            .get_text("method")
            .and_then(|name| methods::find_method(&name))
            .is_some_and(|method| method.writes);
        let needs_key = |params: Json| {
            params.get("workspace").is_some() && params.get_text("idempotency_key").is_none()
        };
        if writes && envelope.get("sig").is_none() && envelope.get("params").is_some_and(needs_key)
        {
            return Ok(with_param(
                envelope,
                "idempotency_key",
                &Json::string(&generate_random_hex()?),
            )?);
        }
        Ok(envelope.clone())
    }
}
