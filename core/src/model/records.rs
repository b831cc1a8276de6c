//! Objects that are written once and then only read.

use serde::{Deserialize, Serialize};

use super::index::Index;
use super::indexed::{IndexEntries, Indexed};
use super::kind::Kind;
use crate::json::Json;
use crate::primitives::{Digest, Text, Timestamp};
use crate::protocol::ErrorCode;

/// A reviewer's edit.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Override {
    pub based_on_artefact: Json,
    pub diff: Json,
    pub id: Text,
    pub instance_id: Option<Text>,
    pub intent_preserved: Option<bool>,
    pub logical_id: Option<Text>,
    pub policy_refs: Vec<Text>,
    pub rationale: Text,
    pub result: Json,
    pub reviewer: Text,
    pub seq: u64,
    pub tags: Vec<Text>,
    pub task_id: Text,
    pub ts: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Snapshot {
    pub id: Text,
    pub seq: u64,
    pub produced_by: Text,
    pub produced_at: Timestamp,
    pub content: Json,
    pub content_hash: Digest,
}

/// The result of a routing method, with its rationale.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RouteDecision {
    pub id: Text,
    pub seq: u64,
    pub decision_type: Text,
    pub outcome: Json,
    pub produced_by: Text,
    pub produced_at: Timestamp,
    pub task: Text,
    pub policy_id: Option<Text>,
    pub hints_observed: Json,
    pub rationale: Text,
    pub extra: Json,
}

macro_rules! impl_indexed_by_seq {
    ($($type:ident),*) => {$(
        impl Indexed for $type {
            fn id(&self) -> Text {
                self.id.clone()
            }

            fn index_entries(&self) -> IndexEntries {
                Kind::$type.index_entries(self.seq, false, None)
            }
        }
    )*};
}

impl_indexed_by_seq!(Override, Snapshot, RouteDecision);

/// The cached response to a call with an `idempotency_key`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct IdempotencyRecord {
    pub id: Text,
    /// The digest of the call's method and parameters.
    pub request: Digest,
    pub result: Json,
}

impl Indexed for IdempotencyRecord {
    fn id(&self) -> Text {
        self.id.clone()
    }
}

/// The `seq` of a signed call, keyed by the digest of the unsigned envelope.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SignedCall {
    pub id: Text,
    pub seq: u64,
    pub refused: Option<ErrorCode>,
}

impl Indexed for SignedCall {
    fn id(&self) -> Text {
        self.id.clone()
    }
}

/// Key-value data that is not derived from the log, such as a token's hash.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct MetadataRecord {
    #[serde(rename = "topic")]
    pub namespace: Text,
    pub name: Text,
    /// The position in the namespace's index; `None` if the record is not indexed.
    pub position: Option<i64>,
    pub body: Json,
}

impl MetadataRecord {
    pub fn format_id(namespace: &str, name: &str) -> Text {
        compact_str::format_compact!("{namespace}/{name}")
    }
}

impl Indexed for MetadataRecord {
    fn id(&self) -> Text {
        Self::format_id(&self.namespace, &self.name)
    }

    fn index_entries(&self) -> IndexEntries {
        self.position
            .map(|position| (Index::Metadata.with_key(self.namespace.clone()), position))
            .into_iter()
            .collect()
    }
}
