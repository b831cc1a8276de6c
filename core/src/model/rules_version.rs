//! The versions of the rules, and what each one changed.
//!
//! A log must replay as it was written, so a handler keeps its earlier behaviour and branches on
//! one of these predicates.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct RulesVersion(pub u32);

impl RulesVersion {
    /// The reference coordinator's rules, under which an imported log is rebuilt.
    pub const REFERENCE: Self = Self(0);
    pub const FIRST: Self = Self(1);
    pub const CURRENT: Self = Self(2);

    /// A version 1 workspace does not store its version.
    pub(super) fn is_first(&self) -> bool {
        *self == Self::FIRST
    }
}

impl Default for RulesVersion {
    fn default() -> Self {
        Self::FIRST
    }
}

macro_rules! predicates {
    ($($version:literal => { $($(#[$doc:meta])* $name:ident,)* })*) => {
        impl RulesVersion {$($(
            $(#[$doc])*
            pub const fn $name(self) -> bool {
                self.0 >= $version
            }
        )*)*}
    };
}

predicates! {
    1 => {
        /// Admission, authorship and membership checks apply.
        checks_authorisation,
    }
    2 => {
        /// An artefact or a result may be 16 MiB by default.
        allows_large_payloads,
        /// A condition is true, false or unknown, and has a cost budget.
        has_three_valued_conditions,
        /// `workspace.set_policy` refuses an unreachable rule.
        refuses_unreachable_rules,
        /// A review holds requirements, whose reviewers must be members who can meet them.
        has_requirements,
        /// A task's `reviewers` narrow those of its policy rule.
        narrows_policy_reviewers,
        /// An abstention ends a review only if the rule can no longer be met.
        continues_after_abstention,
        /// A removed member leaves open reviews and groups, and its own requests are withdrawn.
        cleans_up_after_removal,
        /// An approval that is not claimed in time lapses on the log.
        logs_approval_expiry,
        /// A claimant can settle a claim that a person has resolved.
        accepts_late_settlement,
        /// An edit must fit the task's `schema`, and the assignee can reopen a refused edit.
        validates_edits,
        /// Methods that decide, claim or govern refuse an unknown parameter.
        refuses_unknown_params,
        /// A group in a whisper, a handoff or a deliberation means its members.
        expands_addressed_groups,
        /// A veto counts under every deliberation rule.
        counts_every_veto,
        /// A task cannot be transferred to a member who decides its review.
        protects_review_on_transfer,
        /// `admin` and `auditor` have a meaning in any case, and an agent acts only on its own tasks.
        enforces_roles,
        /// Credentials are issued and revoked on the log, and a decision names its credential.
        logs_credentials,
        /// Human URIs that differ only in case are one member.
        folds_address_case,
    }
}
