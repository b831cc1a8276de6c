//! Refuses unknown parameters, since ignoring a misspelt one could skip the check that it requests.

use serde::de::value::{MapDeserializer, StrDeserializer};
use serde::de::{self, DeserializeOwned, IntoDeserializer, Visitor};

use crate::json::ShapeError;
use crate::json::scan::{members, unquote};
use crate::protocol::Call;

type Names = &'static [&'static str];

/// The parameters that every method accepts.
const COMMON_NAMES: Names = &["workspace", "from", "to", "ts", "idempotency_key", "correlation_id"];
/// The fields of a CHAP task that a successor accepts and does not read.
const UNREAD_TASK_NAMES: Names =
    &["id", "state", "delegator", "constraints", "review", "deadline", "routing_hints"];
/// Bounds the cost of a suggestion and the length of the error.
const MAX_NAME_CHARS: usize = 64;
const MIN_SIMILARITY: f64 = 0.75;

/// Returns the parameters that CHAP defines for the write `method` and that its handler does not
/// read; `None` if the method accepts any parameter, as those that only submit content do.
pub(super) const fn get_unread_names(method: &str) -> Option<Names> {
    Some(match method.as_bytes() {
        b"task.create"
        | b"task.update"
        | b"task.complete"
        | b"participant.join"
        | b"audit.note"
        | b"evidence.append"
        | b"whisper.ask"
        | b"deliberate.comment"
        | b"handoff.propose"
        | b"review.depth"
        | b"escalate.auto" => return None,
        b"review.request" => &["artefact_id", "summary"],
        b"review.acknowledge" | b"task.route" => &["artefact_id"],
        b"decide.approve" => {
            &["artefact_id", "based_on_artefact_id", "logical_id", "policy_refs", "rationale"]
        }
        b"decide.reject" => {
            &["artefact_id", "based_on_artefact_id", "rationale", "reason_category"]
        }
        b"decide.override" => {
            &["artefact_id", "based_on_artefact", "based_on_artefact_id", "comment"]
        }
        b"abstain.declare" => {
            &["artefact_id", "confidence_in_abstention", "suggested_escalation_target"]
        }
        b"escalate.raise" => &["abstention_artefact_id", "abstention_reason", "context"],
        b"whisper.answer" => &["task_id"],
        b"deliberate.open" => &["context"],
        b"participant.leave" | b"control.snapshot" => &["reason"],
        _ => &[],
    })
}

/// Checks that each parameter of `call` is a field of `T`, a common name or in `unread_names`.
#[inline]
pub(super) fn check_param_names<T: DeserializeOwned>(
    call: &Call,
    unread_names: Names,
) -> Result<(), ShapeError> {
    let field_names = list_field_names::<T>(None);
    for &(key, value) in call.raw_params() {
        let name = check_name(key, &[field_names, COMMON_NAMES, unread_names])?;
        let unread_nested_names = match name {
            "new_task" | "successor_task" => UNREAD_TASK_NAMES,
            "jwks" => &[],
            _ => continue,
        };
        let nested_names = [list_field_names::<T>(Some(name)), unread_nested_names];
        for (key, _) in
            Some(value).filter(|value| value.starts_with('{')).into_iter().flat_map(members)
        {
            check_name(key, &nested_names).map_err(|error| error.with_parent(name))?;
        }
    }
    Ok(())
}

/// Returns the name in `known_names` that equals `key`, a raw JSON string.
#[inline]
fn check_name(key: &str, known_names: &[Names]) -> Result<&'static str, ShapeError> {
    // Canonical JSON escapes no character of a known name.
    let name = key.get(1..key.len().saturating_sub(1)).unwrap_or_default();
    let known = known_names.iter().copied().flatten().find(|known| **known == name);
    known.copied().ok_or_else(|| build_unknown_name_error(key, known_names))
}

#[cold]
fn build_unknown_name_error(key: &str, known_names: &[Names]) -> ShapeError {
    let name: String = unquote(key).unwrap_or_default().chars().take(MAX_NAME_CHARS).collect();
    let lowercase_name = name.to_lowercase();
    let compute_similarity = |known: &str| {
        let has_same_suffix = name.len() > 3 && known.ends_with(&lowercase_name);
        let similarity = strsim::jaro_winkler(&lowercase_name, known);
        if has_same_suffix { similarity.max(0.99) } else { similarity }
    };
    let nearest = (known_names.iter().copied().flatten())
        .map(|known| (compute_similarity(known), known))
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .max_by(|left, right| left.0.total_cmp(&right.0));
    let hint = match (nearest, known_names.first()) {
        (Some((_, known)), _) => format!("; did you mean {known}?"),
        (None, Some(fields @ [_, ..])) => format!("; expected one of {}", fields.join(", ")),
        (None, _) => String::new(),
    };
    ShapeError::new(name, format_args!("Unknown parameter{hint}"))
}

/// Returns the field names and aliases of the struct `T`, or of the struct in its field `parent`.
#[inline]
fn list_field_names<T: DeserializeOwned>(parent: Option<&'static str>) -> Names {
    T::deserialize(FieldProbe(parent)).err().map_or(&[], |FieldNames(names)| names)
}

/// A deserialiser that fails with the names that serde's derive passes to `deserialize_struct`.
struct FieldProbe(Option<&'static str>);

#[derive(Debug, thiserror::Error)]
#[error("fields {0:?}")]
struct FieldNames(Names);

impl de::Error for FieldNames {
    fn custom<T: std::fmt::Display>(_: T) -> Self {
        Self(&[])
    }
}

impl IntoDeserializer<'_, FieldNames> for FieldProbe {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> de::Deserializer<'de> for FieldProbe {
    type Error = FieldNames;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, FieldNames> {
        Err(FieldNames(&[]))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, FieldNames> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, FieldNames> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: Names,
        visitor: V,
    ) -> Result<V::Value, FieldNames> {
        let Some(parent) = self.0 else { return Err(FieldNames(fields)) };
        let entry = (StrDeserializer::new(parent), Self(None));
        visitor.visit_map(MapDeserializer::new(std::iter::once(entry)))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::protocol::ErrorCode;
    use crate::testing::{ADMIN, ANA, BEN, PAYER, TestWorkspace};

    #[test]
    fn unknown_parameter_is_refused_with_nearest_name() {
        let workspace = TestWorkspace::new();
        let id = workspace.request(json!({}));
        let successor = json!({"assignee": PAYER, "reviewer": [BEN]});
        for (sender, method, params, expected) in [
            (
                ANA,
                "decide.approve",
                json!({"task_id": id, "approved_artifact_digest": ""}),
                "did you mean approved_artefact_digest?",
            ),
            (
                ANA,
                "decide.approve",
                json!({"task_id": id, "artefact_digest": ""}),
                "did you mean approved_artefact_digest?",
            ),
            (ANA, "decide.reject", json!({"taskId": id}), "did you mean task_id?"),
            (PAYER, "task.claim", json!({"task_id": id, "zzz": 1}), "expected one of task_id"),
            (ADMIN, "control.pause", json!({"scpoe": "workspace"}), "did you mean scope?"),
            (ADMIN, "participant.leave", json!({"uri": ANA}), "uri: Unknown parameter"),
            (
                ANA,
                "escalate.raise",
                json!({"original_task_id": id, "new_task": successor}),
                "new_task.reviewer: Unknown parameter; did you mean reviewers?",
            ),
            (
                ADMIN,
                "workspace.invite",
                json!({"uri": BEN, "jwks": {"key": []}}),
                "jwks.key: Unknown parameter; did you mean keys?",
            ),
        ] {
            let error = workspace.try_call(sender, method, params).unwrap_err();
            assert_eq!(error.code, ErrorCode::PARAMS);
            assert!(error.message.contains(expected), "{method}: {error}");
        }
        assert_eq!(workspace.get_outcome(&id), "pending");
    }

    #[test]
    fn common_and_specified_parameters_are_accepted() {
        let workspace = TestWorkspace::new();
        let id = workspace.try_request(json!({}), json!({"extension": 1})).unwrap();
        let params = json!({"task_id": id, "to": PAYER, "ts": "", "reason_category": "tone"});
        workspace.call(ANA, "decide.reject", params);
        workspace.call(ADMIN, "workspace.evict", json!({"target_uri": BEN}));
    }

    #[test]
    fn first_rules_ignore_unknown_parameter() {
        let workspace = TestWorkspace::under_first_rules();
        let id = workspace.request(json!({}));
        workspace.call(ANA, "decide.approve", json!({"task_id": id, "digest": 1}));
    }
}
