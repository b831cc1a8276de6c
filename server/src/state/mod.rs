//! State that request handlers and background workers share.

pub mod app;
pub mod budget;
pub mod credentials;
pub mod metrics;
mod queue;
pub mod settings;
