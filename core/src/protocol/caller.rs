//! The authenticated origin of a call.

use crate::primitives::Text;

/// The sender of the entries that the coordinator writes itself.
pub const COORDINATOR: Text = Text::const_new("service:coordinator");
/// The sender of calls made with direct access to the store. See [`Caller::Operator`].
pub const OPERATOR: Text = Text::const_new("service:operator");

/// The authenticated identity of a call's originator.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
pub enum Caller {
    /// The process that embeds the coordinator. It may set any `from`.
    #[default]
    Embedded,
    /// A process with direct access to the store. It acts as [`OPERATOR`], an admin that is not a
    /// member.
    Operator,
    /// A connection that is authenticated as this member.
    Member {
        workspace: Text,
        uri: Text,
        /// The id of a [`MetadataRecord`](crate::model::MetadataRecord) whose position is the
        /// member's `seq`. Every call checks that the record exists, so revocation and eviction
        /// take effect immediately.
        credential: Option<Text>,
    },
    /// A connection to a server with authentication disabled. Its reads are paginated.
    Unauthenticated,
}

impl Caller {
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Member { .. } | Self::Unauthenticated)
    }
}
