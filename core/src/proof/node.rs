//! Merkle tree hashes.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use crate::primitives::impl_string_serde;

/// The hash of a Merkle tree node, formatted as base64.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Node(pub [u8; 32]);

impl std::fmt::Display for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&BASE64_STANDARD.encode(self.0))
    }
}

impl std::str::FromStr for Node {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = BASE64_STANDARD.decode(text).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or("must be 32 bytes in base64")
    }
}

impl_string_serde!(Node);
