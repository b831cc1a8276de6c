//! External attestations of checkpoints.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::primitives::{Text, Timestamp};
use crate::storage::MetadataNamespace;

/// A checkpoint that a witness has cosigned or a timestamp authority has timestamped.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Anchor {
    /// A witness's name, or the host of a timestamp authority.
    pub by: Text,
    pub size: u64,
    pub at: Timestamp,
    /// Includes the cosignature if the anchor is from a witness.
    pub checkpoint: String,
    /// An RFC 3161 response for the checkpoint's body, in base64.
    pub timestamp: Option<String>,
}

impl MetadataNamespace for Anchor {
    const NAMESPACE: &str = "anchor";
}
