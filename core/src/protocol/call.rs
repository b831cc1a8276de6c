//! A parsed JSON-RPC call.

use std::borrow::Cow;
use std::cell::OnceCell;

use serde::de::DeserializeOwned;

use super::error::{ErrorCode, RpcError};
use super::method_spec::{MethodSpec, build_unknown_method_error};
use crate::json::scan::{Cursor, unquote};
use crate::json::{Json, JsonError, ShapeError, deserialize_members};
use crate::primitives::{Digest, Text};

/// The fields of an envelope, parsed in one pass.
pub(crate) struct Call<'a> {
    pub envelope: &'a Json,
    pub id: &'a str,
    pub method: &'static MethodSpec,
    pub sig: Option<Cow<'a, str>>,
    pub workspace: Option<Cow<'a, str>>,
    /// Empty if the call has no `from`.
    pub from: Text,
    /// The sender's URI as a member, if `from` spells it in another case.
    pub member_uri: OnceCell<Text>,
    pub task_id: Option<Cow<'a, str>>,
    pub idempotency_key: Option<Cow<'a, str>>,
    has_credential: bool,
    /// The raw JSON of each parameter's key and value.
    params: Vec<(&'a str, &'a str)>,
}

impl<'a> Call<'a> {
    /// Returns the call, and the declaration that `find_method` returned for its method name.
    pub fn parse<M: std::ops::Deref<Target = MethodSpec>>(
        envelope: &'a Json,
        find_method: impl FnOnce(&str) -> Option<&'static M>,
    ) -> Result<(Self, &'static M), RpcError> {
        let mut cursor = Cursor::new(envelope.as_str());
        let (mut is_rpc, mut method, mut sig, mut mistyped_params) = (false, None, None, false);
        let (mut id, mut params) = ("null", Vec::with_capacity(12));
        let [mut from, mut idempotency_key, mut task_id, mut workspace] = ["null"; 4];
        let mut has_credential = false;
        while let Some(key) = cursor.next_key() {
            if key == r#""params""# && cursor.enter_object() {
                while let Some((key, value)) = cursor.next_member() {
                    match key {
                        r#""from""# => from = value,
                        r#""idempotency_key""# => idempotency_key = value,
                        r#""task_id""# => task_id = value,
                        r#""workspace""# => workspace = value,
                        OIDC_TOKEN | VC_PRESENTATION => has_credential = true,
                        _ => {}
                    }
                    params.push((key, value));
                }
                continue;
            }
            match (key, cursor.next_value().unwrap_or_default()) {
                (r#""id""#, value) => id = value,
                (r#""jsonrpc""#, version) => is_rpc = version == r#""2.0""#,
                (r#""method""#, name) => method = unquote(name).filter(|name| !name.is_empty()),
                (r#""sig""#, tag) => sig = unquote(tag),
                (r#""params""#, value) => mistyped_params = value != "null",
                _ => {}
            }
        }
        let Some(name) = method.filter(|_| is_rpc) else {
            return Err(ErrorCode::REQUEST.with_message("Invalid JSON-RPC 2.0 request"));
        };
        if mistyped_params {
            return Err(ShapeError::new("params", "must be an object").into());
        }
        let method = find_method(&name).ok_or_else(|| build_unknown_method_error(&name))?;
        let call = Self {
            method,
            from: parse_identifier("from", from)?.as_deref().unwrap_or_default().into(),
            idempotency_key: parse_identifier("idempotency_key", idempotency_key)?,
            workspace: parse_identifier("workspace", workspace)?,
            task_id: unquote(task_id),
            member_uri: OnceCell::new(),
            envelope,
            id,
            sig,
            has_credential,
            params,
        };
        Ok((call, method))
    }

    pub fn raw_params(&self) -> &[(&'a str, &'a str)] {
        &self.params
    }

    pub fn params<T: DeserializeOwned>(&self) -> Result<T, ShapeError> {
        deserialize_members(self.envelope, self.params.iter().copied())
    }

    /// Returns the parameter `name` if it is a string.
    pub fn get_text_param(&self, name: &str) -> Option<Cow<'a, str>> {
        let is_match = |key: &str| key.get(1..key.len() - 1) == Some(name);
        self.params.iter().find(|(key, _)| is_match(key)).and_then(|(_, value)| unquote(value))
    }

    /// Returns the envelope with each `{"$ref": "0.task_id"}` replaced by that field of
    /// `previous_results`; `None` if it has no reference. Only `*_id` parameters are resolved, so
    /// artefacts are unchanged.
    pub fn resolve_references(&self, previous_results: &[Json]) -> Result<Option<Json>, RpcError> {
        let is_reference = |(key, value): &&(&str, &str)| {
            value.starts_with(r#"{"$ref":"#) && key.ends_with(r#"_id""#)
        };
        let mut resolved = Vec::new();
        for &(key, value) in self.params.iter().filter(is_reference) {
            let target = self.envelope.slice(value).get_text("$ref").unwrap_or_default();
            let result_field = target.split_once('.').and_then(|(index, field)| {
                previous_results.get(index.parse::<usize>().ok()?)?.get(field)
            });
            let result_field = result_field.ok_or_else(|| {
                ShapeError::new(
                    key.trim_matches('"'),
                    format_args!(
                        "$ref {target:?} does not match a field of an earlier result in this batch"
                    ),
                )
            })?;
            resolved.push((value, result_field));
        }
        Ok((!resolved.is_empty()).then(|| self.envelope.replace_values(&resolved)))
    }

    /// Returns the envelope with each credential replaced by its digest, for the log.
    pub fn redact_credentials(&self) -> Result<Json, JsonError> {
        if !self.has_credential {
            return Ok(self.envelope.clone());
        }
        let mut digests = Vec::new();
        for &(key, value) in self.params.iter().filter(|(_, value)| *value != "null") {
            let digest = match key {
                OIDC_TOKEN => Digest::from_data(unquote(value).unwrap_or(value.into()).as_bytes()),
                VC_PRESENTATION => Digest::from_data(value),
                _ => continue,
            };
            digests.push((value, Json::from_value(&digest)?));
        }
        Ok(self.envelope.replace_values(&digests))
    }
}

/// The maximum length of an identifier, since identifiers are index keys in every store.
pub(crate) const MAX_NAME_BYTES: usize = 512;

const OIDC_TOKEN: &str = r#""oidc_token""#;
const VC_PRESENTATION: &str = r#""vc_presentation""#;

/// Parses the raw JSON `value` of `parameter` as an identifier; `None` if it is null.
#[inline(always)]
fn parse_identifier<'a>(
    parameter: &str,
    value: &'a str,
) -> Result<Option<Cow<'a, str>>, ShapeError> {
    let is_valid = |name: &str| {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && !name.bytes().any(|byte| byte.is_ascii_control())
    };
    match unquote(value) {
        Some(name) if is_valid(&name) => Ok(Some(name)),
        None if value == "null" => Ok(None),
        _ => Err(ShapeError::new(
            parameter,
            format_args!(
                "must be a string of 1 to {MAX_NAME_BYTES} bytes, without control characters"
            ),
        )),
    }
}
