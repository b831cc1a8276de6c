//! Value types and macros that every other module uses.

mod digest;
mod macros;
mod text;
mod time;

pub use digest::Digest;
pub(crate) use macros::{impl_string_serde, string_enum};
pub use text::Text;
pub use time::{Deadline, Seconds, Timestamp, format_microseconds, parse_nanoseconds};
