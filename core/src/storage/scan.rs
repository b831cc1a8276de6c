//! Index entries and scan ranges.

use std::ops::Range;

use crate::primitives::Text;

/// One entry under an index key. For a log entry, `position` is its `seq` and `id` is empty.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct IndexEntry {
    pub position: i64,
    pub id: Text,
}

/// The bounds, limit and direction of an index scan.
#[derive(Debug, Clone)]
pub struct ScanRange {
    pub positions: Range<i64>,
    pub limit: usize,
    pub backwards: bool,
}

impl ScanRange {
    pub const ALL: Self =
        Self { positions: i64::MIN..i64::MAX, limit: usize::MAX, backwards: false };

    pub fn with_limit(limit: usize) -> Self {
        Self { limit, ..Self::ALL }
    }

    /// Excludes the positions that precede `position` in the scan direction.
    pub fn skip_to(&mut self, position: i64) {
        if self.backwards {
            self.positions.end = position.saturating_add(1);
        } else {
            self.positions.start = position;
        }
    }

    /// Like [`Self::skip_to`], and also excludes `position`.
    pub fn skip_past(&mut self, position: i64) {
        self.skip_to(position.saturating_add(if self.backwards { -1 } else { 1 }));
    }
}

impl ScanRange {
    /// Sorts `items` in the scan direction, removes duplicates and applies `limit`.
    pub fn select(&self, mut items: Vec<IndexEntry>) -> Vec<IndexEntry> {
        items.sort_unstable();
        items.dedup();
        if self.backwards {
            items.reverse();
        }
        items.truncate(self.limit);
        items
    }
}
