//! Extractors, middleware and transport helpers for the endpoints.

pub mod agent;
pub mod auth;
pub mod body;
pub mod cookies;
pub mod large_response;
pub mod listener;
pub mod middleware;
pub mod response;
pub mod sdk_json;
pub mod signal;
