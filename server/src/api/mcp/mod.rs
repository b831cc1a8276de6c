//! The Model Context Protocol: sign-off tools, and a proxy that gates another server's tools.

mod errors;
mod handler;
mod proxy;
mod route;
mod stdio;
mod tool_gate;
mod tools;
mod upstream;

pub(crate) use route::build_route;
pub use stdio::{proxy_stdio, serve_stdio};
pub use tool_gate::ProxyRules;
pub use upstream::Upstream;
