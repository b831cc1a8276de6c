//! The agent's side of a sign-off: request a review, wait, and run the approved artefact at most
//! once.

use std::sync::Arc;

use chap_core::rules::{ReviewOutcome, ReviewStatus};
use chap_core::{Digest, ErrorCode, Json, RpcError, Text, object};
use serde::{Deserialize, Serialize};

use super::claim::{ClaimResult, ClaimToken, resolve_existing_claim, sanitize_message};
use super::error::GateError;
use super::options::{GateOptions, ReviewOptions, check_reviewers};
use super::secrets::SecretValues;
use crate::client::{Client, Session, build_task_reference, get_created_task_id};
use crate::platform::generate_random_hex;

/// About 30 years, used when no timeout is given.
const MAX_TIMEOUT_SECONDS: f64 = 1e9;

/// A review whose deduplication key is held until [`Gate::release_key`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PendingCall {
    pub task_id: Text,
    key: Text,
}

#[derive(Clone)]
pub struct Gate {
    session: Session,
    reviewers: Option<Vec<Text>>,
}

impl Gate {
    /// On an embedded coordinator, also joins the agent and the reviewers.
    pub fn open(client: Arc<dyn Client>, options: GateOptions) -> Result<Self, RpcError> {
        let GateOptions { workspace, agent, reviewers, signing_key } = options;
        let session = Session { key: signing_key, ..Session::new(client, workspace, agent) };
        check_reviewers(reviewers.as_deref())?;
        session.join_all([&session.from].into_iter().chain(reviewers.iter().flatten()))?;
        session.register_key()?;
        Ok(Self { session, reviewers })
    }

    pub fn reviewers(&self) -> Option<&[Text]> {
        self.reviewers.as_deref()
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Opens a review of `artefact`, or finds the existing one for `options.key`. Returns the task
    /// id.
    ///
    /// In a tool call, `{"tool": name, "arguments": {...}}`, a reviewer may edit the arguments only.
    pub fn request(&self, artefact: &Json, options: &ReviewOptions) -> Result<Text, RpcError> {
        let (create_params, key) = (self.build_create_params(artefact, options)?, &options.key);
        let idempotency_key =
            key.as_ref().map(|key| format!("gate:{}", Digest::from_data(key.as_bytes()).hex()));
        let complete_params = object! { "task_id": build_task_reference(0)?, "output": artefact, "idempotency_key": idempotency_key };
        let calls = [
            self.session.build_envelope("task.create", Ok(create_params))?,
            self.session.build_envelope("task.complete", complete_params)?,
        ];
        let results = self.session.call_batch(&calls).map_err(|(_, error)| error)?;
        let task_id = get_created_task_id(results.first())?;
        if let Some((key, fingerprint)) = key.as_ref().zip(options.compute_instance_fingerprint()) {
            self.check_instance(&task_id, key, &fingerprint)?;
        }
        Ok(task_id)
    }

    fn check_instance(&self, task_id: &str, key: &str, fingerprint: &str) -> Result<(), RpcError> {
        let task: Json = self.session.call("task.describe", object! { "task_id": task_id })?;
        match task.get("routing_hints").and_then(|hints| hints.get_text("instance")) {
            Some(expected) if expected != fingerprint => Err(ErrorCode::PARAMS
                .with_message(format!(
                    "key {key:?} belongs to instance {expected} in {task_id}, but this call is on \
                     instance {fingerprint}: derive the key from the instance too"
                ))
                .with_data(object! { "task_id": task_id, "first_instance": expected, "instance": fingerprint })),
            _ => Ok(()),
        }
    }

    /// For a caller with no idempotency key, such as a model: the same artefact returns the same
    /// review, from any process, until [`Gate::release_key`] is called.
    pub fn request_deduplicated(
        &self,
        artefact: &Json,
        options: &ReviewOptions,
    ) -> Result<PendingCall, RpcError> {
        let scope = options.key.as_deref().unwrap_or_default();
        let key: Text =
            format!("call:{}", Digest::from_data([scope, "\n", artefact.as_str()].concat()).hex())
                .into();
        let create_params = self.build_create_params(
            artefact,
            &ReviewOptions { key: Some(key.clone()), ..options.clone() },
        )?;
        let created: Json = self.session.call("task.create", Ok(create_params))?;
        let task_id = get_created_task_id(Some(&created))?;
        if created.get_text("state").is_some_and(|state| state == "created") {
            let complete_params = object! { "task_id": task_id, "output": artefact, "idempotency_key": format!("gate:{task_id}") };
            self.session.call::<Json>("task.complete", complete_params)?;
        }
        Ok(PendingCall { task_id, key })
    }

    pub fn release_key(&self, pending_call: &PendingCall) -> Result<(), RpcError> {
        // A caller with no key revises by making a new call.
        if self.get_review_status(&pending_call.task_id)?.outcome == ReviewOutcome::Revise {
            self.withdraw(&pending_call.task_id, Some("A revised call gets a review of its own"))?;
        }
        self.session.call::<Json>("task.release_key", Json::from_value(pending_call)).map(drop)
    }

    fn build_create_params(
        &self,
        artefact: &Json,
        options: &ReviewOptions,
    ) -> Result<Json, RpcError> {
        let ReviewOptions { kind, key, expires_in, reviewers, routing_hints, schema, .. } = options;
        check_reviewers(reviewers.as_deref())?;
        let routing_hints = match options.compute_instance_fingerprint() {
            Some(fingerprint) => {
                let hints = routing_hints.clone().unwrap_or(Json::EMPTY_OBJECT);
                Some(hints.with_member("instance", Some(&Json::string(&fingerprint)))?)
            }
            None => routing_hints.clone(),
        };
        self.session.join_all(reviewers.iter().flatten())?;
        let is_tool_call =
            artefact.get_text("tool").is_some() && artefact.get("arguments").is_some();
        Ok(object! {
            "kind": kind, "input": artefact, "assignee": self.session.from, "review_required": true, "key": key,
            "reviewers": reviewers, "default_reviewers": self.reviewers.as_ref().filter(|_| reviewers.is_none()),
            "expires_in": expires_in, "schema": schema,
            "editable": is_tool_call.then_some("arguments"), "routing_hints": routing_hints,
        }?)
    }

    /// Builds the call for [`Client::wait`], whose result is a [`ReviewStatus`]. `None` means no
    /// timeout.
    pub fn build_wait_call(&self, task_id: &str, timeout: Option<f64>) -> Result<Json, RpcError> {
        let timeout = timeout.unwrap_or(MAX_TIMEOUT_SECONDS).clamp(0.0, MAX_TIMEOUT_SECONDS);
        self.session.sign_envelope(
            self.session
                .build_envelope("task.wait", object! { "task_id": task_id, "timeout": timeout })?,
        )
    }

    pub fn get_review_status(&self, task_id: &str) -> Result<ReviewStatus, RpcError> {
        self.session.call("task.wait", object! { "task_id": task_id, "timeout": 0 })
    }

    /// Submits a new artefact after a request for revision, which starts a new round.
    pub fn revise(&self, task_id: &str, artefact: &Json) -> Result<(), RpcError> {
        let task_id = self.get_review_status(task_id)?.task_id;
        self.session
            .call::<Json>("task.complete", object! { "task_id": task_id, "output": artefact })
            .map(drop)
    }

    /// [`Gate::revise`] for a step that its framework replays from the start. `revision_index`
    /// counts the step's revisions, and repeating one with the same artefact changes nothing.
    pub fn revise_once(
        &self,
        task_id: &str,
        artefact: &Json,
        revision_index: u32,
    ) -> Result<(), RpcError> {
        let status = self.get_review_status(task_id)?;
        if status.outcome != ReviewOutcome::Revise && status.artefact.as_ref() == Some(artefact) {
            return Ok(());
        }
        let key = format!("revise:{task_id}:{revision_index}:{}", artefact.digest().hex());
        let params =
            object! { "task_id": status.task_id, "output": artefact, "idempotency_key": key };
        match self.session.call::<Json>("task.complete", params) {
            // The revision was made before a successor replaced the task.
            Err(error) if error.get_data_field("path") == Some(Json::string("idempotency_key")) => {
                Ok(())
            }
            response => response.map(drop),
        }
    }

    pub fn withdraw(&self, task_id: &str, reason: Option<&str>) -> Result<(), RpcError> {
        let ReviewStatus { task_id, outcome, .. } = self.get_review_status(task_id)?;
        if outcome == ReviewOutcome::Withdrawn {
            return Ok(());
        }
        self.session
            .call::<Json>("task.withdraw", object! { "task_id": task_id, "reason": reason })
            .map(drop)
    }

    /// Returns the status of a review that is approved or claimed, so that the caller can validate
    /// its artefact before [`Gate::claim_artefact`].
    pub fn get_approval(&self, task_id: &str) -> Result<ReviewStatus, GateError> {
        match self.get_review_status(task_id)? {
            ReviewStatus { claim: None, outcome, reason, .. }
                if outcome != ReviewOutcome::Approved =>
            {
                Err(GateError::NotApproved { outcome, reason })
            }
            status => Ok(status),
        }
    }

    /// Reopens the review because the caller's validation refused the edited `artefact`. Returns the
    /// reason as it was logged, without `secrets`.
    pub fn refuse_edit(
        &self,
        task_id: &str,
        artefact: &Json,
        reason: &str,
        secrets: &SecretValues,
    ) -> Result<Text, RpcError> {
        let reason = sanitize_message(secrets, artefact, reason);
        let params =
            object! { "task_id": task_id, "artefact_digest": artefact.digest(), "reason": reason };
        match self.session.call::<Json>("review.reopen", params) {
            // Another worker or a reviewer has changed the review since it was read.
            Err(error)
                if matches!(
                    error.code,
                    ErrorCode::NOT_APPROVED
                        | ErrorCode::ALREADY_CLAIMED
                        | ErrorCode::SIG_ARTEFACT_DIGEST_MISMATCH
                ) => {}
            reopened => reopened.map(drop)?,
        }
        Ok(reason.into())
    }

    /// Returns the task's `input` and `routing_hints`.
    pub fn get_request(&self, task_id: &str) -> Result<Json, RpcError> {
        let task: Json = self.session.call("task.describe", object! { "task_id": task_id })?;
        Ok(object! { "input": task.get("input"), "routing_hints": task.get("routing_hints") }?)
    }

    /// Claims the exclusive right to run the approved artefact. Only the stored decision counts.
    pub fn claim(&self, task_id: &str) -> Result<ClaimResult, GateError> {
        let ReviewStatus { task_id, artefact_digest, claim, .. } =
            self.get_review_status(task_id)?;
        if let Some(claim) = claim {
            return resolve_existing_claim(claim);
        }
        self.claim_artefact(&task_id, artefact_digest)
    }

    /// [`Gate::claim`] for the `task_id` and `artefact_digest` of a [`Gate::get_approval`] status.
    pub fn claim_artefact(
        &self,
        task_id: &str,
        artefact_digest: Option<Digest>,
    ) -> Result<ClaimResult, GateError> {
        // The key is unique to this attempt, so a retry gets the same response and no other worker
        // does.
        let params = object! { "task_id": task_id, "artefact_digest": artefact_digest, "idempotency_key": generate_random_hex()? };
        let error = match self.session.call("task.claim", params) {
            Ok(token) => return Ok(ClaimResult::Claimed(token)),
            Err(error) => error,
        };
        if error.code == ErrorCode::SIG_ARTEFACT_DIGEST_MISMATCH {
            let reason = Some(Text::const_new("the artefact changed before it was claimed"));
            return Err(GateError::NotApproved { outcome: ReviewOutcome::Pending, reason });
        }
        if error.get_data_field("reopen").is_some() {
            match self.session.call::<Json>("review.reopen", object! { "task_id": task_id }) {
                // Another worker has already reopened the review.
                Err(reopen_error) if reopen_error.code == ErrorCode::NOT_APPROVED => {}
                reopened => reopened.map(drop)?,
            }
        }
        fn read_detail<T: serde::de::DeserializeOwned>(error: &RpcError, name: &str) -> Option<T> {
            error.get_data_field(name)?.deserialize().ok()
        }
        match (read_detail(&error, "claim"), read_detail(&error, "outcome")) {
            (Some(claim), _) => resolve_existing_claim(claim),
            (_, Some(outcome)) => {
                Err(GateError::NotApproved { outcome, reason: read_detail(&error, "reason") })
            }
            _ => Err(error.into()),
        }
    }

    /// Records that the run succeeded. `result` is its value, or the reason that it has no JSON
    /// form. A value that exceeds the log's limits is replaced by a note.
    pub fn record_success(
        &self,
        token: &ClaimToken,
        result: Result<Json, String>,
    ) -> Result<(), RpcError> {
        let redact_result = |result: Json| {
            token.secrets.redact_json(&token.artefact, result).map_err(|error| error.to_string())
        };
        let cause = match result
            .and_then(redact_result)
            .map(|result| self.send_settlement(token, object! { "result": result }?))
        {
            Ok(Err(error)) if matches!(error.code, ErrorCode::REQUEST | ErrorCode::PARAMS) => {
                error.message
            }
            Ok(settled) => return settled,
            Err(cause) => cause,
        };
        self.send_settlement(
            token,
            object! { "note": format!("The result was not stored: {}", token.sanitize_message(&cause)) }?,
        )
    }

    pub fn record_failure(&self, token: &ClaimToken, error: &str) -> Result<(), RpcError> {
        self.send_settlement(token, object! { "error": token.sanitize_message(error) }?)
    }

    fn send_settlement(&self, token: &ClaimToken, settlement: Json) -> Result<(), RpcError> {
        let claim = object! { "task_id": token.task_id, "artefact_digest": token.artefact_digest }?;
        self.session.call::<Json>("task.settle", claim.merge(&settlement)).map(drop)
    }
}
