//! The shared application state, and call dispatch for every transport.

use std::sync::Arc;

use chap_core::storage::{ReadView, Store};
use chap_core::{Caller, Coordinator, ErrorCode, Json, Reply, RpcError};
use chap_runtime::{Client, LocalClient, is_wait_call};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;

use super::budget::ByteBudget;
use super::credentials::CredentialCache;
use super::metrics::Metrics;
use super::queue::WriteQueue;
use super::settings::Settings;

/// Limits on queued or running calls and on open waits. Requests beyond them get `UNAVAILABLE`.
const MAX_CONCURRENT_CALLS: usize = 4096;
const MAX_OPEN_WAITS: usize = 20_000;
/// Call permits that large writes leave for other calls.
const RESERVED_CALL_PERMITS: usize = 1024;
/// For large requests, and separately for large responses, so that neither waits for the other.
const BODY_BUDGET_BYTES: u32 = 96 << 20;

pub(crate) struct AppState {
    pub local: Arc<LocalClient>,
    pub settings: Settings,
    /// Ends with a slash.
    pub base_url: String,
    pub credentials: CredentialCache,
    pub metrics: Metrics,
    pub shutdown: CancellationToken,
    pub request_budget: ByteBudget,
    pub response_budget: ByteBudget,
    write_queue: WriteQueue,
    call_permits: Arc<Semaphore>,
    wait_permits: Semaphore,
}

pub(crate) type SharedState = Arc<AppState>;

pub(crate) fn build_overload_error() -> RpcError {
    ErrorCode::UNAVAILABLE
        .with_message("The server is overloaded. Nothing was changed; retry the call shortly.")
}

impl AppState {
    pub fn new(local: Arc<LocalClient>, settings: Settings, base_url: String) -> SharedState {
        let write_queue = WriteQueue::new(local.clone());
        let (credentials, metrics, shutdown) = Default::default();
        let (call_permits, wait_permits) =
            (Arc::new(Semaphore::new(MAX_CONCURRENT_CALLS)), Semaphore::new(MAX_OPEN_WAITS));
        Arc::new(Self {
            local,
            settings,
            base_url,
            credentials,
            metrics,
            shutdown,
            request_budget: ByteBudget::with_capacity(BODY_BUDGET_BYTES),
            response_budget: ByteBudget::with_capacity(BODY_BUDGET_BYTES),
            write_queue,
            call_permits,
            wait_permits,
        })
    }

    pub fn coordinator(&self) -> &Coordinator {
        self.local.coordinator()
    }

    pub fn store(&self) -> &dyn Store {
        self.coordinator().store()
    }

    pub fn open_wait_count(&self) -> usize {
        MAX_OPEN_WAITS - self.wait_permits.available_permits()
    }

    /// Runs `operation`, which may block on the store, on the blocking thread pool.
    pub async fn run_blocking<T: Send + 'static>(
        self: &SharedState,
        operation: impl FnOnce(&Self) -> Result<T, RpcError> + Send + 'static,
    ) -> Result<T, RpcError> {
        let (permit, app) = (
            self.call_permits.clone().try_acquire_owned().map_err(|_| build_overload_error())?,
            self.clone(),
        );
        tokio::task::spawn_blocking(move || (operation(&app), drop(permit)).0)
            .await
            .unwrap_or_else(|_| Err(ErrorCode::INTERNAL.with_message("Internal error")))
    }

    /// Logs any due lapses in `workspace`, then runs `read` on a snapshot of it.
    pub async fn read_workspace<T: Send + 'static>(
        self: &SharedState,
        workspace: chap_core::Text,
        mut read: impl FnMut(&dyn ReadView) -> Result<T, RpcError> + Send + 'static,
    ) -> Result<T, RpcError> {
        self.run_blocking(move |app| {
            app.coordinator().inspect_workspace(&workspace, |view, _| read(view))
        })
        .await
    }

    /// Dispatches one call.
    pub async fn dispatch_call(self: &SharedState, caller: &Caller, envelope: Json) -> Reply {
        if !is_wait_call(&envelope) {
            let missing_reply = Reply::for_envelope(
                &envelope,
                Err(ErrorCode::INTERNAL.with_message("Internal error")),
            );
            return self
                .dispatch_batch(caller, vec![envelope])
                .await
                .pop()
                .unwrap_or(missing_reply);
        }
        let outcome = self.dispatch_wait(caller, envelope.clone()).await;
        self.metrics.record_call("task.wait", &outcome);
        Reply::for_envelope(&envelope, outcome)
    }

    /// Dispatches `envelopes` as one atomic batch.
    pub async fn dispatch_batch(
        self: &SharedState,
        caller: &Caller,
        envelopes: Vec<Json>,
    ) -> Vec<Reply> {
        let find_method = |call: &Json| chap_core::methods::find_method(&call.get_text("method")?);
        let methods: Vec<_> = envelopes.iter().map(find_method).collect();
        let (caller, owned_envelopes) = (caller.clone(), envelopes.clone());
        let replies = if methods.iter().flatten().any(|method| method.writes) {
            // One extra permit per 64 KiB, which also bounds the queue's memory.
            let weight =
                1 + owned_envelopes.iter().map(|call| call.as_str().len() >> 16).sum::<usize>();
            let is_admitted = weight == 1
                || self.call_permits.available_permits() >= weight + RESERVED_CALL_PERMITS;
            match self.call_permits.clone().try_acquire_many_owned(weight as u32) {
                Ok(permit) if is_admitted => {
                    self.write_queue.submit(caller, owned_envelopes, permit).await
                }
                _ => Err(build_overload_error()),
            }
        } else {
            self.run_blocking(move |app| {
                Ok(app.local.for_caller(caller).dispatch_batch(&owned_envelopes, None))
            })
            .await
        };
        let replies = replies.unwrap_or_else(|error| {
            envelopes.iter().map(|call| Reply::for_envelope(call, Err(error.clone()))).collect()
        });
        for (method, reply) in methods.iter().zip(&replies) {
            self.metrics
                .record_call(method.map_or("unknown", |method| method.name), &reply.outcome);
        }
        replies
    }

    pub fn acquire_wait_permit(&self) -> Result<SemaphorePermit<'_>, RpcError> {
        self.wait_permits.try_acquire().map_err(|_| build_overload_error())
    }

    async fn dispatch_wait(
        self: &SharedState,
        caller: &Caller,
        envelope: Json,
    ) -> Result<Json, RpcError> {
        let (_permit, client) =
            (self.acquire_wait_permit()?, self.local.for_caller(caller.clone()));
        let (sender, receiver) = oneshot::channel();
        let (waiter, call) = (client.clone(), envelope.clone());
        // A client disconnect drops this future, and dropping the handle cancels the wait.
        let _wait_handle = self
            .run_blocking(move |_| {
                Ok(waiter.wait(&call, Box::new(|reply| drop(sender.send(reply)))))
            })
            .await?;
        match self.shutdown.run_until_cancelled(receiver).await {
            Some(Ok(reply)) => reply.outcome,
            _ => self.run_blocking(move |_| client.dispatch(&envelope).outcome).await,
        }
    }
}
