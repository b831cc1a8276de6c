//! JSON Schema validation.

use chap_core::Json;
use serde_json::Value;

/// A compiled JSON Schema. External references are not resolved.
pub struct Schema(jsonschema::Validator);

impl Schema {
    pub fn compile(schema: &Value) -> Result<Self, String> {
        jsonschema::validator_for(schema)
            .map(Self)
            .map_err(|error| format!("invalid JSON Schema: {error}"))
    }

    /// Returns the first violation and its path. Values are masked, since they may be secret.
    pub fn validate(&self, instance: &Json) -> Result<(), String> {
        let value: Value =
            serde_json::from_str(instance.as_str()).map_err(|error| error.to_string())?;
        self.0.validate(&value).map_err(|violation| match violation.instance_path().as_str() {
            "" => violation.masked().to_string(),
            path => format!("{path}: {}", violation.masked()),
        })
    }
}
