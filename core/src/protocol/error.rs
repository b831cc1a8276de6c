//! JSON-RPC error codes and error objects.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::json::{Json, JsonError, JsonErrorKind, ShapeError, object};

/// A JSON-RPC error code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ErrorCode(pub i32);

macro_rules! error_codes {
    ($($name:ident = $number:literal, $description:literal;)*) => {
        impl ErrorCode {
            $(#[doc = $description] pub const $name: Self = Self($number);)*

            /// Every code, with its name and description.
            pub const ALL: &[(&str, Self, &str)] = &[$((stringify!($name), Self::$name, $description)),*];
        }
    };
}

error_codes! {
    PARSE = -32700, "The request is not valid JSON.";
    REQUEST = -32600, "The request is not a JSON-RPC 2.0 call, or exceeds the size or depth limit.";
    METHOD = -32601, "No such method, or the workspace does not advertise its profile.";
    PARAMS = -32602, "A parameter is missing, has the wrong type or references an unknown object.";
    INTERNAL = -32603, "Internal error. If `data.reason` is `store`, nothing changed.";
    NOT_REVIEWABLE = -32010, "The task has no open review, or its state does not allow one.";
    NOT_AUTHORISED = -32011, "The sender is not authorised to make this call.";
    PATCH_FAILED = -32012, "The patch does not apply, or exceeds a limit.";
    REVIEW_LAPSED = -32013, "The review's deadline has passed.";
    REVIEW_ALREADY_OPEN = -32014, "A review of another artefact, or under another rule, is open.";
    WHISPER_ALREADY_ANSWERED = -32020, "The whisper has already been answered.";
    WHISPER_LAPSED = -32021, "The whisper's deadline has passed.";
    WHISPER_OPTION_NOT_IN_SET = -32022, "The answer is not one of the options.";
    DELIB_VOTER_NOT_IN_LIST = -32030, "The voter is not in the participant list.";
    DELIB_ALREADY_VOTED = -32031, "The voter has already voted.";
    DELIB_CLOSED_OR_LAPSED = -32032, "The deliberation is closed or has lapsed.";
    DELIB_UNKNOWN_RULE = -32033, "No such voting rule.";
    MODE_CEILING_EXCEEDED = -32040, "The mode is above the workspace's ceiling.";
    MODE_STEP_UP_REQUIRED = -32041, "Reserved by CHAP.";
    HANDOFF_TASKS_NOT_ASSIGNED_TO_PROPOSER = -32050, "The task is not assigned to the proposer.";
    HANDOFF_ALREADY_RESOLVED = -32051, "The handoff was accepted or declined.";
    HANDOFF_RECIPIENT_NOT_MEMBER = -32052, "The recipient is not a member, or the sender is not the recipient.";
    CONTROL_STEP_UP_REQUIRED = -32060, "Reserved by CHAP.";
    CONTROL_NOT_AUTHORISED = -32061, "The control requires a human or an admin, or a different task state.";
    CONTROL_SNAPSHOT_NOT_FOUND = -32062, "No such snapshot.";
    CONTROL_WORKSPACE_PAUSED = -32063, "The workspace or the member is paused.";
    SIG_VERIFY_FAILED = -32070, "The signature is missing or invalid.";
    SIG_KEY_NOT_FOUND = -32071, "The sender has no active key with this `kid`.";
    SIG_KEY_REVOKED = -32072, "The key is revoked.";
    SIG_ROTATION_KEY_MISMATCH = -32073, "A rotation must be signed with the old key.";
    SIG_ARTEFACT_DIGEST_MISMATCH = -32074, "The digest does not match the artefact under review.";
    SIG_ALREADY_ACCEPTED = -32075, "This signed call has already been accepted.";
    SCITT_UNREACHABLE = -32080, "The transparency service is unreachable.";
    SCITT_STATEMENT_REJECTED = -32081, "The transparency service rejected a statement.";
    SCITT_RECEIPT_INVALID = -32082, "The receipt does not verify.";
    NOT_APPROVED = -32090, "There is no approval to claim or revoke; `data.outcome` is the review's outcome.";
    ALREADY_CLAIMED = -32091, "The approval was already claimed; `data.claim` is the claim.";
    NOT_SETTLEABLE = -32092, "There is no unsettled claim.";
    BATCH_ABORTED = -32093, "Another call of the batch was refused; `data.failed` is its index.";
    UNAVAILABLE = -32094, "The server is overloaded or unreachable. Retry the call.";
    UNAUTHENTICATED = -32095, "The token is missing, unknown, expired or revoked.";
    OIDC_STEP_UP_REQUIRED = -32402, "The sender must authenticate again.";
    OIDC_TOKEN_INVALID = -32403, "The token is missing or does not verify.";
    OIDC_CNF_MISMATCH = -32404, "The token belongs to another member or key.";
    OIDC_SCOPE_MISSING = -32405, "Reserved by CHAP.";
    VC_VP_INVALID = -32410, "The presentation is missing or does not verify.";
    VC_HOLDER_BINDING_INVALID = -32411, "The presentation belongs to another holder or key.";
    VC_CREDENTIAL_REVOKED = -32412, "Reserved by CHAP.";
    VC_SCHEMA_UNKNOWN = -32413, "Reserved by CHAP.";
    ROUTING_NO_ELIGIBLE_ASSIGNEE = -32510, "No candidate is eligible for the task.";
    ROUTING_POLICY_VIOLATION = -32511, "Reserved by CHAP.";
    ROUTING_AUTO_ESCALATION_TRIGGERED = -32512, "Reserved by CHAP.";
    ROUTING_CANDIDATES_EMPTY = -32513, "`candidates` is empty.";
    ROUTING_DEPTH_NOT_APPLICABLE = -32514, "The task has no routing hints.";
    ROUTING_POLICY_UNREACHABLE = -32515, "The routing callback failed.";
    ROUTING_ESC_TARGET_UNAVAILABLE = -32516, "The escalation target is not a member or a group.";
}

impl ErrorCode {
    pub fn with_message(self, message: impl Into<String>) -> RpcError {
        RpcError { code: self, message: message.into(), data: None }
    }
}

/// A JSON-RPC error object. The call that returned it changed no state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RpcError {
    pub code: ErrorCode,
    pub message: String,
    pub data: Option<Json>,
}

impl RpcError {
    /// Sets `data` to the result of [`object!`](crate::object).
    pub fn with_data(self, data: Result<Json, JsonError>) -> Self {
        Self { data: data.ok(), ..self }
    }

    pub fn get_data_field(&self, key: &str) -> Option<Json> {
        self.data.as_ref()?.get(key)
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code.0)
    }
}

impl std::error::Error for RpcError {}

impl From<JsonError> for RpcError {
    fn from(error: JsonError) -> Self {
        let code = match error.kind() {
            JsonErrorKind::Syntax(_) => ErrorCode::PARSE,
            JsonErrorKind::DuplicateKey(_)
            | JsonErrorKind::TooDeep(_)
            | JsonErrorKind::TooLarge { .. } => ErrorCode::REQUEST,
            _ => ErrorCode::PARAMS,
        };
        code.with_message(error.to_string()).with_data(object! { "path": error.path() })
    }
}

impl From<ShapeError> for RpcError {
    fn from(error: ShapeError) -> Self {
        ErrorCode::PARAMS
            .with_message(error.to_string())
            .with_data(object! { "path": error.path() })
    }
}
