use std::sync::{Arc, Mutex};

use chap_core::json::{JsonError, Limits};
use chap_core::{Hook, Json, MemoryStore, Reply};
use chap_runtime::{LocalClient, RemoteClient, ServiceOptions, is_wait_call, wait_blocking};
use chap_store::IfMissing;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use crate::errors::{to_coordinator_error, to_no_json_form_error, to_store_error, to_value_error};
use crate::from_python::{convert_rich, convert_strict};
use crate::to_python::{build_response, serialize_to_python, to_python};
use crate::views::EmbeddedCoordinator;

#[pyclass(frozen, subclass, module = "chap_coordinator._native")]
pub struct Store(Arc<dyn chap_core::storage::Store>);

#[pymethods]
impl Store {
    #[new]
    fn new(py: Python<'_>, location: &str) -> PyResult<Self> {
        py.detach(|| chap_store::open_store(location, IfMissing::Create))
            .map(Self)
            .map_err(to_store_error)
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

/// Starts a coordinator. `call_hook(name, arguments)` is called for each hook in `hooks`.
#[pyfunction]
pub fn create_embedded_client(
    store: Option<&Store>,
    options: &Bound<'_, PyAny>,
    hooks: Vec<String>,
    call_hook: Py<PyAny>,
) -> PyResult<(Client, EmbeddedCoordinator)> {
    let values = convert_strict(options, Limits::CALL)
        .map_err(to_no_json_form_error)?
        .try_into()
        .map_err(to_value_error)?;
    let (services, mut options) = ServiceOptions::parse_options(&values)
        .map_err(|refusal| to_value_error(refusal.message))?;
    let call_hook = Arc::new(call_hook);
    for name in hooks {
        let (hook, call_hook): (Hook, _) =
            (name.parse().map_err(to_value_error)?, call_hook.clone());
        let callback = move |arguments: &[Json]| {
            Python::try_attach(|py| {
                let hook_result = serialize_to_python(py, &arguments)
                    .and_then(|arguments| call_hook.bind(py).call1((hook.name(), arguments)));
                convert_rich(&hook_result.ok()?, Limits::CALL).ok()
            })?
        };
        options.hooks.insert(hook, Arc::new(callback));
    }
    let store =
        store.map_or_else(|| Arc::new(MemoryStore::default()) as _, |store| store.0.clone());
    let local = LocalClient::with_services(store, options, services);
    Ok((Client::from(local.clone() as Arc<dyn chap_runtime::Client>), EmbeddedCoordinator(local)))
}

thread_local! {
    /// The exception that a signal handler raised while this thread waited for a server.
    static SIGNAL_ERROR: std::cell::Cell<Option<PyErr>> = const { std::cell::Cell::new(None) };
}

fn is_interrupted() -> bool {
    Python::attach(|py| py.check_signals()).map_err(|error| SIGNAL_ERROR.set(Some(error))).is_err()
}

/// Creates a client of a server, without sending a request.
#[pyfunction]
pub fn create_remote_client(url: &str, token: Option<&str>, retry_for: f64) -> PyResult<Client> {
    let retry_for = std::time::Duration::try_from_secs_f64(retry_for).map_err(to_value_error)?;
    chap_runtime::INTERRUPT_CHECK.get_or_init(|| is_interrupted);
    let remote = RemoteClient::new(url, token, retry_for)
        .map_err(|refusal| to_value_error(refusal.message))?;
    Ok(Client::from(remote as Arc<dyn chap_runtime::Client>))
}

#[pyclass(frozen, module = "chap_coordinator._native")]
#[derive(Clone)]
pub struct Client {
    pub inner: Arc<dyn chap_runtime::Client>,
    pub limits: Limits,
    is_blocking: bool,
}

impl From<Arc<dyn chap_runtime::Client>> for Client {
    fn from(inner: Arc<dyn chap_runtime::Client>) -> Self {
        Self { limits: inner.limits(), is_blocking: inner.is_blocking(), inner }
    }
}

impl Client {
    /// Releases the GIL around `operation`, unless the client never blocks.
    pub fn run_detached<T: Send>(
        &self,
        py: Python<'_>,
        operation: impl FnOnce() -> T + Send,
    ) -> PyResult<T> {
        if !self.is_blocking {
            return Ok(operation());
        }
        let outcome = py.detach(operation);
        SIGNAL_ERROR.take().map_or(Ok(outcome), Err)
    }

    pub fn send(&self, py: Python<'_>, envelope: &Json) -> PyResult<Reply> {
        if is_wait_call(envelope) {
            return py.detach(|| {
                wait_blocking(&*self.inner, envelope, || Python::attach(|py| py.check_signals()))
            });
        }
        self.run_detached(py, || self.inner.dispatch(envelope))
    }

    /// Calls `callback(response)`, on any thread, when the wait ends.
    pub fn start_wait(&self, py: Python<'_>, envelope: &Json, callback: Py<PyAny>) -> WaitHandle {
        let deliver = move |reply: Reply| {
            Python::try_attach(|py| {
                if let Err(error) =
                    build_response(py, &reply).and_then(|response| callback.call1(py, (response,)))
                {
                    error.write_unraisable(py, None);
                }
            });
        };
        WaitHandle(Mutex::new(Some(py.detach(|| self.inner.wait(envelope, Box::new(deliver))))))
    }

    /// `call` is a dict or JSON text.
    fn parse_envelope(&self, call: &Bound<'_, PyAny>) -> Result<Json, Reply> {
        let build_error_reply = |error: JsonError| {
            let id = call.cast::<PyDict>().ok().and_then(|call| call.get_item("id").ok().flatten());
            let id = id.and_then(|id| convert_strict(&id, self.limits).ok()).unwrap_or_default();
            Reply { id, outcome: Err(error.into()) }
        };
        if call.is_exact_instance_of::<PyDict>() {
            convert_strict(call, self.limits).map_err(build_error_reply)
        } else if let Ok(bytes) = call.cast::<PyBytes>() {
            Json::parse_call(bytes.as_bytes(), self.limits)
        } else if let Some(text) = call.cast::<PyString>().ok().and_then(|text| text.to_str().ok())
        {
            Json::parse_call(text.as_bytes(), self.limits)
        } else {
            convert_strict(call, self.limits).map_err(build_error_reply)
        }
        .inspect_err(|_| self.inner.record_unparsable_call())
    }
}

#[pymethods]
impl Client {
    fn dispatch<'py>(&self, envelope: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyDict>> {
        let reply = match self.parse_envelope(envelope) {
            Ok(call) => self.send(envelope.py(), &call)?,
            Err(reply) => reply,
        };
        build_response(envelope.py(), &reply)
    }

    fn dispatch_batch<'py>(
        &self,
        py: Python<'py>,
        envelopes: Vec<Bound<'py, PyAny>>,
    ) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let calls = envelopes.iter().map(|envelope| self.parse_envelope(envelope)).collect();
        let replies = match chap_core::collect_batch_calls(calls) {
            Ok(calls) => self.run_detached(py, || self.inner.dispatch_batch(&calls, None))?,
            Err(replies) => replies,
        };
        replies.iter().map(|reply| build_response(py, reply)).collect()
    }

    /// The result of `method`, or an exception. With a private JWK, the call is signed.
    #[pyo3(signature = (method, params, signing_key=None))]
    fn call<'py>(
        &self,
        method: &str,
        params: &Bound<'py, PyAny>,
        signing_key: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let session = chap_runtime::Session {
            key: crate::functions::parse_signing_key(signing_key)?,
            ..chap_runtime::Session::new(self.inner.clone(), "", "")
        };
        let envelope = session
            .build_envelope(method, convert_rich(params, self.limits))
            .and_then(|call| session.sign_envelope(call))
            .map_err(to_coordinator_error)?;
        to_python(
            params.py(),
            &self.send(params.py(), &envelope)?.outcome.map_err(to_coordinator_error)?,
        )
    }
}

#[pyclass(frozen, module = "chap_coordinator._native")]
pub struct WaitHandle(Mutex<Option<chap_runtime::WaitHandle>>);

#[pymethods]
impl WaitHandle {
    fn cancel(&self) {
        drop(self.0.lock().map(|mut handle| handle.take()));
    }
}
