//! The advisory lock of each workspace.

use chap_core::Digest;

use super::connection::Query;

/// With `READ COMMITTED`, each statement after the lock sees the previous holder's commit.
pub(super) const BEGIN_WRITE: Query = ("BEGIN ISOLATION LEVEL READ COMMITTED", &[]);
pub(super) const LOCK_WORKSPACE: &str = "SELECT pg_advisory_xact_lock($1)";
pub(super) const TRY_LOCK_WORKSPACES: &str = "SELECT pg_try_advisory_xact_lock(id) FROM unnest($1::int8[]) WITH ORDINALITY locks(id, ordinal) ORDER BY ordinal";

pub(super) fn compute_lock_id(name: &str) -> i64 {
    let [b0, b1, b2, b3, b4, b5, b6, b7, ..] = Digest::from_data(["chap:", name].concat()).0;
    i64::from_be_bytes([b0, b1, b2, b3, b4, b5, b6, b7])
}
