//! Bounds the bytes that large request or response bodies hold in memory.

use std::sync::Arc;
use std::time::Duration;

use chap_core::{ErrorCode, RpcError};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const QUEUE_TIMEOUT: Duration = Duration::from_secs(25);

/// Returns its bytes to the budget when it is dropped.
pub(crate) type Reservation = OwnedSemaphorePermit;

pub(crate) struct ByteBudget {
    permits: Arc<Semaphore>,
    capacity: u32,
}

impl ByteBudget {
    pub fn with_capacity(capacity: u32) -> Self {
        Self { permits: Arc::new(Semaphore::new(capacity as usize)), capacity }
    }

    pub fn try_reserve(&self, bytes: usize) -> Option<Reservation> {
        self.permits.clone().try_acquire_many_owned(self.clamp_size(bytes)).ok()
    }

    /// Waits in arrival order, for at most [`QUEUE_TIMEOUT`].
    pub async fn reserve(&self, bytes: usize) -> Result<Reservation, RpcError> {
        let acquire = self.permits.clone().acquire_many_owned(self.clamp_size(bytes));
        let reservation = tokio::time::timeout(QUEUE_TIMEOUT, acquire).await;
        reservation.ok().and_then(Result::ok).ok_or_else(|| {
            ErrorCode::UNAVAILABLE.with_message(format!(
                "The server is overloaded: {bytes} bytes did not fit in its budget of {} bytes \
                 within {QUEUE_TIMEOUT:?}. Retry the call shortly.",
                self.capacity
            ))
        })
    }

    /// A body that exceeds the capacity takes all of it.
    fn clamp_size(&self, bytes: usize) -> u32 {
        bytes.min(self.capacity as usize) as u32
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn reservation_waits_until_bytes_are_released() {
        let budget = ByteBudget::with_capacity(100);
        let first = budget.try_reserve(60).unwrap();
        assert!(budget.try_reserve(41).is_none());
        let (oversized, ()) = tokio::join!(budget.reserve(1000), async { drop(first) });
        assert!(oversized.is_ok() && budget.try_reserve(1).is_none());
    }
}
