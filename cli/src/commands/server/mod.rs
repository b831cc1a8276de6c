//! Commands that run servers and manage their tokens and keys.

pub mod demo;
pub mod key;
pub mod mcp;
pub mod serve;
pub mod token;
pub mod witness;
