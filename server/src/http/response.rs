//! Builds JSON responses and maps errors to HTTP statuses.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use chap_core::{ErrorCode, Json, Reply, RpcError};
use serde::Serialize;

/// An error and its HTTP status. The response body is a JSON-RPC error.
pub(crate) struct Rejection(pub StatusCode, pub RpcError);

pub(crate) type HttpResult = Result<Response, Rejection>;

impl<E: Into<RpcError>> From<E> for Rejection {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match error.code {
            ErrorCode::UNAUTHENTICATED => StatusCode::UNAUTHORIZED,
            ErrorCode::UNAVAILABLE => StatusCode::SERVICE_UNAVAILABLE,
            ErrorCode::INTERNAL => StatusCode::INTERNAL_SERVER_ERROR,
            ErrorCode::NOT_AUTHORISED => StatusCode::FORBIDDEN,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, error)
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        with_status(
            self.0,
            build_json_response(Reply::from_error(sanitize_error(self.1)).to_text()),
        )
    }
}

/// Logs a store error and replaces its message, which can contain file paths and host names.
pub(crate) fn sanitize_error(error: RpcError) -> RpcError {
    if error.code != ErrorCode::INTERNAL || error.get_data_field("reason").is_none() {
        return error;
    }
    tracing::error!(error = error.message, "store operation failed");
    RpcError {
        message: "The store failed. Retry the call with the same idempotency_key.".into(),
        ..error
    }
}

pub(crate) fn with_status(status: StatusCode, mut response: Response) -> Response {
    *response.status_mut() = status;
    let header = match status {
        StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
        _ => None,
    };
    response
        .headers_mut()
        .extend(header.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

pub(crate) fn build_json_response(text: String) -> Response {
    ([(CONTENT_TYPE, HeaderValue::from_static("application/json"))], text).into_response()
}

pub(crate) fn serialize_response(value: &impl Serialize) -> HttpResult {
    Ok(build_json_response(Json::from_value(value)?.to_string()))
}
