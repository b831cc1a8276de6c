//! Evidence events, and their hashes as the Capability Host Protocol defines them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::stable::{push_string, to_stable_text};
use crate::json::{Json, JsonError, object};
use crate::primitives::{Digest, Text, string_enum};

string_enum! {
    pub enum EvidenceOutcome { Success = "success", Failure = "failure", Denied = "denied", Skipped = "skipped", Indeterminate = "indeterminate" }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Denial {
    pub code: Text,
    pub details: Json,
    pub invariant_id: Option<Text>,
    pub message: String,
    pub retryable: bool,
}

impl Denial {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            code: Text::const_new(code),
            details: Json::EMPTY_OBJECT,
            invariant_id: None,
            message: message.into(),
            retryable: false,
        }
    }
}

/// An evidence event as its host sends it. The log adds its sequence number and hashes.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "EvidenceEvent")]
pub struct Event {
    pub action_digest: Option<Digest>,
    pub capability_id: Text,
    pub capability_version: Option<Text>,
    /// Contains a `correlation_id`. Each correlation is a separate hash chain.
    pub correlation: Json,
    pub denial: Option<Denial>,
    pub error: Option<Json>,
    pub event_id: Text,
    pub event_type: Text,
    pub execution_id: Option<Text>,
    pub host_id: Text,
    pub invocation_id: Text,
    pub outcome: Option<EvidenceOutcome>,
    pub payload: Json,
    pub subject: Option<Json>,
    pub timestamp: Text,
}

/// The sequence number and hashes that the log adds to an event.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "EvidenceSeal")]
pub struct Seal {
    pub content_hash: String,
    pub payload_commitment: String,
    pub prev_hash: Option<String>,
    pub sequence: u64,
}

const SCHEME: &str = "chp-event-hash-v2";

impl Event {
    pub fn correlation_id(&self) -> Text {
        self.correlation.get_text("correlation_id").unwrap_or_default()
    }

    pub fn seal(&self, sequence: u64, prev_hash: Option<String>) -> Result<Seal, &'static str> {
        let payload_commitment = Digest::from_data(to_stable_text(&self.payload)?).hex();
        let content_hash = self.compute_hash(
            "payload_commitment",
            &["\"", &payload_commitment, "\""].concat(),
            prev_hash.as_deref(),
        );
        Ok(Seal { content_hash, payload_commitment, prev_hash, sequence })
    }

    /// Computes the content hash. `body` is the stable text of the member `body_name`, which is the
    /// payload or its commitment.
    fn compute_hash(&self, body_name: &str, body: &str, prev_hash: Option<&str>) -> String {
        let (mut text, correlation_id) = (String::with_capacity(512), self.correlation_id());
        let members = [
            ("{\"capability_id\": ", Some(self.capability_id.as_str())),
            (", \"correlation_id\": ", Some(&correlation_id)),
            (", \"event_id\": ", Some(&self.event_id)),
            (", \"event_type\": ", Some(&self.event_type)),
            (", \"host_id\": ", Some(&self.host_id)),
            (", \"invocation_id\": ", Some(&self.invocation_id)),
            (", \"outcome\": ", self.outcome.map(EvidenceOutcome::name)),
            (&[", \"", body_name, "\": ", body, ", \"prev_hash\": "].concat(), prev_hash),
            (", \"timestamp\": ", Some(&self.timestamp)),
        ];
        for (prefix, value) in members {
            text.push_str(prefix);
            match value {
                Some(value) => push_string(&mut text, value),
                None => text.push_str("null"),
            }
        }
        Digest::from_data(text + "}").hex()
    }

    /// Builds the protocol's full form of an event from `logged`, its JSON in the log.
    pub(crate) fn to_published(
        logged: &Json,
        seal: Seal,
        with_hashes: bool,
    ) -> Result<Json, JsonError> {
        let defaults = object! { "capability_version": Json::NULL, "denial": Json::NULL, "error": Json::NULL, "outcome": Json::NULL }?;
        let added = object! {
            "assurance": object! { "level": "S1" }?, "redacted": true, "hash_scheme": SCHEME,
            "sequence": seal.sequence, "payload_commitment": seal.payload_commitment,
            "content_hash": with_hashes.then_some(seal.content_hash),
            "prev_hash": with_hashes.then(|| seal.prev_hash.as_deref().map(Json::string).unwrap_or_default()),
        }?;
        defaults.merge(logged)?.merge(&added)
    }
}

/// Computes the content hash of a published event under either scheme. It hashes the payload, and
/// does not trust the declared commitment.
pub fn compute_content_hash(published: &Json, prev_hash: Option<&str>) -> Result<String, String> {
    let require_text =
        |name| published.get_text(name).ok_or_else(|| format!("the event has no {name}"));
    let event = Event {
        capability_id: require_text("capability_id")?,
        correlation: published.get("correlation").unwrap_or_default(),
        event_id: require_text("event_id")?,
        event_type: require_text("event_type")?,
        host_id: require_text("host_id")?,
        invocation_id: require_text("invocation_id")?,
        outcome: published
            .get("outcome")
            .unwrap_or_default()
            .deserialize()
            .map_err(|error| format!("outcome: {error}"))?,
        payload: published.get("payload").unwrap_or(Json::EMPTY_OBJECT),
        timestamp: require_text("timestamp")?,
        ..Event::default()
    };
    match published.get_text("hash_scheme").as_deref() {
        None => Ok(event.compute_hash("payload", &to_stable_text(&event.payload)?, prev_hash)),
        Some(SCHEME) => {
            let seal = event.seal(0, prev_hash.map(Into::into))?;
            (require_text("payload_commitment")? == seal.payload_commitment)
                .then_some(seal.content_hash)
                .ok_or("the payload does not match its commitment".into())
        }
        Some(other) => Err(format!("the hash scheme {other} is unknown")),
    }
}

pub fn compute_root_hash(published: impl IntoIterator<Item = Json>) -> String {
    let lines = published
        .into_iter()
        .map(|event| format!("{}\n", event.get_text("content_hash").unwrap_or_default()));
    Digest::from_data(lines.collect::<String>()).hex()
}

/// Verifies a bundle's hash chain and root hash, and returns its event count.
pub fn check_bundle(bundle: &Json) -> Result<u64, String> {
    let (events, mut previous, mut count) =
        (bundle.get("events").unwrap_or_default(), None::<Text>, 0);
    for event in events.items() {
        let hash = compute_content_hash(&event, previous.as_deref())
            .map_err(|cause| format!("event {count}: {cause}"))?;
        if event.get_text("prev_hash") != previous
            || event.get_text("content_hash").is_none_or(|declared| declared != hash)
        {
            return Err(format!("event {count} was changed, or the one before it was removed"));
        }
        (previous, count) = (Some(hash.into()), count + 1);
    }
    match count {
        0 => Err("the bundle holds no events, so there is nothing to verify".into()),
        _ if bundle
            .get_text("root_hash")
            .is_none_or(|declared| declared != compute_root_hash(events.items())) =>
        {
            Err("the root hash does not match the events".into())
        }
        _ => Ok(count),
    }
}

/// Computes the digest that identifies an action, independently of the host.
pub fn compute_action_digest(
    id: &str,
    version: Option<&str>,
    principal: &Json,
    input: &Json,
) -> Result<Digest, JsonError> {
    let capability = object! { "id": id, "version": version }?;
    let document = object! { "capability": capability, "input": input, "principal": principal, "protocol": "chp/0.1", "semantic_context": Json::EMPTY_OBJECT };
    Ok(document?.digest())
}
