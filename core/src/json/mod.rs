//! Canonical JSON (RFC 8785), stored as text.
//!
//! Every value is canonicalised once, by a [`Writer`]. The result is a [`Json`]: shared text that
//! is hashed, stored and compared directly, and sliced into nested values without parsing or
//! copying.

mod de;
mod diff;
mod edit;
mod error;
mod output;
mod parse;
mod patch;
pub(crate) mod scan;
mod ser;
mod simd;
mod tokens;
mod value;
mod writer;

pub use de::ShapeError;
pub(crate) use de::deserialize_members;
pub use diff::diff;
pub use error::{JsonError, JsonErrorKind};
pub(crate) use patch::is_forbidden_segment;
pub use patch::{PatchError, apply_patch};
pub use ser::Field;
pub(crate) use ser::object;
pub use tokens::{Token, Tokens};
pub use value::{Json, JsonMap, JsonObject};
pub use writer::{Limits, Writer};
