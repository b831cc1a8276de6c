use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::indexed::{IndexEntries, Indexed};
use super::kind::Kind;
use crate::json::Json;
use crate::primitives::{Digest, Text, Timestamp};

/// The exclusive right to execute the approved artefact of a task or of one of its successors.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    /// The id of the first task in the chain of successors.
    #[serde(rename = "line")]
    pub root_task_id: Text,
    pub task_id: Text,
    pub seq: u64,
    pub artefact_digest: Digest,
    pub claimed_by: Text,
    pub claimed_at: Timestamp,
    /// Absent while the execution is in progress, or if its process crashed.
    pub settlement: Option<Settlement>,
    /// What the claimant reported after a person had resolved the claim.
    pub late_settlement: Option<Settlement>,
    /// Whether the late settlement contradicts the resolution. `task.resolve` clears it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub contradicted: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Settlement {
    pub succeeded: bool,
    pub result: Option<Json>,
    pub error: Option<Json>,
    pub note: Option<Text>,
    /// The claimant, or the person who resolved the claim.
    pub by: Text,
    pub at: Timestamp,
}

impl Indexed for Claim {
    fn id(&self) -> Text {
        self.root_task_id.clone()
    }

    fn index_entries(&self) -> IndexEntries {
        Kind::Claim.index_entries(self.seq, self.settlement.is_none() || self.contradicted, None)
    }
}

/// Maps a sender's deduplication `key` to a task.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TaskKey {
    pub id: Text,
    pub task_id: Text,
}

impl Indexed for TaskKey {
    fn id(&self) -> Text {
        self.id.clone()
    }
}
