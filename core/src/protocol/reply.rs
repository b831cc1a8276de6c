//! JSON-RPC responses.

use serde::Serialize;

use super::error::RpcError;
use crate::json::{Json, ShapeError};

#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    pub id: Json,
    pub outcome: Result<Json, RpcError>,
}

impl Reply {
    /// The reply to a request that could not be parsed. Its `id` is null.
    pub fn from_error(error: impl Into<RpcError>) -> Self {
        Self { id: Json::NULL, outcome: Err(error.into()) }
    }

    pub fn for_envelope(envelope: &Json, outcome: Result<Json, RpcError>) -> Self {
        Self { id: envelope.get("id").unwrap_or_default(), outcome }
    }

    /// Serialises the JSON-RPC response.
    pub fn to_text(&self) -> String {
        let id = self.id.as_str();
        match &self.outcome {
            Ok(result) => {
                let text = String::with_capacity(id.len() + result.as_str().len() + 40);
                text + r#"{"id":"# + id + r#","jsonrpc":"2.0","result":"# + result.as_str() + "}"
            }
            Err(error) => {
                let error_json = Json::from_value(error).unwrap_or_default();
                [r#"{"error":"#, error_json.as_str(), r#","id":"#, id, r#","jsonrpc":"2.0"}"#]
                    .concat()
            }
        }
    }

    /// Parses a JSON-RPC response.
    pub fn from_json(response: &Json) -> Result<Self, ShapeError> {
        let outcome = match (response.get("result"), response.get("error")) {
            (Some(result), _) => Ok(result),
            (_, Some(error)) => Err(error.deserialize()?),
            _ => return Err(ShapeError::new("", "is not a JSON-RPC response")),
        };
        Ok(Self::for_envelope(response, outcome))
    }
}

impl Serialize for Reply {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Json::from_canonical(&self.to_text()).serialize(serializer)
    }
}
