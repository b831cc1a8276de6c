//! Long-polls, searches and exports the log.

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use chap_core::methods::AuditPage;
use chap_core::{ErrorCode, Json, RpcError, Text, object};
use chap_runtime::Session;
use serde::Deserialize;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;

use crate::http::auth::AuthenticatedMember;
use crate::http::response::{HttpResult, serialize_response};
use crate::state::app::{SharedState, build_overload_error};

const LONG_POLL_TIMEOUT: Duration = Duration::from_secs(25);
const PAGE_SIZE: usize = 50;
/// A search stops at the page in which its matches exceed this size.
const MAX_MATCH_BYTES: usize = 16 << 20;
/// A text search scans entries, so one request is limited to this many.
const MAX_SCANNED_ENTRIES: usize = 20_000;
/// A download holds a thread and a snapshot, so both concurrency and stalls are limited.
static DOWNLOAD_PERMITS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(4);
const DOWNLOAD_STALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
pub(super) struct ChangesQuery {
    after: Option<u64>,
}

/// Returns the log length once it exceeds `after` or `LONG_POLL_TIMEOUT` elapses.
pub(super) async fn poll_changes(
    State(app): State<SharedState>,
    AuthenticatedMember { workspace, .. }: AuthenticatedMember,
    Query(query): Query<ChangesQuery>,
) -> HttpResult {
    if let Some(length) = query.after {
        let (_permit, (sender, receiver)) = (app.acquire_wait_permit()?, oneshot::channel());
        let _wait_handle = app
            .local
            .watch_log_length(workspace.clone(), length, || sender.send(()).unwrap_or_default());
        app.shutdown.run_until_cancelled(tokio::time::timeout(LONG_POLL_TIMEOUT, receiver)).await;
    }
    serialize_response(
        &object! { "length": app.read_workspace(workspace, |view| Ok(view.head().length)).await? }?,
    )
}

#[derive(Deserialize)]
pub(super) struct SearchQuery {
    q: Option<String>,
    before: Option<u64>,
    method: Option<Text>,
    from: Option<Text>,
    task_id: Option<Text>,
}

/// Newest first. `next_before` is present while older entries remain to be searched.
pub(super) async fn search_log(
    State(app): State<SharedState>,
    member: AuthenticatedMember,
    Query(query): Query<SearchQuery>,
) -> HttpResult {
    serialize_response(&app.run_blocking(move |app| query.run(&member.open_session(app))).await?)
}

impl SearchQuery {
    fn run(self, session: &Session) -> Result<Json, RpcError> {
        let filter = object! { "method": self.method, "from": self.from, "task_id": self.task_id }?;
        let quoted = Json::string(&self.q.unwrap_or_default().trim().to_lowercase());
        let needle =
            quoted.as_str().strip_prefix('"').and_then(|text| text.strip_suffix('"')).ok_or_else(
                || ErrorCode::INTERNAL.with_message("q: the JSON encoding is not a string"),
            )?;
        let contains_needle = |json: &Json| json.as_str().to_lowercase().contains(needle);
        let (mut matches, mut before, mut scanned_count, mut page_count) =
            (Vec::new(), self.before, 0, 0);
        loop {
            let (range, limit) =
                (object! { "to_seq": before }?, if needle.is_empty() { PAGE_SIZE } else { 1000 });
            let page: AuditPage = session.call(
                "audit.read",
                object! { "range": range, "filter": filter, "limit": limit, "newest_first": true },
            )?;
            (scanned_count, page_count, before) = (
                scanned_count + page.entries.len(),
                page_count + 1,
                page.truncated.map(|_| page.next_seq),
            );
            matches.extend(page.entries.into_iter().filter(|entry| {
                contains_needle(&entry.call) || entry.assigned.as_ref().is_some_and(contains_needle)
            }));
            if matches.len() > PAGE_SIZE {
                matches.truncate(PAGE_SIZE);
                before = matches.last().map(|entry| entry.seq);
            }
            if before.is_none()
                || needle.is_empty()
                || matches.len() == PAGE_SIZE
                || matches.iter().map(|entry| entry.call.as_str().len()).sum::<usize>()
                    > MAX_MATCH_BYTES
                || page_count * 1000 >= MAX_SCANNED_ENTRIES
            {
                return Ok(
                    object! { "entries": matches, "next_before": before, "searched": scanned_count }?,
                );
            }
        }
    }
}

pub(super) async fn export_log(
    State(app): State<SharedState>,
    member: AuthenticatedMember,
) -> HttpResult {
    member.require_workspace_reader()?;
    let (permit, (sender, chunks)) =
        (DOWNLOAD_PERMITS.try_acquire().map_err(|_| build_overload_error())?, mpsc::channel(4));
    tokio::task::spawn_blocking(move || {
        let (_permit, mut out) =
            (permit, BufWriter::with_capacity(1 << 16, DownloadWriter(sender.clone())));
        let result = chap_runtime::audit::export::export_log(
            &member.open_session(&app),
            &mut out,
            &mut |_, _| (),
        );
        if result.is_err() || out.flush().is_err() {
            // Aborts the connection, so that the client cannot mistake a partial export for a
            // complete one.
            let _ = DownloadWriter(sender).send(Err(io::Error::other("the export failed")));
        }
    });
    let headers = [
        (CONTENT_TYPE, "application/x-ndjson"),
        (CONTENT_DISPOSITION, r#"attachment; filename="chap-log.jsonl""#),
    ];
    Ok((headers, Body::from_stream(ReceiverStream::new(chunks))).into_response())
}

struct DownloadWriter(mpsc::Sender<io::Result<Bytes>>);

impl DownloadWriter {
    fn send(&self, chunk: io::Result<Bytes>) -> io::Result<()> {
        let result = tokio::runtime::Handle::current()
            .block_on(self.0.send_timeout(chunk, DOWNLOAD_STALL_TIMEOUT));
        result.map_err(|_| io::ErrorKind::BrokenPipe.into())
    }
}

impl Write for DownloadWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send(Ok(Bytes::copy_from_slice(bytes))).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
