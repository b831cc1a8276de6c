use std::collections::BTreeMap;

use super::hooks::{Hook, HookCallback};
use crate::json::{Json, JsonObject, Limits, ShapeError};
use crate::model::{Rules, RulesVersion};
use crate::primitives::Text;
use crate::protocol::RpcError;

#[derive(Clone)]
pub struct Options {
    /// The rules of the workspaces that this coordinator creates.
    pub rules: Rules,
    /// The version at which workspaces are created, and to which they are upgraded. Only tests of
    /// the upgrade change it.
    pub rules_version: RulesVersion,
    pub default_profiles: Vec<Text>,
    /// Generates sequential ids, as the reference coordinator does, so that runs are comparable.
    pub deterministic_ids: bool,
    /// Starts the clock at 2023-11-14T22:13:20Z and advances it by one second for each dispatch.
    pub deterministic_clock: bool,
    pub hooks: BTreeMap<Hook, HookCallback>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            rules: Rules::default(),
            rules_version: RulesVersion::CURRENT,
            default_profiles: ["core/1.0", "review/1.0"].map(Text::const_new).into(),
            deterministic_ids: false,
            deterministic_clock: false,
            hooks: BTreeMap::new(),
        }
    }
}

impl Options {
    /// Parses the scalar and list options from one flat object, as bindings pass them.
    pub fn from_json(values: &JsonObject) -> Result<Self, RpcError> {
        let mut options = Self { rules: values.deserialize()?, ..Self::default() };
        // The field's serde default is that of rules version 1.
        if values.get("max_envelope_bytes").is_none() {
            options.rules.max_envelope_bytes = Limits::CALL.bytes;
        }
        let rules = Json::from_value(&options.rules)?;
        for (name, value) in values.members() {
            let result = match &*name {
                "default_profiles" => {
                    value.deserialize().map(|value| options.default_profiles = value)
                }
                "deterministic_ids" => {
                    value.deserialize().map(|value| options.deterministic_ids = value)
                }
                "deterministic_clock" => {
                    value.deserialize().map(|value| options.deterministic_clock = value)
                }
                _ if rules.get(&name).is_some() => Ok(()),
                _ => Err(ShapeError::new("", "is not an option")),
            };
            result.map_err(|error| error.with_parent(&name))?;
        }
        Ok(options)
    }

    /// The limits within which a binding must canonicalise a call.
    pub fn limits(&self) -> Limits {
        Limits { bytes: self.rules.max_envelope_bytes, ..Limits::CALL }
    }
}
