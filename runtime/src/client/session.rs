//! Builds, signs and sends one member's calls.

use std::sync::Arc;

use chap_core::crypto::SigningKey;
use chap_core::json::JsonError;
use chap_core::methods::AuditPage;
use chap_core::{Entry, ErrorCode, Json, RpcError, Text, object};
use serde::de::DeserializeOwned;

use super::interface::Client;
use crate::platform::generate_random_hex;

const LOG_PAGE_ENTRIES: usize = 500;

/// One member's calls to one workspace.
#[derive(Clone)]
pub struct Session {
    pub client: Arc<dyn Client>,
    pub workspace: Text,
    /// Empty for an anonymous reader.
    pub from: Text,
    pub key: Option<SigningKey>,
}

impl Session {
    pub fn new(client: Arc<dyn Client>, workspace: impl Into<Text>, from: impl Into<Text>) -> Self {
        Self { client, workspace: workspace.into(), from: from.into(), key: None }
    }

    /// Builds a call of `method` in this workspace. The sender is this member, unless `params` has
    /// `from`.
    pub fn build_envelope(
        &self,
        method: &str,
        params: Result<Json, JsonError>,
    ) -> Result<Json, RpcError> {
        let [workspace, from] =
            [&self.workspace, &self.from].map(|name| Some(name).filter(|name| !name.is_empty()));
        let envelope = Json::from_call(
            method,
            &object! { "workspace": workspace, "from": from }?.merge(&params?)?,
        )?;
        // A repeated signature is treated as a replay, so each signed call needs a unique id.
        let envelope = match self.key {
            Some(_) => self
                .client
                .prepare(&envelope)?
                .with_member("id", Some(&Json::string(&generate_random_hex()?)))?,
            None => envelope,
        };
        Ok(envelope.check_limits(self.client.limits())?)
    }

    pub fn sign_envelope(&self, envelope: Json) -> Result<Json, RpcError> {
        Ok(self.key.as_ref().map(|key| key.sign(&envelope)).transpose()?.unwrap_or(envelope))
    }

    pub fn call<T: DeserializeOwned>(
        &self,
        method: &str,
        params: Result<Json, JsonError>,
    ) -> Result<T, RpcError> {
        let envelope = self.sign_envelope(self.build_envelope(method, params)?)?;
        Ok(self.client.dispatch(&envelope).outcome?.deserialize()?)
    }

    /// Returns the results of an atomic batch, or the index and error of the call that failed.
    pub fn call_batch(&self, envelopes: &[Json]) -> Result<Vec<Json>, (usize, RpcError)> {
        let signer = self.key.as_ref().map(|key| (self.from.as_str(), key));
        let call_results =
            self.client.dispatch_batch(envelopes, signer).into_iter().map(|reply| reply.outcome);
        let results = call_results.enumerate().filter(
            |(_, outcome)| !matches!(outcome, Err(error) if error.code == ErrorCode::BATCH_ABORTED),
        );
        results.map(|(index, outcome)| outcome.map_err(|error| (index, error))).collect()
    }

    /// Calls `visit` for each log entry in `from_seq..to_seq` that matches the `audit.read` `filter`.
    /// Reads one page at a time, and stops at the first error.
    pub fn read_log<E: From<RpcError>>(
        &self,
        mut from_seq: u64,
        to_seq: Option<u64>,
        filter: Option<&Json>,
        mut visit: impl FnMut(Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        loop {
            let range =
                object! { "from_seq": from_seq, "to_seq": to_seq }.map_err(RpcError::from)?;
            let params = object! { "range": range, "filter": filter, "limit": LOG_PAGE_ENTRIES };
            let page: AuditPage = self.call("audit.read", params)?;
            page.entries.into_iter().try_for_each(&mut visit)?;
            if page.truncated.is_none() {
                return Ok(());
            }
            from_seq = page.next_seq;
        }
    }

    /// Builds the call that joins `uri`, if [`Client::should_join`] is true.
    pub fn build_join_call(&self, uri: &str) -> Result<Option<Json>, RpcError> {
        if !self.client.should_join(&self.workspace, uri)? {
            return Ok(None);
        }
        let public_key = self
            .key
            .as_ref()
            .filter(|_| uri == self.from)
            .map(SigningKey::public_jwk)
            .transpose()?;
        let jwks = public_key.map(|key| object! { "keys": [key] }).transpose()?;
        let participant_type = uri.split_once(':').map_or("human", |(scheme, _)| scheme);
        self.build_envelope(
            "participant.join",
            object! { "from": uri, "type": participant_type, "jwks": jwks },
        )
        .map(Some)
    }

    /// Registers this session's signing key, if it has one. Idempotent.
    pub fn register_key(&self) -> Result<(), RpcError> {
        let Some(key) = &self.key else { return Ok(()) };
        self.call::<Json>("participant.add_key", object! { "jwk": key.public_jwk()? }).map(drop)
    }

    /// Joins each of `uris` that is not a member yet.
    pub fn join_all<'a>(&self, uris: impl IntoIterator<Item = &'a Text>) -> Result<(), RpcError> {
        for uri in uris.into_iter().filter(|uri| !chap_core::model::is_scope(uri)) {
            self.build_join_call(uri)?
                .map(|join| self.client.dispatch(&join).outcome)
                .transpose()?;
        }
        Ok(())
    }
}

/// Reads the `task_id` from the result of a `task.create`.
pub(crate) fn get_created_task_id(result: Option<&Json>) -> Result<Text, RpcError> {
    let task_id = result.and_then(|result| result.get_text("task_id"));
    task_id
        .ok_or_else(|| ErrorCode::INTERNAL.with_message("The result of task.create has no task_id"))
}

/// A reference to the id of the task that the batch's call at `index` creates.
pub fn build_task_reference(index: usize) -> Result<Json, JsonError> {
    object! { "$ref": format!("{index}.task_id") }
}
