//! Object kinds and their stored identifiers.

use super::index::{Index, IndexKey};
use super::indexed::IndexEntries;
use crate::primitives::{Text, Timestamp};

macro_rules! kinds {
    ($($type:ident = $discriminant:literal, $name:literal;)*) => {
        /// An object's type. The discriminants and names are part of the stored format.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum Kind { $($type = $discriminant),* }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$type),*];

            pub const fn name(self) -> Text {
                match self { $(Self::$type => Text::const_new($name)),* }
            }
        }
    };
}

kinds! {
    Workspace = 1, "workspace";
    Member = 2, "members";
    Invitation = 3, "invitations";
    Task = 4, "tasks";
    Override = 5, "overrides";
    Whisper = 6, "whispers";
    Deliberation = 7, "deliberations";
    Handoff = 8, "handoffs";
    Snapshot = 9, "snapshots";
    RouteDecision = 10, "route_decisions";
    Claim = 11, "claims";
    TaskKey = 12, "task_keys";
    IdempotencyRecord = 13, "first_answers";
    SignedCall = 14, "signed_calls";
    MetadataRecord = 15, "notes";
    Correlation = 16, "correlations";
    EventCount = 17, "event_count";
    Invocation = 18, "invocations";
    ReviewerSet = 19, "reviewer_sets";
}

impl Kind {
    pub fn from_discriminant(discriminant: u8) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| *kind as u8 == discriminant)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.name() == name)
    }

    /// The kind of the objects under `index_key`; `None` for an index of log entries.
    pub(crate) fn from_index_key(index_key: &IndexKey) -> Option<Self> {
        match index_key.index {
            index if index.indexes_log_entries() => None,
            Index::Objects | Index::Open | Index::Due => Self::from_name(&index_key.key),
            Index::Metadata => Some(Self::MetadataRecord),
            Index::Reviewers => Some(Self::Member),
            _ => Some(Self::Task),
        }
    }

    /// The `Objects`, `Open` and `Due` index entries of an object that the log entry `seq` created.
    pub(super) fn index_entries(
        self,
        seq: u64,
        is_open: bool,
        due: Option<Timestamp>,
    ) -> IndexEntries {
        let mut index_entries = IndexEntries::new();
        index_entries.push((Index::Objects.with_key(self.name()), seq as i64));
        if is_open {
            index_entries.push((Index::Open.with_key(self.name()), seq as i64));
        }
        index_entries.extend(due.map(|due| (Index::Due.with_key(self.name()), due.0)));
        index_entries
    }
}
