//! Wakes waiters when a log grows. One thread serves them all, and runs only while there are
//! waiters.
//!
//! A commit in this process wakes the thread immediately. Other processes' commits, and deadlines,
//! are detected by polling the workspaces' heads, so no notification can be missed.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::{Arc, Once};
use std::time::{Duration, Instant};

use chap_core::{Coordinator, RpcError, Text};
use foldhash::HashMap;
use parking_lot::{Condvar, Mutex};

use super::wait::WaitHandle;

const POLL_INTERVAL: Duration = Duration::from_millis(15);

/// The entries that wake a waiter.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum EntryFilter {
    AnyEntry,
    Task(Text),
}

/// Checks a waiter's condition; the argument is true after its deadline. Returns the next filter,
/// or `None` to end the wait.
type WaitCheck = Box<dyn FnMut(bool) -> Option<EntryFilter> + Send>;

struct Waiter {
    workspace: Text,
    deadline: Option<Instant>,
    filter: EntryFilter,
    check: WaitCheck,
}

#[derive(Default)]
struct Mailbox {
    last_id: u64,
    added: Vec<(u64, Waiter)>,
    cancelled: Vec<u64>,
    is_notified: bool,
    /// The id of the process that runs the thread. A forked child has no such thread.
    thread_process_id: Option<u32>,
}

pub(crate) struct Watcher {
    coordinator: Arc<Coordinator>,
    mailbox: Mutex<Mailbox>,
    wakeup: Condvar,
    listener_registration: Once,
}

impl Watcher {
    pub fn new(coordinator: Arc<Coordinator>) -> Arc<Self> {
        Arc::new(Self {
            coordinator,
            mailbox: Mutex::default(),
            wakeup: Condvar::new(),
            listener_registration: Once::new(),
        })
    }

    /// Runs `check` on the watcher thread, and again after each entry that matches the filter it
    /// returns.
    pub fn watch(
        self: &Arc<Self>,
        workspace: Text,
        deadline: Option<Instant>,
        check: impl FnMut(bool) -> Option<EntryFilter> + Send + 'static,
    ) -> WaitHandle {
        let weak = Arc::downgrade(self);
        self.listener_registration.call_once(|| {
            let weak = weak.clone();
            self.coordinator.add_listener(move |_, _| {
                weak.upgrade().iter().for_each(|watcher| watcher.update_mailbox(|_| ()))
            });
        });
        let waiter =
            Waiter { workspace, deadline, filter: EntryFilter::AnyEntry, check: Box::new(check) };
        let id = self.update_mailbox(|mailbox| {
            if mailbox.thread_process_id != Some(std::process::id()) {
                let watcher = self.clone();
                let thread = std::thread::Builder::new()
                    .name("chap-watcher".into())
                    .spawn(move || watcher.run());
                mailbox.thread_process_id = thread.is_ok().then(std::process::id);
            }
            mailbox.last_id += 1;
            // If the thread could not start, the waiter is dropped, which its owner sees as an
            // error.
            mailbox.added.extend(mailbox.thread_process_id.map(|_| (mailbox.last_id, waiter)));
            mailbox.last_id
        });
        WaitHandle::from_cancel_fn(move || {
            if let Some(watcher) = weak.upgrade() {
                let mut mailbox = watcher.mailbox.lock();
                let is_running = mailbox.thread_process_id.is_some();
                mailbox.cancelled.extend(is_running.then_some(id));
            }
        })
    }

    fn update_mailbox<T>(&self, update: impl FnOnce(&mut Mailbox) -> T) -> T {
        let mut mailbox = self.mailbox.lock();
        mailbox.is_notified = true;
        self.wakeup.notify_one();
        update(&mut mailbox)
    }

    fn run(&self) {
        let mut registry = WaiterRegistry::default();
        loop {
            let mut mailbox = self.mailbox.lock();
            if registry.waiters.is_empty() && mailbox.added.is_empty() {
                mailbox.thread_process_id = None;
                mailbox.cancelled.clear();
                return;
            }
            if !mailbox.is_notified {
                self.wakeup.wait_for(&mut mailbox, POLL_INTERVAL);
            }
            mailbox.is_notified = false;
            let (added, cancelled) =
                (std::mem::take(&mut mailbox.added), std::mem::take(&mut mailbox.cancelled));
            drop(mailbox);

            let mut woken_ids: BTreeSet<_> = added.iter().map(|(id, _)| *id).collect();
            added.into_iter().for_each(|(id, waiter)| registry.add(id, waiter));
            cancelled.into_iter().for_each(|id| drop(registry.remove(id)));
            // Logs are read before conditions are checked, so no entry is missed between the two.
            registry.poll_logs(&self.coordinator, &mut woken_ids);
            registry.run_checks(woken_ids);
        }
    }
}

#[derive(Default)]
struct WaiterRegistry {
    waiters: HashMap<u64, Waiter>,
    logs: HashMap<Text, WatchedLog>,
    deadlines: BTreeSet<(Instant, u64)>,
}

#[derive(Default)]
struct WatchedLog {
    /// The log's length when it was last read.
    last_length: Option<u64>,
    waiters: BTreeSet<(EntryFilter, u64)>,
}

impl WaiterRegistry {
    fn add(&mut self, id: u64, waiter: Waiter) {
        self.logs
            .entry(waiter.workspace.clone())
            .or_default()
            .waiters
            .insert((waiter.filter.clone(), id));
        self.deadlines.extend(waiter.deadline.map(|deadline| (deadline, id)));
        self.waiters.insert(id, waiter);
    }

    fn remove(&mut self, id: u64) -> Option<Waiter> {
        let waiter = self.waiters.remove(&id)?;
        self.logs.get_mut(&waiter.workspace)?.waiters.remove(&(waiter.filter.clone(), id));
        waiter.deadline.map(|deadline| self.deadlines.remove(&(deadline, id)));
        Some(waiter)
    }

    fn poll_logs(&mut self, coordinator: &Coordinator, woken_ids: &mut BTreeSet<u64>) {
        self.logs.retain(|_, log| !log.waiters.is_empty());
        let (names, now) = (self.logs.keys().cloned().collect::<Vec<_>>(), coordinator.now());
        let heads: HashMap<_, _> =
            coordinator.store().get_heads(Some(&names)).into_iter().flatten().collect();
        for (workspace, log) in &mut self.logs {
            let is_unchanged = heads
                .get(workspace)
                .is_some_and(|head| log.last_length == Some(head.length) && !head.is_due(now));
            if !is_unchanged && log.read_new_entries(coordinator, workspace, woken_ids).is_err() {
                // Each waiter's own check then gets the error and reports it.
                woken_ids.extend(log.waiters.iter().map(|(_, id)| id));
            }
        }
    }

    fn run_checks(&mut self, mut woken_ids: BTreeSet<u64>) {
        let now = Instant::now();
        woken_ids.extend(self.deadlines.range(..=(now, u64::MAX)).map(|(_, id)| id));
        for id in woken_ids {
            let Some(mut waiter) = self.remove(id) else { continue };
            if let Some(filter) =
                (waiter.check)(waiter.deadline.is_some_and(|deadline| deadline <= now))
            {
                self.add(id, Waiter { filter, ..waiter });
            }
        }
    }
}

impl WatchedLog {
    fn read_new_entries(
        &mut self,
        coordinator: &Coordinator,
        workspace: &str,
        woken_ids: &mut BTreeSet<u64>,
    ) -> Result<(), RpcError> {
        coordinator.inspect_workspace(workspace, |view, _| {
            let length = view.head().length;
            let new_seqs = self.last_length.unwrap_or(length)..length;
            let mut wake = |filter: EntryFilter| {
                woken_ids.extend(
                    self.waiters.range((filter.clone(), 0)..=(filter, u64::MAX)).map(|(_, id)| id),
                );
            };
            if !new_seqs.is_empty() {
                wake(EntryFilter::AnyEntry);
                let mut has_removal = false;
                view.scan_entries(new_seqs, &mut |entry| {
                    has_removal |=
                        matches!(&*entry.method(), "workspace.evict" | "participant.leave");
                    let params = entry.params();
                    let task =
                        params.get_text("original_task_id").or_else(|| params.get_text("task_id"));
                    task.map(EntryFilter::Task).map(&mut wake);
                    ControlFlow::Continue(())
                })?;
                // A removal withdraws reviews that its parameters do not name.
                if has_removal {
                    woken_ids.extend(self.waiters.iter().map(|(_, id)| id));
                }
            }
            self.last_length = Some(length);
            Ok(())
        })
    }
}
