//! Protocol logic that several methods share.

mod addressees;
mod approval;
mod assignment;
mod authorisation;
mod decision;
mod edit_schema;
mod genesis;
mod identity;
mod last_admin;
mod policy;
mod policy_requirements;
mod removal;
mod requirements;
mod restore;
mod review_status;
mod reviewer_sets;
mod reviewers;
mod roles;
mod round;
mod spelling;
mod transfer;
mod upgrade;

pub(crate) use addressees::{
    addresses_sender, check_addressed_groups, expand_addressee, is_group, list_addressed_ids,
};
pub(crate) use approval::{reject_if_claimed, require_unclaimed_approval, satisfies_review_policy};
pub(crate) use assignment::{Assignment, build_task};
pub(crate) use authorisation::{
    reject_if_author_ends_review, reject_if_replaced, reject_if_sender_paused,
    require_person_or_admin,
};
pub(crate) use decision::{
    build_decision, check_artefact_digest, load_decidable_review, reject_lapsed_review,
};
pub(crate) use edit_schema::{accept_schema, check_edit};
pub(crate) use genesis::{
    GenesisRecord, OIDC_PROFILE, SIGNED_PROFILE, VC_PROFILE, WorkspaceSettings, check_verifier,
    create_workspace, enforce_profiles,
};
pub(crate) use identity::{JoinRequest, verify_identity};
pub(crate) use last_admin::{reject_if_last_admin, reject_if_last_admin_leaves};
pub(crate) use policy::{check_policy_covers_kind, get_active_policy, policy_requires_review};
pub(crate) use policy_requirements::reject_if_unsatisfiable;
pub(crate) use removal::{exclude_reviewer, remove_member};
pub(crate) use requirements::{
    add_approval, find_requirement_shortfall, find_shortfall, is_reviewer, sender_is_reviewer,
};
pub use restore::CopiedLog;
pub(crate) use restore::{COPIED_LENGTH, get_copied_length, needs_confirmation};
pub(crate) use review_status::compute_review_outcome;
pub use review_status::{ReviewOutcome, ReviewStatus, get_review_status};
pub(crate) use reviewers::{expand_reviewers, is_human_uri, restrict_reviewers};
pub(crate) use roles::authorise_write;
pub(crate) use round::{open_round, reopen_on_edit, reopen_round};
pub(crate) use spelling::{resolve_member_uris, respell_open_reviews};
pub(crate) use transfer::{check_transfer, report_transfer};
pub(crate) use upgrade::{UPGRADE_METHOD, upgrade_rules};
