//! The endpoints. None imports another.

pub mod a2a;
pub mod console;
pub mod mcp;
pub mod monitoring;
pub mod rpc;
pub mod witness;
