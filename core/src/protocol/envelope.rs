//! Parses, builds and edits JSON-RPC envelopes.

use super::reply::Reply;
use crate::json::{Json, JsonError, Limits, object};

impl Json {
    /// Canonicalises a call's text. On failure, returns an error reply with the call's `id` if it
    /// has one.
    pub fn parse_call(text: &[u8], limits: Limits) -> Result<Self, Reply> {
        #[derive(serde::Deserialize)]
        struct IdField<'a> {
            #[serde(borrow)]
            id: &'a serde_json::value::RawValue,
        }
        Self::parse(text, limits).map_err(|error| {
            let id_field = serde_json::from_slice::<IdField>(text).ok();
            let id = id_field.and_then(|call| Self::parse(call.id.get(), limits).ok());
            Reply { id: id.unwrap_or_default(), outcome: Err(error.into()) }
        })
    }

    /// Builds a JSON-RPC call of `method`. The `id` is constant, since typed clients match replies
    /// by index.
    pub fn from_call(method: &str, params: &Self) -> Result<Self, JsonError> {
        object! { "id": 1, "jsonrpc": "2.0", "method": method, "params": params }
    }
}

/// Returns `envelope` with the parameter `name` set to `value`.
pub fn with_param(envelope: &Json, name: &str, value: &Json) -> Result<Json, JsonError> {
    let params = envelope.get("params").unwrap_or_default().with_member(name, Some(value))?;
    envelope.with_member("params", Some(&params))
}
