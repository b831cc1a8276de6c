//! CHAP over HTTP, MCP and A2A, with the review console. The caller's identity comes from the
//! connection.
//!
//! Layers, lowest first: `state`, `http`, `api`, `background`, `serve`. Each imports only earlier
//! ones.

mod api;
mod background;
mod http;
mod serve;
mod state;

pub use api::mcp;
pub use api::witness::Witness;
pub use http::agent::{Agent, MAX_WAIT};
pub use serve::{Server, Tls};
pub use state::settings::{AnchorService, OidcClient, Settings, Webhook};
