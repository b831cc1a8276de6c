use std::sync::Arc;
use std::time::Duration;

use chap_core::json::JsonObject;
use chap_core::{Entry, ErrorCode, Hook, Json, MemoryStore, Reply, RpcError, Text};
use chap_runtime::{LocalClient, RemoteClient, ServiceOptions, Session};
use chap_store::IfMissing;
use napi::Env;
use napi::bindgen_prelude::{Function, Object};
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;
use parking_lot::Mutex;

use crate::functions::parse_signing_key;
use crate::hooks::{HookCaller, Trampoline, run_on_js_thread};
use crate::response::{format_response, parse_json, spawn_promise, to_napi_error};

#[napi]
pub struct Store(Arc<dyn chap_core::storage::Store>);

#[napi]
impl Store {
    #[napi(constructor, catch_unwind)]
    pub fn new(location: String) -> napi::Result<Self> {
        chap_store::open_store(&location, IfMissing::Create).map(Self).map_err(to_napi_error)
    }

    #[napi(catch_unwind)]
    pub fn close(&self) {
        self.0.close();
    }
}

#[napi]
#[derive(Clone)]
pub struct Client {
    pub(crate) inner: Arc<dyn chap_runtime::Client>,
    local: Option<Arc<LocalClient>>,
    /// Committed entries that have not been passed to listeners.
    committed: Arc<Mutex<Vec<(Text, Entry)>>>,
}

#[napi]
impl Client {
    /// `options` has the core's names. `call_hook` is called for each hook in `hooks`.
    #[napi(factory, catch_unwind)]
    pub fn create_embedded(
        store: Option<&Store>,
        options: String,
        hooks: Vec<String>,
        call_hook: Trampoline,
    ) -> napi::Result<Self> {
        let (services, mut options) = parse_json::<JsonObject>(&options)
            .and_then(|values| ServiceOptions::parse_options(&values))
            .map_err(to_napi_error)?;
        let trampoline =
            (!hooks.is_empty()).then(|| HookCaller::new(&call_hook)).transpose()?.map(Arc::new);
        for (name, trampoline) in hooks.iter().zip(trampoline.iter().cycle().cloned()) {
            let hook: Hook = name
                .parse()
                .map_err(|cause: String| to_napi_error(ErrorCode::PARAMS.with_message(cause)))?;
            options.hooks.insert(
                hook,
                Arc::new(move |arguments: &[Json]| trampoline.call_hook(hook, arguments)),
            );
        }
        let local = LocalClient::with_services(
            store.map_or_else(|| Arc::new(MemoryStore::default()) as _, |store| store.0.clone()),
            options,
            services,
        );
        Ok(Self { inner: local.clone(), local: Some(local), committed: Arc::default() })
    }

    #[napi(factory, catch_unwind)]
    pub fn create_remote(
        url: String,
        token: Option<String>,
        retry_seconds: f64,
    ) -> napi::Result<Self> {
        let retry_for = Duration::try_from_secs_f64(retry_seconds)
            .unwrap_or(RemoteClient::DEFAULT_RETRY_TIMEOUT);
        let inner = RemoteClient::new(&url, token.as_deref(), retry_for).map_err(to_napi_error)?;
        Ok(Self { inner, local: None, committed: Arc::default() })
    }

    /// A function from a call to its result, or to `!` and the response that refuses it. Calling it
    /// costs less than calling a method, and a result less to parse than a response.
    #[napi(catch_unwind)]
    pub fn create_sender<'env>(
        &self,
        env: &'env Env,
    ) -> napi::Result<Function<'env, String, String>> {
        let client = self.inner.clone();
        env.create_function_from_closure("send", move |call| {
            let envelope: String = call.first_arg()?;
            Ok(match run_on_js_thread(call.env, || client.dispatch_text_to_reply(&envelope)) {
                Reply { outcome: Ok(result), .. } => result.as_str().to_owned(),
                error_reply => format!("!{}", error_reply.to_text()),
            })
        })
    }

    /// Whether calls may wait for a disk or a network.
    #[napi(getter, catch_unwind)]
    pub fn is_blocking(&self) -> bool {
        self.inner.is_blocking()
    }

    /// The response, if the call is a write. Unlike a read's, its cost does not grow with the log.
    #[napi(catch_unwind)]
    pub fn dispatch_if_write(&self, env: &Env, envelope: String) -> Option<String> {
        let call = Json::parse(envelope, self.inner.limits()).ok()?;
        let writes = chap_core::methods::find_method(&call.get_text("method")?)?.writes;
        writes.then(|| run_on_js_thread(env, || self.inner.dispatch(&call).to_text()))
    }

    /// For any call but `task.wait`, which would hold a thread; see `wait`.
    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn dispatch_async<'env>(
        &self,
        env: &'env Env,
        envelope: String,
    ) -> napi::Result<Object<'env>> {
        let client = self.clone();
        spawn_promise(env, move || client.inner.dispatch_text(&envelope))
    }

    #[napi(catch_unwind)]
    pub fn dispatch_batch(&self, env: &Env, envelopes: Vec<String>) -> String {
        run_on_js_thread(env, || join_responses(&self.inner.dispatch_text_batch(&envelopes)))
    }

    #[napi(catch_unwind, ts_return_type = "Promise<string>")]
    pub fn dispatch_batch_async<'env>(
        &self,
        env: &'env Env,
        envelopes: Vec<String>,
    ) -> napi::Result<Object<'env>> {
        let client = self.clone();
        spawn_promise(env, move || join_responses(&client.inner.dispatch_text_batch(&envelopes)))
    }

    /// Calls `callback` with the response to a `task.wait`. The process stays alive until then.
    #[napi(catch_unwind)]
    pub fn wait(
        &self,
        envelope: String,
        callback: Function<String, ()>,
    ) -> napi::Result<WaitHandle> {
        let callback = callback.build_threadsafe_function().build()?;
        let deliver = move |reply: Reply| {
            callback.call(reply.to_text(), ThreadsafeFunctionCallMode::NonBlocking);
        };
        Ok(WaitHandle(match self.inner.parse_call_text(&envelope) {
            Ok(call) => Some(self.inner.wait(&call, Box::new(deliver))),
            Err(reply) => {
                deliver(reply);
                None
            }
        }))
    }

    /// The result is the call of `method`, signed with a private JWK.
    #[napi(catch_unwind)]
    pub fn sign_call(&self, method: String, params: String, key: String) -> String {
        let sign = || {
            let session = Session {
                key: parse_signing_key(Some(&key))?,
                ..Session::new(self.inner.clone(), "", "")
            };
            session.sign_envelope(
                session.build_envelope(&method, Json::parse(params, self.inner.limits()))?,
            )
        };
        format_response(sign())
    }

    /// Starts to buffer each committed entry for `takeCommitted`.
    #[napi(catch_unwind)]
    pub fn buffer_committed(&self) {
        let committed = self.committed.clone();
        let buffer_entry = move |workspace: &str, entry: &Entry| {
            committed.lock().push((workspace.into(), entry.clone()))
        };
        self.local.iter().for_each(|local| local.coordinator().add_listener(buffer_entry.clone()));
    }

    /// A JSON list of `[workspace, entry]`.
    #[napi(catch_unwind)]
    pub fn take_committed(&self) -> String {
        Json::from_value(&std::mem::take(&mut *self.committed.lock()))
            .unwrap_or_default()
            .to_string()
    }

    /// The result is the calls that were logged.
    #[napi(catch_unwind)]
    pub fn lapse_whispers(&self, workspace: String, cutoff: Option<String>) -> String {
        let lapse = || -> Result<Json, RpcError> {
            let local = self
                .local
                .as_ref()
                .ok_or_else(|| ErrorCode::METHOD.with_message("A server lapses whispers itself"))?;
            let cutoff = cutoff.map(|time| Json::string(&time).deserialize()).transpose()?;
            Ok(Json::from_value(&local.coordinator().lapse_whispers(&workspace, cutoff)?)?)
        };
        format_response(lapse())
    }
}

fn join_responses(responses: &[String]) -> String {
    format!("[{}]", responses.join(","))
}

/// Keep it referenced: collecting it ends the wait.
#[napi]
pub struct WaitHandle(Option<chap_runtime::WaitHandle>);

#[napi]
impl WaitHandle {
    #[napi(catch_unwind)]
    pub fn cancel(&mut self) {
        self.0 = None;
    }
}
