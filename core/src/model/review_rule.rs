//! How many approvals a review needs.

use std::fmt;
use std::str::FromStr;

use super::member::is_scope;
use crate::primitives::{Text, impl_string_serde};

/// The number of reviewers who must approve.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum ReviewRule {
    #[default]
    AnyOne,
    All,
    Quorum(usize),
}

impl fmt::Display for ReviewRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AnyOne => f.write_str("any_one_approves"),
            Self::All => f.write_str("all_approve"),
            Self::Quorum(size) => write!(f, "quorum:{size}"),
        }
    }
}

impl FromStr for ReviewRule {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = text.strip_prefix("quorum:").filter(|size| !size.starts_with('+'));
        match (text, size.and_then(|size| size.parse::<u32>().ok())) {
            ("any_one_approves", _) => Ok(Self::AnyOne),
            ("all_approve", _) => Ok(Self::All),
            (_, Some(size @ 1..)) => Ok(Self::Quorum(size as usize)),
            _ => {
                Err("Unsupported review rule: must be any_one_approves, all_approve or quorum:<n>")
            }
        }
    }
}

impl_string_serde!(ReviewRule);

impl ReviewRule {
    /// The number of approvals that completes a review addressed to `reviewers`.
    pub fn count_required_approvals(self, reviewers: &[Text]) -> usize {
        match self {
            Self::AnyOne => 1,
            Self::All => reviewers.iter().filter(|uri| !is_scope(uri)).count().max(1),
            Self::Quorum(size) => size,
        }
    }

    pub fn is_met(self, reviewers: &[Text], approvers: &[Text]) -> bool {
        let all_approved = || reviewers.iter().all(|uri| is_scope(uri) || approvers.contains(uri));
        approvers.len() >= self.count_required_approvals(reviewers)
            && (self != Self::All || all_approved())
    }

    pub(crate) fn can_be_met(self, reviewers: &[Text]) -> bool {
        reviewers.iter().any(|uri| is_scope(uri))
            || reviewers.len() >= self.count_required_approvals(reviewers)
    }
}
