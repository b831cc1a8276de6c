//! Converts between `Json` and the types of the MCP and A2A SDKs.

use chap_core::json::Limits;
use chap_core::{ErrorCode, Json, RpcError};
use serde::de::DeserializeOwned;

/// Serializes `value` to canonical JSON, in which 5.0 becomes 5.
pub(crate) fn to_canonical_json(value: &impl serde::Serialize) -> Result<Json, RpcError> {
    let text = serde_json::to_vec(value)
        .map_err(|error| ErrorCode::REQUEST.with_message(error.to_string()))?;
    Ok(Json::parse(text, Limits::CALL)?)
}

/// Deserializes `json` into an SDK type.
pub(crate) fn from_canonical_json<T: DeserializeOwned>(json: &Json) -> Result<T, RpcError> {
    serde_json::from_str(json.as_str())
        .map_err(|error| ErrorCode::PARAMS.with_message(error.to_string()))
}
