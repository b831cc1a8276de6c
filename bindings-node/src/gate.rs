use chap_core::json::Limits;
use chap_core::{Json, RpcError, Text, object};
use chap_runtime::{ClaimResult, ClaimToken, GateError, GateOptions};
use napi::Env;
use napi::bindgen_prelude::Object;
use napi_derive::napi;

use crate::client::Client;
use crate::functions::parse_signing_key;
use crate::hooks::run_on_js_thread;
use crate::response::{format_response, parse_json, spawn_promise, to_napi_error};

#[napi]
pub struct Gate {
    pub(crate) gate: chap_runtime::Gate,
    limits: Limits,
}

impl Gate {
    fn spawn_operation<'env>(
        &self,
        env: &'env Env,
        operation: impl FnOnce(&chap_runtime::Gate, Limits) -> Result<Json, RpcError> + Send + 'static,
    ) -> napi::Result<Object<'env>> {
        let (gate, limits) = (self.gate.clone(), self.limits);
        spawn_promise(env, move || format_response(operation(&gate, limits)))
    }
}

fn to_null((): ()) -> Json {
    Json::NULL
}

#[napi]
impl Gate {
    #[napi(constructor, catch_unwind)]
    pub fn new(
        env: &Env,
        client: &Client,
        workspace: String,
        agent: String,
        reviewers: Option<Vec<String>>,
        key: Option<String>,
    ) -> napi::Result<Self> {
        let reviewers = reviewers.map(|reviewers| reviewers.into_iter().map(Text::from).collect());
        let signing_key = parse_signing_key(key.as_deref()).map_err(to_napi_error)?;
        let options = GateOptions {
            workspace: workspace.into(),
            agent: agent.into(),
            reviewers,
            signing_key,
        };
        let gate =
            run_on_js_thread(env, || chap_runtime::Gate::open(client.inner.clone(), options))
                .map_err(to_napi_error)?;
        Ok(Self { gate, limits: client.inner.limits() })
    }

    /// `options` is `{kind, key, expires_in, reviewers}`. The result is the task's id.
    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn request<'env>(
        &self,
        env: &'env Env,
        artefact: String,
        options: String,
    ) -> napi::Result<Object<'env>> {
        self.spawn_operation(env, move |gate, limits| {
            Ok(Json::string(
                &gate.request(&Json::parse(artefact, limits)?, &parse_json(&options)?)?,
            ))
        })
    }

    /// The result is the call for `Client.wait`.
    #[napi(catch_unwind)]
    pub fn build_wait_call(&self, task_id: String, timeout: Option<f64>) -> String {
        format_response(self.gate.build_wait_call(&task_id, timeout))
    }

    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn revise<'env>(
        &self,
        env: &'env Env,
        task_id: String,
        artefact: String,
    ) -> napi::Result<Object<'env>> {
        self.spawn_operation(env, move |gate, limits| {
            gate.revise(&task_id, &Json::parse(artefact, limits)?).map(to_null)
        })
    }

    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn withdraw<'env>(
        &self,
        env: &'env Env,
        task_id: String,
        reason: Option<String>,
    ) -> napi::Result<Object<'env>> {
        self.spawn_operation(env, move |gate, _| {
            gate.withdraw(&task_id, reason.as_deref()).map(to_null)
        })
    }

    /// The result is the status of an approved or claimed review.
    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn get_approval<'env>(
        &self,
        env: &'env Env,
        task_id: String,
    ) -> napi::Result<Object<'env>> {
        self.spawn_operation(env, move |gate, _| {
            Ok(Json::from_value(&gate.get_approval(&task_id).map_err(GateError::into_rpc_error)?)?)
        })
    }

    /// The result is `{input, routing_hints}`.
    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn get_request<'env>(&self, env: &'env Env, task_id: String) -> napi::Result<Object<'env>> {
        self.spawn_operation(env, move |gate, _| gate.get_request(&task_id))
    }

    /// The result is `reason`, as it was logged.
    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn refuse_edit<'env>(
        &self,
        env: &'env Env,
        task_id: String,
        artefact: String,
        reason: String,
        secrets: String,
    ) -> napi::Result<Object<'env>> {
        self.spawn_operation(env, move |gate, _| {
            let (artefact, secrets) = (Json::parse(artefact, Limits::NONE)?, parse_json(&secrets)?);
            Ok(Json::string(&gate.refuse_edit(&task_id, &artefact, &reason, &secrets)?))
        })
    }

    /// The result is `{token}`, whose `artefact` may now run, or `{finished}` with the earlier result.
    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn claim<'env>(
        &self,
        env: &'env Env,
        task_id: String,
        artefact_digest: Option<String>,
    ) -> napi::Result<Object<'env>> {
        self.spawn_operation(env, move |gate, _| {
            let claimed = match artefact_digest {
                Some(digest) => gate.claim_artefact(&task_id, Json::string(&digest).deserialize()?),
                None => gate.claim(&task_id),
            };
            Ok(match claimed.map_err(GateError::into_rpc_error)? {
                ClaimResult::Claimed(token) => object! { "token": token },
                ClaimResult::Finished(result) => object! { "finished": result },
            }?)
        })
    }

    /// `result` is JSON text. Without one, `serialization_error` says why it has no JSON form.
    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn record_success<'env>(
        &self,
        env: &'env Env,
        token: String,
        result: Option<String>,
        serialization_error: Option<String>,
    ) -> napi::Result<Object<'env>> {
        self.spawn_operation(env, move |gate, limits| {
            let result = result
                .ok_or(serialization_error.unwrap_or_default())
                .and_then(|text| Json::parse(text, limits).map_err(|error| error.to_string()));
            gate.record_success(&parse_json::<ClaimToken>(&token)?, result).map(to_null)
        })
    }

    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn record_failure<'env>(
        &self,
        env: &'env Env,
        token: String,
        error: String,
    ) -> napi::Result<Object<'env>> {
        self.spawn_operation(env, move |gate, _| {
            gate.record_failure(&parse_json::<ClaimToken>(&token)?, &error).map(to_null)
        })
    }
}
