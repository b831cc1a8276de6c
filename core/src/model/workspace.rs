use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::indexed::Indexed;
use super::policy::Policy;
use super::review_rule::ReviewRule;
use super::rules_version::RulesVersion;
use crate::json::Limits;
use crate::primitives::{Text, Timestamp, string_enum};

string_enum! {
    /// The trust level of a task's output, in ascending order.
    pub enum Mode { Shadow = "shadow", Trial = "trial", Production = "production" }
}

string_enum! {
    /// Which senders must sign their calls when signatures are required.
    pub enum SignaturePolicy { All = "all", Humans = "humans" }
}

string_enum! {
    pub enum JoinPolicy { Open = "open", Invite = "invite" }
}

/// The options that determine which calls are accepted and what is logged.
///
/// A workspace's first entry records them, and they apply to every process that opens it later.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rules {
    pub enable_chain: bool,
    pub record_refusals: bool,
    pub integers_only: bool,
    pub require_signatures: bool,
    pub signature_policy: SignaturePolicy,
    pub enforce_step_up: bool,
    pub require_read_membership: bool,
    pub max_envelope_bytes: usize,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            enable_chain: true,
            record_refusals: false,
            integers_only: false,
            require_signatures: false,
            signature_policy: SignaturePolicy::All,
            enforce_step_up: false,
            require_read_membership: false,
            max_envelope_bytes: Limits::CALL.bytes,
        }
    }
}

impl Rules {
    /// Combines a workspace's rules with `process_rules`, which can only add restrictions.
    pub(crate) fn restricted_by(self, process_rules: &Self) -> Self {
        Self {
            integers_only: self.integers_only || process_rules.integers_only,
            require_signatures: self.require_signatures || process_rules.require_signatures,
            enforce_step_up: self.enforce_step_up || process_rules.enforce_step_up,
            require_read_membership: self.require_read_membership
                || process_rules.require_read_membership,
            ..self
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Workspace {
    pub id: Text,
    /// Distinguishes this log from other logs with the same workspace id.
    pub log_id: Text,
    pub created: Timestamp,
    pub rules: Rules,
    #[serde(default, skip_serializing_if = "RulesVersion::is_first")]
    pub rules_version: RulesVersion,
    pub paused: bool,
    pub profiles: Vec<Text>,
    pub mode: Mode,
    pub mode_ceiling: Mode,
    pub routing_policy_uri: Option<Text>,
    pub step_up_window_sec: u32,
    pub min_acr: Option<Text>,
    pub join_policy: JoinPolicy,
    pub review_rule: ReviewRule,
    pub policy: Option<Arc<Policy>>,
    /// Only the first member may take the admin role without an invitation.
    pub had_member: bool,
    /// The `seq` of the latest `workspace.mark_restored` entry.
    pub restored_seq: Option<u64>,
}

impl Workspace {
    /// Whether any version of the profile `name` is advertised.
    pub fn advertises(&self, name: &str) -> bool {
        contains_profile(&self.profiles, name)
    }
}

pub(crate) fn contains_profile(profiles: &[Text], name: &str) -> bool {
    let mut versions = profiles.iter().filter_map(|profile| profile.strip_prefix(name));
    versions.any(|version| version.is_empty() || version.starts_with('/'))
}

impl Indexed for Workspace {
    /// The object is a singleton, so its id is empty.
    fn id(&self) -> Text {
        Text::default()
    }
}
