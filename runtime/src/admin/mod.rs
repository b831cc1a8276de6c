//! Provisioning of members and their credentials.

pub mod members;
pub mod tokens;
