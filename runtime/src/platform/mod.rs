//! The operating system and outbound HTTP.

pub mod checkpoint_keys;
mod clock;
mod files;
pub mod http;
mod random;
mod schema;
mod system;

pub(crate) use clock::format_precise_time;
pub use clock::get_current_time;
pub use files::{create_text_reader, replace_file, sync_parent_directory};
pub use random::{generate_random_bytes, generate_random_hex};
pub use schema::Schema;
pub(crate) use system::SystemPlatform;
