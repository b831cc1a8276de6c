//! A host's policy file.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};
use serde::Deserialize;

use super::descriptor::Risk;
use super::event::Denial;
use crate::json::{Json, object};
use crate::model::Glob;
use crate::primitives::{Text, string_enum};

string_enum! {
    /// The action that a policy rule prescribes, in ascending order of strictness.
    pub enum PolicyAction {
        Allow = "allow",
        RequiresApproval = "requires_approval",
        RequiresMoreEvidence = "requires_more_evidence",
        RequiresEscalation = "requires_escalation",
        SandboxOnly = "sandbox_only",
        Deny = "deny",
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostPolicy {
    version: Option<Text>,
    #[serde(default)]
    pub audit_only: bool,
    allowed_capability_ids: Option<Vec<Glob>>,
    #[serde(default)]
    block_capability_ids: Vec<Glob>,
    max_risk_tier: Option<Risk>,
    #[serde(default)]
    block_patterns: Vec<Rule>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "RawRule")]
struct Rule {
    capability_id: Glob,
    matcher: Matcher,
    reason: Option<Text>,
    decision: PolicyAction,
    unquoted: bool,
}

#[derive(Debug, Clone)]
enum Matcher {
    Field(Text, Regex),
    /// Normalised text that is searched for in every string of the payload.
    Substring(String),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawRule {
    capability_id: Glob,
    field: Option<Text>,
    pattern: Option<String>,
    payload_pattern: Option<String>,
    reason: Option<Text>,
    decision: Option<PolicyAction>,
    #[serde(default)]
    unquoted: bool,
}

impl TryFrom<RawRule> for Rule {
    type Error = String;

    fn try_from(raw_rule: RawRule) -> Result<Self, String> {
        let RawRule { capability_id, field, pattern, payload_pattern, reason, decision, unquoted } =
            raw_rule;
        let matcher = match (field, pattern, payload_pattern.as_deref().map(normalise_text)) {
            // Such a field never matches, so the rule would allow everything.
            (Some(field), ..) if field.is_empty() || field.trim() != field => {
                return Err("its field must not be empty, or start or end with a space".into());
            }
            (Some(field), Some(pattern), None) => Matcher::Field(
                field,
                RegexBuilder::new(&pattern)
                    .case_insensitive(true)
                    .build()
                    .map_err(|error| error.to_string())?,
            ),
            (None, None, Some(needle)) if !needle.is_empty() => Matcher::Substring(needle),
            _ => return Err("needs a field and a pattern, or else a payload_pattern".into()),
        };
        Ok(Self {
            capability_id,
            matcher,
            reason,
            decision: decision.unwrap_or(PolicyAction::Deny),
            unquoted,
        })
    }
}

/// Converts to lower case, and collapses each run of whitespace to one space.
fn normalise_text(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Whether `predicate` is true for any string in `value`, or for an array's strings joined as a
/// command line.
pub(super) fn any_string_matches(value: &Json, predicate: &dyn Fn(&str) -> bool) -> bool {
    let words: Vec<_> = value.items().filter_map(|item| item.text().map(String::from)).collect();
    value.text().is_some_and(|text| predicate(&text))
        || (words.len() > 1 && predicate(&words.join(" ")))
        || value
            .items()
            .chain(value.members().map(|(_, member)| member))
            .any(|part| any_string_matches(&part, predicate))
}

impl Rule {
    fn matches(&self, payload: &Json) -> bool {
        static QUOTED: LazyLock<Option<Regex>> =
            LazyLock::new(|| Regex::new(r#"(?s)\\.|'[^']*'|"(?:[^"\\]|\\.)*""#).ok());
        let is_match = |text: &str| {
            let keep_escapes = |found: &regex::Captures| {
                found
                    .get(0)
                    .map(|span| span.as_str())
                    .filter(|span| span.starts_with('\\'))
                    .unwrap_or(" ")
                    .to_owned()
            };
            let without_quotes = self
                .unquoted
                .then(|| Some(QUOTED.as_ref()?.replace_all(text, keep_escapes)))
                .flatten();
            let text = without_quotes.as_deref().unwrap_or(text);
            match &self.matcher {
                Matcher::Field(_, pattern) => pattern.is_match(text),
                Matcher::Substring(needle) => normalise_text(text).contains(needle),
            }
        };
        match &self.matcher {
            Matcher::Field(name, _) => payload.get(name).is_some_and(|value| {
                any_string_matches(&value, &is_match)
                    || (value.text().is_none() && is_match(value.as_str()))
            }),
            Matcher::Substring(_) => any_string_matches(payload, &is_match),
        }
    }
}

/// The result of evaluating a policy for a call that is not allowed unconditionally.
#[derive(Debug, Clone)]
pub struct PolicyDecision {
    pub decision: PolicyAction,
    pub rule: String,
    pub explanation: String,
    pub policy_version: Option<Text>,
}

impl PolicyDecision {
    pub fn deny(rule: &str, explanation: impl Into<String>) -> Self {
        Self {
            decision: PolicyAction::Deny,
            rule: rule.into(),
            explanation: explanation.into(),
            policy_version: None,
        }
    }

    pub fn to_denial(&self) -> Denial {
        let (code, next_action) = match self.decision {
            PolicyAction::RequiresApproval => ("approval_required", Some("obtain_approval")),
            PolicyAction::RequiresEscalation => ("escalation_required", Some("escalate")),
            PolicyAction::RequiresMoreEvidence => ("evidence_required", Some("provide_evidence")),
            _ => ("policy_blocked", None),
        };
        let to_json_or_null = |text: Option<&str>| text.map(Json::string).unwrap_or_default();
        let details = object! {
            "decision": self.decision, "matched_rule": self.rule, "explanation": self.explanation,
            "policy_version": to_json_or_null(self.policy_version.as_deref()), "required_next_action": to_json_or_null(next_action),
        };
        Denial {
            details: details.unwrap_or_default(),
            retryable: next_action.is_some(),
            ..Denial::new(code, &self.explanation)
        }
    }
}

impl FromStr for HostPolicy {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Json::parse_jsonc(text)
            .map_err(|error| error.to_string())?
            .deserialize()
            .map_err(|error| error.to_string())
    }
}

impl HostPolicy {
    /// Evaluates the policy for the capability `id`; `None` if the call is allowed.
    pub fn evaluate(&self, id: &str, risk: Risk, payload: &Json) -> Option<PolicyDecision> {
        let matches_any = |globs: &[Glob]| globs.iter().any(|glob| glob.matches(id));
        let decision = if self
            .allowed_capability_ids
            .as_deref()
            .is_some_and(|allowed| !matches_any(allowed))
        {
            PolicyDecision::deny(
                "allowed_capability_ids",
                format!("{id} is not among the allowed capabilities"),
            )
        } else if matches_any(&self.block_capability_ids) {
            PolicyDecision::deny("block_capability_ids", format!("{id} is blocked"))
        } else if let Some(max_risk) = self.max_risk_tier.filter(|max_risk| risk > *max_risk) {
            PolicyDecision::deny(
                "max_risk_tier",
                format!("{id} is of {risk} risk, and the policy's ceiling is {max_risk}"),
            )
        } else {
            let (index, rule) = self
                .block_patterns
                .iter()
                .enumerate()
                .find(|(_, rule)| rule.capability_id.matches(id) && rule.matches(payload))?;
            let needle = match &rule.matcher {
                Matcher::Field(_, pattern) => pattern.as_str(),
                Matcher::Substring(needle) => needle,
            };
            let explanation = rule.reason.as_ref().map_or_else(
                || format!("The call matches the pattern {needle:?}"),
                Text::to_string,
            );
            PolicyDecision {
                decision: rule.decision,
                ..PolicyDecision::deny(&format!("block_patterns[{index}]"), explanation)
            }
        };
        (decision.decision != PolicyAction::Allow)
            .then(|| PolicyDecision { policy_version: self.version.clone(), ..decision })
    }
}
