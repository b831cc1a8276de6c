//! Records a [`SignOff`] as one atomic batch.

use chap_core::{Digest, ErrorCode, Json, RpcError, Text, object};
use std::sync::Arc;

use super::sign_off::{SignOff, SignOffError, parse_participant_uri};
use crate::client::{Session, build_task_reference, get_created_task_id};

pub struct RecordedSignOff {
    pub task_id: Text,
    sent_envelopes: Vec<Json>,
    results: Vec<Json>,
}

impl RecordedSignOff {
    /// Returns the calls that were sent, with their `$ref` parameters resolved.
    pub fn resolve_envelopes(&self) -> Result<Vec<Json>, RpcError> {
        self.sent_envelopes
            .iter()
            .map(|call| chap_core::resolve_references(call, &self.results))
            .collect()
    }
}

pub struct Recorder {
    session: Session,
    reviewer: Text,
}

impl Recorder {
    /// On an embedded coordinator, also creates the workspace and joins both parties.
    pub fn open(session: Session, reviewer: &str, profiles: &[Text]) -> Result<Self, SignOffError> {
        let reviewer = parse_participant_uri(reviewer)?;
        if session.client.should_join(&session.workspace, &session.from)? {
            let creator = Session::new(Arc::clone(&session.client), session.workspace.clone(), "");
            match creator.call::<Json>("workspace.create", object! { "profiles": profiles }) {
                Err(error) if error.get_data_field("path") != Some(Json::string("workspace")) => {
                    return Err(error.into());
                }
                _ => {}
            }
        }
        session.join_all([&session.from, &reviewer])?;
        session.register_key()?;
        Ok(Self { session, reviewer })
    }

    pub fn reviewer(&self) -> &Text {
        &self.reviewer
    }

    /// Returns every entry of the workspace's log.
    pub fn read_log(&self) -> Result<Vec<Json>, RpcError> {
        let mut entries = Vec::new();
        self.session.read_log(0, None, None, |entry| {
            entries.push(Json::from_value(&entry)?);
            Ok::<_, RpcError>(())
        })?;
        Ok(entries)
    }

    /// Logs the proposal, its review and the decision in one transaction.
    pub fn record(&self, sign_off: &SignOff) -> Result<RecordedSignOff, SignOffError> {
        let approver = sign_off
            .approver
            .as_deref()
            .map_or_else(|| Ok(self.reviewer.clone()), parse_participant_uri)?;
        if approver == self.session.from {
            return Err(SignOffError::Invalid(format!(
                "The approver {approver} is the agent, which cannot decide its own work"
            )));
        }
        let (method, decision) =
            sign_off.build_decision_call(self.session.client.limits().bytes)?;
        let SignOff { kind, proposed, key, .. } = sign_off;
        let key = key.as_ref().map(|key| Digest::from_data(key.as_bytes()).hex());

        let mut envelopes: Vec<_> = if approver == self.reviewer {
            None
        } else {
            self.session.build_join_call(&approver)?
        }
        .into_iter()
        .collect();
        let (create_index, task_id) = (envelopes.len(), build_task_reference(envelopes.len())?);
        let decision_params = object! { "from": approver, "task_id": task_id, "approved_artefact_digest": proposed.digest() }?;
        let steps = [
            (
                "task.create",
                object! { "kind": kind, "assignee": self.session.from, "input": proposed }?,
            ),
            ("task.complete", object! { "task_id": task_id, "output": proposed }?),
            (
                "review.request",
                object! { "task_id": task_id, "artefact": proposed, "to": approver }?,
            ),
            (method, decision_params.merge(&decision)?),
        ];
        for (step, (method, params)) in steps.into_iter().enumerate() {
            let params = match &key {
                Some(key) => params.with_member(
                    "idempotency_key",
                    Some(&Json::string(&format!("record:{step}:{key}"))),
                ),
                None => Ok(params),
            };
            envelopes.push(
                self.session
                    .build_envelope(method, params)
                    .map_err(|error| SignOffError::Invalid(error.message))?,
            );
        }
        let results = match self.session.call_batch(&envelopes) {
            // Where the workspace requires review, completing the task has opened it.
            Err((index, error))
                if index == create_index + 2 && error.code == ErrorCode::NOT_AUTHORISED =>
            {
                envelopes.remove(index);
                self.session.call_batch(&envelopes)
            }
            results => results,
        };
        let results = results.map_err(|(_, error)| error)?;
        let task_id = get_created_task_id(results.get(create_index))?;
        Ok(RecordedSignOff { task_id, sent_envelopes: envelopes, results })
    }
}
