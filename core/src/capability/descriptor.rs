//! A capability's declaration, and the checks that depend only on it.

use serde::Deserialize;

use super::event::Denial;
use crate::json::{Json, object};
use crate::model::Glob;
use crate::primitives::{Text, string_enum};

string_enum! {
    pub enum Risk { Low = "low", Medium = "medium", High = "high", Critical = "critical" }
}

string_enum! {
    pub enum Tier { Automated = "automated", Supervised = "supervised", ApprovalRequired = "approval_required", HumanDriven = "human_driven" }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Descriptor {
    pub id: Text,
    pub version: Text,
    /// Defaults to `medium`.
    pub risk: Option<Risk>,
    /// Only `sync`, by default.
    pub modes: Option<Vec<Text>>,
    pub input_schema: Option<Json>,
    #[serde(default)]
    pub invariants: Vec<Invariant>,
    pub autonomy: Option<Autonomy>,
    pub enabled: Option<bool>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Autonomy {
    pub tier: Option<Tier>,
    /// The maximum number of executions in one correlation.
    pub action_limit: Option<u64>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Invariant {
    pub id: Text,
    pub kind: Text,
    /// Only `host` invariants are checked.
    pub enforcement: Option<Text>,
    pub failure_behavior: Option<Text>,
    #[serde(default)]
    pub parameters: Json,
}

impl Invariant {
    /// Describes how `payload` violates the invariant. An unknown `kind` counts as a violation.
    fn find_violation(&self, payload: &Json) -> Option<String> {
        let parameter = |name| self.parameters.get(name).unwrap_or_default();
        match self.kind.as_str() {
            "required_payload_fields" => {
                let is_blank = |name: &Text| {
                    payload.get(name).is_none_or(|value| matches!(value.as_str(), "null" | r#""""#))
                };
                let missing: Vec<_> = parameter("fields")
                    .items()
                    .filter_map(|name| name.deserialize().ok())
                    .filter(is_blank)
                    .collect();
                (!missing.is_empty()).then(|| format!("The payload lacks {}", missing.join(", ")))
            }
            "max_payload_bytes" => {
                let max_bytes = parameter("max_bytes").deserialize().unwrap_or(0);
                (payload.as_str().len() > max_bytes)
                    .then(|| format!("The payload is larger than {max_bytes} bytes"))
            }
            other => Some(format!("The host cannot check an invariant of the kind {other}")),
        }
    }
}

impl Descriptor {
    pub fn risk(&self) -> Risk {
        self.risk.unwrap_or(Risk::Medium)
    }

    pub fn needs_approval(&self) -> bool {
        self.autonomy.is_some_and(|autonomy| autonomy.tier >= Some(Tier::ApprovalRequired))
    }

    pub fn check_mode(&self, mode: &str) -> Result<(), Denial> {
        match self
            .modes
            .as_ref()
            .map_or(mode == "sync", |modes| modes.iter().any(|supported| supported == mode))
        {
            true => Ok(()),
            false => Err(Denial::new(
                "unsupported_mode",
                format!("{} does not run in the mode {mode}", self.id),
            )),
        }
    }

    pub fn check_invariants(&self, payload: &Json) -> Result<(), Denial> {
        let is_enforced = |invariant: &&Invariant| {
            invariant.enforcement.as_deref() == Some("host")
                && invariant.failure_behavior.as_deref().is_none_or(|behavior| behavior == "deny")
        };
        let violated = self
            .invariants
            .iter()
            .filter(is_enforced)
            .find_map(|invariant| Some((invariant, invariant.find_violation(payload)?)));
        violated.map_or(Ok(()), |(invariant, message)| {
            let details = object! { "kind": invariant.kind }.unwrap_or_default();
            Err(Denial {
                invariant_id: Some(invariant.id.clone()),
                details,
                ..Denial::new("invariant_failed", message)
            })
        })
    }
}

/// Upper limits on the risk that capabilities declare. They are checked last.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SafetyOptions {
    pub max_risk_tier: Option<Risk>,
    #[serde(default)]
    pub guardrails: Vec<Guardrail>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Guardrail {
    pub id: Text,
    pub capability_id_pattern: Glob,
    pub max_risk_level: Risk,
}

impl SafetyOptions {
    pub fn check(&self, capability: &Descriptor) -> Result<(), Denial> {
        let (id, risk) = (&capability.id, capability.risk());
        if let Some(max_risk) = self.max_risk_tier.filter(|max_risk| risk > *max_risk) {
            return Err(Denial::new(
                "risk_tier_exceeded",
                format!("{id} is of {risk} risk, and the ceiling is {max_risk}"),
            ));
        }
        match self.guardrails.iter().find(|guardrail| {
            risk > guardrail.max_risk_level && guardrail.capability_id_pattern.matches(id)
        }) {
            Some(guardrail) => Err(Denial::new(
                "safety_blocked",
                format!(
                    "The guardrail {} allows at most {} risk",
                    guardrail.id, guardrail.max_risk_level
                ),
            )),
            None => Ok(()),
        }
    }
}
