//! The system clock.

use chap_core::{Text, Timestamp};
use std::time::{SystemTime, UNIX_EPOCH};

fn get_unix_microseconds() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_micros() as i64)
}

pub fn get_current_time() -> Timestamp {
    Timestamp(get_unix_microseconds() / 1000)
}

pub(crate) fn format_precise_time() -> Text {
    chap_core::primitives::format_microseconds(get_unix_microseconds())
}
