//! MCP protocol errors.

use rmcp::ErrorData;

pub(super) fn build_unknown_tool_error(name: &str) -> ErrorData {
    ErrorData::invalid_params(format!("Unknown tool: {name}"), None)
}

pub(super) fn build_cancelled_error() -> ErrorData {
    ErrorData::internal_error("The call was cancelled", None)
}
