//! Writes and reads evidence events in a workspace.

use std::sync::Arc;

use chap_core::capability::{Event, compute_root_hash};
use chap_core::methods::{EventPage, EvidenceDescription};
use chap_core::{ErrorCode, Json, RpcError, Text, object};
use serde::Serialize;

use crate::client::{Client, Session};
use crate::platform::{format_precise_time, generate_random_bytes};

pub const DEFAULT_EVIDENCE_WORKSPACE: &str = "wsp_evidence";

#[derive(Clone)]
pub struct EvidenceLog(pub Session);

/// The parameters of `evidence.append`, in canonical order.
#[derive(Serialize)]
struct AppendParams<'a> {
    action_limit: Option<u64>,
    event: &'a Event,
    from: &'a str,
    once: Option<bool>,
    result: Option<&'a Json>,
    workspace: &'a str,
}

/// Parameters that apply only to the last event of a commit.
#[derive(Default, Clone, Copy)]
pub(crate) struct AppendOptions<'a> {
    pub action_limit: Option<u64>,
    pub once: bool,
    pub result: Option<&'a Json>,
}

/// Returns `prefix`, an underscore and 32 hex digits.
pub(crate) fn format_id(prefix: &str, bytes: &[u8]) -> Text {
    [prefix, "_", &const_hex::encode(bytes.get(..16).unwrap_or(bytes))].concat().into()
}

pub(crate) fn generate_id(prefix: &str) -> Result<Text, RpcError> {
    Ok(format_id(prefix, &generate_random_bytes()?))
}

/// Creates an event of the invocation that `base` describes, with the current time.
pub(crate) fn create_event(
    base: &Event,
    event_type: &str,
    payload: Json,
) -> Result<Event, RpcError> {
    Ok(Event {
        event_id: generate_id("evt")?,
        event_type: event_type.into(),
        timestamp: format_precise_time(),
        payload,
        ..base.clone()
    })
}

impl EvidenceLog {
    /// Joins the host to the workspace, as the agent `agent:<host_id>`.
    pub fn open(
        client: Arc<dyn Client>,
        workspace: Option<Text>,
        host_id: &str,
    ) -> Result<Self, RpcError> {
        let session = Session::new(
            client,
            workspace.unwrap_or(DEFAULT_EVIDENCE_WORKSPACE.into()),
            format!("agent:{host_id}"),
        );
        session.join_all([&session.from])?;
        Ok(Self(session))
    }

    /// Appends the events atomically.
    pub(crate) fn append(
        &self,
        events: &[Event],
        append_options: AppendOptions,
    ) -> Result<(), RpcError> {
        let Session { client, workspace, from, .. } = &self.0;
        let call = |(index, event)| {
            let AppendOptions { action_limit, once, result } =
                if index + 1 == events.len() { append_options } else { AppendOptions::default() };
            let params = AppendParams {
                action_limit,
                event,
                from,
                once: once.then_some(true),
                result,
                workspace,
            };
            Ok(object! { "jsonrpc": "2.0", "method": "evidence.append", "params": params }?
                .check_limits(client.limits())?)
        };
        match events {
            [event] => client.dispatch(&call((0, event))?).outcome.map(drop),
            _ => self
                .0
                .call_batch(
                    &events.iter().enumerate().map(call).collect::<Result<Vec<_>, RpcError>>()?,
                )
                .map(drop)
                .map_err(|(_, error)| error),
        }
    }

    pub fn describe(
        &self,
        correlation_id: Option<&str>,
        invocation_id: Option<&str>,
    ) -> Result<EvidenceDescription, RpcError> {
        self.0.call(
            "evidence.describe",
            object! { "correlation_id": correlation_id, "invocation_id": invocation_id },
        )
    }

    /// Returns a correlation's events, in order.
    pub fn read_events(
        &self,
        correlation_id: &str,
        include_hashes: bool,
    ) -> Result<Vec<Json>, RpcError> {
        let (mut events, mut cursor) = (Vec::new(), Some(0));
        while cursor.is_some() {
            let page: EventPage = self.0.call(
                "evidence.read",
                object! { "correlation_id": correlation_id, "hashes": include_hashes, "cursor": cursor },
            )?;
            events.extend(page.events);
            cursor = page.next_cursor;
        }
        Ok(events)
    }

    /// Returns a correlation's hash chain as a bundle that other CHP hosts can verify.
    pub fn build_bundle(&self, correlation_id: &str) -> Result<Json, RpcError> {
        let events = self.read_events(correlation_id, true)?;
        let first = events.first().ok_or_else(|| {
            ErrorCode::PARAMS.with_message(format!("There is no evidence for {correlation_id}"))
        })?;
        Ok(object! {
            "host_id": first.get("host_id"), "protocol_version": "0.2", "created_at": format_precise_time(),
            "canonicalization": "chp-stable-v1", "assurance": "hash-chain", "root_hash": compute_root_hash(events.iter().cloned()), "events": events,
        }?)
    }
}
