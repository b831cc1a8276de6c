//! The operating system's random number generator.

use chap_core::{Digest, ErrorCode, RpcError, Text};

/// Calls the OS every time: a fork would copy a generator's state, and two workers would then claim
/// with the same idempotency key.
pub(super) fn fill_random(bytes: &mut [u8]) -> Result<(), RpcError> {
    getrandom::fill(bytes).map_err(|error| {
        ErrorCode::INTERNAL.with_message(format!("The OS random number generator failed: {error}"))
    })
}

pub fn generate_random_bytes() -> Result<[u8; 32], RpcError> {
    let mut bytes = [0; 32];
    fill_random(&mut bytes).map(|()| bytes)
}

/// Returns 128 random bits in hex.
pub fn generate_random_hex() -> Result<Text, RpcError> {
    Ok(Digest(generate_random_bytes()?).hex().chars().take(32).collect())
}
