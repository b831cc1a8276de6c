use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;

use arcstr::Substr;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::scan;
use crate::primitives::{Digest, Text};

/// One JSON value in canonical form. Clones and nested values share the text.
///
/// Equality is equality of the text, so `1` differs from `true` and equals `1.0`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Substr);

/// An object whose values all have one type.
pub type JsonMap<T> = BTreeMap<Text, T>;

impl Json {
    pub const NULL: Self = Self(arcstr::literal_substr!("null"));
    pub const EMPTY_OBJECT: Self = Self(arcstr::literal_substr!("{}"));

    /// Wraps `text` without validation. It must be the output of a [`Writer`](super::Writer), such
    /// as a stored row.
    pub fn from_canonical(text: &str) -> Self {
        Self(Substr::from(text))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn digest(&self) -> Digest {
        Digest::from_data(self.as_str())
    }

    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(&self) -> bool {
        self.0.starts_with('[')
    }

    /// The content, if this is a string.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        scan::unquote(&self.0)
    }

    /// The member with this key, if this is an object that has it.
    pub fn get(&self, key: &str) -> Option<Self> {
        let mut members = scan::members(&self.0);
        // Quotes and escapes only lengthen a key.
        let is_match = |name: &str| {
            name.len() >= key.len() + 2 && scan::unquote(name).is_some_and(|name| name == key)
        };
        let found = members.find(|(name, _)| is_match(name));
        found.map(|(_, value)| self.slice(value))
    }

    /// The member with this key, if it is a string.
    pub fn get_text(&self, key: &str) -> Option<Text> {
        self.get(key)?.text().map(Text::from)
    }

    /// An object's members in canonical order; empty for any other value.
    pub fn members(&self) -> impl Iterator<Item = (Cow<'_, str>, Self)> {
        scan::members(&self.0)
            .filter_map(|(key, value)| Some((scan::unquote(key)?, self.slice(value))))
    }

    /// An array's items; empty for any other value.
    pub fn items(&self) -> impl Iterator<Item = Self> {
        scan::items(&self.0).map(|item| self.slice(item))
    }

    /// Returns a value that shares `text`, which must be a nested value of `self`.
    pub(crate) fn slice(&self, text: &str) -> Self {
        self.0.try_substr_from(text).map_or_else(|| Self::from_canonical(text), Self)
    }
}

impl Default for Json {
    fn default() -> Self {
        Self::NULL
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl JsonSchema for Json {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Json".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({})
    }
}

/// A [`Json`] that is known to be an object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
#[schemars(with = "JsonMap<Json>", inline, description = "")]
pub struct JsonObject(Json);

impl TryFrom<Json> for JsonObject {
    type Error = &'static str;

    fn try_from(value: Json) -> Result<Self, Self::Error> {
        if value.is_object() { Ok(Self(value)) } else { Err("must be an object") }
    }
}

impl Default for JsonObject {
    fn default() -> Self {
        Self(Json::EMPTY_OBJECT)
    }
}

impl Deref for JsonObject {
    type Target = Json;

    fn deref(&self) -> &Json {
        &self.0
    }
}
