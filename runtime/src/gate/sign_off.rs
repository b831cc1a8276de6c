//! A decision that a person has already made in a framework's own interface, and its validation.

use chap_core::json::{JsonError, apply_patch, diff};
use chap_core::model::ParticipantType;
use chap_core::{Json, RpcError, Text, object};
use serde::Deserialize;

chap_core::string_enum! {
    pub enum SignOffDecision { Approve = "approve", Override = "override", Reject = "reject" }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignOff {
    pub decision: SignOffDecision,
    pub kind: Text,
    pub proposed: Json,
    /// The edited proposal, if the caller passes it explicitly.
    pub returned: Option<Json>,
    /// The reviewer's response: an edit, a reason, or a word such as "yes".
    pub response: Option<Json>,
    /// The response event's other fields, where a typed event carries its edit or its rejection.
    pub response_fields: Option<Json>,
    pub diff: Option<Json>,
    pub rationale: Option<Text>,
    pub tags: Option<Vec<Text>>,
    pub intent_preserved: Option<bool>,
    /// A URI, or a person's bare name. By default the recorder's reviewer.
    pub approver: Option<Text>,
    /// An idempotency key: recording the same decision again adds no entries.
    pub key: Option<Text>,
}

#[derive(Debug, thiserror::Error)]
pub enum SignOffError {
    /// The decision is inconsistent. No call was sent.
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Rpc(#[from] RpcError),
}

impl From<JsonError> for SignOffError {
    fn from(error: JsonError) -> Self {
        Self::Invalid(error.to_string())
    }
}

/// Converts `name` to a participant URI. A name with no scheme gets `human:`.
pub fn parse_participant_uri(name: &str) -> Result<Text, SignOffError> {
    match ParticipantType::from_uri(name) {
        Some(ParticipantType::Human | ParticipantType::Agent | ParticipantType::Service) => {
            Ok(name.into())
        }
        None if !name.is_empty() && !name.contains(':') => Ok(format!("human:{name}").into()),
        _ => Err(SignOffError::Invalid(format!(
            "{name:?} must be a name, or a URI of a known scheme: human, agent or service"
        ))),
    }
}

/// Whether both are objects, both arrays, both strings or both numbers.
fn has_same_type(left: &Json, right: &Json) -> bool {
    let get_type_tag = |value: &Json| match value.as_str().bytes().next() {
        Some(b'-' | b'0'..=b'9') => Some(b'0'),
        first => first.filter(|first| b"{[\"".contains(first)),
    };
    get_type_tag(left).is_some() && get_type_tag(left) == get_type_tag(right)
}

/// Whether `value` is `false` or a single word of rejection.
fn is_negative(value: &Json) -> bool {
    const WORDS: [&str; 9] =
        ["n", "no", "false", "reject", "rejected", "deny", "denied", "decline", "declined"];
    let text = value.text().unwrap_or(value.as_str().into());
    let word = text.trim().trim_end_matches(['.', '!']);
    WORDS.iter().any(|negative| word.eq_ignore_ascii_case(negative))
}

/// Whether a response's field says that its proposal was edited or was not approved.
fn denies_approval(name: &str, value: &Json) -> bool {
    const WORDS: [&str; 8] =
        ["override", "edit", "edited", "revise", "abstained", "expired", "withdrawn", "pending"];
    match name.strip_prefix("is_").unwrap_or(name) {
        "approve" | "approved" | "accept" | "accepted" | "confirm" | "confirmed" => {
            is_negative(value)
        }
        "reject" | "rejected" | "denied" | "declined" | "edited" => value.as_str() == "true",
        "decision" | "outcome" | "action" | "verdict" | "status" => {
            let is_other_decision =
                |word: &str| WORDS.iter().any(|decision| word.eq_ignore_ascii_case(decision));
            is_negative(value) || value.text().is_some_and(|word| is_other_decision(&word))
        }
        "diff" => value.items().next().is_some(),
        _ => false,
    }
}

impl SignOff {
    /// Returns the `decide.*` method and its method-specific parameters.
    pub(super) fn build_decision_call(
        &self,
        max_bytes: usize,
    ) -> Result<(&'static str, Json), SignOffError> {
        let tags = self.tags.as_ref().filter(|tags| !tags.is_empty());
        let rationale = self.rationale.clone().filter(|rationale| !rationale.is_empty());
        let patch = match self.decision {
            SignOffDecision::Approve => self.check_unchanged().map(|()| None)?,
            SignOffDecision::Override => self.compute_patch(max_bytes)?,
            SignOffDecision::Reject => {
                let response = self.response.as_ref().map(|response| {
                    response.text().map_or_else(|| response.as_str().into(), Text::from)
                });
                return Ok((
                    "decide.reject",
                    object! { "comment": rationale.or(response), "tags": tags }?,
                ));
            }
        };
        let Some(patch) = patch else {
            return Ok(("decide.approve", object! { "comment": rationale, "tags": tags }?));
        };
        let params = object! {
            "diff": patch,
            "rationale": rationale.as_deref().unwrap_or("reviewer edited the output"),
            "tags": self.tags.as_deref().unwrap_or_default(),
            "intent_preserved": self.intent_preserved.unwrap_or(true),
        }?;
        Ok(("decide.override", params))
    }

    /// Rejects an approval that carries an edit: the log would record one artefact while the
    /// workflow ran another.
    fn check_unchanged(&self) -> Result<(), SignOffError> {
        let create_error = |reason: &str| {
            Err(SignOffError::Invalid(format!(
                "The decision is approve, but {reason}; record it as override or reject"
            )))
        };
        if self.diff.as_ref().is_some_and(|patch| patch.items().next().is_some()) {
            return create_error("`diff` is not empty");
        }
        for fields in self.response_fields.iter().chain(&self.response) {
            // A field of the proposal that the response repeats is content, whatever its name.
            let mut new_fields =
                fields.members().filter(|(name, _)| self.proposed.get(name).is_none());
            if let Some((name, _)) = new_fields.find(|(name, value)| denies_approval(name, value)) {
                return create_error(&format!("the response's {name:?} edits or rejects"));
            }
        }
        if self
            .response
            .as_ref()
            .is_some_and(|response| is_negative(response) && *response != self.proposed)
        {
            return create_error("the response rejects");
        }
        if self.apply_response_fields()?.is_some_and(|edited| edited != self.proposed) {
            return create_error("the response's fields change the proposal");
        }
        let Some(response) = self.returned.as_ref().or(self.response.as_ref()) else {
            return Ok(());
        };
        // A string response is a comment, even if the proposal is a string.
        let is_comment = response.text().is_some() && self.returned.is_none();
        if has_same_type(response, &self.proposed) && !response.is_object() && !is_comment {
            return if *response == self.proposed {
                Ok(())
            } else {
                create_error("the response has other content than `proposed`")
            };
        }
        let proposed: std::collections::HashMap<_, _> = self.proposed.members().collect();
        match response.members().find(|(name, value)| {
            proposed.get(name).is_some_and(|proposed_value| proposed_value != value)
        }) {
            Some((name, _)) => create_error(&format!("the response changes {name:?}")),
            None => Ok(()),
        }
    }

    /// The proposal with the values that a typed response gives to its fields, if it names any.
    fn apply_response_fields(&self) -> Result<Option<Json>, JsonError> {
        let Some(fields) = &self.response_fields else { return Ok(None) };
        if let Some(edited) = fields.get("proposed").filter(|edited| !edited.is_null()) {
            return Ok(Some(edited));
        }
        // `None` is the usual default of an optional field that the reviewer did not fill in.
        let shared: std::collections::BTreeMap<_, _> = fields
            .members()
            .filter(|(name, value)| !value.is_null() && self.proposed.get(name).is_some())
            .collect();
        (!shared.is_empty()).then(|| self.proposed.merge(&Json::from_value(&shared)?)).transpose()
    }

    /// Returns the JSON Patch of an override, or `None` if the edit changes nothing.
    fn compute_patch(&self, max_bytes: usize) -> Result<Option<Json>, SignOffError> {
        let create_error = |message: String| SignOffError::Invalid(message);
        let typed_edit = self.apply_response_fields()?.filter(|_| self.returned.is_none());
        // Fields that only repeat the proposal leave the edit to `response`.
        let typed_edit =
            typed_edit.filter(|edited| *edited != self.proposed || self.response.is_none());
        let returned = self.returned.as_ref().or(typed_edit.as_ref());
        let (patch, result) = match (&self.diff, returned.or(self.response.as_ref())) {
            (None, None) => {
                return Err(create_error(
                    "An override needs `returned` content, or a `diff`".into(),
                ));
            }
            (None, Some(returned)) => (diff(&self.proposed, returned)?, returned.clone()),
            (Some(patch), _) => {
                let result = apply_patch(&self.proposed, patch, max_bytes)
                    .map_err(|error| create_error(format!("The diff does not apply: {error}")))?;
                // With a diff, a response of another JSON type is a comment and not the edit.
                let is_edit = |response: &&Json| {
                    (response.is_object(), response.is_array())
                        == (result.is_object(), result.is_array())
                };
                if returned
                    .or(self.response.as_ref().filter(is_edit))
                    .is_some_and(|returned| *returned != result)
                {
                    return Err(create_error(
                        "Applying `diff` to `proposed` does not give `returned`".into(),
                    ));
                }
                (patch.clone(), result)
            }
        };
        Ok((result != self.proposed).then_some(patch))
    }
}
