//! The JSON that a coding agent sends to a hook.

use chap_core::json::Limits;
use chap_core::{ErrorCode, Json, RpcError, Text};
use serde::Deserialize;
use serde_json::Value;
use std::path::PathBuf;

#[derive(Deserialize)]
pub struct HookInput {
    pub(super) session_id: Text,
    pub(super) hook_event_name: Option<Text>,
    pub cwd: Option<PathBuf>,
    pub(super) transcript_path: Option<Text>,
    pub(super) agent_id: Option<Text>,
    pub(super) tool_name: Option<Text>,
    pub(super) tool_input: Option<Json>,
    pub(super) tool_use_id: Option<Text>,
    pub(super) tool_response: Option<Json>,
    /// Gemini CLI names an MCP tool's server here.
    pub(super) mcp_context: Option<Json>,
    pub(super) duration_ms: Option<f64>,
    pub(super) error: Option<Json>,
}

impl HookInput {
    pub fn parse(text: &[u8]) -> Result<Self, RpcError> {
        let create_error = |cause: &dyn std::fmt::Display| {
            ErrorCode::PARAMS.with_message(format!("Invalid hook input: {cause}"))
        };
        let json = Json::parse(text, Limits::NONE).or_else(|error| repair_json(text).ok_or(error));
        json.map_err(|error| create_error(&error))?
            .deserialize()
            .map_err(|error| create_error(&error))
    }
}

/// Repairs what JavaScript emits and canonical JSON rejects: lone surrogates and very large
/// numbers.
fn repair_json(text: &[u8]) -> Option<Json> {
    fn stringify_large_numbers(value: &mut Value) {
        match value {
            Value::Number(number) if number.as_f64().is_some_and(|size| size.abs() >= 9e15) => {
                *value = number.to_string().into()
            }
            Value::Array(items) => items.iter_mut().for_each(stringify_large_numbers),
            Value::Object(members) => members.values_mut().for_each(stringify_large_numbers),
            _ => {}
        }
    }
    let escapes = regex::Regex::new(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.").ok()?;
    let replace_lone_surrogate = |captures: &regex::Captures| {
        captures
            .get(0)
            .filter(|_| captures.get(1).is_none())
            .map_or("\u{fffd}", |escape| escape.as_str())
            .to_owned()
    };
    let mut value = serde_json::from_str(
        &escapes.replace_all(str::from_utf8(text).ok()?, replace_lone_surrogate),
    )
    .ok()?;
    stringify_large_numbers(&mut value);
    Json::from_value(&value).ok()
}
