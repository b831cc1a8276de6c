//! Clients of external services.

pub mod identity;
pub mod scitt;
mod services;
pub mod timestamp;

pub use services::ServiceOptions;
