//! The state machine of one request.

use smallvec::SmallVec;

use super::handle::handle_call;
use super::request::Request;
use super::resources::Resources;
use crate::engine::{
    CallEnvironment, Context, HandlerError, HandlerResult, Hook, HookResponses, Method,
    format_scoped_key, should_record_refusal,
};
use crate::json::Json;
use crate::methods::{find_method, index_refusal_under_task};
use crate::model::{Kind, MAX_BATCH_CONDITION_COST};
use crate::primitives::{Text, Timestamp};
use crate::protocol::{Call, Caller, ErrorCode, Reply, RpcError, build_abort_error};
use crate::rules::upgrade_rules;
use crate::storage::{ReadView, StoreResult, WriteBatch, WriteBuffer};

pub const MAX_BATCH_CALLS: usize = 1000;
const MAX_GROUP_COMMIT_CALLS: usize = 16;
/// For a remote caller, a batch is refused once its results exceed this size.
pub const MAX_REPLY_BYTES: usize = 16 << 20;

/// The index of the refused call, and its error.
type CallFailure = (usize, RpcError);

enum RequestState {
    Ready,
    /// The call at this index needs a hook's response to each argument list.
    AwaitingHook(usize, Hook, Vec<Vec<Json>>),
    Accepted(SmallVec<Json, 1>),
    Refused(CallFailure),
}

pub(crate) struct PendingRequest<'a> {
    request: Request<'a>,
    calls: SmallVec<(Call<'a>, &'static Method), 1>,
    pub workspace: Text,
    /// The request's timestamp, if the clock is deterministic.
    pub timestamp: Option<Timestamp>,
    hook_responses: Vec<HookResponses>,
    notifications: Vec<(Hook, Vec<Json>)>,
    state: RequestState,
}

impl<'a> PendingRequest<'a> {
    pub fn new(request: Request<'a>, resources: &Resources) -> Self {
        let (calls, workspace, hook_responses, notifications) = Default::default();
        let timestamp = resources.tick();
        let mut pending = Self {
            request,
            calls,
            workspace,
            timestamp,
            hook_responses,
            notifications,
            state: RequestState::Ready,
        };
        if let Err(failure) = pending.parse_calls(resources) {
            pending.state = RequestState::Refused(failure);
        }
        pending
    }

    fn parse_calls(&mut self, resources: &Resources) -> Result<(), CallFailure> {
        let call_count = self.request.envelopes.len();
        if call_count > MAX_BATCH_CALLS {
            return Err((
                0,
                ErrorCode::REQUEST.with_message(format!(
                    "A batch may contain at most {MAX_BATCH_CALLS} calls, got {call_count}"
                )),
            ));
        }
        for (index, envelope) in self.request.envelopes.iter().enumerate() {
            let (call, method) =
                Call::parse(envelope, find_method).map_err(|error| (index, error))?;
            if self.calls.first().is_some_and(|(first, _)| first.workspace != call.workspace) {
                return Err((
                    index,
                    ErrorCode::PARAMS.with_message("All calls of a batch must name one workspace"),
                ));
            }
            self.calls.push((call, method));
        }
        self.workspace = match self.calls.first().map(|(call, _)| call) {
            Some(Call { workspace: Some(name), .. }) => Text::from(&**name),
            Some(call) if call.method.name == "workspace.create" => {
                resources.generate_id("wsp").map_err(|error| (0, error))?
            }
            _ => Text::default(),
        };
        Ok(())
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, RequestState::Ready)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state, RequestState::Accepted(_) | RequestState::Refused(_))
    }

    pub fn has_writes(&self) -> bool {
        self.calls.iter().any(|(call, _)| call.method.writes)
    }

    /// Whether the request is short enough for a group commit. A read may scan the whole log.
    pub fn is_small_write_batch(&self) -> bool {
        self.calls.len() <= MAX_GROUP_COMMIT_CALLS
            && self.calls.iter().all(|(call, _)| call.method.writes)
    }

    pub fn reads_tree(&self) -> bool {
        self.calls.iter().any(|(call, _)| call.method.reads_tree)
    }

    /// The keys of the objects that the calls reference, for prefetching.
    pub fn collect_prefetch_keys(&self) -> impl Iterator<Item = (Kind, Text)> {
        let credential = match self.request.caller {
            Caller::Member { credential, .. } => credential.clone(),
            _ => None,
        };
        let call_keys = self.calls.iter().flat_map(|(call, _)| {
            let key = call.idempotency_key.as_ref().map(|key| format_scoped_key(&call.from, key));
            let task = call.task_id.as_deref().map(Text::from);
            [
                (Kind::Member, Some(call.from.clone())),
                (Kind::Task, task),
                (Kind::IdempotencyRecord, key),
            ]
        });
        let shared_keys =
            [(Kind::Workspace, Some(Text::default())), (Kind::MetadataRecord, credential)];
        shared_keys.into_iter().chain(call_keys).filter_map(|(kind, id)| Some((kind, id?)))
    }

    /// Runs the calls against `view`, and returns the batch to commit before replying.
    pub fn run_calls(
        &mut self,
        view: &dyn ReadView,
        resources: &Resources,
        now: Timestamp,
    ) -> StoreResult<Option<Box<WriteBatch>>> {
        let mut buffer = WriteBuffer::new(view);
        // In the same buffer, so that a refused request upgrades nothing.
        if self.has_writes() {
            upgrade_rules(&mut buffer, resources.options.rules_version, now)?;
        }
        let (mut results, mut notifications, mut result_bytes) = (SmallVec::new(), Vec::new(), 0);
        let mut condition_cost = 0;
        for (index, (call, method)) in self.calls.iter().enumerate() {
            let mode = resources.execution_mode(index, &self.hook_responses);
            let (options, caller) = (&resources.options, self.request.caller);
            let environment =
                CallEnvironment { options, caller, workspace: &self.workspace, now, mode };
            let mut refusal_batch = None;
            let outcome = self.with_prepared_call(call, &results, |call| {
                let mut context = Context::new(&mut buffer, call, environment)?;
                let outcome = handle_call(&mut context, method);
                notifications.append(&mut context.notifications);
                condition_cost += context.condition_cost.get();
                if let (Err(HandlerError::Rpc(error)), 1) = (&outcome, self.calls.len()) {
                    refusal_batch = record_refusal(view, call, environment, error)?;
                }
                outcome
            });
            match outcome {
                Ok(_) if caller.is_remote() && result_bytes > MAX_REPLY_BYTES => {
                    let error =
ErrorCode::REQUEST.with_message(format!("The batch's results are too large for one reply: {result_bytes} bytes, limit {MAX_REPLY_BYTES}"));
                    self.state = RequestState::Refused((index, error));
                    return Ok(None);
                }
                // Replay does not know the batch, so this is a refusal and not an unknown condition.
                Ok(_) if index > 0 && condition_cost > MAX_BATCH_CONDITION_COST => {
                    let message = format!(
                        "The batch's policy conditions cost {condition_cost}, and the limit is {MAX_BATCH_CONDITION_COST}; send fewer calls at once"
                    );
                    self.state =
                        RequestState::Refused((index, ErrorCode::REQUEST.with_message(message)));
                    return Ok(None);
                }
                Ok(result) => {
                    result_bytes += result.as_str().len();
                    results.push(result);
                }
                Err(HandlerError::Store(error)) => return Err(error),
                Err(HandlerError::NeedsHook(hook, arguments)) => {
                    self.state = RequestState::AwaitingHook(index, hook, arguments);
                    return Ok(None);
                }
                Err(HandlerError::Rpc(error)) => {
                    self.state = RequestState::Refused((index, error));
                    return Ok(refusal_batch);
                }
            }
        }
        (self.state, self.notifications) = (RequestState::Accepted(results), notifications);
        buffer.finish()
    }

    /// Resolves the references of `call`, signs it with the request's key, and passes it to
    /// `handle`.
    fn with_prepared_call(
        &self,
        call: &Call,
        previous_results: &[Json],
        handle: impl FnOnce(&Call) -> HandlerResult<Json>,
    ) -> HandlerResult<Json> {
        let mut envelope = if previous_results.is_empty() {
            None
        } else {
            call.resolve_references(previous_results)?
        };
        if let Some((_, key)) = self.request.key.filter(|(owner, _)| *owner == call.from) {
            envelope = Some(key.sign(envelope.as_ref().unwrap_or(call.envelope))?);
        }
        match &envelope {
            Some(envelope) => handle(&Call::parse(envelope, find_method)?.0),
            None => handle(call),
        }
    }

    pub fn fail(&mut self, error: RpcError) {
        self.notifications.clear();
        self.state = RequestState::Refused((0, error));
    }

    /// Delivers queued notifications and calls the hook that the last attempt needs. No lock may be
    /// held.
    pub fn call_hooks(&mut self, resources: &Resources) {
        let invoke_hook = |hook, arguments: &[Json]| resources.options.hooks.get(&hook)?(arguments);
        for (hook, arguments) in self.notifications.drain(..) {
            invoke_hook(hook, &arguments);
        }
        let RequestState::AwaitingHook(call_index, hook, argument_lists) = &self.state else {
            return;
        };
        let mut responses = Vec::new();
        for arguments in argument_lists {
            responses.push(invoke_hook(*hook, arguments));
            if !matches!(responses.last(), Some(Some(response)) if !response.is_null()) {
                break;
            }
        }
        self.hook_responses.push(HookResponses { call_index: *call_index, hook: *hook, responses });
        self.state = RequestState::Ready;
    }

    /// Takes the reply to the call at `index`. It can be taken only once.
    pub fn take_reply(&mut self, index: usize) -> Reply {
        let unhandled_error = || {
            ErrorCode::INTERNAL.with_message(format!("Call {index} of the request was not handled"))
        };
        let outcome = match &mut self.state {
            RequestState::Accepted(results) => {
                results.get_mut(index).map(std::mem::take).ok_or_else(unhandled_error)
            }
            RequestState::Refused((failed_index, error))
                if *failed_index == index || error.code == ErrorCode::INTERNAL =>
            {
                Err(error.clone())
            }
            RequestState::Refused((failed_index, error)) => {
                Err(build_abort_error(*failed_index, error))
            }
            RequestState::Ready | RequestState::AwaitingHook(..) => Err(unhandled_error()),
        };
        match self.calls.get(index) {
            Some((call, _)) => Reply { id: call.envelope.slice(call.id), outcome },
            None => Reply::for_envelope(
                self.request.envelopes.get(index).unwrap_or(&Json::NULL),
                outcome,
            ),
        }
    }

    pub fn take_replies(&mut self) -> Vec<Reply> {
        (0..self.request.envelopes.len()).map(|index| self.take_reply(index)).collect()
    }
}

/// Builds the batch that logs only the refusal `error`; `None` if the workspace does not record it.
fn record_refusal(
    view: &dyn ReadView,
    call: &Call,
    environment: CallEnvironment,
    error: &RpcError,
) -> HandlerResult<Option<Box<WriteBatch>>> {
    let mut buffer = WriteBuffer::new(view);
    if !should_record_refusal(&Context::new(&mut buffer, call, environment)?, error)? {
        return Ok(None);
    }
    upgrade_rules(&mut buffer, environment.options.rules_version, environment.now)?;
    let mut context = Context::new(&mut buffer, call, environment)?;
    index_refusal_under_task(&mut context)?;
    context.append_entry(Some(error.code))?;
    Ok(buffer.finish()?)
}
