//! The options of a gate and of a review.

use chap_core::crypto::SigningKey;
use chap_core::{ErrorCode, Json, RpcError, Text, object};
use serde::Deserialize;

pub struct GateOptions {
    pub workspace: Text,
    pub agent: Text,
    /// The default reviewers, which policy replaces. An empty list is refused.
    pub reviewers: Option<Vec<Text>>,
    pub signing_key: Option<SigningKey>,
}

/// The options of a review request, other than its artefact.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReviewOptions {
    pub kind: Text,
    /// An idempotency key: a repeated request returns the same review.
    pub key: Option<Text>,
    /// Seconds until the review expires.
    pub expires_in: Option<f64>,
    /// Replaces the gate's reviewers, and narrows those of a policy rule. An empty list is refused.
    pub reviewers: Option<Vec<Text>>,
    /// A JSON Schema of the artefact. An edit that does not fit it is refused.
    pub schema: Option<Json>,
    /// Context that is kept with the task and is not under review.
    pub routing_hints: Option<Json>,
    /// Identifies the object whose method is guarded, which the artefact omits. A `key` that one
    /// instance has used is refused for another.
    pub instance: Option<Json>,
}

/// An empty list is usually a failed look-up, and must not mean that any member may decide.
pub(super) fn check_reviewers(reviewers: Option<&[Text]>) -> Result<(), RpcError> {
    if reviewers.is_some_and(|uris| uris.is_empty() || uris.iter().any(Text::is_empty)) {
        return Err(ErrorCode::PARAMS
            .with_message(
                "reviewers must not be empty: name at least one, or omit it for the default reviewers",
            )
            .with_data(object! { "path": "reviewers" }));
    }
    Ok(())
}

impl ReviewOptions {
    pub fn from_kind(kind: impl Into<Text>) -> Self {
        Self {
            kind: kind.into(),
            key: None,
            expires_in: None,
            reviewers: None,
            schema: None,
            routing_hints: None,
            instance: None,
        }
    }

    /// 24 bits: enough to tell instances apart, too few to identify a credential among their fields.
    pub(super) fn compute_instance_fingerprint(&self) -> Option<Text> {
        self.key.as_ref()?;
        Some(self.instance.as_ref()?.digest().hex().chars().take(6).collect())
    }
}
