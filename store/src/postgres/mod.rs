//! A store in a PostgreSQL database, which any number of servers may share.
//!
//! A writer holds an advisory lock on its workspace only, so other workspaces write in parallel.

mod bulk;
mod cache;
mod config;
mod connection;
mod error;
mod locks;
mod pool;
mod schema;
mod store;
mod tables;
mod transaction;

pub use store::PostgresStore;
