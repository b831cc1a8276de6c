//! A workspace's head, and the write set of one commit.

use smallvec::SmallVec;

use super::scan::IndexEntry;
use crate::model::{IndexKey, Kind, Object};
use crate::primitives::{Digest, Text, Timestamp};
use crate::protocol::Entry;

/// The counters and chain head of a workspace. All zero before its first entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct Head {
    /// The number of commits, for cache invalidation.
    pub revision: u64,
    /// The number of entries.
    pub length: u64,
    pub link: Digest,
    pub task_count: u64,
    pub override_count: u64,
    /// A lower bound on the earliest deadline.
    pub next_due: Option<Timestamp>,
}

impl Head {
    pub fn is_due(&self, now: Timestamp) -> bool {
        self.next_due.is_some_and(|due| due <= now)
    }
}

/// The write set of one commit.
#[derive(Debug, Default)]
pub struct WriteBatch {
    pub head: Head,
    pub entries: SmallVec<Entry, 1>,
    /// `None` removes the object.
    pub objects: SmallVec<(Kind, Text, Option<Object>), 2>,
    pub index_removals: Vec<(IndexKey, IndexEntry)>,
    pub index_inserts: SmallVec<(IndexKey, IndexEntry), 4>,
}

impl WriteBatch {
    /// Creates a batch that only sets `head`. Its inline capacity fits a typical call's writes.
    #[inline]
    pub fn with_head(head: Head) -> Box<Self> {
        let mut batch = Box::<Self>::default();
        batch.head = head;
        batch
    }
}
