//! What a review requires: sets of reviewers, each with a rule.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::indexed::Indexed;
use super::review_rule::ReviewRule;
use crate::primitives::Text;

/// A set of reviewers, and how many of them must approve.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    /// The reviewers who approved the current version of the artefact.
    pub approvers: Vec<Text>,
    /// Reviewers who are named individually.
    pub reviewers: Vec<Text>,
    pub rule: ReviewRule,
    /// More reviewers, if there are too many to name.
    pub set: Option<ReviewerSetReference>,
}

impl Requirement {
    pub fn count_missing_approvals(&self) -> usize {
        match self.rule {
            ReviewRule::All if !self.reviewers.is_empty() => {
                self.reviewers.iter().filter(|uri| !self.approvers.contains(uri)).count()
            }
            rule => rule.count_required_approvals(&[]).saturating_sub(self.approvers.len()),
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct ReviewerSetReference {
    /// The stored set. If absent, the set is every person in the workspace.
    pub id: Option<Text>,
    /// The `seq` at which the set was resolved. A later member belongs to it only by name.
    pub seq: u64,
}

/// A long list of people and `idp:` groups, which is stored once for every review that uses it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ReviewerSet {
    pub id: Text,
    pub uris: Vec<Text>,
}

impl Indexed for ReviewerSet {
    fn id(&self) -> Text {
        self.id.clone()
    }
}
