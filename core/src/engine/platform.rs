//! The interface to the embedding process.

use crate::crypto::SigningKey;
use crate::primitives::Timestamp;
use crate::protocol::RpcError;

/// Provides the clock, the random number generator and the log's signing keys.
pub trait Platform: Send + Sync {
    fn now(&self) -> Timestamp;
    fn fill_random(&self, bytes: &mut [u8]) -> Result<(), RpcError>;
    /// The keys that sign checkpoints and statements, newest first.
    fn log_keys(&self) -> Result<Vec<SigningKey>, RpcError>;
}
