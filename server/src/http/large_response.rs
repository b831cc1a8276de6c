//! Sends large response bodies within the server's memory budget.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::Method;
use axum::http::header::CONTENT_LENGTH;
use axum::response::{IntoResponse, Response};
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use super::response::{HttpResult, Rejection};
use crate::state::app::{AppState, build_overload_error};
use crate::state::budget::Reservation;

/// A body of up to this size needs no reservation. A larger one is sent in chunks of this size.
const SMALL_RESPONSE_BYTES: usize = 256 << 10;
/// A client that stops reading loses its reservation and its connection after this time.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);

/// `None` for a small body, and for a stream.
fn get_large_body_size(response: &Response) -> Option<usize> {
    let size = usize::try_from(response.body().size_hint().exact()?).ok()?;
    (size > SMALL_RESPONSE_BYTES).then_some(size)
}

/// Charges `response` to the budget. If it does not fit and `rebuild` returns a future, it is
/// dropped, and that future builds it again once it fits.
pub(crate) async fn charge_or_rebuild<F: Future<Output = Response>>(
    app: &AppState,
    response: Response,
    rebuild: impl FnOnce() -> Option<F>,
) -> HttpResult {
    let Some(size) = get_large_body_size(&response) else { return Ok(response) };
    let reservation = app.response_budget.try_reserve(size);
    if reservation.is_none()
        && let Some(rebuilt) = rebuild()
    {
        drop(response);
        let reservation = app.response_budget.reserve(size).await?;
        return Ok(stream_body(rebuilt.await, Some(reservation)));
    }
    Ok(stream_body(response, reservation))
}

/// Charges a response that cannot be built again. One that does not fit is refused only if `method`
/// is `GET`, since any other request may have taken effect.
pub(crate) fn charge_response(app: &AppState, method: &Method, response: Response) -> Response {
    match get_large_body_size(&response).map(|size| app.response_budget.try_reserve(size)) {
        None => response,
        Some(None) if method == Method::GET => {
            Rejection::from(build_overload_error()).into_response()
        }
        Some(reservation) => stream_body(response, reservation),
    }
}

/// A task owns the body and sends copies of its chunks, so that a timeout can free it.
fn stream_body(response: Response, reservation: Option<Reservation>) -> Response {
    let Some(size) = get_large_body_size(&response) else { return response };
    let ((mut parts, body), (sender, receiver)) = (response.into_parts(), mpsc::channel(1));
    tokio::spawn(tokio::time::timeout(SEND_TIMEOUT, async move {
        let (_reservation, mut frames) = (reservation, body.into_data_stream());
        while let Some(Ok(frame)) = frames.next().await {
            for chunk in frame.chunks(SMALL_RESPONSE_BYTES) {
                if sender.send(Ok::<_, Infallible>(Bytes::copy_from_slice(chunk))).await.is_err() {
                    return;
                }
            }
        }
    }));
    parts.headers.insert(CONTENT_LENGTH, size.into());
    Response::from_parts(parts, Body::from_stream(ReceiverStream::new(receiver)))
}
