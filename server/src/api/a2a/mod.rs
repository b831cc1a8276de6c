//! A2A 1.0 over JSON-RPC. An approval request is an A2A task, which is a view of a CHAP task.

mod card;
mod error;
mod handler;
mod task;

pub(crate) use card::get_agent_card;
pub(crate) use handler::handle_request;
