//! Buffers the events of one invocation, and builds its result.

use chap_core::capability::{Denial, Event, EvidenceOutcome, redact_for_evidence};
use chap_core::{Json, RpcError, Text};
use serde::{Deserialize, Serialize};

use super::evidence::{AppendOptions, EvidenceLog, create_event};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct InvocationResult {
    pub capability_id: Text,
    pub capability_version: Option<Text>,
    pub completed_at: Text,
    pub correlation: Json,
    /// Only in a replayed result, with secrets redacted. Otherwise the binding holds the value.
    pub data: Option<Json>,
    pub denial: Option<Denial>,
    pub error: Option<Json>,
    pub evidence_ids: Vec<Text>,
    pub invocation_id: Text,
    pub outcome: EvidenceOutcome,
    pub replayed: Option<bool>,
    pub started_at: Text,
}

/// One invocation's events.
pub(super) struct InvocationEvents {
    pub base: Event,
    pub unwritten: Vec<Event>,
    pub evidence_ids: Vec<Text>,
    started_at: Option<Text>,
}

impl InvocationEvents {
    pub fn new(base: Event) -> Self {
        Self { base, unwritten: Vec::new(), evidence_ids: Vec::new(), started_at: None }
    }

    pub fn add_event(&mut self, event_type: &str, payload: Json) -> Result<(), RpcError> {
        self.unwritten.push(create_event(&self.base, event_type, payload)?);
        Ok(())
    }

    pub fn flush(
        &mut self,
        evidence: &EvidenceLog,
        append_options: AppendOptions,
    ) -> Result<(), RpcError> {
        evidence.append(&self.unwritten, append_options)?;
        self.started_at =
            self.started_at.take().or(self.unwritten.first().map(|first| first.timestamp.clone()));
        self.evidence_ids.extend(self.unwritten.drain(..).map(|event| event.event_id));
        Ok(())
    }

    /// Adds the final event, and returns the invocation's result.
    pub fn add_final_event(
        &mut self,
        event_type: &str,
        payload: Json,
        outcome: EvidenceOutcome,
        error: Option<Json>,
        denial: Option<Denial>,
    ) -> Result<InvocationResult, RpcError> {
        let last = Event {
            outcome: Some(outcome),
            error: error.as_ref().map(redact_for_evidence).transpose()?,
            denial: denial.clone(),
            ..create_event(&self.base, event_type, payload)?
        };
        let started_at = self
            .started_at
            .clone()
            .unwrap_or_else(|| self.unwritten.first().unwrap_or(&last).timestamp.clone());
        let Event {
            capability_id,
            capability_version,
            correlation,
            invocation_id,
            timestamp: completed_at,
            ..
        } = last.clone();
        self.unwritten.push(last);
        let evidence_ids = self
            .evidence_ids
            .iter()
            .chain(self.unwritten.iter().map(|event| &event.event_id))
            .cloned()
            .collect();
        Ok(InvocationResult {
            capability_id,
            capability_version,
            completed_at,
            correlation,
            data: None,
            denial,
            error,
            evidence_ids,
            invocation_id,
            outcome,
            replayed: None,
            started_at,
        })
    }
}
