use std::fmt;
use std::str::FromStr;

use jiff::fmt::temporal::DateTimePrinter;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::macros::impl_string_serde;
use super::text::Text;

/// Milliseconds since the Unix epoch, formatted as `2027-01-02T03:04:05.678Z`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Default)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// Saturates at the range of timestamps that can be formatted.
    pub fn plus_millis(self, millis: i64) -> Self {
        Self(self.0.saturating_add(millis).clamp(0, jiff::Timestamp::MAX.as_second() * 1000))
    }

    pub fn plus(self, duration: Seconds) -> Self {
        self.plus_millis((duration.0 * 1000.0).ceil() as i64)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(3));
        let instant = jiff::Timestamp::from_millisecond(self.0).unwrap_or(jiff::Timestamp::MAX);
        PRINTER.print_timestamp(&instant, jiff::fmt::StdFmtWrite(f)).map_err(|_| fmt::Error)
    }
}

impl FromStr for Timestamp {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // jiff accepts a superset of RFC 3339: times without seconds, short offsets, zone names.
        let has_seconds = text.as_bytes().get(16) == Some(&b':') && !text.contains(',');
        let has_offset =
            matches!(text.as_bytes(), [.., b'Z' | b'z'] | [.., b'+' | b'-', _, _, b':', _, _]);
        let instant = text.parse::<jiff::Timestamp>().ok().filter(|_| has_seconds && has_offset);
        instant
            .map(|instant| Self(instant.as_millisecond()))
            .ok_or("must be an RFC 3339 time, such as 2027-01-02T09:30:00Z")
    }
}

/// Formats a timestamp with microsecond precision, as evidence events require.
pub fn format_microseconds(microseconds: i64) -> Text {
    const PRINTER: DateTimePrinter = DateTimePrinter::new().precision(Some(6));
    PRINTER
        .timestamp_to_string(&jiff::Timestamp::from_microsecond(microseconds).unwrap_or_default())
        .into()
}

pub fn parse_nanoseconds(text: &str) -> Option<i128> {
    text.parse().ok().map(jiff::Timestamp::as_nanosecond)
}

/// A timestamp that preserves its original text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Deadline {
    pub at: Timestamp,
    text: Text,
}

impl From<Timestamp> for Deadline {
    fn from(at: Timestamp) -> Self {
        Self { at, text: compact_str::format_compact!("{at}") }
    }
}

impl fmt::Display for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl FromStr for Deadline {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self { at: text.parse()?, text: text.into() })
    }
}

impl_string_serde!(Timestamp);
impl_string_serde!(Deadline);

/// A positive duration in seconds.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline)]
pub struct Seconds(f64);

impl Seconds {
    pub(crate) fn shortest(left: Option<Self>, right: Option<Self>) -> Option<Self> {
        left.into_iter().chain(right).min_by(|left, right| left.0.total_cmp(&right.0))
    }
}

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        if seconds > 0.0 { Ok(Self(seconds)) } else { Err("must be more than zero seconds") }
    }
}
