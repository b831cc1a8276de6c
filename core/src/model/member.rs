use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::collections::extend_unique;
use super::index::Index;
use super::indexed::{IndexEntries, Indexed};
use super::kind::Kind;
use crate::crypto::Jwk;
use crate::json::JsonObject;
use crate::primitives::{Text, Timestamp, string_enum};

string_enum! {
    pub enum ParticipantType {
        Human = "human", Agent = "agent", Service = "service", Group = "group", Workspace = "workspace"
    }
}

impl ParticipantType {
    /// Parses the type from the scheme of `uri`.
    pub fn from_uri(uri: &str) -> Option<Self> {
        let (scheme, name) = uri.split_once(':')?;
        scheme.parse().ok().filter(|_| !name.is_empty())
    }
}

/// Whether `uri` addresses a group or the whole workspace.
pub fn is_scope(uri: &str) -> bool {
    uri.starts_with("group:") || uri.starts_with("workspace:")
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct KeyRecord {
    pub jwk: Jwk,
    pub kid: Text,
    pub valid_from: Timestamp,
    pub valid_until: Option<Timestamp>,
    pub revoked_at: Option<Timestamp>,
    pub revoked_reason: Option<Text>,
}

impl KeyRecord {
    pub fn is_active(&self) -> bool {
        self.valid_until.is_none() && self.revoked_at.is_none()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Member {
    pub uri: Text,
    /// The entry that admitted the member.
    pub seq: u64,
    pub r#type: ParticipantType,
    pub role: Text,
    pub joined: Timestamp,
    pub display_name: Option<Text>,
    pub capabilities: Option<JsonObject>,
    pub scopes: Option<Vec<Text>>,
    pub keys: Vec<KeyRecord>,
    pub paused: bool,
    pub oidc_sub: Option<Text>,
    pub oidc_auth_time: Option<i64>,
    pub oidc_acr: Option<Text>,
    /// The identity provider's groups at the latest sign-in.
    pub oidc_groups: Option<Vec<Text>>,
    pub vc_holder: Option<Text>,
    /// Whether the member is in [`Index::Reviewers`], which rules version 1 did not have.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_indexed: bool,
}

impl Member {
    pub const ADMIN: &str = "admin";
    pub const AUDITOR: &str = "auditor";
    /// The admin that a server admits on its first start. It reviews only while it is the only person.
    pub const INITIAL_ADMIN: &str = "human:admin";
    /// The key in [`Index::Reviewers`] of the people who review by default.
    pub(crate) const PEOPLE_KEY: &str = "people";

    pub(crate) fn new(
        uri: Text,
        r#type: ParticipantType,
        role: Text,
        seq: u64,
        joined: Timestamp,
    ) -> Self {
        Self {
            uri,
            seq,
            r#type,
            role,
            joined,
            display_name: None,
            capabilities: None,
            scopes: None,
            keys: Vec::new(),
            paused: false,
            oidc_sub: None,
            oidc_auth_time: None,
            oidc_acr: None,
            oidc_groups: None,
            vc_holder: None,
            is_indexed: false,
        }
    }

    pub fn is_admin(&self) -> bool {
        self.role == Self::ADMIN
    }

    pub fn is_auditor(&self) -> bool {
        self.role.eq_ignore_ascii_case(Self::AUDITOR)
    }

    /// The member's keys in [`Index::Reviewers`].
    pub(crate) fn list_reviewer_keys(&self) -> Vec<Text> {
        if !self.is_indexed || !self.is_person() || self.is_auditor() {
            return Vec::new();
        }
        let is_initial_admin = self.uri == Self::INITIAL_ADMIN && self.is_admin();
        let mut keys =
            vec![if is_initial_admin { Self::INITIAL_ADMIN } else { Self::PEOPLE_KEY }.into()];
        let groups = self.oidc_groups.iter().flatten();
        extend_unique(&mut keys, groups.map(|group| compact_str::format_compact!("idp:{group}")));
        keys
    }

    pub fn is_person(&self) -> bool {
        self.r#type == ParticipantType::Human
    }

    pub fn key(&self, kid: &str) -> Option<&KeyRecord> {
        self.keys.iter().find(|key| key.kid == kid)
    }

    /// Adds `jwk` and returns true, unless its `kid` is already used. A `kid` is never reassigned.
    pub(crate) fn add_key(&mut self, jwk: Jwk, valid_from: Timestamp) -> bool {
        let kid = jwk.kid();
        let is_new = self.key(&kid).is_none();
        if is_new {
            let (valid_until, revoked_at, revoked_reason) = (None, None, None);
            self.keys.push(KeyRecord {
                jwk,
                kid,
                valid_from,
                valid_until,
                revoked_at,
                revoked_reason,
            });
        }
        is_new
    }
}

impl Indexed for Member {
    fn id(&self) -> Text {
        self.uri.clone()
    }

    fn index_entries(&self) -> IndexEntries {
        let mut index_entries = Kind::Member.index_entries(self.seq, false, None);
        let keys = self.list_reviewer_keys().into_iter();
        index_entries.extend(keys.map(|key| (Index::Reviewers.with_key(key), self.seq as i64)));
        index_entries
    }
}

/// An admin's permission for a participant to join.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Invitation {
    pub uri: Text,
    pub role: Option<Text>,
    /// If not empty, the only keys that the member may join with.
    pub keys: Vec<Jwk>,
    pub oidc_sub: Option<Text>,
}

impl Indexed for Invitation {
    fn id(&self) -> Text {
        self.uri.clone()
    }
}
