//! Creates a workspace, and keeps its profiles consistent with its rules.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Context, ExecutionMode, HandlerResult, Hook, filter_non_empty, reject_param};
use crate::model::{
    JoinPolicy, Mode, ReviewRule, Rules, RulesVersion, SignaturePolicy, Workspace, contains_profile,
};
use crate::primitives::{Digest, Text};

pub(crate) const SIGNED_PROFILE: &str = "security-signed";
pub(crate) const OIDC_PROFILE: &str = "identity-oidc";
pub(crate) const VC_PROFILE: &str = "identity-vc";

/// The settings that a workspace's first entry records, so that replay needs only the log.
#[derive(Serialize, Deserialize)]
pub(crate) struct GenesisRecord {
    pub id: Text,
    pub version: RulesVersion,
    pub options: Rules,
    pub profiles: Vec<Text>,
}

impl GenesisRecord {
    pub const FIELD: &str = "log";

    pub fn new(id: Text, version: RulesVersion, options: Rules, profiles: Vec<Text>) -> Self {
        Self { id, version, options, profiles }
    }
}

#[derive(Deserialize, JsonSchema, Default)]
#[schemars(inline)]
pub(crate) struct WorkspaceSettings {
    /// By default `core/1.0` and `review/1.0`.
    profiles: Option<Vec<Text>>,
    mode: Option<Mode>,
    mode_ceiling: Option<Mode>,
    routing_policy_uri: Option<Text>,
    step_up_window_sec: Option<u32>,
    min_acr: Option<Text>,
    signature_policy: Option<SignaturePolicy>,
    join_policy: Option<JoinPolicy>,
    /// The rule of required reviews: `any_one_approves`, `all_approve` or `quorum:<n>`.
    review_rule: Option<ReviewRule>,
}

pub(crate) fn create_workspace(
    context: &mut Context,
    settings: WorkspaceSettings,
) -> HandlerResult<()> {
    let id = context.environment.workspace;
    if context.workspace.is_some() {
        return reject_param("workspace", format_args!("workspace already exists: {id}"));
    }
    if context.call.workspace.is_none() {
        context.assign_value("workspace", id)?;
    }
    let genesis = match context.get_recorded(GenesisRecord::FIELD) {
        Some(recorded) => recorded.deserialize()?,
        None => settings.build_genesis(context)?,
    };
    context.assign_value(GenesisRecord::FIELD, &genesis)?;
    if !(RulesVersion::FIRST..=RulesVersion::CURRENT).contains(&genesis.version) {
        return reject_param(
            "version",
            format_args!(
                "the log was written under newer rules (version {}, supported {}); upgrade chap",
                genesis.version.0,
                RulesVersion::CURRENT.0
            ),
        );
    }
    context.set_workspace(Workspace {
        id: id.clone(),
        log_id: genesis.id,
        created: context.now(),
        rules: genesis.options,
        rules_version: genesis.version,
        paused: false,
        profiles: genesis.profiles,
        mode: settings.mode.unwrap_or(Mode::Trial),
        mode_ceiling: settings.mode_ceiling.unwrap_or(Mode::Production),
        routing_policy_uri: filter_non_empty(settings.routing_policy_uri),
        step_up_window_sec: settings.step_up_window_sec.unwrap_or(300),
        min_acr: settings.min_acr,
        join_policy: settings.join_policy.unwrap_or(JoinPolicy::Open),
        review_rule: settings.review_rule.unwrap_or_default(),
        policy: None,
        had_member: false,
        restored_seq: None,
    });
    Ok(())
}

impl WorkspaceSettings {
    /// Advertises each profile that the process enforces, and enforces each profile that is
    /// advertised.
    fn build_genesis(&self, context: &Context) -> HandlerResult<GenesisRecord> {
        let options = context.environment.options;
        let requested = self.profiles.as_ref().filter(|profiles| !profiles.is_empty());
        let mut profiles = requested.unwrap_or(&options.default_profiles).clone();
        for (name, enforced) in [
            (SIGNED_PROFILE, options.rules.require_signatures),
            (OIDC_PROFILE, context.has_hook(Hook::VerifyOidcToken)),
            (VC_PROFILE, context.has_hook(Hook::VerifyVc)),
        ] {
            if enforced && !contains_profile(&profiles, name) {
                profiles.push(compact_str::format_compact!("{name}/1.0"));
            }
        }
        check_verifier(context, &profiles)?;
        let mut rules = options.rules;
        rules.signature_policy = self.signature_policy.unwrap_or(rules.signature_policy);
        enforce_profiles(&profiles, &mut rules);
        let mut id = Digest::from_data(context.environment.workspace.as_bytes());
        if let (ExecutionMode::Live { platform, .. }, false) =
            (context.environment.mode, options.deterministic_ids)
        {
            platform.fill_random(&mut id.0)?;
        }
        Ok(GenesisRecord::new(
            id.hex().chars().take(32).collect(),
            options.rules_version,
            rules,
            profiles,
        ))
    }
}

pub(crate) fn enforce_profiles(profiles: &[Text], rules: &mut Rules) {
    rules.require_signatures |= contains_profile(profiles, SIGNED_PROFILE);
    rules.enable_chain |= contains_profile(profiles, "audit-scitt");
}

pub(crate) fn check_verifier(context: &Context, added: &[Text]) -> HandlerResult<()> {
    let is_live = matches!(context.environment.mode, ExecutionMode::Live { .. });
    if is_live && contains_profile(added, OIDC_PROFILE) && !context.has_hook(Hook::VerifyOidcToken)
    {
        return reject_param(
            "profiles",
            "identity-oidc/1.0 is advertised but verify_oidc_token is not configured",
        );
    }
    Ok(())
}
