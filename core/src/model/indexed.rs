//! How objects are identified and indexed.

use super::index::IndexKey;
use crate::primitives::{Text, Timestamp};

/// The index keys of an object, each with the object's position under that key.
pub type IndexEntries = smallvec::SmallVec<(IndexKey, i64), 6>;

/// An object with a primary key and secondary index entries.
pub trait Indexed {
    fn id(&self) -> Text;

    fn index_entries(&self) -> IndexEntries {
        IndexEntries::new()
    }

    /// The deadline at which the object lapses, if one is pending.
    fn deadline(&self) -> Option<Timestamp> {
        None
    }
}
