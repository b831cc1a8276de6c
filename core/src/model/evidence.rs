use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::indexed::{IndexEntries, Indexed};
use super::kind::Kind;
use crate::json::Json;
use crate::primitives::{Digest, Text};

/// The state of one correlation's hash chain of evidence events.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Correlation {
    pub executions: u64,
    /// The last event's `content_hash`.
    pub head: Option<String>,
    pub id: Text,
    /// Present if the correlation is a coding agent's session.
    pub session: Option<Box<AgentSession>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct AgentSession {
    pub session_id: Text,
    /// The `seq` of the session's latest entry.
    pub seq: u64,
    pub host_id: Text,
    pub cwd: Option<Text>,
    pub started_at: Text,
    pub last_event_at: Text,
    /// Whether the agent has reported the end of the session.
    pub ended: bool,
    pub requested_count: u64,
    pub blocked_count: u64,
    pub tool_count: u64,
}

impl Indexed for Correlation {
    fn id(&self) -> Text {
        self.id.clone()
    }

    fn index_entries(&self) -> IndexEntries {
        self.session
            .as_ref()
            .map(|session| Kind::Correlation.index_entries(session.seq, false, None))
            .unwrap_or_default()
    }
}

/// The number of evidence events in the workspace.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct EventCount(pub u64);

impl Indexed for EventCount {
    fn id(&self) -> Text {
        Text::default()
    }
}

/// An invocation with a caller-supplied id, recorded to deduplicate retries.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Invocation {
    pub id: Text,
    pub action_digest: Option<Digest>,
    /// Absent while the invocation is in progress, or if its process crashed.
    pub result: Option<Json>,
    /// The member that recorded the invocation. Absent under rules version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<Text>,
}

impl Indexed for Invocation {
    fn id(&self) -> Text {
        self.id.clone()
    }
}
