//! The lifecycle of an invocation. The binding runs the handler between `begin` and `finish`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use chap_core::capability::{
    Denial, Descriptor, Event, EvidenceOutcome, HostPolicy, SafetyOptions, Secrets,
    compute_action_digest, redact, redact_for_evidence,
};
use chap_core::json::{JsonError, JsonObject};
use chap_core::{ErrorCode, Json, RpcError, Text, object};
use parking_lot::RwLock;
use serde::Deserialize;

use super::admission::{
    AdmissionChecks, AdmissionError, RegisteredCapability, deny_over_budget, get_action_limit,
};
use super::approval::Grant;
use super::evidence::{AppendOptions, EvidenceLog, create_event, generate_id};
use super::invocation::{InvocationEvents, InvocationResult};
use super::policies::PolicySet;
use crate::client::Client;
use crate::gate::{Gate, GateOptions};
use crate::platform::Schema;

const RESERVED_EVENT_PREFIXES: [&str; 7] =
    ["execution_", "approval_", "safety_", "budget_", "policy_", "tool_use", "session_"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostOptions {
    pub host_id: Text,
    pub workspace: Option<Text>,
    /// Overrides the policy files.
    pub policy: Option<HostPolicy>,
    pub policy_file: Option<PathBuf>,
    /// The reviewers, if reviews are stored in the evidence workspace.
    pub reviewers: Option<Vec<Text>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InvocationRequest {
    pub capability_id: Text,
    /// By default, the version that was registered last.
    pub version: Option<Text>,
    pub payload: Option<Json>,
    pub correlation_id: Option<Text>,
    pub correlation: Option<JsonObject>,
    /// An idempotency key: a repeated request returns the first result and runs nothing.
    pub invocation_id: Option<Text>,
    pub subject: Option<JsonObject>,
    pub mode: Option<Text>,
}

pub enum Admission {
    /// `execution_started` has been logged, and the handler may run.
    Started(Box<Execution>),
    Ended(Box<InvocationResult>),
}

pub struct Execution {
    /// `id:version` of the handler to run.
    pub capability_uri: Text,
    /// The payload that a reviewer edited, which must run instead of the original.
    pub edited_payload: Option<Json>,
    /// Whether [`CapabilityHost::finish`] needs the handler's value.
    pub keeps_result: bool,
    events: InvocationEvents,
    /// The payload that runs.
    input: Json,
    grant: Option<Grant>,
    start_time: Instant,
}

impl Execution {
    pub fn invocation_id(&self) -> &str {
        &self.events.base.invocation_id
    }

    pub fn correlation(&self) -> &Json {
        &self.events.base.correlation
    }
}

pub struct CapabilityHost {
    pub evidence: EvidenceLog,
    /// The gate through which reviews are requested.
    pub gate: Gate,
    host_id: Text,
    policies: PolicySet,
    local_user: Json,
    capabilities: RwLock<BTreeMap<Text, Vec<Arc<RegisteredCapability>>>>,
    safety: RwLock<Option<SafetyOptions>>,
}

impl CapabilityHost {
    /// Evidence is written to `client`. So are reviews, unless `gate` is given.
    pub fn open(
        client: Arc<dyn Client>,
        gate: Option<Gate>,
        options: HostOptions,
    ) -> Result<Self, RpcError> {
        let HostOptions { host_id, workspace, policy, policy_file, reviewers } = options;
        let evidence = EvidenceLog::open(client.clone(), workspace, &host_id)?;
        let gate_options = GateOptions {
            workspace: evidence.0.workspace.clone(),
            agent: evidence.0.from.clone(),
            reviewers,
            signing_key: None,
        };
        let policies = match (policy, policy_file) {
            (Some(policy), _) => PolicySet::from_policy(policy),
            (None, Some(path)) => PolicySet::from_file(&path),
            (None, None) => PolicySet::discover(&Vec::from_iter(std::env::current_dir())),
        };
        let (gate, local_user) = (
            gate.map_or_else(|| Gate::open(client, gate_options), Ok)?,
            object! { "id": "local", "type": "user" }?,
        );
        Ok(Self {
            evidence,
            gate,
            host_id,
            policies,
            local_user,
            capabilities: RwLock::default(),
            safety: RwLock::default(),
        })
    }

    /// Returns the capability's `id:version`.
    pub fn register(&self, descriptor: Descriptor) -> Result<Text, RpcError> {
        let uri: Text = format!("{}:{}", descriptor.id, descriptor.version).into();
        let create_error = |cause: &dyn std::fmt::Display| {
            ErrorCode::PARAMS.with_message(format!("{uri}: {cause}"))
        };
        let compile = |schema: &Json| {
            Schema::compile(
                &serde_json::from_str(schema.as_str()).map_err(|error| create_error(&error))?,
            )
            .map_err(|cause| create_error(&cause))
        };
        let schema = descriptor.input_schema.as_ref().map(compile).transpose()?;
        let mut capabilities = self.capabilities.write();
        let versions = capabilities.entry(descriptor.id.clone()).or_default();
        if versions.iter().any(|registered| registered.uri == uri) {
            return Err(create_error(&"the capability is registered already"));
        }
        versions.push(Arc::new(RegisteredCapability { descriptor, uri: uri.clone(), schema }));
        Ok(uri)
    }

    pub fn set_safety(&self, safety: SafetyOptions) {
        *self.safety.write() = Some(safety);
    }

    /// An error means that nothing may run: the evidence could not be stored, or the request is malformed.
    pub fn begin(&self, request: InvocationRequest) -> Result<Admission, RpcError> {
        let matches_version = |registered: &&Arc<RegisteredCapability>| {
            request.version.as_ref().is_none_or(|version| *version == registered.descriptor.version)
        };
        let matched = self
            .capabilities
            .read()
            .get(&request.capability_id)
            .and_then(|versions| versions.iter().rfind(matches_version).cloned());
        let payload = request.payload.clone().unwrap_or(Json::EMPTY_OBJECT);
        let mut events = self.create_events(&request, matched.as_deref(), &payload)?;
        let keeps_result = request.invocation_id.is_some();
        if let Some(previous) =
            keeps_result.then(|| self.find_previous_result(&mut events)).transpose()?.flatten()
        {
            return Ok(Admission::Ended(previous.into()));
        }
        let Some(capability) = matched else {
            return self.record_denial(
                events,
                Denial::new(
                    "capability_not_found",
                    format!("There is no capability {}", request.capability_id),
                ),
            );
        };
        if capability.descriptor.enabled == Some(false) {
            let error = object! { "code": "capability_disabled", "message": format!("{} is disabled", capability.uri) }?;
            let result = events.add_final_event(
                "execution_skipped",
                object! { "reason": "capability_disabled" }?,
                EvidenceOutcome::Skipped,
                Some(error),
                None,
            )?;
            return events
                .flush(&self.evidence, AppendOptions::default())
                .map(|()| Admission::Ended(result.into()));
        }
        let mut grant = None;
        let checks = AdmissionChecks {
            evidence: &self.evidence,
            gate: &self.gate,
            policies: &self.policies,
            safety: &self.safety,
        };
        let admitted = checks.admit(
            &capability,
            request.mode.as_deref().unwrap_or("sync"),
            &payload,
            &mut events,
            &mut grant,
        );
        if let Err(admission_error) =
            admitted.and_then(|()| self.record_start(&capability, keeps_result, &mut events))
        {
            let cause = match &admission_error {
                AdmissionError::Denied(denial) => &denial.message,
                AdmissionError::Failed(error) => &error.message,
            };
            self.settle_grant(grant, &events, Some(format!("It did not run: {cause}")));
            return match admission_error {
                AdmissionError::Denied(denial) => self.record_denial(events, denial),
                // A concurrent caller has started this invocation.
                AdmissionError::Failed(error) if error.code == ErrorCode::ALREADY_CLAIMED => Ok(
                    Admission::Ended(self.find_previous_result(&mut events)?.ok_or(error)?.into()),
                ),
                AdmissionError::Failed(error) => Err(error),
            };
        }
        let edited_payload =
            grant.as_ref().filter(|grant| grant.is_edited).map(|grant| grant.payload.clone());
        Ok(Admission::Started(Box::new(Execution {
            capability_uri: capability.uri.clone(),
            input: edited_payload.clone().unwrap_or(payload),
            edited_payload,
            keeps_result,
            events,
            grant,
            start_time: Instant::now(),
        })))
    }

    fn create_events(
        &self,
        request: &InvocationRequest,
        matched: Option<&RegisteredCapability>,
        payload: &Json,
    ) -> Result<InvocationEvents, RpcError> {
        let correlation = request.correlation.as_deref().map(redact_for_evidence).transpose()?;
        let requested_id = request
            .correlation_id
            .clone()
            .or_else(|| request.correlation.as_ref()?.get_text("correlation_id"));
        let id_field =
            object! { "correlation_id": requested_id.map_or_else(|| generate_id("corr"), Ok)? }?;
        let principal = request.subject.as_deref().unwrap_or(&self.local_user);
        let capability_version = matched.map(|registered| registered.descriptor.version.clone());
        let base = Event {
            action_digest: Some(compute_action_digest(
                &request.capability_id,
                capability_version.as_deref(),
                principal,
                payload,
            )?),
            capability_id: request.capability_id.clone(),
            capability_version,
            correlation: correlation
                .map_or(Ok(id_field.clone()), |correlation| correlation.merge(&id_field))?,
            host_id: self.host_id.clone(),
            invocation_id: request.invocation_id.clone().map_or_else(|| generate_id("inv"), Ok)?,
            subject: Some(
                request
                    .subject
                    .as_deref()
                    .map_or(Ok(self.local_user.clone()), redact_for_evidence)?,
            ),
            ..Event::default()
        };
        Ok(InvocationEvents::new(base))
    }

    fn find_previous_result(
        &self,
        events: &mut InvocationEvents,
    ) -> Result<Option<InvocationResult>, RpcError> {
        let Some(previous) = self
            .evidence
            .describe(Some(&events.base.correlation_id()), Some(&events.base.invocation_id))?
            .invocation
        else {
            return Ok(None);
        };
        if previous.action_digest != events.base.action_digest {
            return Err(ErrorCode::PARAMS.with_message(format!(
                "The invocation id {} was used for another request",
                previous.id
            )));
        }
        let result = match &previous.result {
            Some(stored) => stored.deserialize()?,
            None => {
                let error = object! { "type": "Unsettled", "message": "It was started before and has not ended, so it is not run again" }?;
                InvocationResult {
                    evidence_ids: Vec::new(),
                    ..events.add_final_event(
                        "",
                        Json::EMPTY_OBJECT,
                        EvidenceOutcome::Indeterminate,
                        Some(error),
                        None,
                    )?
                }
            }
        };
        Ok(Some(InvocationResult { replayed: Some(true), ..result }))
    }

    fn record_start(
        &self,
        capability: &RegisteredCapability,
        once: bool,
        events: &mut InvocationEvents,
    ) -> Result<(), AdmissionError> {
        events.base.execution_id = Some(generate_id("exec")?);
        events.add_event("execution_started", object! { "capability_uri": capability.uri }?)?;
        let action_limit = get_action_limit(&capability.descriptor);
        events.flush(&self.evidence, AppendOptions { action_limit, once, result: None }).map_err(
            |error| {
                (events.base.execution_id, _) = (None, events.unwritten.pop());
                match action_limit.filter(|_| error.get_data_field("executions").is_some()) {
                    Some(limit) => deny_over_budget(events, limit),
                    None => error.into(),
                }
            },
        )
    }

    fn record_denial(
        &self,
        mut events: InvocationEvents,
        denial: Denial,
    ) -> Result<Admission, RpcError> {
        let result = events.add_final_event(
            "execution_denied",
            object! { "reason": denial.code }?,
            EvidenceOutcome::Denied,
            None,
            Some(denial),
        )?;
        events
            .flush(&self.evidence, AppendOptions::default())
            .map(|()| Admission::Ended(result.into()))
    }

    /// Records a handler-defined event, and returns its id.
    pub fn emit_event(
        &self,
        execution: &mut Execution,
        event_type: &str,
        payload: &JsonObject,
    ) -> Result<Text, RpcError> {
        if RESERVED_EVENT_PREFIXES.iter().any(|reserved| event_type.starts_with(reserved)) {
            return Err(ErrorCode::PARAMS
                .with_message(format!("The event type {event_type} is reserved for the host")));
        }
        let custom_event = create_event(
            &execution.events.base,
            event_type,
            redact_for_evidence(&redact_input_secrets(&execution.input, payload)?)?,
        )?;
        self.evidence.append(std::slice::from_ref(&custom_event), AppendOptions::default())?;
        execution.events.evidence_ids.push(custom_event.event_id.clone());
        Ok(custom_event.event_id)
    }

    /// Records how the handler ended. `error` is `{type, message}`; `data` is needed only if the
    /// execution keeps its result.
    pub fn finish(
        &self,
        execution: Execution,
        outcome: EvidenceOutcome,
        error: Option<Json>,
        data: Option<&Json>,
    ) -> Result<InvocationResult, RpcError> {
        let Execution {
            capability_uri, keeps_result, mut events, input, grant, start_time, ..
        } = execution;
        let create_default_error =
            || object! { "type": "Error", "message": "The handler gave no readable error" };
        let error = error
            .map(Ok)
            .or_else(|| (outcome != EvidenceOutcome::Success).then(create_default_error))
            .transpose()?;
        let event_type = match outcome {
            EvidenceOutcome::Success => "execution_completed",
            EvidenceOutcome::Indeterminate => "execution_indeterminate",
            _ => "execution_failed",
        };
        let payload = object! { "capability_uri": capability_uri, "duration_ms": start_time.elapsed().as_millis() as u64 }?;
        let logged_error = error
            .as_ref()
            .map(|error| redact_for_evidence(&redact_input_secrets(&input, error)?))
            .transpose()?;
        let result = InvocationResult {
            error,
            ..events.add_final_event(event_type, payload, outcome, logged_error.clone(), None)?
        };
        let stored_result = keeps_result.then(|| {
            let data = data
                .filter(|data| data.as_str().len() < self.evidence.0.client.limits().bytes / 2)
                .map(|data| redact(&redact_input_secrets(&input, data)?))
                .transpose()?;
            Json::from_value(&InvocationResult {
                data,
                error: logged_error.clone(),
                ..result.clone()
            })
        });
        events.flush(
            &self.evidence,
            AppendOptions {
                result: stored_result.transpose()?.as_ref(),
                ..AppendOptions::default()
            },
        )?;
        // An indeterminate run stays unsettled, for a person to resolve.
        let failure =
            logged_error.map(|error| error.get_text("message").unwrap_or_default().into());
        self.settle_grant(
            grant.filter(|_| outcome != EvidenceOutcome::Indeterminate),
            &events,
            failure,
        );
        Ok(result)
    }

    /// Logs a settlement error instead of returning it, so the caller still gets its result.
    fn settle_grant(
        &self,
        grant: Option<Grant>,
        events: &InvocationEvents,
        failure: Option<String>,
    ) {
        if let Some(Err(error)) =
            grant.map(|grant| grant.settle(&self.gate, &events.base, failure.as_deref()))
        {
            tracing::warn!(error = error.message, "an approved call was not settled");
        }
    }
}

fn redact_input_secrets(input: &Json, value: &Json) -> Result<Json, JsonError> {
    Secrets::extract(input)?.1.redact_occurrences(value)
}
