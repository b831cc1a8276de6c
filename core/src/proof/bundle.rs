//! The formats of exports and proof bundles.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::anchor::Anchor;
use super::node::Node;
use crate::primitives::{Digest, Text};
use crate::protocol::Entry;

/// The first line of an export. Its values are declared by the exporter, and must be verified.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ExportHeader {
    pub chap_export: u32,
    pub workspace: Text,
    pub entries: u64,
    pub chain_head: Digest,
    /// A checkpoint over exactly the exported entries.
    pub checkpoint: Option<String>,
    #[serde(default)]
    pub anchors: Vec<Anchor>,
}

impl ExportHeader {
    pub const VERSION: u32 = 1;
}

/// Log entries with their inclusion proofs against a checkpoint.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Bundle {
    pub chap_proof: u32,
    pub workspace: Text,
    pub task_id: Option<Text>,
    pub checkpoint: String,
    pub entries: Vec<InclusionProof>,
    /// Consistency proofs from earlier trees to the checkpoint's tree.
    pub earlier: Vec<ConsistencyProof>,
    pub anchors: Vec<Anchor>,
}

impl Bundle {
    pub const VERSION: u32 = 1;
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Included")]
pub struct InclusionProof {
    pub entry: Entry,
    /// The RFC 6962 inclusion proof.
    pub proof: Vec<Node>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Extended")]
pub struct ConsistencyProof {
    pub size: u64,
    pub root: Node,
    /// The RFC 6962 consistency proof.
    pub proof: Vec<Node>,
}
