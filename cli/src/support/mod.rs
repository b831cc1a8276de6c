//! Code that the commands share.

pub mod error;
pub mod escape;
pub mod files;
pub mod logging;
pub mod progress;
pub mod services;
pub mod target;
pub mod terminal;
