//! How the log refers to tokens, sign-in links and sessions. It never holds a secret or its hash.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::records::MetadataRecord;
use crate::primitives::{Text, string_enum};

/// The namespace of credentials' metadata records. A record's position is its member's `seq`.
pub const TOKEN_NAMESPACE: &str = "token";

string_enum! {
    /// A `link` is valid for one sign-in, which creates a `session`.
    pub enum TokenKind { Bearer = "bearer", Link = "link", Session = "session" }
}

/// The credential that authenticated a call.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Credential {
    pub id: Text,
    pub kind: TokenKind,
    /// For a session, the id of the token or link that opened it.
    #[serde(alias = "parent")]
    pub opened_by: Option<Text>,
}

impl Credential {
    pub(crate) fn from_record(record: &MetadataRecord) -> Option<Self> {
        record.body.get("token")?.deserialize().ok()
    }
}
