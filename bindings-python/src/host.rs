use std::sync::Mutex;

use chap_core::capability::EvidenceOutcome;
use chap_core::json::Limits;
use chap_runtime::capability;
use chap_runtime::capability::{Admission, InvocationRequest};
use pyo3::prelude::*;

use crate::client::Client;
use crate::errors::{to_coordinator_error, to_no_json_form_error, to_value_error};
use crate::from_python::{convert_rich, deserialize_value};
use crate::gate::Gate;
use crate::to_python::{serialize_to_python, to_python};

#[pyclass(frozen, module = "chap_coordinator._native")]
pub struct Host {
    host: capability::CapabilityHost,
    /// Whichever of the evidence's and the reviews' clients may block.
    client: Client,
}

/// A call that has been admitted, until it is finished.
#[pyclass(frozen, module = "chap_coordinator._native")]
pub struct Execution {
    #[pyo3(get)]
    capability_uri: String,
    /// `None` unless a reviewer edited the payload.
    #[pyo3(get)]
    edited_payload: Option<Py<PyAny>>,
    state: Mutex<Option<Box<capability::Execution>>>,
}

impl Execution {
    fn with_state<T>(
        &self,
        operation: impl FnOnce(&mut Option<Box<capability::Execution>>) -> Option<T>,
    ) -> PyResult<T> {
        self.state
            .lock()
            .ok()
            .and_then(|mut state| operation(&mut state))
            .ok_or_else(|| to_value_error("The invocation has ended"))
    }
}

#[pymethods]
impl Execution {
    /// The invocation's id and its correlation.
    fn get_identity<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let identity = py.detach(|| {
            self.with_state(|state| {
                state.as_ref().map(|admitted| {
                    (admitted.invocation_id().to_owned(), admitted.correlation().clone())
                })
            })
        });
        serialize_to_python(py, &identity?)
    }
}

#[pymethods]
impl Host {
    #[new]
    fn new(client: &Client, gate: Option<&Gate>, options: &Bound<'_, PyAny>) -> PyResult<Self> {
        let (py, options) = (options.py(), deserialize_value(options, Limits::CALL)?);
        let blocking_client = gate
            .map(|gate| &gate.client)
            .filter(|client| client.inner.is_blocking())
            .unwrap_or(client)
            .clone();
        let open = || {
            capability::CapabilityHost::open(
                client.inner.clone(),
                gate.map(|gate| gate.gate.clone()),
                options,
            )
        };
        Ok(Self {
            host: blocking_client.run_detached(py, open)?.map_err(to_coordinator_error)?,
            client: blocking_client,
        })
    }

    /// The gate in which reviews are held.
    fn get_gate(&self) -> Gate {
        Gate {
            gate: self.host.gate.clone(),
            client: self.host.gate.session().client.clone().into(),
        }
    }

    /// Returns the capability's `id:version`.
    fn register(&self, descriptor: &Bound<'_, PyAny>) -> PyResult<String> {
        self.host
            .register(deserialize_value(descriptor, Limits::CALL)?)
            .map(Into::into)
            .map_err(|refusal| to_value_error(refusal.message))
    }

    fn set_safety(&self, safety: &Bound<'_, PyAny>) -> PyResult<()> {
        deserialize_value(safety, Limits::CALL).map(|safety| self.host.set_safety(safety))
    }

    /// An `Execution` if the handler may run, or else the result as a dict.
    fn begin<'py>(&self, request: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let (py, request) =
            (request.py(), deserialize_value::<InvocationRequest>(request, Limits::NONE)?);
        match self
            .client
            .run_detached(py, || self.host.begin(request))?
            .map_err(to_coordinator_error)?
        {
            Admission::Ended(result) => serialize_to_python(py, &result),
            Admission::Started(admitted) => {
                let edited_payload = admitted
                    .edited_payload
                    .as_ref()
                    .map(|payload| to_python(py, payload).map(Bound::unbind))
                    .transpose()?;
                Ok(Bound::new(
                    py,
                    Execution {
                        capability_uri: admitted.capability_uri.to_string(),
                        edited_payload,
                        state: Mutex::new(Some(admitted)),
                    },
                )?
                .into_any())
            }
        }
    }

    /// Records an event that the handler emits, and returns its id.
    fn emit(
        &self,
        execution: &Execution,
        event_type: &str,
        payload: &Bound<'_, PyAny>,
    ) -> PyResult<String> {
        let (py, payload) = (payload.py(), deserialize_value(payload, Limits::NONE)?);
        let emit = || {
            execution.with_state(|state| {
                state.as_mut().map(|admitted| self.host.emit_event(admitted, event_type, &payload))
            })
        };
        self.client.run_detached(py, emit)??.map(Into::into).map_err(to_coordinator_error)
    }

    /// `outcome` is `success` with the handler's value, or `failure` or `indeterminate` with `{type, message}`.
    fn finish<'py>(
        &self,
        execution: &Execution,
        outcome: &str,
        value: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, outcome) =
            (value.py(), outcome.parse::<EvidenceOutcome>().map_err(to_value_error)?);
        let error = (outcome != EvidenceOutcome::Success)
            .then(|| convert_rich(value, Limits::NONE))
            .transpose()
            .map_err(to_no_json_form_error)?;
        let admitted = self.client.run_detached(py, || execution.with_state(Option::take))??;
        let data = (admitted.keeps_result && error.is_none())
            .then(|| convert_rich(value, Limits::NONE).ok())
            .flatten();
        serialize_to_python(
            py,
            &self
                .client
                .run_detached(py, || self.host.finish(*admitted, outcome, error, data.as_ref()))?
                .map_err(to_coordinator_error)?,
        )
    }

    fn replay<'py>(
        &self,
        py: Python<'py>,
        correlation_id: &str,
        with_hashes: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        serialize_to_python(
            py,
            &self
                .client
                .run_detached(py, || self.host.evidence.read_events(correlation_id, with_hashes))?
                .map_err(to_coordinator_error)?,
        )
    }

    fn export_bundle<'py>(
        &self,
        py: Python<'py>,
        correlation_id: &str,
    ) -> PyResult<Bound<'py, PyAny>> {
        to_python(
            py,
            &self
                .client
                .run_detached(py, || self.host.evidence.build_bundle(correlation_id))?
                .map_err(to_coordinator_error)?,
        )
    }
}
