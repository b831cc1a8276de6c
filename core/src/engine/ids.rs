use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use ulid::{ULID_LEN, Ulid};

use super::platform::Platform;
use crate::primitives::{Text, Timestamp};
use crate::protocol::RpcError;

/// The initial time of the deterministic clock and of sequential ids.
pub(crate) const EPOCH: Timestamp = Timestamp(1_700_000_000_000);

/// Generates ids that consist of a prefix and a ULID.
pub(crate) enum IdGenerator {
    /// A pool of random values from the platform. A forked process inherits the pool, so each value
    /// is XORed with its entry's `seq`.
    Random(Mutex<Vec<u128>>),
    /// The sequence that CHAP's conformance vectors expect.
    Sequential(AtomicU64),
}

impl IdGenerator {
    pub fn generate_id(
        &self,
        prefix: &str,
        platform: &dyn Platform,
        now: Timestamp,
        seq: u64,
    ) -> Result<Text, RpcError> {
        match self {
            Self::Random(pool) => {
                let mut pool = pool.lock();
                let random = loop {
                    if let Some(random) = pool.pop() {
                        break random;
                    }
                    let mut bytes = [[0; 16]; 32];
                    platform.fill_random(bytes.as_flattened_mut())?;
                    pool.extend(bytes.map(u128::from_le_bytes));
                };
                Ok(format_id(prefix, now, random ^ u128::from(seq)))
            }
            Self::Sequential(count) => {
                Ok(format_sequential_id(prefix, count.fetch_add(1, Ordering::Relaxed) + 1))
            }
        }
    }
}

pub(crate) fn format_sequential_id(prefix: &str, count: u64) -> Text {
    const GOLDEN_RATIO: u128 = 0x9E37_79B9_7F4A_7C15;
    format_id(prefix, EPOCH.plus_millis(count as i64), u128::from(count) * GOLDEN_RATIO)
}

fn format_id(prefix: &str, time: Timestamp, random: u128) -> Text {
    let ulid = Ulid::from_parts(time.0 as u64, random);
    [prefix, "_", ulid.array_to_str(&mut [0; ULID_LEN])].concat().into()
}

/// The timestamp of the ULID in `id`; `None` if `id` is not a prefix and a ULID.
pub(crate) fn parse_id_timestamp(id: &str) -> Option<Timestamp> {
    let ulid = Ulid::from_string(id.split_once('_')?.1).ok()?;
    Some(Timestamp(ulid.timestamp_ms() as i64))
}

#[cfg(test)]
mod tests {
    use super::{EPOCH, format_sequential_id, parse_id_timestamp};

    #[test]
    fn sequential_id_has_stable_format_and_timestamp() {
        let id = format_sequential_id("tsk", 1);
        assert_eq!(id, "tsk_01HF7YAT010009WDVSQ5ZMMZ0N");
        assert_eq!(parse_id_timestamp(&id), Some(EPOCH.plus_millis(1)));
    }
}
