//! JSON-RPC at `POST /chap`.

use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use chap_core::methods::find_method;
use chap_core::{
    Caller, ErrorCode, Json, MAX_REPLY_BYTES, Reply, RpcError, collect_batch_calls, with_param,
};
use chap_runtime::is_wait_call;
use serde_json::value::RawValue;

use crate::http::auth::AuthenticatedCaller;
use crate::http::body::read_body;
use crate::http::large_response::charge_or_rebuild;
use crate::http::response::{
    HttpResult, Rejection, build_json_response, sanitize_error, with_status,
};
use crate::state::app::{AppState, SharedState};

/// Maximum length of a JSON-RPC array, whose calls are dispatched sequentially.
const MAX_INDEPENDENT_CALLS: usize = 100;

/// Handles one call, or an array of independent calls.
pub(crate) async fn handle_call(
    State(app): State<SharedState>,
    AuthenticatedCaller(caller): AuthenticatedCaller,
    body: Body,
) -> HttpResult {
    let (text, _reservation) = read_body(&app, body).await?;
    if text.trim_ascii_start().starts_with(b"[") {
        let calls = parse_call_array(&app, &text)?;
        drop(text);
        return handle_call_array(&app, &caller, calls).await;
    }
    let envelope = match Json::parse_call(&text, app.coordinator().options().limits()) {
        Ok(envelope) => envelope,
        Err(reply) => return Ok(build_reply_response(reply)),
    };
    drop(text);
    let respond = async |envelope| build_reply_response(app.dispatch_call(&caller, envelope).await);
    let response = respond(envelope.clone()).await;
    charge_or_rebuild(&app, response, || build_retry(&envelope).map(respond)).await
}

async fn handle_call_array(
    app: &SharedState,
    caller: &Caller,
    calls: Vec<Result<Json, Reply>>,
) -> HttpResult {
    if calls.len() > MAX_INDEPENDENT_CALLS {
        return Ok(build_error_response(
            ErrorCode::REQUEST.with_message(format!(
                "An array may contain at most {MAX_INDEPENDENT_CALLS} calls"
            )),
        ));
    }
    if calls.is_empty() {
        return Ok(build_error_response(
            ErrorCode::REQUEST.with_message("The array of calls is empty"),
        ));
    }
    let response = dispatch_independent_calls(app, caller, calls.clone()).await;
    let rebuild = || {
        let retries = calls.into_iter().map(|call| build_retry(&call.ok()?).map(Ok));
        Some(dispatch_independent_calls(app, caller, retries.collect::<Option<_>>()?))
    };
    charge_or_rebuild(app, response, rebuild).await
}

async fn dispatch_independent_calls(
    app: &SharedState,
    caller: &Caller,
    calls: Vec<Result<Json, Reply>>,
) -> Response {
    let (mut replies, mut reply_bytes) = (Vec::new(), 0);
    for call in calls {
        let reply = match call {
            Ok(envelope) if reply_bytes > MAX_REPLY_BYTES => Reply::for_envelope(
                &envelope,
                Err(ErrorCode::REQUEST.with_message(format!(
                    "The response exceeds {MAX_REPLY_BYTES} bytes; send this call separately"
                ))),
            ),
            Ok(envelope) => app.dispatch_call(caller, envelope).await,
            Err(reply) => reply,
        };
        reply_bytes += reply.outcome.as_ref().map_or(0, |result| result.as_str().len());
        replies.push(reply);
    }
    build_array_response(replies)
}

/// Handles an array of calls as one atomic batch.
pub(crate) async fn handle_batch(
    State(app): State<SharedState>,
    AuthenticatedCaller(caller): AuthenticatedCaller,
    body: Body,
) -> HttpResult {
    let (text, _reservation) = read_body(&app, body).await?;
    let calls = match collect_batch_calls(parse_call_array(&app, &text)?) {
        Ok(calls) => calls,
        Err(replies) => return Ok(build_array_response(replies)),
    };
    drop(text);
    let respond = async |calls| build_array_response(app.dispatch_batch(&caller, calls).await);
    let response = respond(calls.clone()).await;
    let rebuild = || calls.iter().map(build_retry).collect::<Option<_>>().map(respond);
    charge_or_rebuild(&app, response, rebuild).await
}

/// A call that repeats the response to `envelope` at once and changes nothing, if there is one.
fn build_retry(envelope: &Json) -> Option<Json> {
    if is_wait_call(envelope) {
        let retry = with_param(envelope, "timeout", &Json::from_canonical("0"));
        return retry.ok().filter(|_| envelope.get("sig").is_none());
    }
    let is_read = !find_method(&envelope.get_text("method")?)?.writes;
    (is_read || envelope.get("params")?.get_text("idempotency_key").is_some())
        .then(|| envelope.clone())
}

fn parse_call_array(app: &AppState, text: &[u8]) -> Result<Vec<Result<Json, Reply>>, Rejection> {
    let to_parse_error = |error| {
        Rejection(
            StatusCode::OK,
            ErrorCode::PARSE.with_message(format!("not a JSON array of calls: {error}")),
        )
    };
    let calls: Vec<&RawValue> = serde_json::from_slice(text).map_err(to_parse_error)?;
    let limits = app.coordinator().options().limits();
    Ok(calls
        .iter()
        // One past the limit, so that the coordinator reports the oversized batch.
        .take(chap_core::MAX_BATCH_CALLS + 1)
        .map(|call| Json::parse_call(call.get().as_bytes(), limits))
        .collect())
}

/// Protocol errors use status 200. Only authentication and availability errors do not.
fn get_http_status(reply: &Reply) -> StatusCode {
    match reply.outcome.as_ref().map_err(|error| error.code) {
        Err(ErrorCode::UNAUTHENTICATED) => StatusCode::UNAUTHORIZED,
        Err(ErrorCode::UNAVAILABLE) => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::OK,
    }
}

fn serialize_reply(reply: Reply) -> String {
    Reply { outcome: reply.outcome.map_err(sanitize_error), ..reply }.to_text()
}

fn build_reply_response(reply: Reply) -> Response {
    with_status(get_http_status(&reply), build_json_response(serialize_reply(reply)))
}

fn build_error_response(error: RpcError) -> Response {
    build_json_response(Reply::from_error(error).to_text())
}

fn build_array_response(replies: Vec<Reply>) -> Response {
    // The minimum, because a retry of the whole array is safe only if every call was rejected.
    let status = replies.iter().map(get_http_status).min().unwrap_or(StatusCode::OK);
    with_status(
        status,
        build_json_response(format!(
            "[{}]",
            replies.into_iter().map(serialize_reply).collect::<Vec<_>>().join(",")
        )),
    )
}
