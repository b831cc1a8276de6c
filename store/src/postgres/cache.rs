//! The object caches that outlive a transaction.

use chap_core::Text;
use chap_core::storage::Head;
use foldhash::HashMap;

use crate::common::cache::ObjectCache;

/// The capacity of one workspace's cache.
const CACHE_BYTES: usize = 4 << 20;
const TOTAL_CACHE_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(super) struct WorkspaceCaches {
    /// Each cache, with the head at which it was valid.
    by_workspace: HashMap<Text, (Head, ObjectCache)>,
    total_bytes: usize,
}

impl WorkspaceCaches {
    pub fn take(&mut self, name: &str, head: Head) -> ObjectCache {
        let Some((cached_head, mut cache)) = self.by_workspace.remove(name) else {
            return ObjectCache::with_capacity(CACHE_BYTES);
        };
        self.total_bytes -= cache.estimate_size();
        if cached_head != head {
            cache.invalidate();
        }
        cache
    }

    pub fn insert(&mut self, name: Text, head: Head, cache: ObjectCache) {
        if self.total_bytes > TOTAL_CACHE_BYTES {
            *self = Self::default();
        }
        self.total_bytes += cache.estimate_size();
        self.total_bytes -= self
            .by_workspace
            .insert(name, (head, cache))
            .map_or(0, |(_, replaced)| replaced.estimate_size());
    }
}
