//! Parameter and result types that several methods share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crypto::Jwk;
use crate::json::Json;
use crate::model::{TaskState, extend_unique};
use crate::primitives::Text;

/// The size after which a paginated reply is cut off. An entry that exceeds it is returned alone.
pub(crate) const REMOTE_PAGE_BYTES: usize = 4 << 20;

/// Bounds the quadratic cost of deduplicating a list.
const MAX_RECIPIENTS: usize = 1000;

/// One URI or a list of URIs. Duplicates are removed.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
#[schemars(with = "OneOrMany", inline)]
pub(crate) struct Recipients(pub Vec<Text>);

#[derive(JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[expect(dead_code, reason = "describes `Recipients` in schemas")]
enum OneOrMany {
    One(Text),
    Many(Vec<Text>),
}

impl TryFrom<Json> for Recipients {
    type Error = String;

    fn try_from(value: Json) -> Result<Self, String> {
        let uris = if value.is_array() {
            value.deserialize()
        } else {
            value.deserialize().map(|uri| vec![uri])
        };
        let uris: Vec<Text> = uris.map_err(|_| "must be a URI or a list of URIs")?;
        if !(1..=MAX_RECIPIENTS).contains(&uris.len()) || uris.iter().any(Text::is_empty) {
            return Err(format!(
                "must name 1 to {MAX_RECIPIENTS} recipients, each with a non-empty URI"
            ));
        }
        let mut distinct = Vec::with_capacity(uris.len());
        extend_unique(&mut distinct, uris);
        Ok(Self(distinct))
    }
}

#[derive(Deserialize, Serialize, JsonSchema, Default)]
pub(crate) struct Jwks {
    #[serde(default)]
    pub keys: Vec<Jwk>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct NewState {
    pub state: TaskState,
}

/// The entries from `from_seq` up to, but not including, `to_seq`.
#[derive(Deserialize, JsonSchema, Default)]
pub(crate) struct SeqRange {
    from_seq: Option<u64>,
    to_seq: Option<u64>,
}

impl SeqRange {
    pub fn resolve(range: Option<Self>, length: u64) -> std::ops::Range<u64> {
        let Self { from_seq, to_seq } = range.unwrap_or_default();
        from_seq.unwrap_or(0)..to_seq.unwrap_or(length).min(length)
    }
}

/// Treats an empty string as absent.
pub(crate) fn filter_non_empty(text: Option<Text>) -> Option<Text> {
    text.filter(|text| !text.is_empty())
}

/// Converts `None` to null, for a result field that is always present.
pub(crate) fn to_json_or_null(text: Option<&Text>) -> Json {
    text.map(|text| Json::string(text)).unwrap_or_default()
}

/// Deserialises an optional value through `FromStr`, treating an empty string as absent.
pub(crate) fn deserialize_non_empty<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: serde::Deserializer<'de>,
    T: std::str::FromStr<Err: std::fmt::Display>,
{
    filter_non_empty(Option::deserialize(deserializer)?)
        .map(|text| text.parse().map_err(serde::de::Error::custom))
        .transpose()
}
