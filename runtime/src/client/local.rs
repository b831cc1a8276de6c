//! The client of a coordinator in this process.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chap_core::json::Limits;
use chap_core::model::{Index, Invitation};
use chap_core::storage::Store;
use chap_core::storage::{ReadView, ScanRange, StoreResult};
use chap_core::{
    Caller, Coordinator, ErrorCode, Json, MemoryStore, Options, Reply, Request, RpcError, Text,
};

use super::interface::{Client, Signer};
use super::wait::{WaitCallback, WaitHandle, get_pending_task_id, get_wait_timeout};
use super::watcher::{EntryFilter, Watcher};
use crate::integrations::ServiceOptions;
use crate::platform::SystemPlatform;
use crate::platform::checkpoint_keys::CheckpointKeys;

/// Clients and proxies commonly time out after a minute.
const MAX_REMOTE_WAIT_TIMEOUT: Duration = Duration::from_secs(50);

/// A coordinator in this process.
#[derive(Clone)]
pub struct LocalClient {
    coordinator: Arc<Coordinator>,
    watcher: Arc<Watcher>,
    caller: Caller,
    is_blocking: bool,
}

impl LocalClient {
    pub fn new(store: Arc<dyn Store>, options: Options) -> Arc<Self> {
        Self::with_services(store, options, ServiceOptions::default())
    }

    pub fn with_services(
        store: Arc<dyn Store>,
        mut options: Options,
        mut services: ServiceOptions,
    ) -> Arc<Self> {
        let is_blocking =
            store.is_blocking() || services.oidc.is_some() || services.scitt.is_some();
        let platform =
            SystemPlatform(CheckpointKeys::new(services.checkpoint_key.take(), store.key_path()));
        services.install_hooks(&mut options);
        let coordinator = Arc::new(Coordinator::new(store, Arc::new(platform), options));
        Arc::new(Self {
            watcher: Watcher::new(coordinator.clone()),
            coordinator,
            caller: Caller::Embedded,
            is_blocking,
        })
    }

    pub fn in_memory(options: Options) -> Arc<Self> {
        Self::new(Arc::new(MemoryStore::default()), options)
    }

    /// A client of the same coordinator that makes its calls as `caller`.
    pub fn for_caller(&self, caller: Caller) -> Arc<Self> {
        Arc::new(Self { caller, ..self.clone() })
    }

    pub fn coordinator(&self) -> &Coordinator {
        &self.coordinator
    }

    /// Calls `callback` once the workspace's log is longer than `length`, or reading it fails.
    pub fn watch_log_length(
        &self,
        workspace: Text,
        length: u64,
        callback: impl FnOnce() + Send + 'static,
    ) -> WaitHandle {
        let (coordinator, name, mut callback) =
            (self.coordinator.clone(), workspace.clone(), Some(callback));
        self.watcher.watch(workspace, None, move |_| {
            if coordinator.inspect_workspace(&name, |view, _| Ok(view.head().length <= length))
                == Ok(true)
            {
                return Some(EntryFilter::AnyEntry);
            }
            callback.take()?();
            None
        })
    }

    fn compute_deadline(&self, params: &Json) -> Option<Instant> {
        let max_timeout =
            if self.caller.is_remote() { MAX_REMOTE_WAIT_TIMEOUT } else { Duration::MAX };
        Instant::now().checked_add(get_wait_timeout(params).min(max_timeout))
    }
}

impl Client for LocalClient {
    fn dispatch(&self, envelope: &Json) -> Reply {
        self.coordinator.dispatch(envelope, &self.caller)
    }

    fn dispatch_batch(&self, envelopes: &[Json], key: Option<Signer<'_>>) -> Vec<Reply> {
        self.coordinator.dispatch_batch(Request { envelopes, caller: &self.caller, key })
    }

    fn wait(&self, envelope: &Json, callback: WaitCallback) -> WaitHandle {
        let params = envelope.get("params").unwrap_or_default();
        let (first_reply, deadline) = (self.dispatch(envelope), self.compute_deadline(&params));
        if get_pending_task_id(&first_reply).is_none()
            || deadline.is_some_and(|deadline| deadline <= Instant::now())
        {
            callback(first_reply);
            return WaitHandle::FINISHED;
        }
        let Some(workspace) = params.get_text("workspace") else {
            callback(Reply::for_envelope(
                envelope,
                Err(ErrorCode::PARAMS.with_message("task.wait requires the parameter workspace")),
            ));
            return WaitHandle::FINISHED;
        };
        let (coordinator, caller) = (self.coordinator.clone(), self.caller.clone());
        let (envelope, mut callback) = (envelope.clone(), Some(callback));
        self.watcher.watch(workspace, deadline, move |timed_out| {
            let reply = coordinator.dispatch(&envelope, &caller);
            if let Some(task_id) = get_pending_task_id(&reply).filter(|_| !timed_out) {
                return Some(EntryFilter::Task(task_id));
            }
            callback.take()?(reply);
            None
        })
    }

    fn should_join(&self, workspace: &str, uri: &str) -> Result<bool, RpcError> {
        let is_unregistered = || {
            self.coordinator.store().with_read_view(workspace, |view| {
                Ok::<_, RpcError>(
                    view.find_member(uri)?.is_none() && !is_evicted_person(view, uri)?,
                )
            })
        };
        Ok(self.caller == Caller::Embedded && is_unregistered()?)
    }

    fn record_unparsable_call(&self) {
        self.coordinator.tick();
    }

    fn limits(&self) -> Limits {
        self.coordinator.options().limits()
    }

    fn is_blocking(&self) -> bool {
        self.is_blocking
    }
}

/// Whether an admin has evicted the person `uri`, and has not invited them since.
fn is_evicted_person(view: &dyn ReadView, uri: &str) -> StoreResult<bool> {
    if !uri.starts_with("human:") || view.get::<Invitation>(uri)?.is_some() {
        return Ok(false);
    }
    let evictions = Index::EntriesByMethod.with_key("workspace.evict");
    for item in view.scan_index(&evictions, &ScanRange::ALL)? {
        let entry = view.get_entry(item.position as u64)?;
        let evicted = entry.call.get("params").and_then(|params| params.get_text("uri"));
        if entry.refused.is_none() && evicted.is_some_and(|name| name.eq_ignore_ascii_case(uri)) {
            return Ok(true);
        }
    }
    Ok(false)
}
