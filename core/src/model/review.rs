use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collections::extend_unique;
use super::member::is_scope;
use super::policy::UnknownCondition;
use super::requirement::Requirement;
use super::review_rule::ReviewRule;
use crate::primitives::{Deadline, Seconds, Text, Timestamp, string_enum};

string_enum! {
    pub enum DecisionKind {
        Approve = "approve", Override = "override", Reject = "reject", Abstain = "abstain", Revoke = "revoke"
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Decision {
    pub abstain_category: Option<Text>,
    pub comment: Option<Text>,
    pub kind: DecisionKind,
    pub override_artefact_id: Option<Text>,
    pub reviewer: Text,
    #[serde(default)]
    pub tags: Vec<Text>,
    pub ts: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Acknowledgement {
    pub reviewer: Text,
    pub ts: Timestamp,
}

/// One round of review of one artefact.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Review {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub acknowledgements: Vec<Acknowledgement>,
    /// Reviewers that an admin added to those named by the policy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<Text>,
    /// When the rule was met.
    pub approved_at: Option<Timestamp>,
    /// The reviewers who approved the current version of the artefact.
    #[serde(default)]
    pub approvers: Vec<Text>,
    /// The authors of the work, who may not decide the review.
    #[serde(default)]
    pub authors: Vec<Text>,
    /// A warning to show to reviewers before they decide.
    pub caution: Option<Text>,
    /// When the approval lapses, until it is claimed or revoked.
    pub claim_by: Option<Timestamp>,
    /// The `seq` of the entry that reopened the review after a restore.
    pub reopened_seq: Option<u64>,
    /// How long the approval stays claimable.
    pub claim_within: Option<Seconds>,
    pub deadline: Option<Deadline>,
    pub decisions: Vec<Decision>,
    /// Whether a reviewer edited the artefact in an earlier round.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub edited_earlier: bool,
    /// Reviewers who abstained or were removed, and may no longer decide.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excluded: Vec<Text>,
    pub lapsed_at: Option<Timestamp>,
    /// Whether too few reviewers remain, so that an admin must call `review.reassign`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_reassignment: bool,
    /// The index of the policy rule that selected the reviewers.
    pub policy_rule: Option<usize>,
    /// Whether an admin replaced the reviewers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub reassigned: bool,
    pub requested_at: Timestamp,
    /// The named reviewers. A set that is too large to name appears as the workspace's URI.
    pub requested_to: Vec<Text>,
    /// Absent if `requested_to` and `rule` are the only requirement. All must be met.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requirements: Vec<Requirement>,
    pub rule: ReviewRule,
    /// The policy's conditions that could not be evaluated. Their rules apply too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_conditions: Vec<UnknownCondition>,
}

impl Review {
    /// Whether `uri` is named, or the review is open to any member. A requirement's set is not
    /// searched.
    pub fn addresses(&self, uri: &str) -> bool {
        self.requested_to.iter().any(|reviewer| reviewer == uri) || self.has_scope()
    }

    pub fn has_scope(&self) -> bool {
        self.requirements.is_empty() && self.requested_to.iter().any(|uri| is_scope(uri))
    }

    pub fn list_requirements(&self) -> Cow<'_, [Requirement]> {
        if !self.requirements.is_empty() {
            return Cow::Borrowed(&self.requirements);
        }
        let is_named = |uri: &&Text| self.rule != ReviewRule::All || !is_scope(uri);
        let reviewers = self.requested_to.iter().filter(is_named).cloned().collect();
        let approvers = self.approvers.clone();
        Cow::Owned(vec![Requirement { approvers, reviewers, rule: self.rule, set: None }])
    }

    pub(crate) fn set_requirements(&mut self, mut requirements: Vec<Requirement>, workspace: &str) {
        let count_required = |requirement: &&Requirement| {
            requirement.rule.count_required_approvals(&requirement.reviewers)
        };
        self.rule = requirements
            .iter()
            .max_by_key(count_required)
            .map_or(self.rule, |requirement| requirement.rule);
        if let [Requirement { reviewers, set: None, .. }] = &mut requirements[..] {
            (self.requested_to, self.requirements) = (std::mem::take(reviewers), Vec::new());
            return;
        }
        self.requested_to.clear();
        for Requirement { reviewers, set, .. } in &requirements {
            let scope = set.as_ref().map(|_| compact_str::format_compact!("workspace:{workspace}"));
            extend_unique(&mut self.requested_to, reviewers.iter().cloned().chain(scope));
        }
        self.requirements = requirements;
    }

    pub(crate) fn add_reviewers(&mut self, uris: &[Text]) {
        extend_unique(&mut self.requested_to, uris.iter().cloned());
        for requirement in &mut self.requirements {
            extend_unique(&mut requirement.reviewers, uris.iter().cloned());
        }
    }

    /// `all_approve` becomes a quorum of its present size, so that it needs no fewer approvals.
    pub(crate) fn remove_reviewer(&mut self, uri: &Text) {
        let requirements = self.requirements.iter_mut();
        let lists = requirements.map(|Requirement { reviewers, rule, .. }| (reviewers, rule));
        for (reviewers, rule) in lists.chain([(&mut self.requested_to, &mut self.rule)]) {
            if *rule == ReviewRule::All && reviewers.contains(uri) {
                *rule = ReviewRule::Quorum(rule.count_required_approvals(reviewers));
            }
            reviewers.retain(|reviewer| reviewer != uri);
        }
        extend_unique(&mut self.excluded, [uri.clone()]);
    }

    /// Removes the approvals of the reviewers for whom `is_removed` is true.
    pub(crate) fn remove_approvals(&mut self, is_removed: impl Fn(&Text) -> bool) {
        let lists = self.requirements.iter_mut().map(|requirement| &mut requirement.approvers);
        lists.chain([&mut self.approvers]).for_each(|uris| uris.retain(|uri| !is_removed(uri)));
    }

    /// The fewest approvals that can complete the review, including those given.
    pub fn count_required_approvals(&self) -> usize {
        if self.requirements.is_empty() {
            return self.rule.count_required_approvals(&self.requested_to);
        }
        let unmet = || {
            self.requirements.iter().filter(|requirement| requirement.count_missing_approvals() > 0)
        };
        let missing_counts = unmet().map(Requirement::count_missing_approvals);
        let is_shared =
            |uri| unmet().filter(|requirement| requirement.reviewers.contains(uri)).count() > 1;
        let may_overlap = unmet().any(|requirement| requirement.set.is_some())
            || self.requested_to.iter().any(is_shared);
        let missing_count =
            if may_overlap { missing_counts.max() } else { Some(missing_counts.sum()) };
        self.approvers.len() + missing_count.unwrap_or_default()
    }

    /// Whether `uri` is neither an author, an approver nor excluded.
    pub fn awaits(&self, uri: &Text) -> bool {
        !self.authors.contains(uri) && !self.approvers.contains(uri) && !self.excluded.contains(uri)
    }

    pub fn claim_deadline(&self) -> Option<Timestamp> {
        Some(self.approved_at?.plus(self.claim_within?))
    }

    pub fn is_edited(&self) -> bool {
        let is_edit = |decision: &Decision| decision.kind == DecisionKind::Override;
        self.edited_earlier || self.decisions.iter().any(is_edit)
    }

    pub fn is_met(&self) -> bool {
        match &self.requirements[..] {
            [] => self.rule.is_met(&self.requested_to, &self.approvers),
            requirements => {
                requirements.iter().all(|requirement| requirement.count_missing_approvals() == 0)
            }
        }
    }

    pub fn rejection(&self) -> Option<&Decision> {
        self.decisions.last().filter(|decision| decision.kind == DecisionKind::Reject)
    }

    pub fn revocation(&self) -> Option<&Decision> {
        self.decisions.last().filter(|decision| decision.kind == DecisionKind::Revoke)
    }
}
