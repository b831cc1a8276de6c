//! The native half of the npm package. Values cross as JSON text, which is faster than walking
//! objects through Node-API. A response crosses as `{"result": ...}` or `{"error": ...}`.
#![cfg_attr(test, allow(dead_code, reason = "napi exports nothing from a test build"))]

mod client;
mod functions;
mod gate;
mod hooks;
mod host;
mod response;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
