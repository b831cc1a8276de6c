use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{AgentScope, Context, Handler, HandlerResult, Jwks, filter_non_empty};
use crate::json::JsonObject;
use crate::model::{
    Claim, Deliberation, Handoff, Index, JoinPolicy, KeyRecord, Member, Mode, Model,
    ParticipantType, Policy, ReviewRule, SignaturePolicy, Whisper, contains_profile,
};
use crate::primitives::{Digest, Text, Timestamp};
use crate::protocol::ErrorCode;
use crate::rules::{
    OIDC_PROFILE, SIGNED_PROFILE, VC_PROFILE, WorkspaceSettings, check_verifier, create_workspace,
    enforce_profiles, list_addressed_ids,
};
use crate::storage::{ScanRange, StoreResult};

/// Creates a workspace. The creator must then join it like any other member.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct WorkspaceCreate(WorkspaceSettings);

#[derive(Serialize, JsonSchema)]
pub(super) struct WorkspaceCreated {
    workspace: Text,
    created: Timestamp,
}

impl Handler for WorkspaceCreate {
    type Response = WorkspaceCreated;

    fn run(self, context: &mut Context) -> HandlerResult<WorkspaceCreated> {
        create_workspace(context, self.0)?;
        Ok(WorkspaceCreated {
            workspace: context.environment.workspace.clone(),
            created: context.now(),
        })
    }
}

/// Describes the workspace: its settings, members, counts and the chain's head.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkspaceDescribe {}

#[derive(Serialize, JsonSchema)]
pub(super) struct WorkspaceDescription {
    id: Text,
    created: Timestamp,
    /// `active` or `paused`.
    state: &'static str,
    mode: Mode,
    mode_ceiling: Mode,
    max_envelope_bytes: usize,
    step_up_window_sec: u32,
    signature_policy: SignaturePolicy,
    join_policy: JoinPolicy,
    review_rule: ReviewRule,
    profiles: Vec<Text>,
    members: Vec<MemberDescription>,
    audit_count: u64,
    task_count: u64,
    override_count: u64,
    evidence_head: Option<Digest>,
    routing_policy_uri: Option<Text>,
    /// Omitted for an authenticated agent.
    policy: Option<Arc<Policy>>,
}

#[derive(Serialize, JsonSchema)]
struct MemberDescription {
    uri: Text,
    r#type: ParticipantType,
    role: Text,
    joined: Timestamp,
    display_name: Option<Text>,
    capabilities: Option<JsonObject>,
    scopes: Option<Vec<Text>>,
    /// The active keys.
    jwks: Option<Jwks>,
    key_history: Option<Vec<KeyRecord>>,
    paused: Option<bool>,
    oidc_sub: Option<Text>,
    vc_holder: Option<Text>,
}

impl From<Member> for MemberDescription {
    fn from(member: Member) -> Self {
        let key_history = Some(member.keys).filter(|keys| !keys.is_empty());
        let to_active_jwks = |keys: &Vec<KeyRecord>| Jwks {
            keys: keys.iter().filter(|key| key.is_active()).map(|key| key.jwk.clone()).collect(),
        };
        Self {
            uri: member.uri,
            r#type: member.r#type,
            role: member.role,
            joined: member.joined,
            display_name: filter_non_empty(member.display_name),
            capabilities: member.capabilities.filter(|fields| *fields != JsonObject::default()),
            scopes: member.scopes.filter(|scopes| !scopes.is_empty()),
            jwks: key_history.as_ref().map(to_active_jwks),
            key_history,
            paused: member.paused.then_some(true),
            oidc_sub: member.oidc_sub,
            vc_holder: member.vc_holder,
        }
    }
}

impl Handler for WorkspaceDescribe {
    type Response = WorkspaceDescription;

    fn run(self, context: &mut Context) -> HandlerResult<WorkspaceDescription> {
        let (workspace, head) = (context.require_workspace()?.clone(), context.view().head());
        let members = context
            .view()
            .load_all::<Member>()?
            .into_iter()
            .map(|member| Arc::unwrap_or_clone(member).into());
        Ok(WorkspaceDescription {
            id: workspace.id,
            created: workspace.created,
            state: if workspace.paused { "paused" } else { "active" },
            mode: workspace.mode,
            mode_ceiling: workspace.mode_ceiling,
            max_envelope_bytes: workspace.rules.max_envelope_bytes,
            step_up_window_sec: workspace.step_up_window_sec,
            signature_policy: workspace.rules.signature_policy,
            join_policy: workspace.join_policy,
            review_rule: workspace.review_rule,
            profiles: workspace.profiles,
            members: members.collect(),
            audit_count: head.length,
            task_count: head.task_count,
            override_count: head.override_count,
            evidence_head: workspace.rules.enable_chain.then_some(head.link),
            routing_policy_uri: workspace.routing_policy_uri,
            policy: workspace.policy.filter(|_| AgentScope::from_context(context).is_none()),
        })
    }
}

/// Lists pending work other than reviews: the oldest 200 objects of each kind.
#[derive(Deserialize, JsonSchema)]
pub(super) struct WorkspacePending {}

#[derive(Serialize, JsonSchema)]
pub(super) struct PendingWork {
    whispers: Vec<Arc<Whisper>>,
    handoffs: Vec<Arc<Handoff>>,
    deliberations: Vec<Arc<Deliberation>>,
    /// Claims whose execution is in progress, or whose process crashed.
    unsettled_claims: Vec<Arc<Claim>>,
    /// The ids of the whispers and handoffs that are addressed to the sender, also through a group.
    addressed_ids: Vec<Text>,
}

impl Handler for WorkspacePending {
    type Response = PendingWork;

    fn run(self, context: &mut Context) -> HandlerResult<PendingWork> {
        let whispers =
            load_open_objects(context, |scope, whisper| scope.can_read_whisper(whisper))?;
        let handoffs =
            load_open_objects(context, |scope, handoff| Ok(scope.is_handoff_party(handoff)))?;
        Ok(PendingWork {
            addressed_ids: list_addressed_ids(context, &whispers, &handoffs),
            whispers,
            handoffs,
            deliberations: load_open_objects(context, |scope, deliberation| {
                scope.can_read_deliberation(deliberation)
            })?,
            unsettled_claims: load_open_objects(context, |scope, claim: &Claim| {
                Ok(claim.claimed_by == *scope.uri || scope.can_read_task_id(&claim.task_id)?)
            })?,
        })
    }
}

const MAX_PENDING_OBJECTS: usize = 200;

/// Loads the oldest open objects of kind `T`. For an agent, only those for which `can_read` holds.
fn load_open_objects<T: Model>(
    context: &Context,
    can_read: impl Fn(&AgentScope, &T) -> StoreResult<bool>,
) -> StoreResult<Vec<Arc<T>>> {
    let (scope, index_key) =
        (AgentScope::from_context(context), Index::Open.with_key(T::KIND.name()));
    let (mut range, mut objects) = (ScanRange::with_limit(MAX_PENDING_OBJECTS), Vec::new());
    loop {
        let items = context.view().scan_index(&index_key, &range)?;
        for object in context.view().load_objects::<T>(&items)? {
            if scope.as_ref().map_or(Ok(true), |scope| can_read(scope, &object))? {
                objects.push(object);
            }
        }
        match items.last() {
            Some(last) if items.len() == range.limit && objects.len() < MAX_PENDING_OBJECTS => {
                range.skip_past(last.position)
            }
            _ => break,
        }
    }
    objects.truncate(MAX_PENDING_OBJECTS);
    Ok(objects)
}

/// Replaces the advertised profiles. A signature or identity profile cannot be removed.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Profiles")]
pub(super) struct SetProfiles {
    profiles: Vec<Text>,
}

impl Handler for SetProfiles {
    type Response = Self;

    fn run(mut self, context: &mut Context) -> HandlerResult<Self> {
        let workspace = context.require_workspace()?;
        for name in [SIGNED_PROFILE, OIDC_PROFILE, VC_PROFILE] {
            let is_removed = workspace.advertises(name) && !contains_profile(&self.profiles, name);
            context.reject_if(
                is_removed,
                ErrorCode::NOT_AUTHORISED,
                &format!("{name}/1.0 cannot be removed once advertised"),
            )?;
        }
        if !workspace.advertises(OIDC_PROFILE) {
            check_verifier(context, &self.profiles)?;
        }
        if !self.profiles.iter().any(|profile| profile.starts_with("core/")) {
            self.profiles.push("core/1.0".into());
        }
        context.update_workspace(|workspace| {
            enforce_profiles(&self.profiles, &mut workspace.rules);
            workspace.profiles = self.profiles.clone();
        })?;
        Ok(self)
    }
}

/// Replaces the groups and review rules. Open reviews keep their reviewers.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SetPolicy {
    policy: Arc<Policy>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct PolicyInForce {
    policy: Arc<Policy>,
    /// The people whom the policy names and who are not members. Absent if there are none.
    non_members: Option<Vec<Text>>,
}

impl Handler for SetPolicy {
    type Response = PolicyInForce;

    fn run(self, context: &mut Context) -> HandlerResult<PolicyInForce> {
        let (policy, version) = (self.policy, context.rules_version());
        policy
            .validate(context.require_workspace()?.review_rule, version)
            .map_err(|error| error.with_parent("policy"))?;
        let mut non_members = Vec::new();
        if version.has_requirements() {
            for uri in policy.list_people() {
                if context.find_member(uri)?.is_none() {
                    non_members.push(uri.clone());
                }
            }
        }
        context.update_workspace(|workspace| workspace.policy = Some(policy.clone()))?;
        Ok(PolicyInForce { policy, non_members: (!non_members.is_empty()).then_some(non_members) })
    }
}
