use std::fmt;
use std::str::FromStr;

use sha2::{Digest as _, Sha256};

use super::macros::impl_string_serde;

const PREFIX: &str = "sha256:";

/// A SHA-256 hash, written `sha256:` and 64 lower-case hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Default)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// The `prev_hash` of a chain's first entry.
    pub const ZERO: Self = Self([0; 32]);

    pub fn from_data(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// Hashes the concatenation of `parts` and the string form of `self`.
    pub(crate) fn chain_with(&self, parts: &[&str]) -> Self {
        let mut hasher = Sha256::new();
        parts.iter().for_each(|part| hasher.update(part));
        hasher.update(PREFIX);
        hasher.update(const_hex::Buffer::<32>::new().format(&self.0).as_bytes());
        Self(hasher.finalize().into())
    }

    pub fn hex(&self) -> String {
        const_hex::encode(self.0)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(PREFIX)?;
        f.write_str(const_hex::Buffer::<32>::new().format(&self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_lowercase_hex =
            |hex: &&str| hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let hex = text.strip_prefix(PREFIX).filter(is_lowercase_hex);
        let bytes = hex.and_then(|hex| const_hex::decode_to_array(hex).ok());
        bytes.map(Self).ok_or("must be sha256: and 64 lower-case hex digits")
    }
}

impl_string_serde!(Digest);
