use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use chap_core::capability::EvidenceOutcome;
use chap_core::{ErrorCode, Json, RpcError, object};
use chap_runtime::capability;
use chap_runtime::capability::{Admission, Execution};
use napi::Env;
use napi::bindgen_prelude::{Either, Object};
use napi_derive::napi;
use parking_lot::Mutex;

use crate::client::Client;
use crate::gate::Gate;
use crate::response::{format_response, parse_json, spawn_promise, to_napi_error};

struct HostState {
    host: capability::CapabilityHost,
    executions: Mutex<HashMap<u32, Box<Execution>>>,
    last_handle: AtomicU32,
}

impl HostState {
    fn take_execution(&self, handle: u32) -> Result<Box<Execution>, RpcError> {
        self.executions.lock().remove(&handle).ok_or_else(|| {
            ErrorCode::PARAMS
                .with_message("The invocation has ended, or is recording another event")
        })
    }
}

#[napi]
pub struct Host(Arc<HostState>);

/// A response: synchronous if the stores are in memory, or else as a promise.
type MaybePromise<'env> = napi::Result<Either<String, Object<'env>>>;

impl Host {
    fn run_or_spawn<'env>(
        &self,
        env: &'env Env,
        operation: impl FnOnce(&HostState) -> Result<Json, RpcError> + Send + 'static,
    ) -> MaybePromise<'env> {
        let state = self.0.clone();
        match state.host.evidence.0.client.is_blocking()
            || state.host.gate.session().client.is_blocking()
        {
            true => spawn_promise(env, move || format_response(operation(&state))).map(Either::B),
            false => Ok(Either::A(format_response(operation(&state)))),
        }
    }
}

#[napi]
impl Host {
    #[napi(constructor, catch_unwind)]
    pub fn new(client: &Client, gate: Option<&Gate>, options: String) -> napi::Result<Self> {
        let host = parse_json(&options).and_then(|options| {
            capability::CapabilityHost::open(
                client.inner.clone(),
                gate.map(|gate| gate.gate.clone()),
                options,
            )
        });
        Ok(Self(Arc::new(HostState {
            host: host.map_err(to_napi_error)?,
            executions: Mutex::default(),
            last_handle: AtomicU32::default(),
        })))
    }

    /// The result is the capability's `id:version`.
    #[napi(catch_unwind)]
    pub fn register(&self, descriptor: String) -> String {
        format_response(
            parse_json(&descriptor)
                .and_then(|descriptor| self.0.host.register(descriptor))
                .map(|uri| Json::string(&uri)),
        )
    }

    #[napi(catch_unwind)]
    pub fn set_safety(&self, safety: String) -> String {
        format_response(
            parse_json(&safety).map(|safety| self.0.host.set_safety(safety)).map(|()| Json::NULL),
        )
    }

    /// The result is `{result}`, or `{handle, capability_uri, edited_payload, keeps_result, invocation_id, correlation}`.
    #[napi(catch_unwind)]
    pub fn begin<'env>(&self, env: &'env Env, request: String) -> MaybePromise<'env> {
        self.run_or_spawn(env, move |state| match state.host.begin(parse_json(&request)?)? {
            Admission::Ended(result) => Ok(object! { "result": result }?),
            Admission::Started(run) => {
                let handle = state.last_handle.fetch_add(1, Ordering::Relaxed);
                let admitted = object! {
                    "handle": handle, "capability_uri": run.capability_uri, "edited_payload": run.edited_payload,
                    "keeps_result": run.keeps_result, "invocation_id": run.invocation_id(), "correlation": run.correlation(),
                }?;
                state.executions.lock().insert(handle, run);
                Ok(admitted)
            }
        })
    }

    /// The result is the event's id. An invocation's events are sent one at a time.
    #[napi(catch_unwind)]
    pub fn emit<'env>(
        &self,
        env: &'env Env,
        handle: u32,
        event_type: String,
        payload: String,
    ) -> MaybePromise<'env> {
        self.run_or_spawn(env, move |state| {
            let (payload, mut run) = (parse_json(&payload)?, state.take_execution(handle)?);
            let emitted = state.host.emit_event(&mut run, &event_type, &payload);
            state.executions.lock().insert(handle, run);
            emitted.map(|id| Json::string(&id))
        })
    }

    /// `value` is the handler's for a `success`, if the result is kept, or else `{type, message}`.
    #[napi(catch_unwind)]
    pub fn finish<'env>(
        &self,
        env: &'env Env,
        handle: u32,
        outcome: String,
        value: Option<String>,
    ) -> MaybePromise<'env> {
        self.run_or_spawn(env, move |state| {
            let (outcome, value) = (
                Json::string(&outcome).deserialize()?,
                value.and_then(|value| parse_json::<Json>(&value).ok()),
            );
            let (data, error) =
                if outcome == EvidenceOutcome::Success { (value, None) } else { (None, value) };
            Ok(Json::from_value(&state.host.finish(
                *state.take_execution(handle)?,
                outcome,
                error,
                data.as_ref(),
            )?)?)
        })
    }

    #[napi(catch_unwind)]
    pub fn replay<'env>(
        &self,
        env: &'env Env,
        correlation_id: String,
        with_hashes: bool,
    ) -> MaybePromise<'env> {
        self.run_or_spawn(env, move |state| {
            Ok(Json::from_value(&state.host.evidence.read_events(&correlation_id, with_hashes)?)?)
        })
    }

    #[napi(catch_unwind)]
    pub fn export_bundle<'env>(
        &self,
        env: &'env Env,
        correlation_id: String,
    ) -> MaybePromise<'env> {
        self.run_or_spawn(env, move |state| state.host.evidence.build_bundle(&correlation_id))
    }
}
