use chap_core::Text;
use chap_core::json::Limits;
use chap_runtime::gate::{SignOff, SignOffError};
use chap_runtime::{ClaimResult, GateOptions, Session, gate};
use pyo3::prelude::*;

use crate::client::{Client, WaitHandle};
use crate::errors::{to_coordinator_error, to_value_error};
use crate::from_python::{convert_for_gate, deserialize_value};
use crate::functions::parse_signing_key;
use crate::to_python::{serialize_to_python, to_python};

#[pyclass(frozen, module = "chap_coordinator._native")]
pub struct Gate {
    pub gate: chap_runtime::Gate,
    pub client: Client,
}

#[pyclass(frozen, module = "chap_coordinator._native")]
pub struct ClaimToken(chap_runtime::ClaimToken);

#[pymethods]
impl Gate {
    #[new]
    fn new(
        client: &Client,
        workspace: &str,
        agent: &str,
        reviewers: &Bound<'_, PyAny>,
        key: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let (py, signing_key, reviewers) =
            (reviewers.py(), parse_signing_key(key)?, deserialize_value(reviewers, client.limits)?);
        let options = GateOptions {
            workspace: workspace.into(),
            agent: agent.into(),
            reviewers,
            signing_key,
        };
        let gate = client
            .run_detached(py, || chap_runtime::Gate::open(client.inner.clone(), options))?
            .map_err(to_coordinator_error)?;
        Ok(Self { gate, client: client.clone() })
    }

    fn request(
        &self,
        py: Python<'_>,
        artefact: &Bound<'_, PyAny>,
        proposal: &Bound<'_, PyAny>,
    ) -> PyResult<String> {
        let (artefact, proposal) = (
            deserialize_value(artefact, self.client.limits)?,
            deserialize_value(proposal, self.client.limits)?,
        );
        Ok(self
            .client
            .run_detached(py, || self.gate.request(&artefact, &proposal))?
            .map_err(to_coordinator_error)?
            .into())
    }

    fn wait<'py>(
        &self,
        py: Python<'py>,
        task_id: &str,
        timeout: Option<f64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let call = self.gate.build_wait_call(task_id, timeout).map_err(to_coordinator_error)?;
        to_python(py, &self.client.send(py, &call)?.outcome.map_err(to_coordinator_error)?)
    }

    fn start_wait(
        &self,
        py: Python<'_>,
        task_id: &str,
        timeout: Option<f64>,
        callback: Py<PyAny>,
    ) -> PyResult<WaitHandle> {
        Ok(self.client.start_wait(
            py,
            &self.gate.build_wait_call(task_id, timeout).map_err(to_coordinator_error)?,
            callback,
        ))
    }

    #[pyo3(signature = (task_id, artefact, revision_index=None))]
    fn revise(
        &self,
        py: Python<'_>,
        task_id: &str,
        artefact: &Bound<'_, PyAny>,
        revision_index: Option<u32>,
    ) -> PyResult<()> {
        let artefact = deserialize_value(artefact, self.client.limits)?;
        let submit_revision = || match revision_index {
            Some(index) => self.gate.revise_once(task_id, &artefact, index),
            None => self.gate.revise(task_id, &artefact),
        };
        self.client.run_detached(py, submit_revision)?.map_err(to_coordinator_error)
    }

    fn withdraw(&self, py: Python<'_>, task_id: &str, reason: Option<&str>) -> PyResult<()> {
        self.client
            .run_detached(py, || self.gate.withdraw(task_id, reason))?
            .map_err(to_coordinator_error)
    }

    fn get_approval<'py>(&self, py: Python<'py>, task_id: &str) -> PyResult<Bound<'py, PyAny>> {
        let status = self.client.run_detached(py, || self.gate.get_approval(task_id))?;
        serialize_to_python(
            py,
            &status.map_err(|error| to_coordinator_error(error.into_rpc_error()))?,
        )
    }

    fn get_request<'py>(&self, py: Python<'py>, task_id: &str) -> PyResult<Bound<'py, PyAny>> {
        let request = self.client.run_detached(py, || self.gate.get_request(task_id))?;
        to_python(py, &request.map_err(to_coordinator_error)?)
    }

    fn refuse_edit(
        &self,
        task_id: &str,
        artefact: &Bound<'_, PyAny>,
        reason: &Bound<'_, pyo3::types::PyString>,
        secrets: &Bound<'_, PyAny>,
    ) -> PyResult<String> {
        let (py, reason) = (reason.py(), reason.to_string_lossy().into_owned());
        let artefact = deserialize_value(artefact, Limits::NONE)?;
        let secrets = deserialize_value(secrets, Limits::NONE)?;
        let refuse = || self.gate.refuse_edit(task_id, &artefact, &reason, &secrets);
        Ok(self.client.run_detached(py, refuse)?.map_err(to_coordinator_error)?.into())
    }

    /// Returns a token and the approved artefact, or no token and the stored result.
    #[pyo3(signature = (task_id, secrets, artefact_digest=None))]
    fn claim<'py>(
        &self,
        py: Python<'py>,
        task_id: &str,
        secrets: &Bound<'py, PyAny>,
        artefact_digest: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<(Option<ClaimToken>, Bound<'py, PyAny>)> {
        let digest =
            artefact_digest.map(|digest| deserialize_value(digest, Limits::NONE)).transpose()?;
        let claim = || match digest {
            Some(_) => self.gate.claim_artefact(task_id, digest),
            None => self.gate.claim(task_id),
        };
        let secrets = deserialize_value(secrets, Limits::NONE)?;
        match self
            .client
            .run_detached(py, claim)?
            .map_err(|error| to_coordinator_error(error.into_rpc_error()))?
        {
            ClaimResult::Claimed(ticket) => {
                let artefact = to_python(py, &ticket.artefact)?;
                Ok((Some(ClaimToken(chap_runtime::ClaimToken { secrets, ..ticket })), artefact))
            }
            ClaimResult::Finished(result) => Ok((None, to_python(py, &result)?)),
        }
    }

    fn record_success(
        &self,
        py: Python<'_>,
        token: &ClaimToken,
        result: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let result =
            convert_for_gate(result, self.client.limits).map_err(|error| error.to_string());
        self.client
            .run_detached(py, || self.gate.record_success(&token.0, result))?
            .map_err(to_coordinator_error)
    }

    fn record_failure(
        &self,
        py: Python<'_>,
        token: &ClaimToken,
        error: &Bound<'_, pyo3::types::PyString>,
    ) -> PyResult<()> {
        let error = error.to_string_lossy().into_owned();
        self.client
            .run_detached(py, || self.gate.record_failure(&token.0, &error))?
            .map_err(to_coordinator_error)
    }
}

#[pyclass(frozen, module = "chap_coordinator._native")]
pub struct Recorder {
    recorder: gate::Recorder,
    client: Client,
}

fn to_sign_off_error(error: SignOffError) -> PyErr {
    match error {
        SignOffError::Invalid(message) => to_value_error(message),
        SignOffError::Rpc(refusal) => to_coordinator_error(refusal),
    }
}

#[pymethods]
impl Recorder {
    #[new]
    fn new(
        client: &Client,
        workspace: &str,
        agent: &str,
        reviewer: &str,
        profiles: &Bound<'_, PyAny>,
        key: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let session = Session {
            key: parse_signing_key(key)?,
            ..Session::new(client.inner.clone(), workspace, agent)
        };
        let (py, profiles): (_, Vec<Text>) =
            (profiles.py(), deserialize_value(profiles, client.limits)?);
        let recorder = client
            .run_detached(py, || gate::Recorder::open(session, reviewer, &profiles))?
            .map_err(to_sign_off_error)?;
        Ok(Self { recorder, client: client.clone() })
    }

    #[getter]
    fn reviewer(&self) -> &str {
        self.recorder.reviewer()
    }

    fn read_log<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let entries = self.client.run_detached(py, || self.recorder.read_log())?;
        serialize_to_python(py, &entries.map_err(to_coordinator_error)?)
    }

    /// The task's id and, if `with_envelopes` is set, the calls that were sent.
    fn record<'py>(
        &self,
        sign_off: &Bound<'py, PyAny>,
        with_envelopes: bool,
    ) -> PyResult<(String, Bound<'py, PyAny>)> {
        // It holds up to three versions of the artefact; the limit applies to each call separately.
        let limits =
            Limits { bytes: self.client.limits.bytes.saturating_mul(4), ..self.client.limits };
        let (py, sign_off): (_, SignOff) = (sign_off.py(), deserialize_value(sign_off, limits)?);
        let recorded = self
            .client
            .run_detached(py, || self.recorder.record(&sign_off))?
            .map_err(to_sign_off_error)?;
        let envelopes = with_envelopes
            .then(|| recorded.resolve_envelopes())
            .transpose()
            .map_err(to_coordinator_error)?
            .unwrap_or_default();
        Ok((recorded.task_id.into(), serialize_to_python(py, &envelopes)?))
    }
}
