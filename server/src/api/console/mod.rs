//! The review console: its static files, and the endpoints that it needs besides CHAP's methods.

mod assets;
mod edit;
mod insights;
mod log;
mod oidc;
mod routes;
mod session;
mod tokens;

pub(crate) use routes::build_routes;
