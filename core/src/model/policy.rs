//! A workspace's review policy: who must approve which work.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collections::extend_unique;
use super::condition::{Condition, build_cel_context};
use super::glob::Glob;
use super::member::ParticipantType;
use super::review_rule::ReviewRule;
use crate::json::{Json, JsonMap, ShapeError};
use crate::primitives::{Seconds, Text};

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// Each group's members, by the name that follows `group:`. `idp:NAME` references an identity
    /// provider's group.
    #[serde(default)]
    pub groups: JsonMap<Vec<Text>>,
    /// The first rule that matches a task applies to it.
    #[serde(default)]
    pub rules: Vec<PolicyRule>,
    /// How long an approval stays claimable, unless its rule overrides it.
    pub claim_within: Option<Seconds>,
    /// The limit on each agent's open reviews. If absent, 10,000 behind a server.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_open_reviews: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PolicyRule {
    /// A glob for the task's kind. If absent, every kind matches.
    pub kind: Option<Glob>,
    /// A CEL condition on `artefact`, `kind` and `assignee`.
    pub when: Option<Condition>,
    /// Humans and groups. If absent, every human member of the workspace.
    pub reviewers: Option<Vec<Text>>,
    /// If absent, the workspace's `review_rule`.
    pub rule: Option<ReviewRule>,
    pub expires_in: Option<Seconds>,
    pub claim_within: Option<Seconds>,
}

/// The limit on the sum of [`RuleMatch::cost`] over the calls of one batch.
pub const MAX_BATCH_CONDITION_COST: u64 = 20_000_000;

/// The rules that apply to a task.
#[derive(Debug, Clone, Default)]
pub struct RuleMatch {
    /// Each rule whose condition is unknown, then the first true rule, if any.
    pub rule_indexes: Vec<usize>,
    pub unknown_conditions: Vec<UnknownCondition>,
    pub has_true_rule: bool,
    /// The cost of the evaluation, in the units of [`MAX_BATCH_CONDITION_COST`].
    pub cost: u64,
}

/// A condition that evaluated to neither true nor false.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct UnknownCondition {
    /// The index of the condition's rule in the policy.
    pub rule: usize,
    pub condition: Text,
    /// Why the evaluation failed. It never quotes the artefact.
    pub cause: Text,
}

impl Policy {
    /// Checks what deserialisation cannot: unknown groups and unsatisfiable rules.
    pub(crate) fn validate(&self, default_rule: ReviewRule) -> Result<(), ShapeError> {
        for (name, members) in &self.groups {
            check_all_human(members)
                .map_err(|error| error.with_parent(&format!("groups.{name}")))?;
        }
        for (index, rule) in self.rules.iter().enumerate() {
            self.validate_rule(rule, default_rule)
                .map_err(|error| error.with_parent(&format!("rules[{index}]")))?;
        }
        Ok(())
    }

    fn validate_rule(&self, rule: &PolicyRule, default_rule: ReviewRule) -> Result<(), ShapeError> {
        if let Some(condition) = &rule.when {
            condition.validate_variables().map_err(|message| ShapeError::new("when", message))?;
        }
        let Some(reviewers) = &rule.reviewers else { return Ok(()) };
        let members = self
            .expand_groups(reviewers)
            .and_then(|members| check_all_human(&members).map(|()| members));
        let (members, quorum) = (
            members.map_err(|error| error.with_parent("reviewers"))?,
            rule.rule.unwrap_or(default_rule),
        );
        match members.len() {
            _ if members.iter().any(|uri| parse_issuer_group(uri).is_some()) => Ok(()),
            0 => Err(ShapeError::new("reviewers", "names nobody")),
            count if !quorum.can_be_met(&members) => Err(ShapeError::new(
                "rule",
                format_args!("{quorum} cannot be met by {count} reviewers"),
            )),
            _ => Ok(()),
        }
    }

    /// Replaces each group with its members. If no groups are defined, a `group:` URI remains a
    /// scope.
    pub(crate) fn expand_groups(&self, reviewers: &[Text]) -> Result<Vec<Text>, ShapeError> {
        let mut expanded = Vec::with_capacity(reviewers.len());
        for reviewer in reviewers {
            let group = reviewer.strip_prefix("group:").filter(|_| !self.groups.is_empty());
            match group.map(|name| self.groups.get(name)) {
                None => extend_unique(&mut expanded, [reviewer.clone()]),
                Some(Some(members)) => extend_unique(&mut expanded, members.iter().cloned()),
                Some(None) => {
                    return Err(ShapeError::new(
                        "",
                        format_args!("{reviewer} is not a defined group"),
                    ));
                }
            }
        }
        Ok(expanded)
    }

    /// Whether the policy references any of `issuer_groups`, which are identity provider groups.
    pub fn references_any_group(&self, issuer_groups: &[Text]) -> bool {
        let in_rules = self.rules.iter().flat_map(|rule| rule.reviewers.iter().flatten());
        let mut referenced = self
            .groups
            .values()
            .flatten()
            .chain(in_rules)
            .filter_map(|uri| parse_issuer_group(uri));
        referenced.any(|group| issuer_groups.iter().any(|issuer_group| issuer_group == group))
    }

    /// Whether any rule's glob matches `kind`.
    pub(crate) fn matches_kind(&self, kind: &str) -> bool {
        self.rules.iter().any(|rule| rule.matches_kind(kind))
    }

    /// Returns each rule whose condition is unknown, up to and including the first true rule.
    pub fn match_rules(&self, kind: &str, assignee: &str, artefact: &Json) -> RuleMatch {
        let found = self.find_rule(kind, assignee, artefact).map(|(index, _)| index);
        RuleMatch {
            rule_indexes: found.into_iter().collect(),
            has_true_rule: found.is_some(),
            ..RuleMatch::default()
        }
    }

    /// Removes `uri` from every group and every rule's reviewers. Returns whether it was listed.
    pub fn remove_member(&mut self, uri: &str) -> bool {
        let in_rules = self.rules.iter_mut().filter_map(|rule| rule.reviewers.as_mut());
        let mut was_listed = false;
        for uris in self.groups.values_mut().chain(in_rules) {
            let previous_count = uris.len();
            uris.retain(|listed| listed != uri);
            was_listed |= uris.len() < previous_count;
        }
        was_listed
    }

    /// Returns the first matching rule and its index.
    pub(crate) fn find_rule(
        &self,
        kind: &str,
        assignee: &str,
        artefact: &Json,
    ) -> Option<(usize, &PolicyRule)> {
        let mut variables = None;
        self.rules.iter().enumerate().find(|(_, rule)| {
            rule.matches_kind(kind)
                && rule.when.as_ref().is_none_or(|when| {
                    when.evaluate(
                        variables
                            .get_or_insert_with(|| build_cel_context(kind, assignee, artefact)),
                    )
                })
        })
    }
}

impl PolicyRule {
    fn matches_kind(&self, kind: &str) -> bool {
        self.kind.as_ref().is_none_or(|glob| glob.matches(kind))
    }
}

/// Parses the identity provider's group name from `uri`.
pub fn parse_issuer_group(uri: &str) -> Option<&str> {
    uri.strip_prefix("idp:")
}

fn check_all_human(uris: &[Text]) -> Result<(), ShapeError> {
    match uris.iter().find(|uri| {
        ParticipantType::from_uri(uri) != Some(ParticipantType::Human)
            && parse_issuer_group(uri).is_none()
    }) {
        Some(uri) => Err(ShapeError::new(
            "",
            format_args!("{uri} is neither a person (human:...) nor a defined group"),
        )),
        None => Ok(()),
    }
}
