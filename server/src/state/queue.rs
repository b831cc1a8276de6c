//! Group commit: writes that arrive during one commit share the next.
//!
//! Each workspace has its own queue. If the store can commit several workspaces at once, a few
//! shared workers batch across queues, and a workspace that would block gets a dedicated worker.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use chap_core::{Caller, ErrorCode, Json, Reply, Request, RpcError, Text};
use chap_runtime::LocalClient;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// These bound how long other processes wait for a workspace's lock.
const MAX_JOBS_PER_COMMIT: usize = 256;
const MAX_WORKSPACES_PER_COMMIT: usize = 32;
/// Limits the threads that block on locks, so that a frozen node cannot exhaust the pool.
const MAX_DEDICATED_WORKERS: usize = 8;

struct Job {
    caller: Caller,
    envelopes: Vec<Json>,
    reply_sender: oneshot::Sender<Vec<Reply>>,
    /// Held until the job completes, even if the client disconnects.
    _permit: OwnedSemaphorePermit,
}

impl Job {
    fn as_request(&self) -> Request<'_> {
        Request { envelopes: &self.envelopes, caller: &self.caller, key: None }
    }

    fn send_replies(self, replies: Vec<Reply>) {
        // The client may have disconnected.
        let _ = self.reply_sender.send(replies);
    }
}

struct QueueState {
    /// A workspace has an entry exactly while it has a worker, awaits one, or is in
    /// `ready_workspaces`.
    jobs_by_workspace: HashMap<Text, Vec<Job>>,
    ready_workspaces: VecDeque<Text>,
    /// How many more shared workers may start.
    free_worker_slots: usize,
}

impl QueueState {
    /// Dequeues up to `max_jobs` jobs. An empty queue is removed.
    fn take_jobs(&mut self, workspace: &Text, max_jobs: usize) -> Option<Vec<Job>> {
        let pending = self.jobs_by_workspace.get_mut(workspace)?;
        if pending.is_empty() {
            self.jobs_by_workspace.remove(workspace);
            return None;
        }
        Some(pending.drain(..pending.len().min(max_jobs)).collect())
    }

    /// Dequeues the jobs for one shared commit. On `None` the calling worker must exit.
    fn collect_batch(&mut self) -> Option<Vec<(Text, Vec<Job>)>> {
        let (mut batch, mut capacity) = (Vec::new(), MAX_JOBS_PER_COMMIT);
        while capacity > 0
            && batch.len() < MAX_WORKSPACES_PER_COMMIT
            && let Some(workspace) = self.ready_workspaces.pop_front()
        {
            if let Some(jobs) = self.take_jobs(&workspace, capacity) {
                capacity -= jobs.len();
                batch.push((workspace, jobs));
            }
        }
        self.free_worker_slots += usize::from(batch.is_empty());
        (!batch.is_empty()).then_some(batch)
    }
}

#[derive(Clone)]
pub(crate) struct WriteQueue {
    local: Arc<LocalClient>,
    state: Arc<Mutex<QueueState>>,
    dedicated_permits: Arc<Semaphore>,
}

impl WriteQueue {
    pub fn new(local: Arc<LocalClient>) -> Self {
        let free_worker_slots =
            std::thread::available_parallelism().map_or(2, usize::from).clamp(2, 8);
        let (jobs_by_workspace, ready_workspaces) = Default::default();
        Self {
            local,
            state: Arc::new(Mutex::new(QueueState {
                jobs_by_workspace,
                ready_workspaces,
                free_worker_slots,
            })),
            dedicated_permits: Arc::new(Semaphore::new(MAX_DEDICATED_WORKERS)),
        }
    }

    pub async fn submit(
        &self,
        caller: Caller,
        envelopes: Vec<Json>,
        _permit: OwnedSemaphorePermit,
    ) -> Result<Vec<Reply>, RpcError> {
        let workspace = match &caller {
            Caller::Member { workspace, .. } => workspace.clone(),
            // A call without a workspace is queued under "", and dispatch reports the error.
            _ => envelopes
                .first()
                .and_then(|call| call.get("params")?.get_text("workspace"))
                .unwrap_or_default(),
        };
        let (reply_sender, reply_receiver) = oneshot::channel();
        self.enqueue(workspace, Job { caller, envelopes, reply_sender, _permit });
        reply_receiver.await.map_err(|_| ErrorCode::INTERNAL.with_message("Internal error"))
    }

    fn enqueue(&self, workspace: Text, job: Job) {
        let mut state = self.state.lock();
        if let Some(pending) = state.jobs_by_workspace.get_mut(&workspace) {
            return pending.push(job);
        }
        state.jobs_by_workspace.insert(workspace.clone(), vec![job]);
        if !self.local.coordinator().store().supports_group_commit() {
            drop(state);
            return self.spawn_dedicated_worker(workspace, None);
        }
        state.ready_workspaces.push_back(workspace);
        if let Some(remaining) = state.free_worker_slots.checked_sub(1) {
            state.free_worker_slots = remaining;
            drop(state);
            let queue = self.clone();
            tokio::task::spawn_blocking(move || queue.run_shared_worker());
        }
    }

    /// Serves one workspace until its queue is empty, or another workspace may need `permit`.
    fn spawn_dedicated_worker(&self, workspace: Text, permit: Option<OwnedSemaphorePermit>) {
        let queue = self.clone();
        tokio::task::spawn_blocking(move || {
            let next_jobs = || queue.state.lock().take_jobs(&workspace, MAX_JOBS_PER_COMMIT);
            while let Some(jobs) = next_jobs() {
                let commit =
                    || queue.local.coordinator().dispatch_each(jobs.iter().map(Job::as_request));
                // A panic must not leave the queue without a worker.
                let replies = catch_unwind(AssertUnwindSafe(commit)).unwrap_or_default();
                jobs.into_iter().zip(replies).for_each(|(job, replies)| job.send_replies(replies));
                if permit.is_some() && queue.dedicated_permits.available_permits() == 0 {
                    return queue.schedule_dedicated_worker(workspace.clone());
                }
            }
        });
    }

    fn schedule_dedicated_worker(&self, workspace: Text) {
        let queue = self.clone();
        tokio::spawn(async move {
            let permit = queue.dedicated_permits.clone().acquire_owned().await;
            queue.spawn_dedicated_worker(workspace, permit.ok());
        });
    }

    fn run_shared_worker(&self) {
        let next_batch = || self.state.lock().collect_batch();
        while let Some(batch) = next_batch() {
            let requests = batch.iter().flat_map(|(_, jobs)| jobs).map(Job::as_request);
            let commit = AssertUnwindSafe(|| self.local.coordinator().try_dispatch_group(requests));
            let mut outcomes = catch_unwind(commit).unwrap_or_default().into_iter();
            for (workspace, jobs) in batch {
                let mut deferred_jobs = Vec::new();
                for (job, outcome) in jobs.into_iter().zip(&mut outcomes) {
                    match outcome {
                        Some(replies) => job.send_replies(replies),
                        None => deferred_jobs.push(job),
                    }
                }
                self.requeue_workspace(workspace, deferred_jobs);
            }
        }
    }

    /// Releases `workspace` from a shared worker. `deferred_jobs` are those that would have
    /// blocked.
    fn requeue_workspace(&self, workspace: Text, deferred_jobs: Vec<Job>) {
        let mut state = self.state.lock();
        if deferred_jobs.is_empty() {
            return state.ready_workspaces.push_back(workspace);
        }
        state.jobs_by_workspace.entry(workspace.clone()).or_default().splice(..0, deferred_jobs);
        drop(state);
        self.schedule_dedicated_worker(workspace);
    }
}
