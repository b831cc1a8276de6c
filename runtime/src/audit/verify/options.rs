//! The inputs of a verification.

use chap_core::Digest;
use chap_core::crypto::VerifierKey;
use chap_core::proof::Checkpoint;
use serde::Deserialize;

/// Trusted values that the verifier obtained independently of the log's holder.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VerifyOptions {
    /// The chain's head, now or at any earlier time.
    pub head: Option<Digest>,
    /// Checkpoints of this log, from now or earlier.
    pub checkpoints: Vec<Checkpoint>,
    /// The log's pinned keys. Every checkpoint must be signed by one of them.
    pub keys: Vec<VerifierKey>,
    /// Each must have cosigned a checkpoint of this log.
    pub witnesses: Vec<VerifierKey>,
    /// A timestamp authority's PEM certificate chain, root last. It must have timestamped a
    /// checkpoint.
    pub timestamp_authority: Option<String>,
}
