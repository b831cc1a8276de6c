//! The core's interface to the operating system.

use chap_core::crypto::SigningKey;
use chap_core::{Platform, RpcError, Timestamp};

use super::checkpoint_keys::CheckpointKeys;
use super::clock::get_current_time;
use super::random::fill_random;

/// The operating system's clock and randomness, and a store's keys.
pub(crate) struct SystemPlatform(pub CheckpointKeys);

impl Platform for SystemPlatform {
    fn now(&self) -> Timestamp {
        get_current_time()
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<(), RpcError> {
        fill_random(bytes)
    }

    fn log_keys(&self) -> Result<Vec<SigningKey>, RpcError> {
        self.0.load_keys()
    }
}
