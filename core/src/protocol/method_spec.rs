//! The declaration of a method, without its handler.

use super::error::{ErrorCode, RpcError};

/// Who may call a method. A handler may add restrictions, and a server requires a member for every
/// call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// A participant without a registered key, so no signature is verified.
    Unregistered,
    Anyone,
    /// Anyone, or only members under `require_read_membership`.
    Reader,
    Member,
    Admin,
}

impl Access {
    /// The access level's name in `chap schema`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Unregistered => "newcomer",
            Self::Anyone => "anyone",
            Self::Reader => "reader",
            Self::Member => "member",
            Self::Admin => "admin",
        }
    }
}

/// The properties of a method that admission checks.
pub struct MethodSpec {
    pub name: &'static str,
    /// The profile that a workspace must advertise for the method to be served.
    pub profile: Option<&'static str>,
    pub access: Access,
    /// Whether an accepted call is appended to the log.
    pub writes: bool,
    /// Whether the method requires a recent authentication when step-up is enforced.
    pub privileged: bool,
    pub while_paused: bool,
    /// Whether a sender who has a passkey must sign the call.
    pub requires_passkey: bool,
    /// Whether the method reads the Merkle tree, whose stored nodes are updated first.
    pub(crate) reads_tree: bool,
    /// Whether the coordinator builds the call on its sender's behalf, so that it has no signature.
    pub(crate) is_internal: bool,
    /// The parameters that are accepted although the handler does not read them; `None` if any is.
    pub(crate) unread_params: Option<&'static [&'static str]>,
}

pub(crate) fn build_unknown_method_error(name: &str) -> RpcError {
    ErrorCode::METHOD.with_message(format!("Unknown method: {name}"))
}
