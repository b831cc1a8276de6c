//! Policy and evidence for coding agents' tool calls.

mod coding_agent;
mod hook;
mod input;

pub use coding_agent::CodingAgent;
pub use hook::{AgentHook, HookDecision};
pub use input::HookInput;
