//! The subcommands, in independent groups.

pub mod audit;
pub mod hooks;
pub mod review;
pub mod server;
