//! A cache of decoded objects.

use std::sync::Arc;

use chap_core::Text;
use chap_core::model::{Kind, Object};
use chap_core::storage::StoreResult;
use foldhash::HashMap;

use super::codec;

/// The estimated memory of a cache entry, excluding its JSON.
const ENTRY_OVERHEAD_BYTES: usize = 256;

/// An entry of more than this multiple of the capacity is not cached.
const MAX_ENTRY_FACTOR: usize = 2;

/// The compressed form in which an object is stored.
pub(crate) type EncodedObject = Arc<[u8]>;

struct CacheEntry {
    /// The cache epoch in which the row was last read or written.
    epoch: u64,
    row: Option<(EncodedObject, Object)>,
    /// The estimated memory use.
    bytes: usize,
}

/// Decoded objects, keyed by workspace, kind and id.
pub(crate) struct ObjectCache {
    objects: HashMap<(Text, Kind, Text), CacheEntry>,
    epoch: u64,
    total_bytes: usize,
    capacity: usize,
}

impl ObjectCache {
    /// The cache is cleared when its size exceeds `capacity` bytes.
    pub fn with_capacity(capacity: usize) -> Self {
        Self { objects: HashMap::default(), epoch: 0, total_bytes: 0, capacity }
    }

    /// The estimated memory use.
    pub fn estimate_size(&self) -> usize {
        self.total_bytes + ENTRY_OVERHEAD_BYTES
    }

    /// Marks every entry stale after another connection's commit, so `get` fetches its row again.
    pub fn invalidate(&mut self) {
        self.epoch += 1;
    }

    /// Whether `get` would return without calling `fetch`.
    pub fn contains(&self, workspace: &Text, kind: Kind, id: &Text) -> bool {
        let entry = self.objects.get(&(workspace.clone(), kind, id.clone()));
        entry.is_some_and(|entry| entry.epoch == self.epoch)
    }

    pub fn get(
        &mut self,
        workspace: &Text,
        kind: Kind,
        id: &str,
        fetch: impl FnOnce() -> StoreResult<Option<EncodedObject>>,
    ) -> StoreResult<Option<Object>> {
        let key = (workspace.clone(), kind, Text::from(id));
        let entry = self.objects.get(&key);
        let cached_row = entry.and_then(|entry| entry.row.as_ref());
        if entry.is_some_and(|entry| entry.epoch == self.epoch) {
            return Ok(cached_row.map(|(_, object)| object.clone()));
        }
        let row = match (fetch()?, cached_row) {
            (None, _) => None,
            // Decoding a workspace compiles its policy, so an unchanged body is not decoded again.
            (Some(body), Some((cached_body, object))) if body == *cached_body => {
                Some((body, object.clone()))
            }
            (Some(body), _) => Some((body.clone(), codec::decode_object(kind, id, &body)?)),
        };
        let object = row.as_ref().map(|(_, object)| object.clone());
        self.insert(key, row, 0);
        Ok(object)
    }

    /// `request_bytes` is the size of the calls that wrote the object. Its values may be slices that
    /// keep those calls allocated.
    pub fn insert(
        &mut self,
        key: (Text, Kind, Text),
        row: Option<(EncodedObject, Object)>,
        request_bytes: usize,
    ) {
        let json_bytes = row.as_ref().map_or(0, |(body, _)| codec::read_decoded_size(body));
        let bytes = ENTRY_OVERHEAD_BYTES + json_bytes + json_bytes.max(request_bytes);
        if bytes > self.capacity * MAX_ENTRY_FACTOR {
            self.total_bytes -= self.objects.remove(&key).map_or(0, |stale| stale.bytes);
            return;
        }
        if self.total_bytes > self.capacity {
            self.objects.clear();
            self.total_bytes = 0;
        }
        let entry = CacheEntry { epoch: self.epoch, row, bytes };
        self.total_bytes += bytes;
        self.total_bytes -= self.objects.insert(key, entry).map_or(0, |replaced| replaced.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAPACITY: usize = 1 << 20;

    fn build_key(id: &str) -> (Text, Kind, Text) {
        ("wsp".into(), Kind::Task, id.into())
    }

    #[test]
    fn oversized_entry_evicts_only_its_stale_version() {
        let mut cache = ObjectCache::with_capacity(CAPACITY);
        cache.insert(build_key("small"), None, 0);
        cache.insert(build_key("large"), None, 0);
        cache.insert(build_key("large"), None, 16 * CAPACITY);
        assert!(cache.contains(&"wsp".into(), Kind::Task, &"small".into()));
        assert!(!cache.contains(&"wsp".into(), Kind::Task, &"large".into()));
        assert!(cache.estimate_size() < CAPACITY);
    }

    #[test]
    fn retained_requests_count_towards_capacity() {
        let mut cache = ObjectCache::with_capacity(CAPACITY);
        (0..100).for_each(|index| cache.insert(build_key(&index.to_string()), None, CAPACITY / 4));
        assert!(cache.objects.len() <= 5);
    }
}
