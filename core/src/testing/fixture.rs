//! An in-memory workspace whose clock moves only when a test moves it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};

use serde_json::{Value, json};

use crate::crypto::SigningKey;
use crate::dispatch::{Coordinator, Replay};
use crate::engine::{Options, Platform};
use crate::json::{Json, Limits};
use crate::model::RulesVersion;
use crate::primitives::{Digest, Timestamp};
use crate::protocol::{Caller, Entry, RpcError};
use crate::storage::{MemoryStore, MemoryWorkspace, ReadView, Row, StoreError};

pub const WORKSPACE: &str = "wsp_scenario";
pub const ADMIN: &str = "service:admin";
pub const PAYER: &str = "agent:payer";
pub const HELPER: &str = "agent:helper";
pub const ANA: &str = "human:ana";
pub const BEN: &str = "human:ben";
pub const CY: &str = "human:cy";

const PROFILES: [&str; 7] =
    ["core", "review", "whisper", "deliberation", "handoff", "control", "routing"];
/// 2027-01-01T00:00:00Z.
const START_MILLISECONDS: i64 = 1_798_761_600_000;

struct VirtualPlatform {
    milliseconds: AtomicI64,
    random_counter: AtomicU64,
}

impl Platform for VirtualPlatform {
    fn now(&self) -> Timestamp {
        Timestamp(self.milliseconds.load(Ordering::Relaxed))
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<(), RpcError> {
        for chunk in bytes.chunks_mut(32) {
            let counter = self.random_counter.fetch_add(1, Ordering::Relaxed);
            chunk.copy_from_slice(&Digest::from_data(counter.to_be_bytes()).0[..chunk.len()]);
        }
        Ok(())
    }

    fn log_keys(&self) -> Result<Vec<SigningKey>, RpcError> {
        Ok(vec![SigningKey::from_seed(&[7; 32], None)])
    }
}

/// When it is dropped, it checks that replaying the log rebuilds every stored object.
pub struct TestWorkspace {
    pub coordinator: Coordinator,
    store: Arc<MemoryStore>,
    platform: Arc<VirtualPlatform>,
}

impl TestWorkspace {
    /// A workspace with an admin, two agents and three people.
    pub fn new() -> Self {
        Self::with_settings(json!({}))
    }

    pub fn with_settings(settings: Value) -> Self {
        let workspace = Self::without_members(Options::default(), settings);
        workspace.join_default_members();
        workspace
    }

    pub fn with_policy(policy: Value) -> Self {
        let workspace = Self::new();
        workspace.call(ADMIN, "workspace.set_policy", json!({"policy": policy}));
        workspace
    }

    /// `settings` are the parameters of `workspace.create`.
    pub fn without_members(options: Options, mut settings: Value) -> Self {
        let platform = Arc::new(VirtualPlatform {
            milliseconds: START_MILLISECONDS.into(),
            random_counter: 0.into(),
        });
        let store = Arc::new(MemoryStore::default());
        let workspace = Self {
            coordinator: Coordinator::new(store.clone(), platform.clone(), options),
            store,
            platform,
        };
        if settings["profiles"].is_null() {
            settings["profiles"] = json!(PROFILES.map(|name| format!("{name}/1.0")));
        }
        workspace.call("", "workspace.create", settings);
        workspace
    }

    /// The default workspace, written under rules version 1 until [`Self::restart`].
    pub fn under_first_rules() -> Self {
        let options = Options { rules_version: RulesVersion::FIRST, ..Options::default() };
        let workspace = Self::without_members(options, json!({}));
        workspace.join_default_members();
        workspace
    }

    /// Opens the same store with the default options, so that the next write upgrades it.
    pub fn restart(&mut self) {
        let (store, platform) = (self.store.clone(), self.platform.clone());
        self.coordinator = Coordinator::new(store, platform, Options::default());
    }

    pub fn join_default_members(&self) {
        self.join(ADMIN, "admin");
        for uri in [PAYER, HELPER, ANA, BEN, CY] {
            self.join(uri, "participant");
        }
    }

    pub fn join(&self, uri: &str, role: &str) {
        self.call(uri, "participant.join", json!({"type": uri.split(':').next(), "role": role}));
    }

    /// A negative duration sets the clock back.
    pub fn advance_clock(&self, seconds: i64) {
        self.platform.milliseconds.fetch_add(seconds * 1000, Ordering::Relaxed);
    }

    pub fn build_envelope(sender: &str, method: &str, mut params: Value) -> Value {
        params["workspace"] = WORKSPACE.into();
        if !sender.is_empty() {
            params["from"] = sender.into();
        }
        json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    }

    pub fn dispatch(&self, envelope: &Value, caller: &Caller) -> Result<Value, RpcError> {
        let envelope = Json::parse(envelope.to_string(), self.coordinator.options().limits())?;
        let result = self.coordinator.dispatch(&envelope, caller).outcome?;
        Ok(serde_json::from_str(result.as_str()).unwrap())
    }

    pub fn try_call(&self, sender: &str, method: &str, params: Value) -> Result<Value, RpcError> {
        self.dispatch(&Self::build_envelope(sender, method, params), &Caller::Embedded)
    }

    pub fn build_member_caller(uri: &str) -> Caller {
        Caller::Member { workspace: WORKSPACE.into(), uri: uri.into(), credential: None }
    }

    /// Sends a call on a connection that is authenticated as `sender`, as a server does.
    pub fn try_call_as(
        &self,
        sender: &str,
        method: &str,
        params: Value,
    ) -> Result<Value, RpcError> {
        let envelope = Self::build_envelope(sender, method, params);
        self.dispatch(&envelope, &Self::build_member_caller(sender))
    }

    /// Returns the result of a call that must be accepted.
    #[track_caller]
    pub fn call(&self, sender: &str, method: &str, params: Value) -> Value {
        self.try_call(sender, method, params).unwrap_or_else(|error| panic!("{method}: {error}"))
    }

    /// Submits `artefact` as [`PAYER`] does through the gate. `params` are added to `task.create`.
    pub fn try_request(&self, artefact: Value, mut params: Value) -> Result<String, RpcError> {
        if params["kind"].is_null() {
            params["kind"] = "transfer".into();
        }
        params["assignee"] = PAYER.into();
        params["review_required"] = true.into();
        params["input"] = artefact.clone();
        let task_id = self.try_call(PAYER, "task.create", params)?["task_id"].take();
        self.try_call(PAYER, "task.complete", json!({"task_id": task_id, "output": artefact}))?;
        Ok(task_id.as_str().unwrap().into())
    }

    #[track_caller]
    pub fn request(&self, artefact: Value) -> String {
        self.try_request(artefact, json!({})).unwrap()
    }

    /// Calls a method whose only parameter is `task_id`.
    pub fn call_on_task(&self, sender: &str, method: &str, id: &str) -> Result<Value, RpcError> {
        self.try_call(sender, method, json!({"task_id": id}))
    }

    #[track_caller]
    pub fn approve(&self, reviewer: &str, task_id: &str) {
        self.call_on_task(reviewer, "decide.approve", task_id).unwrap();
    }

    pub fn describe(&self, task_id: &str) -> Value {
        self.call_on_task(ADMIN, "task.describe", task_id).unwrap()
    }

    pub fn get_outcome(&self, task_id: &str) -> Value {
        self.describe(task_id)["outcome"].take()
    }

    pub fn read_entries(&self) -> Vec<Entry> {
        let mut entries = Vec::new();
        self.read_view(|view| {
            view.scan_entries(0..view.head().length, &mut |entry| {
                entries.push(entry);
                ControlFlow::Continue(())
            })
            .unwrap();
        });
        entries
    }

    pub fn read_view<T>(&self, read: impl FnOnce(&dyn ReadView) -> T) -> T {
        let store = self.coordinator.store();
        store.with_read_view(WORKSPACE, |view| Ok::<_, StoreError>(read(view))).unwrap()
    }

    fn assert_replay_matches(&self) {
        let (mut replay, mut rebuilt) = (Replay::default(), MemoryWorkspace::default());
        for entry in self.read_entries() {
            replay.push(&mut rebuilt, &entry).unwrap().unwrap();
        }
        let mut keys = Vec::new();
        let mut collect_key = |row| {
            if let Row::Object(kind, id) = row {
                keys.push((kind, id));
            }
            Ok(())
        };
        rebuilt.scan_rows(&mut collect_key).unwrap();
        for (kind, id) in keys {
            let encode = |view: &dyn ReadView| {
                view.get_object(kind, &id).unwrap().map(|object| object.encode().unwrap())
            };
            assert_eq!(self.read_view(encode), encode(&rebuilt));
        }
    }
}

impl Drop for TestWorkspace {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.assert_replay_matches();
        }
    }
}

pub fn to_json(value: &Value) -> Json {
    Json::parse(value.to_string(), Limits::NONE).unwrap()
}
