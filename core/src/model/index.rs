//! Secondary indexes over log entries and objects.

use crate::primitives::Text;

/// A secondary index. The discriminants are part of the stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum Index {
    EntriesByMethod = 1,
    EntriesBySender = 2,
    EntriesByTask = 3,
    RefusedEntries = 4,
    /// All objects, by kind.
    Objects = 5,
    /// Objects that have not been answered, closed or settled, by kind.
    Open = 6,
    /// Objects with a pending deadline, by kind. The position is the deadline.
    Due = 7,
    TasksByState = 8,
    TasksByAssignee = 9,
    TasksByKind = 10,
    /// Open reviews, by each reviewer who has not decided.
    TasksByReviewer = 11,
    /// Metadata records, by namespace.
    Metadata = 12,
    EntriesByCorrelation = 13,
    /// The people who may review, as a whole and by identity provider group.
    Reviewers = 14,
}

/// One key of an index. It maps to a sequence of entries, ordered by position.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct IndexKey {
    pub index: Index,
    pub key: Text,
}

impl Index {
    pub fn with_key(self, key: impl Into<Text>) -> IndexKey {
        IndexKey { index: self, key: key.into() }
    }

    pub fn from_discriminant(discriminant: u8) -> Option<Self> {
        use Index::*;
        let all = [
            EntriesByMethod,
            EntriesBySender,
            EntriesByTask,
            RefusedEntries,
            Objects,
            Open,
            Due,
            TasksByState,
            TasksByAssignee,
            TasksByKind,
            TasksByReviewer,
            Metadata,
            EntriesByCorrelation,
            Reviewers,
        ];
        all.into_iter().find(|index| *index as u8 == discriminant)
    }

    pub fn indexes_log_entries(self) -> bool {
        self as u8 <= Self::RefusedEntries as u8 || self == Self::EntriesByCorrelation
    }
}
