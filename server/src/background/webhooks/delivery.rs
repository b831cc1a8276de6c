//! Delivers webhook events, with the log as the outbox.
//!
//! Each endpoint has a stored cursor that advances only after a delivery, so events arrive in order
//! and at least once, across restarts.

use std::time::Duration;

use chap_core::storage::MetadataNamespace;
use chap_core::{Digest, RpcError, Text, Timestamp};
use chap_runtime::client::update_metadata;
use chap_runtime::generate_random_hex;
use serde::{Deserialize, Serialize};

use super::event::scan_events;
use crate::state::app::{AppState, SharedState};
use crate::state::settings::Webhook;

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
/// Longer than `REQUEST_TIMEOUT`. A crashed server delays deliveries by at most this long.
const LEASE_MS: i64 = 8000;
const MAX_BACKOFF_MS: i64 = 60_000;

#[derive(Serialize, Deserialize, Default, Clone)]
struct Cursor {
    /// The first unprocessed entry.
    next_seq: u64,
    /// The end of the lease or of the backoff. Only `holder` may send before it.
    held_until: Option<Timestamp>,
    holder: Option<Text>,
    failures: u32,
}

impl MetadataNamespace for Cursor {
    const NAMESPACE: &str = "webhook";
}

/// Hashes the URL, which may be a secret.
fn get_cursor_id(webhook: &Webhook) -> String {
    Digest::from_data(webhook.url.as_str()).hex()
}

/// Starts a new endpoint at the head of each log. Workspaces created later start at seq 0.
pub(crate) fn init_cursors(app: &AppState) -> Result<(), RpcError> {
    for webhook in &app.settings.webhooks {
        let (cursor_id, mut uninitialized) = (get_cursor_id(webhook), Vec::new());
        let workspaces = app.store().list_workspaces()?;
        for workspace in &workspaces {
            if app
                .store()
                .with_read_view(workspace, |view| Cursor::find(view, &cursor_id))?
                .is_none()
            {
                uninitialized.push(workspace);
            }
        }
        if uninitialized.len() < workspaces.len() {
            continue;
        }
        for workspace in uninitialized {
            update_metadata(app.store(), workspace, |buffer| {
                match Cursor::find(buffer.view(), &cursor_id)? {
                    None => Cursor { next_seq: buffer.view().head().length, ..Cursor::default() }
                        .save(buffer, &cursor_id, None)
                        .map_err(RpcError::from),
                    Some(_) => Ok(()),
                }
            })?;
        }
    }
    Ok(())
}

/// Delivers pending events, and returns the log length that has been processed.
pub(crate) async fn deliver_events(
    app: &SharedState,
    http: &reqwest::Client,
    workspace: &Text,
    webhook: &Webhook,
) -> Result<u64, RpcError> {
    let outbox = Outbox {
        app,
        workspace,
        cursor_id: get_cursor_id(webhook),
        holder_id: generate_random_hex()?,
    };
    loop {
        let (cursor_id, base_url) = (outbox.cursor_id.clone(), app.base_url.clone());
        let (cursor, (events, end)) = (app.read_workspace(workspace.clone(), move |view| {
            let cursor = Cursor::find(view, &cursor_id)?.unwrap_or_default();
            let events = scan_events(view, cursor.next_seq, &base_url)?;
            Ok((cursor, events))
        }))
        .await?;
        let start = cursor.next_seq;
        if end == start
            || app.shutdown.is_cancelled()
            || !cursor.is_available_to(&outbox.holder_id)
            || !outbox.update_cursor(start, start, Some(LEASE_MS), cursor.failures).await?
        {
            return Ok(start);
        }
        let renew_at = chap_runtime::get_current_time()
            .plus_millis(LEASE_MS - REQUEST_TIMEOUT.as_millis() as i64 - 1000);
        let (mut next_seq, mut backoff_ms, mut failures) = (end, None, 0);
        for (index, event) in events.iter().enumerate() {
            if chap_runtime::get_current_time() > renew_at {
                next_seq = event.seq;
                break;
            }
            if let Err(cause) = webhook.send_event(http, event).await {
                app.metrics.webhook_failures.inc();
                failures = if index == 0 { cursor.failures + 1 } else { 1 };
                tracing::warn!(
                    host = webhook.url.host_str(),
                    seq = event.seq,
                    failures,
                    cause,
                    "webhook delivery failed; retrying"
                );
                (next_seq, backoff_ms) =
                    (event.seq, Some((250_i64 << failures.min(10)).min(MAX_BACKOFF_MS)));
                break;
            }
        }
        outbox.update_cursor(start, next_seq, backoff_ms, failures).await?;
        if backoff_ms.is_some() {
            return Ok(next_seq);
        }
    }
}

struct Outbox<'a> {
    app: &'a SharedState,
    workspace: &'a Text,
    cursor_id: String,
    holder_id: Text,
}

impl Outbox<'_> {
    /// Compare-and-swap: moves the cursor from `expected_seq` to `next_seq` and holds it for
    /// `hold_ms`. Returns false if another holder has the lease or has moved the cursor.
    async fn update_cursor(
        &self,
        expected_seq: u64,
        next_seq: u64,
        hold_ms: Option<i64>,
        failures: u32,
    ) -> Result<bool, RpcError> {
        let (workspace, cursor_id, holder_id) =
            (self.workspace.clone(), self.cursor_id.clone(), self.holder_id.clone());
        let change = move |buffer: &mut chap_core::WriteBuffer| {
            let cursor = Cursor::find(buffer.view(), &cursor_id)?.unwrap_or_default();
            if cursor.next_seq != expected_seq || !cursor.is_available_to(&holder_id) {
                return Ok(false);
            }
            let held_until =
                hold_ms.map(|millis| chap_runtime::get_current_time().plus_millis(millis));
            Cursor { next_seq, held_until, holder: Some(holder_id), failures }
                .save(buffer, &cursor_id, None)
                .map(|()| true)
                .map_err(RpcError::from)
        };
        self.app.run_blocking(move |app| update_metadata(app.store(), &workspace, change)).await
    }
}

impl Cursor {
    fn is_available_to(&self, holder_id: &Text) -> bool {
        self.holder.as_ref() == Some(holder_id)
            || self.held_until.is_none_or(|until| until <= chap_runtime::get_current_time())
    }
}
