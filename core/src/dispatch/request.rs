//! Atomic requests, and references between their calls.

use crate::crypto::SigningKey;
use crate::json::Json;
use crate::methods::find_method;
use crate::protocol::{Call, Caller, RpcError};

/// Calls that are committed atomically.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub envelopes: &'a [Json],
    pub caller: &'a Caller,
    /// A member's URI and key. The key signs that member's calls, after `$ref` parameters are
    /// resolved.
    pub key: Option<(&'a str, &'a SigningKey)>,
}

/// Returns `envelope` with each `$ref` replaced by that field of `previous_results`.
pub fn resolve_references(envelope: &Json, previous_results: &[Json]) -> Result<Json, RpcError> {
    Ok(Call::parse(envelope, find_method)?
        .0
        .resolve_references(previous_results)?
        .unwrap_or_else(|| envelope.clone()))
}
