use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use super::internal::InternalWriter;
use super::pending_request::PendingRequest;
use super::request::Request;
use super::resources::Resources;
use crate::engine::{
    CallEnvironment, Options, Platform, find_next_deadline, lapse_due_objects, lapse_due_whispers,
};
use crate::json::Json;
use crate::model::RulesVersion;
use crate::primitives::{Text, Timestamp};
use crate::proof::Tree;
use crate::protocol::{Caller, Entry, Reply, RpcError};
use crate::rules::upgrade_rules;
use crate::storage::{
    ReadView, Store, StoreError, StoreResult, Transaction, WriteBatch, WriteBuffer,
};

type Listener = Arc<dyn Fn(&str, &Entry) + Send + Sync>;

/// Validates calls against the protocol's rules, and commits the accepted ones.
///
/// A reply is returned only after its commit. Hooks and listeners run with no lock held. Any number
/// of coordinators, in any number of processes, may share a store.
pub struct Coordinator {
    store: Arc<dyn Store>,
    resources: Resources,
    /// Initialised by the first listener, so that calls skip the lock when there is none.
    listeners: OnceLock<RwLock<Vec<Listener>>>,
}

impl Coordinator {
    pub fn new(store: Arc<dyn Store>, platform: Arc<dyn Platform>, options: Options) -> Self {
        Self { store, resources: Resources::new(platform, options), listeners: OnceLock::new() }
    }

    pub fn options(&self) -> &Options {
        &self.resources.options
    }

    pub fn store(&self) -> &dyn Store {
        &*self.store
    }

    /// Registers `listener`, which receives the workspace id and each entry that this coordinator
    /// commits.
    pub fn add_listener(&self, listener: impl Fn(&str, &Entry) + Send + Sync + 'static) {
        self.listeners.get_or_init(RwLock::default).write().push(Arc::new(listener));
    }

    /// Handles one call, which must have been canonicalised within [`Options::limits`].
    pub fn dispatch(&self, envelope: &Json, caller: &Caller) -> Reply {
        let request = Request { envelopes: std::slice::from_ref(envelope), caller, key: None };
        let mut pending = [PendingRequest::new(request, &self.resources)];
        self.run_requests(&mut pending);
        let [pending] = &mut pending;
        pending.take_reply(0)
    }

    /// Commits the calls of `request` atomically, and returns one reply for each.
    ///
    /// A parameter whose name ends in `_id` may be a reference such as `{"$ref": "0.task_id"}`,
    /// which resolves to that field of the first call's result.
    pub fn dispatch_batch(&self, request: Request<'_>) -> Vec<Reply> {
        let mut pending = [PendingRequest::new(request, &self.resources)];
        self.run_requests(&mut pending);
        let [pending] = &mut pending;
        pending.take_replies()
    }

    /// Handles independent requests. Requests for the same workspace share a commit.
    pub fn dispatch_each<'a>(
        &self,
        requests: impl IntoIterator<Item = Request<'a>>,
    ) -> Vec<Vec<Reply>> {
        let mut pending_requests: Vec<_> = requests
            .into_iter()
            .map(|request| PendingRequest::new(request, &self.resources))
            .collect();
        self.run_requests(&mut pending_requests);
        pending_requests.iter_mut().map(PendingRequest::take_replies).collect()
    }

    /// Handles in one group commit the small write requests that need no contended lock and no
    /// hook. The result for every other request is `None`, and that request has changed nothing.
    pub fn try_dispatch_group<'a>(
        &self,
        requests: impl IntoIterator<Item = Request<'a>>,
    ) -> Vec<Option<Vec<Reply>>> {
        let mut pending_requests: Vec<_> = requests
            .into_iter()
            .map(|request| PendingRequest::new(request, &self.resources))
            .collect();
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for pending in pending_requests.iter_mut().filter(|pending| {
            pending.is_ready() && pending.is_small_write_batch() && !pending.reads_tree()
        }) {
            groups.entry(pending.workspace.clone()).or_default().push(pending);
        }
        let prefetch_keys = groups.iter().map(|(name, group)| {
            (
                name.clone(),
                group.iter().flat_map(|pending| pending.collect_prefetch_keys()).collect(),
            )
        });
        let mut committed = Vec::new();
        let outcome =
            self.store.try_write_group(&Vec::from_iter(prefetch_keys), &mut |name, transaction| {
                let mut entries = Vec::new();
                let mut writer = BatchWriter { transaction, committed: Some(&mut entries) };
                let group = groups.get_mut(name).ok_or_else(|| {
                    StoreError(format!(
                        "try_write_group opened workspace {name}, which was not requested"
                    ))
                })?;
                self.write_group(&mut writer, group)?;
                committed.push((name.clone(), entries));
                Ok(())
            });
        match outcome {
            // The caller retries each request separately, so a corrupt workspace does not fail the
            // others.
            Ok(false) => return vec![None; pending_requests.len()],
            Err(error) => groups
                .into_values()
                .flatten()
                .for_each(|pending| pending.fail(error.clone().into())),
            Ok(true) => {
                committed.iter().for_each(|(name, entries)| self.notify_listeners(name, entries))
            }
        }
        let finish_request = |pending: &mut PendingRequest| {
            pending.call_hooks(&self.resources);
            pending.take_replies()
        };
        pending_requests
            .iter_mut()
            .map(|pending| pending.is_finished().then(|| finish_request(pending)))
            .collect()
    }

    /// Runs `read` on a view of `workspace`, after logging every lapse that is due.
    pub fn inspect_workspace<T>(
        &self,
        workspace: &str,
        mut read: impl FnMut(&dyn ReadView, Timestamp) -> Result<T, RpcError>,
    ) -> Result<T, RpcError> {
        loop {
            let now = self.now();
            let try_read = |view: &dyn ReadView| {
                (!view.head().is_due(now)).then(|| read(view, now)).transpose()
            };
            if let Some(result) = self.store().with_read_view(workspace, try_read)? {
                return Ok(result);
            }
            self.commit(workspace, |writer| {
                writer.apply_due_lapses(self.options().rules_version, now)
            })?;
        }
    }

    /// Lapses the whispers that are due by `cutoff`, which defaults to now. Returns the logged
    /// calls.
    pub fn lapse_whispers(
        &self,
        workspace: &str,
        cutoff: Option<Timestamp>,
    ) -> Result<Vec<Json>, RpcError> {
        let now = self.tick().unwrap_or_else(|| self.now());
        Ok(self.commit(workspace, |writer| {
            writer.apply_upgrade(self.options().rules_version, now)?;
            let batch = lapse_due_whispers(writer.transaction, now, cutoff.unwrap_or(now))?;
            let calls =
                batch.iter().flat_map(|batch| &batch.entries).map(|entry| entry.call.clone());
            let calls = calls.collect();
            writer.apply(batch).map(|()| calls)
        })?)
    }

    /// Commits the records and entries that `operation` writes as `caller`, unless it fails.
    pub fn write_internal<T>(
        &self,
        workspace: &str,
        caller: &Caller,
        operation: impl FnOnce(&mut InternalWriter) -> Result<T, RpcError>,
    ) -> Result<T, RpcError> {
        self.commit(workspace, |writer| {
            let (options, now) = (self.options(), self.tick().unwrap_or_else(|| self.now()));
            writer.apply_due_lapses(options.rules_version, now)?;
            let mut buffer = WriteBuffer::new(writer.transaction);
            upgrade_rules(&mut buffer, options.rules_version, now)?;
            let (workspace, mode) = (&workspace.into(), self.resources.execution_mode(0, &[]));
            let environment = CallEnvironment { options, caller, workspace, now, mode };
            let mut internal_writer = InternalWriter { buffer, environment };
            let result = operation(&mut internal_writer);
            let batch = internal_writer.buffer.finish()?.filter(|_| result.is_ok());
            writer.apply(batch).map(|()| result)
        })?
    }

    pub fn now(&self) -> Timestamp {
        self.resources.now()
    }

    /// Advances a deterministic clock, as every dispatch does, and returns its time.
    pub fn tick(&self) -> Option<Timestamp> {
        self.resources.tick()
    }

    /// Generates an id that consists of `prefix`, an underscore and a ULID.
    pub fn generate_id(&self, prefix: &str) -> Result<Text, RpcError> {
        self.resources.generate_id(prefix)
    }

    fn run_requests(&self, pending_requests: &mut [PendingRequest<'_>]) {
        while let Some(first) = pending_requests.iter().find(|pending| pending.is_ready()) {
            let workspace = first.workspace.clone();
            let mut group: smallvec::SmallVec<_, 1> = pending_requests
                .iter_mut()
                .filter(|pending| pending.is_ready() && pending.workspace == workspace)
                .collect();
            let outcome = self.run_group(&workspace, &mut group);
            for pending in group {
                match &outcome {
                    Ok(()) => pending.call_hooks(&self.resources),
                    Err(error) => pending.fail(error.clone().into()),
                }
            }
        }
    }

    fn run_group(&self, workspace: &str, group: &mut [&mut PendingRequest<'_>]) -> StoreResult<()> {
        if group.iter().any(|pending| pending.reads_tree()) {
            // Stored nodes are only a cache, so a read-only store can still serve proofs.
            let _ = self.extend_stored_tree(workspace);
        }
        if !group.iter().any(|pending| pending.has_writes()) {
            self.store.read(workspace, &mut |view| {
                for pending in group.iter_mut() {
                    let now = self.get_request_time(pending);
                    if !view.head().is_due(now) {
                        pending.run_calls(view, &self.resources, now)?;
                    }
                }
                Ok(())
            })?;
            if !group.iter().any(|pending| pending.is_ready()) {
                return Ok(());
            }
        }
        self.commit(workspace, |writer| {
            writer.transaction.prefetch_objects(
                &mut group.iter().flat_map(|pending| pending.collect_prefetch_keys()),
            )?;
            self.write_group(writer, group)
        })
    }

    fn write_group(
        &self,
        writer: &mut BatchWriter,
        group: &mut [&mut PendingRequest<'_>],
    ) -> StoreResult<()> {
        for pending in group.iter_mut().filter(|pending| pending.is_ready()) {
            let now = self.get_request_time(pending);
            writer.apply_due_lapses(self.options().rules_version, now)?;
            let batch = pending.run_calls(writer.transaction, &self.resources, now)?;
            writer.apply(batch)?;
        }
        Ok(())
    }

    /// Called inside the transaction, so that time spent waiting for the lock counts towards
    /// deadlines.
    fn get_request_time(&self, pending: &PendingRequest) -> Timestamp {
        pending.timestamp.unwrap_or_else(|| self.resources.platform.now())
    }

    fn extend_stored_tree(&self, workspace: &str) -> StoreResult<()> {
        while self.store().with_read_view(workspace, Tree::has_unstored_nodes)? {
            self.commit(workspace, |writer| {
                let mut buffer = WriteBuffer::new(writer.transaction);
                Tree::store_nodes(&mut buffer)?;
                let batch = buffer.finish()?;
                writer.apply(batch)
            })?;
        }
        Ok(())
    }

    /// Runs `operation` in a write transaction, and then notifies the listeners of the committed
    /// entries.
    fn commit<T>(
        &self,
        workspace: &str,
        operation: impl FnOnce(&mut BatchWriter) -> StoreResult<T>,
    ) -> StoreResult<T> {
        let (has_listeners, mut committed) = (self.listeners.get().is_some(), Vec::new());
        let result = self.store().with_transaction(workspace, |transaction| {
            operation(&mut BatchWriter {
                transaction,
                committed: has_listeners.then_some(&mut committed),
            })
        })?;
        if has_listeners {
            self.notify_listeners(workspace, &committed);
        }
        Ok(result)
    }

    fn notify_listeners(&self, workspace: &str, committed: &[Entry]) {
        let listeners =
            self.listeners.get().map(|listeners| listeners.read().clone()).unwrap_or_default();
        for entry in committed {
            listeners.iter().for_each(|listener| listener(workspace, entry));
        }
    }
}

struct BatchWriter<'a> {
    transaction: &'a mut dyn Transaction,
    /// Collects the applied entries, if there are listeners.
    committed: Option<&'a mut Vec<Entry>>,
}

impl BatchWriter<'_> {
    fn apply(&mut self, batch: Option<Box<WriteBatch>>) -> StoreResult<()> {
        let Some(batch) = batch else { return Ok(()) };
        if let Some(committed) = &mut self.committed {
            committed.extend_from_slice(&batch.entries);
        }
        self.transaction.apply(batch)
    }

    fn apply_upgrade(&mut self, version: RulesVersion, now: Timestamp) -> StoreResult<()> {
        let mut buffer = WriteBuffer::new(self.transaction);
        upgrade_rules(&mut buffer, version, now)?;
        let batch = buffer.finish()?;
        self.apply(batch)
    }

    fn apply_due_lapses(&mut self, version: RulesVersion, now: Timestamp) -> StoreResult<()> {
        while self.transaction.head().is_due(now) {
            // `next_due` is only a lower bound, and correcting it logs nothing.
            if find_next_deadline(self.transaction)?.is_some_and(|deadline| deadline <= now) {
                self.apply_upgrade(version, now)?;
            }
            let batch = lapse_due_objects(self.transaction, now)?;
            self.apply(batch)?;
        }
        Ok(())
    }
}
