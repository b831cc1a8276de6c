use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::error::ErrorCode;
use crate::json::{Json, JsonError, ShapeError, object};
use crate::primitives::{Digest, Text, Timestamp};

/// One entry of a workspace's log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(into = "WireEntry", try_from = "WireEntry")]
pub struct Entry {
    pub seq: u64,
    pub arrived: Timestamp,
    /// The JSON-RPC call, with credentials replaced by their digests.
    pub call: Json,
    /// The error code of a refused call, if the workspace records refusals.
    pub refused: Option<ErrorCode>,
    /// `None` if the workspace's hash chain is disabled.
    pub prev_hash: Option<Digest>,
    /// The nondeterministic values of the call, such as generated ids and hook responses.
    pub assigned: Option<Json>,
}

impl Entry {
    /// Computes the chain head after this entry. As in CHAP, it covers only the call and its
    /// outcome.
    pub fn compute_link(&self) -> Digest {
        let previous = self.prev_hash.unwrap_or(Digest::ZERO);
        match self.refused {
            None => previous.chain_with(&[self.call.as_str()]),
            Some(code) => previous.chain_with(&[
                r#"{"outcome":{"code":"#,
                itoa::Buffer::new().format(code.0),
                r#","status":"refused"},"request":"#,
                self.call.as_str(),
                "}",
            ]),
        }
    }

    /// Builds the JSON value that the chain link covers.
    pub fn to_chain_record(&self) -> Result<Json, JsonError> {
        match self.refused {
            None => Ok(self.call.clone()),
            Some(code) => object! { "outcome": RefusedOutcome::new(code), "request": self.call },
        }
    }

    pub fn method(&self) -> Text {
        self.call.get_text("method").unwrap_or_default()
    }

    pub fn params(&self) -> Json {
        self.call.get("params").unwrap_or(Json::EMPTY_OBJECT)
    }

    pub fn workspace(&self) -> Option<Text> {
        self.params()
            .get_text("workspace")
            .or_else(|| self.get_assigned("workspace")?.deserialize().ok())
    }

    pub fn get_assigned(&self, name: &str) -> Option<Json> {
        self.assigned.as_ref()?.get(name)
    }
}

/// The wire form of an entry: an accepted call under `envelope`, a refused one under `request`.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Entry")]
struct WireEntry {
    arrived: Text,
    assigned: Option<Json>,
    envelope: Option<Json>,
    outcome: Option<RefusedOutcome>,
    prev_hash: Option<Digest>,
    request: Option<Json>,
    seq: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Refused")]
#[serde(deny_unknown_fields)]
struct RefusedOutcome {
    code: i32,
    status: Text,
}

impl RefusedOutcome {
    fn new(code: ErrorCode) -> Self {
        Self { code: code.0, status: Text::const_new("refused") }
    }
}

impl From<Entry> for WireEntry {
    fn from(Entry { seq, arrived, call, refused, prev_hash, assigned }: Entry) -> Self {
        let (envelope, request) =
            if refused.is_some() { (None, Some(call)) } else { (Some(call), None) };
        let arrived = compact_str::format_compact!("{arrived}");
        Self {
            arrived,
            assigned,
            envelope,
            outcome: refused.map(RefusedOutcome::new),
            prev_hash,
            request,
            seq,
        }
    }
}

impl TryFrom<WireEntry> for Entry {
    type Error = ShapeError;

    fn try_from(wire_entry: WireEntry) -> Result<Self, ShapeError> {
        let WireEntry { arrived: text, assigned, envelope, outcome, prev_hash, request, seq } =
            wire_entry;
        let (call, refused) = match (envelope, request, outcome) {
            (Some(call), None, None) => (call, None),
            (None, Some(call), Some(outcome)) if outcome.status == "refused" => {
                (call, Some(ErrorCode(outcome.code)))
            }
            _ => {
                return Err(ShapeError::new(
                    "",
                    "must have either envelope, or request with a refused outcome",
                ));
            }
        };
        if call.get_text("method").is_none() {
            return Err(ShapeError::new("", "is not a JSON-RPC call: method is missing"));
        }
        // Only the canonical format is accepted, so that any edit of the text changes the leaf
        // hash.
        let arrived = text.parse().ok().filter(|arrived: &Timestamp| arrived.to_string() == text);
        let arrived = arrived.ok_or_else(|| {
            ShapeError::new("arrived", "must be a UTC timestamp with milliseconds")
        })?;
        Ok(Self { seq, arrived, call, refused, prev_hash, assigned })
    }
}
