//! The background loop: logs lapses, and starts webhook deliveries and anchoring.
//!
//! Any number of servers may run it on one store. A lapse is logged exactly once, and each delivery
//! is made under a lease.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use chap_core::{ErrorCode, RpcError, Text};
use foldhash::HashMap;
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;

use super::webhooks;
use crate::state::app::SharedState;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Anchoring blocks a thread, so an unresponsive witness must not exhaust the blocking pool.
static ANCHOR_PERMITS: Semaphore = Semaphore::const_new(4);

pub(crate) fn start_worker(app: &SharedState, http: reqwest::ClientBuilder) -> io::Result<()> {
    let http = if app.settings.webhooks.is_empty() { http.tls_certs_only([]) } else { http };
    let http = http.timeout(webhooks::REQUEST_TIMEOUT).build().map_err(io::Error::other)?;
    // Runs before any call is served, so that a new endpoint misses no event.
    webhooks::init_cursors(app).map_err(io::Error::other)?;
    let mut worker = BackgroundWorker { app: app.clone(), http, deliveries: HashMap::default() };
    tokio::spawn(app.shutdown.clone().run_until_cancelled_owned(async move {
        loop {
            if let Err(error) = worker.poll_workspaces().await {
                tracing::warn!(error = error.message, "background poll failed; retrying");
                tokio::time::sleep(4 * POLL_INTERVAL).await;
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }));
    Ok(())
}

/// A webhook or anchor service, identified by its index in `Settings`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Recipient {
    Webhook(usize),
    AnchorService(usize),
}

struct BackgroundWorker {
    app: SharedState,
    http: reqwest::Client,
    deliveries: HashMap<(Text, Recipient), Delivery>,
}

#[derive(Default)]
struct Delivery {
    /// The log length up to which delivery is complete.
    delivered_length: Arc<AtomicU64>,
    task: Option<JoinHandle<()>>,
}

impl BackgroundWorker {
    async fn poll_workspaces(&mut self) -> Result<(), RpcError> {
        let settings = &self.app.settings;
        let webhooks = (0..settings.webhooks.len()).map(Recipient::Webhook);
        let recipients =
            webhooks.chain((0..settings.anchor_services.len()).map(Recipient::AnchorService));
        for (workspace, head) in
            self.app.run_blocking(|app| Ok(app.store().get_heads(None)?)).await?
        {
            if head.is_due(self.app.coordinator().now())
                && let Err(error) = self.app.read_workspace(workspace.clone(), |_| Ok(())).await
            {
                tracing::warn!(%workspace, error = error.message, "failed to log a lapse; retrying");
            }
            for recipient in recipients.clone() {
                let Delivery { delivered_length, task } =
                    self.deliveries.entry((workspace.clone(), recipient)).or_default();
                if delivered_length.load(Relaxed) < head.length
                    && task.as_ref().is_none_or(JoinHandle::is_finished)
                {
                    let delivery = run_delivery(
                        self.app.clone(),
                        self.http.clone(),
                        workspace.clone(),
                        recipient,
                        delivered_length.clone(),
                    );
                    *task = Some(tokio::spawn(delivery));
                }
            }
        }
        Ok(())
    }
}

async fn run_delivery(
    app: SharedState,
    http: reqwest::Client,
    workspace: Text,
    recipient: Recipient,
    delivered_length: Arc<AtomicU64>,
) {
    let build_index_error = move |field: &str, index: usize| {
        ErrorCode::INTERNAL.with_message(format!("Settings.{field} has no index {index}"))
    };
    let result = match recipient {
        Recipient::Webhook(index) => match app.settings.webhooks.get(index) {
            Some(webhook) => webhooks::deliver_events(&app, &http, &workspace, webhook).await,
            None => Err(build_index_error("webhooks", index)),
        },
        Recipient::AnchorService(index) => {
            let _permit = ANCHOR_PERMITS.acquire().await;
            app.run_blocking(move |app| {
                let service = app.settings.anchor_services.get(index);
                service
                    .ok_or_else(|| build_index_error("anchor_services", index))?
                    .anchor_log(app, &workspace)
            })
            .await
        }
    };
    match result {
        Ok(length) => delivered_length.store(length, Relaxed),
        Err(error) => tracing::warn!(error = error.message, "delivery failed; retrying"),
    }
}
