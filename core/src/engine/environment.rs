//! The inputs of a call other than its envelope and the stored state.

use super::hooks::HookResponses;
use super::ids::IdGenerator;
use super::options::Options;
use super::platform::Platform;
use crate::json::Json;
use crate::model::RulesVersion;
use crate::primitives::{Text, Timestamp};
use crate::protocol::Caller;

/// The source of nondeterministic values, such as ids and hook responses.
#[derive(Clone, Copy)]
pub(crate) enum ExecutionMode<'a> {
    Live {
        ids: &'a IdGenerator,
        platform: &'a dyn Platform,
        call_index: usize,
        hook_responses: &'a [HookResponses],
    },
    /// Values are read from `assigned`, the field of the entry being replayed. `rules_version`
    /// overrides the workspace's.
    Replay { assigned: &'a Json, rules_version: Option<RulesVersion> },
}

/// The options, caller, time and execution mode of one call.
#[derive(Clone, Copy)]
pub(crate) struct CallEnvironment<'a> {
    pub options: &'a Options,
    pub caller: &'a Caller,
    pub workspace: &'a Text,
    pub now: Timestamp,
    pub mode: ExecutionMode<'a>,
}
