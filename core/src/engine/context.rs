//! The state that a method's handler reads and writes.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;

use super::environment::{CallEnvironment, ExecutionMode};
use super::error::{HandlerError, HandlerResult, reject_call, reject_param};
use super::hooks::{Hook, HookResult};
use super::ids::IdGenerator;
use crate::crypto::{SigningKey, compute_signed_digest};
use crate::json::{Json, JsonError};
use crate::model::{
    Member, Model, ParticipantType, Rules, RulesVersion, SignedCall, Task, Workspace,
};
use crate::primitives::{Text, Timestamp};
use crate::protocol::{Call, Caller, Entry, ErrorCode, OPERATOR};
use crate::storage::{EntryKeys, ReadView, WriteBuffer};

pub(crate) struct Context<'a, 'store> {
    pub call: &'a Call<'a>,
    pub environment: CallEnvironment<'a>,
    pub buffer: &'a mut WriteBuffer<'store>,
    pub workspace: Option<Arc<Workspace>>,
    /// The sender, if a member.
    pub sender: Option<Arc<Member>>,
    /// Set by a handler when the call changes nothing, so that no entry is appended.
    pub is_noop: bool,
    /// Hooks to notify after the call is committed.
    pub notifications: Vec<(Hook, Vec<Json>)>,
    /// The cost of the policy conditions that this call evaluated.
    pub condition_cost: std::cell::Cell<u64>,
    assigned: Option<Json>,
    task_ids: SmallVec<Text, 2>,
    correlation_id: Option<Text>,
}

impl<'a, 'store> Context<'a, 'store> {
    pub fn new(
        buffer: &'a mut WriteBuffer<'store>,
        call: &'a Call<'a>,
        environment: CallEnvironment<'a>,
    ) -> HandlerResult<Self> {
        // An empty `&str` literal has a dangling pointer, which makes `memcmp` slow on some
        // processors.
        let workspace = buffer.view().get(&Text::default())?;
        let sender = match environment.caller {
            Caller::Operator => {
                let role = Text::const_new(Member::ADMIN);
                Some(Arc::new(Member::new(
                    OPERATOR,
                    ParticipantType::Service,
                    role,
                    0,
                    environment.now,
                )))
            }
            Caller::Member { uri, .. } => buffer.view().get(uri)?,
            _ => buffer.view().get(&call.from)?,
        };
        let (notifications, assigned) = Default::default();
        let task_ids = call.task_id.as_deref().map(Text::from).into_iter().collect();
        Ok(Self {
            call,
            environment,
            buffer,
            workspace,
            sender,
            is_noop: false,
            notifications,
            condition_cost: 0.into(),
            assigned,
            task_ids,
            correlation_id: None,
        })
    }

    /// Appends the call to the log: as accepted, or as refused with the code `refused`.
    pub fn append_entry(&mut self, refused: Option<ErrorCode>) -> HandlerResult<()> {
        if *self.environment.caller == Caller::Operator {
            self.assign_value("operator", &true)?;
        }
        let call = self.logged_call()?;
        if self.call.sig.is_some() {
            let id = compute_signed_digest(&call)?;
            self.buffer.put(SignedCall { id, seq: self.seq(), refused });
        }
        let head = self.view().head();
        let prev_hash = self.rules().enable_chain.then_some(head.link);
        let assigned = self.assigned.take();
        let entry =
            Entry { seq: head.length, arrived: self.now(), call, refused, prev_hash, assigned };
        let (method, sender) = (Text::const_new(self.call.method.name), self.call.from.clone());
        let (task_ids, correlation_id) = (self.task_ids.drain(..), self.correlation_id.take());
        self.buffer.append_entry(entry, EntryKeys { method, sender, task_ids, correlation_id });
        Ok(())
    }

    pub fn logged_call(&self) -> Result<Json, JsonError> {
        match self.environment.mode {
            ExecutionMode::Live { .. } => self.call.redact_credentials(),
            ExecutionMode::Replay { .. } => Ok(self.call.envelope.clone()),
        }
    }

    pub fn view(&self) -> &dyn ReadView {
        self.buffer.view()
    }

    pub fn now(&self) -> Timestamp {
        self.environment.now
    }

    pub fn sender_uri(&self) -> &'a Text {
        &self.call.from
    }

    /// The `seq` that this call's entry will have.
    pub fn seq(&self) -> u64 {
        self.view().head().length
    }

    pub fn rules(&self) -> Rules {
        let process_rules = &self.environment.options.rules;
        self.workspace
            .as_ref()
            .map_or(*process_rules, |workspace| workspace.rules.restricted_by(process_rules))
    }

    pub fn require_workspace(&self) -> HandlerResult<&Workspace> {
        match (&self.workspace, &self.call.workspace) {
            (Some(workspace), _) => Ok(workspace),
            (None, Some(name)) => {
                reject_param("workspace", format_args!("Unknown workspace: {name}"))
            }
            (None, None) => reject_param("workspace", "Missing field"),
        }
    }

    pub fn update_workspace(&mut self, update: impl FnOnce(&mut Workspace)) -> HandlerResult<()> {
        let mut workspace = self.require_workspace()?.clone();
        update(&mut workspace);
        self.set_workspace(workspace);
        Ok(())
    }

    pub fn set_workspace(&mut self, workspace: Workspace) {
        let workspace = self.workspace.insert(Arc::new(workspace));
        self.buffer.put_object(Workspace::into_object(workspace.clone()));
    }

    pub fn sender_is_admin(&self) -> bool {
        self.sender.as_ref().is_some_and(|sender| sender.is_admin())
    }

    pub fn sender_is_person(&self) -> bool {
        self.sender.as_ref().is_some_and(|sender| sender.is_person())
    }

    pub fn sender_is_paused(&self) -> bool {
        self.sender.as_ref().is_some_and(|sender| sender.paused)
    }

    pub fn find_member(&self, uri: &str) -> HandlerResult<Option<Arc<Member>>> {
        Ok(self.view().get(uri)?)
    }

    /// Loads an owned copy of the object `id`, or rejects the parameter at `path`.
    pub fn load_required<T: Model>(
        &self,
        path: &str,
        description: &str,
        id: &str,
    ) -> HandlerResult<T> {
        match self.view().get(id)? {
            Some(object) => Ok(Arc::unwrap_or_clone(object)),
            None => reject_param(path, format_args!("Unknown {description}")),
        }
    }

    pub fn load_task(&self, id: &str) -> HandlerResult<Task> {
        self.load_required("task_id", "task", id)
    }

    pub fn save_task(&mut self, task: Task) {
        self.index_under_task(&task.id);
        self.buffer.put(task);
    }

    /// Indexes this call's entry under `task_id`.
    pub fn index_under_task(&mut self, task_id: &Text) {
        if !self.task_ids.contains(task_id) {
            self.task_ids.push(task_id.clone());
        }
    }

    /// Like [`Self::index_under_task`], and discards all other task ids, including the call's own.
    pub fn index_under_task_only(&mut self, task_id: &Text) {
        self.task_ids = [task_id.clone()].into_iter().collect();
    }

    /// Indexes this call's entry under `correlation_id`.
    pub fn index_under_correlation(&mut self, correlation_id: Text) {
        self.correlation_id = Some(correlation_id);
    }

    /// The version of the rules that apply to this call.
    #[inline]
    pub fn rules_version(&self) -> RulesVersion {
        match (self.environment.mode, &self.workspace) {
            (ExecutionMode::Replay { rules_version: Some(version), .. }, _) => version,
            (_, Some(workspace)) => workspace.rules_version,
            (_, None) => self
                .get_recorded("log")
                .and_then(|genesis| genesis.get("version")?.deserialize().ok())
                .unwrap_or(self.environment.options.rules_version),
        }
    }

    pub fn uses_reference_rules(&self) -> bool {
        !self.rules_version().checks_authorisation()
    }

    /// Rejects the call if `is_violated`. The check is skipped under [`RulesVersion::REFERENCE`].
    pub fn reject_if(
        &self,
        is_violated: bool,
        code: ErrorCode,
        message: &str,
    ) -> HandlerResult<()> {
        if is_violated && !self.uses_reference_rules() {
            reject_call(code, message)
        } else {
            Ok(())
        }
    }

    /// Records `value` under `name` in the entry's `assigned`, unless it is `None`. A repeated
    /// `name` is an internal error, since replay could read only one of the values.
    pub fn assign_value(
        &mut self,
        name: &'static str,
        value: &impl Serialize,
    ) -> HandlerResult<()> {
        let new = Json::object([(name, value)])?;
        self.assigned = Some(match &self.assigned {
            Some(assigned) if assigned.get(name).is_some() => {
                return reject_call(ErrorCode::INTERNAL, format!("assigned.{name} is set twice"));
            }
            Some(assigned) => assigned.merge(&new)?,
            None => new,
        });
        Ok(())
    }

    /// The value of `name` in the replayed entry's `assigned`; `None` for a live call.
    pub fn get_recorded(&self, name: &str) -> Option<Json> {
        match self.environment.mode {
            ExecutionMode::Replay { assigned, .. } => assigned.get(name),
            ExecutionMode::Live { .. } => None,
        }
    }

    /// Generates an id for a new `T`, and records it in `assigned` under `name`.
    pub fn generate_id<T: Model>(
        &mut self,
        name: &'static str,
        prefix: &str,
    ) -> HandlerResult<Text> {
        let id = match self.environment.mode {
            ExecutionMode::Live { ids: ids @ IdGenerator::Random(_), platform, .. } => {
                let id = ids.generate_id(prefix, platform, self.now(), self.seq())?;
                self.buffer.mark_new_id(&id);
                id
            }
            // Sequential ids restart in each process, so they can collide with stored ones.
            ExecutionMode::Live { ids, platform, .. } => loop {
                let id = ids.generate_id(prefix, platform, self.now(), self.seq())?;
                if self.view().get_object(T::KIND, &id)?.is_none() {
                    break id;
                }
            },
            ExecutionMode::Replay { .. } => {
                let id: Text = self.get_recorded(name).unwrap_or_default().deserialize()?;
                if self.view().get_object(T::KIND, &id)?.is_some() {
                    return reject_param(name, format_args!("{id} is in use"));
                }
                id
            }
        };
        self.assign_value(name, &id)?;
        Ok(id)
    }

    /// Returns `requested_id` if it is unused, or generates an id if it is absent or empty.
    pub fn resolve_id<T: Model>(
        &mut self,
        name: &'static str,
        prefix: &str,
        requested_id: Option<Text>,
    ) -> HandlerResult<Text> {
        match requested_id.filter(|id| !id.is_empty()) {
            None => self.generate_id::<T>(name, prefix),
            Some(id)
                if self.view().get_object(T::KIND, &id)?.is_some()
                    && !self.uses_reference_rules() =>
            {
                reject_param(name, format_args!("{id} exists already"))
            }
            Some(id) => Ok(id),
        }
    }

    pub fn log_keys(&self) -> HandlerResult<Vec<SigningKey>> {
        match self.environment.mode {
            ExecutionMode::Live { platform, .. } => Ok(platform.log_keys()?),
            ExecutionMode::Replay { .. } => Ok(Vec::new()),
        }
    }

    pub fn has_hook(&self, hook: Hook) -> bool {
        self.environment.options.hooks.contains_key(&hook)
    }

    /// Returns the hook's response to each argument list; `None` if the hook is not configured.
    pub fn call_hook_batch(
        &self,
        hook: Hook,
        arguments: impl FnOnce() -> HandlerResult<Vec<Vec<Json>>>,
    ) -> HandlerResult<Option<&'a [Option<Json>]>> {
        let ExecutionMode::Live { call_index, hook_responses, .. } = self.environment.mode else {
            return Ok(None);
        };
        match hook_responses
            .iter()
            .find(|cached| cached.call_index == call_index && cached.hook == hook)
        {
            Some(cached) => Ok(Some(&cached.responses)),
            None if self.has_hook(hook) => Err(HandlerError::NeedsHook(hook, arguments()?)),
            None => Ok(None),
        }
    }

    /// Calls `hook`, and records the fields of its response that `T` deserialises in `assigned`.
    pub fn call_hook<T: Serialize + DeserializeOwned>(
        &mut self,
        hook: Hook,
        arguments: impl FnOnce() -> Result<Vec<Json>, JsonError>,
    ) -> HandlerResult<HookResult<T>> {
        let response = match self.call_hook_batch(hook, || Ok(vec![arguments()?]))? {
            Some(responses) => responses.first().cloned().flatten(),
            None => match self.get_recorded(hook.name()) {
                None => return Ok(HookResult::NoHook),
                recorded => recorded,
            },
        };
        let Some(response) = response.and_then(|response| response.deserialize::<T>().ok()) else {
            return Ok(HookResult::Failed);
        };
        // Converted to `Json` first, so that a null response is also recorded.
        self.assign_value(hook.name(), &Json::from_value(&response)?)?;
        Ok(HookResult::Returned(response))
    }
}
