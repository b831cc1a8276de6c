//! Reads request bodies, with a size limit, a timeout and a shared memory budget.

use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::http::StatusCode;
use chap_core::json::Limits;
use chap_core::{ErrorCode, Json};
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use tokio_stream::StreamExt;

use super::response::Rejection;
use crate::state::app::AppState;
use crate::state::budget::{ByteBudget, Reservation};

/// A recorded sign-off is a batch of three calls that each contain the artefact.
pub(crate) const MAX_BODY_BYTES: usize = 3 * Limits::CALL.bytes + (1 << 20);
/// A body of up to this size needs no reservation, so it never waits behind large ones.
const SMALL_BODY_BYTES: usize = 64 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// The caller holds the reservation for as long as it holds the body or a parsed form of it.
pub(crate) async fn read_body(
    app: &AppState,
    body: Body,
) -> Result<(Vec<u8>, Option<Reservation>), Rejection> {
    read_body_within(body, Some(&app.request_budget)).await
}

/// For a body that may contain an artefact.
pub(crate) async fn read_large_json_body<T: DeserializeOwned>(
    app: &AppState,
    body: Body,
) -> Result<(T, Option<Reservation>), Rejection> {
    let (text, reservation) = read_body(app, body).await?;
    Ok((Json::parse(text, Limits::NONE)?.deserialize()?, reservation))
}

/// Accepts only a small body.
pub(crate) async fn read_json_body<T: DeserializeOwned>(body: Body) -> Result<T, Rejection> {
    Ok(Json::parse(read_body_within(body, None).await?.0, Limits::NONE)?.deserialize()?)
}

async fn read_body_within(
    body: Body,
    budget: Option<&ByteBudget>,
) -> Result<(Vec<u8>, Option<Reservation>), Rejection> {
    let declared_size = body.size_hint().exact().map(|size| size.try_into().unwrap_or(usize::MAX));
    let mut chunks = body.into_data_stream();
    let result = collect_chunks(&mut chunks, declared_size, budget).await;
    if result.as_ref().is_err_and(|Rejection(status, _)| *status != StatusCode::REQUEST_TIMEOUT) {
        // Closing a socket with unread data resets it, and the client would lose the error.
        let discard_chunks = async move { while let Some(Ok(_)) = chunks.next().await {} };
        tokio::spawn(timeout(BODY_TIMEOUT, discard_chunks));
    }
    result
}

async fn collect_chunks(
    chunks: &mut BodyDataStream,
    declared_size: Option<usize>,
    budget: Option<&ByteBudget>,
) -> Result<(Vec<u8>, Option<Reservation>), Rejection> {
    let limit = budget.map_or(SMALL_BODY_BYTES, |_| MAX_BODY_BYTES);
    if let Some(size) = declared_size.filter(|size| *size > limit) {
        return Err(build_size_error(size, limit));
    }
    let (mut text, mut reservation) = (Vec::new(), None);
    // A body takes no budget until it has sent more than a small one.
    if !append_chunks(chunks, &mut text, SMALL_BODY_BYTES).await?
        && let Some(budget) = budget
    {
        let mut reserved = budget.reserve(declared_size.unwrap_or(limit)).await?;
        text.reserve_exact(declared_size.unwrap_or_default().saturating_sub(text.len()));
        append_chunks(chunks, &mut text, limit).await?;
        drop(reserved.split(reserved.num_permits().saturating_sub(text.len())));
        reservation = Some(reserved);
    }
    if text.len() > limit {
        return Err(build_size_error(format_args!("at least {}", text.len()), limit));
    }
    Ok((text, reservation))
}

/// Returns true at the end of the body, and false once `text` exceeds `max_bytes`.
async fn append_chunks(
    chunks: &mut BodyDataStream,
    text: &mut Vec<u8>,
    max_bytes: usize,
) -> Result<bool, Rejection> {
    let append = async {
        while text.len() <= max_bytes {
            let Some(chunk) = chunks.next().await else { return Ok(true) };
            text.extend_from_slice(&chunk.map_err(|error| {
                ErrorCode::REQUEST.with_message(format!("The request body is truncated: {error}"))
            })?);
        }
        Ok(false)
    };
    timeout(BODY_TIMEOUT, append).await.unwrap_or_else(|_| {
        let message = format!("The request body was not received within {BODY_TIMEOUT:?}");
        Err(Rejection(StatusCode::REQUEST_TIMEOUT, ErrorCode::REQUEST.with_message(message)))
    })
}

fn build_size_error(size: impl std::fmt::Display, limit: usize) -> Rejection {
    let mut message = format!("The request body, {size} bytes, exceeds the limit of {limit} bytes");
    if limit == MAX_BODY_BYTES {
        message += &format!("; an artefact or a result may be {} bytes", Limits::PAYLOAD_BYTES);
    }
    Rejection(StatusCode::PAYLOAD_TOO_LARGE, ErrorCode::REQUEST.with_message(message))
}
