//! Verifies a log's hash chain incrementally.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::Json;
use crate::primitives::Digest;
use crate::protocol::Entry;
use crate::storage::{ReadView, StoreResult};

/// The first integrity failure in a log.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("seq {seq}: {cause}")]
pub struct ChainError {
    pub seq: u64,
    pub cause: String,
}

impl ChainError {
    pub fn new(seq: u64, cause: impl Into<String>) -> Self {
        Self { seq, cause: cause.into() }
    }
}

/// The result of verifying a hash chain that has no integrity failure.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ChainReport {
    /// True only if every entry is on the chain.
    pub ok: bool,
    /// `verified`, or `not_evaluated` if some entries precede the chain.
    pub status: String,
    pub reason: Option<String>,
    pub entries_total: u64,
    pub entries_checked: u64,
    pub entries_unchecked: u64,
    /// The first entry on the chain, or null.
    pub checked_from_seq: Json,
    pub chain_head: Digest,
}

#[derive(Default)]
pub struct ChainVerifier {
    length: u64,
    /// The number of entries written before the chain was enabled.
    unchained_count: u64,
    head: Digest,
    /// The `seq` of an entry whose `prev_hash` differs from its predecessor's link. The next link
    /// determines which of the two entries was modified.
    mismatch_seq: Option<u64>,
}

impl ChainVerifier {
    /// Verifies the next entry and returns its link.
    pub fn push(&mut self, entry: &Entry) -> Result<Digest, ChainError> {
        self.locate_mismatch(entry.prev_hash)?;
        let seq = self.length;
        if entry.seq != seq {
            return Err(ChainError::new(
                seq,
                format!(
                    "the entry is missing or moved: expected seq {seq}, found seq {}",
                    entry.seq
                ),
            ));
        }
        // An accepted call with the shape of a refusal record would have the same link as that
        // refusal.
        if entry.call.as_str().starts_with(r#"{"outcome":"#) {
            return Err(ChainError::new(seq, "malformed entry"));
        }
        self.length += 1;
        let link = entry.compute_link();
        match entry.prev_hash {
            None if self.unchained_count == seq => self.unchained_count += 1,
            None => return Err(ChainError::new(seq, "prev_hash is missing")),
            Some(previous) if previous == self.head => self.head = link,
            Some(_) if self.unchained_count == seq => {
                return Err(ChainError::new(seq, "prev_hash mismatch"));
            }
            Some(_) => (self.mismatch_seq, self.head) = (Some(seq), link),
        }
        Ok(link)
    }

    /// Completes the verification against `expected`, the log's declared length and chain head.
    pub fn finish(&self, expected: Option<(u64, Digest)>) -> Result<ChainReport, ChainError> {
        let (expected_length, expected_head) = expected.unzip();
        self.locate_mismatch(expected_head.filter(|_| expected_length == Some(self.length)))?;
        match expected_length {
            Some(length) if length > self.length => {
                return Err(ChainError::new(
                    self.length,
                    format!(
                        "the entry is missing: expected {length} entries, found {}",
                        self.length
                    ),
                ));
            }
            Some(length) if length < self.length => {
                let cause = format!(
                    "the entry was added after the log's end: expected {length} entries, found {}",
                    self.length
                );
                return Err(ChainError::new(length, cause));
            }
            _ => {}
        }
        if let Some(expected_head) = expected_head.filter(|head| *head != self.head) {
            let cause = format!(
                "chain_head mismatch: this entry was changed, or later ones were removed (expected {expected_head}, computed {})",
                self.head
            );
            return Err(ChainError::new(self.length.saturating_sub(1), cause));
        }
        let ok = self.unchained_count == 0;
        let first_chained_seq =
            (self.unchained_count < self.length).then_some(self.unchained_count);
        Ok(ChainReport {
            ok,
            status: if ok { "verified" } else { "not_evaluated" }.into(),
            reason: (!ok).then(|| "unchained_prefix".into()),
            entries_total: self.length,
            entries_checked: self.length - self.unchained_count,
            entries_unchecked: self.unchained_count,
            checked_from_seq: Json::from_value(&first_chained_seq).unwrap_or_default(),
            chain_head: self.head,
        })
    }

    fn locate_mismatch(&self, next_link: Option<Digest>) -> Result<(), ChainError> {
        let Some(seq) = self.mismatch_seq else { return Ok(()) };
        Err(match next_link {
            Some(link) if link != self.head => ChainError::new(seq, "prev_hash mismatch"),
            _ => ChainError::new(
                seq - 1,
                format!("the entry was changed: prev_hash mismatch at seq {seq}"),
            ),
        })
    }
}

/// Verifies a stored log against its stored head.
pub(crate) fn verify_stored_chain(
    view: &dyn ReadView,
) -> StoreResult<Result<ChainReport, ChainError>> {
    let (mut verifier, mut error, head) = (ChainVerifier::default(), None, view.head());
    view.scan_entries(0..head.length, &mut |entry| {
        error = verifier.push(&entry).err();
        if error.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(error.map_or_else(|| verifier.finish(Some((head.length, head.link))), Err))
}
