//! Typed queries, built on the primitives of [`ReadView`].

use std::ops::ControlFlow;
use std::sync::Arc;

use super::error::{StoreError, StoreResult};
use super::scan::{IndexEntry, ScanRange};
use super::traits::ReadView;
use crate::model::{Index, IndexKey, Invitation, Member, Model, fold_address};
use crate::protocol::Entry;

impl dyn ReadView + '_ {
    pub fn get<T: Model>(&self, id: &str) -> StoreResult<Option<Arc<T>>> {
        Ok(self.get_object(T::KIND, id)?.and_then(T::from_object))
    }

    /// Finds the member `uri`, or else the human member whose URI differs from it only in case.
    pub fn find_member(&self, uri: &str) -> StoreResult<Option<Arc<Member>>> {
        let exact = self.get(uri)?;
        if exact.is_some() || !uri.starts_with("human:") {
            return Ok(exact);
        }
        let folded_uri = fold_address(uri);
        if folded_uri != uri
            && let Some(member) = self.get(&folded_uri)?
        {
            return Ok(Some(member));
        }
        let index_key = Index::MembersByFoldedUri.with_key(&*folded_uri);
        Ok(self.load_objects(&self.scan_index(&index_key, &ScanRange::with_limit(1))?)?.pop())
    }

    /// From rules version 2, an invitation is stored under its folded URI.
    pub fn find_invitation(&self, uri: &str) -> StoreResult<Option<Arc<Invitation>>> {
        self.get(uri)?.map_or_else(|| self.get(&fold_address(uri)), |exact| Ok(Some(exact)))
    }

    /// Loads the objects that `items` reference.
    pub fn load_objects<T: Model>(&self, items: &[IndexEntry]) -> StoreResult<Vec<Arc<T>>> {
        self.iter_objects(items).collect()
    }

    /// Loads one object at a time, for objects that may be too large to hold together.
    pub fn iter_objects<T: Model>(
        &self,
        items: &[IndexEntry],
    ) -> impl Iterator<Item = StoreResult<Arc<T>>> {
        let missing_error = |item: &IndexEntry| {
            StoreError(format!(
                "corrupt store: index references missing object kind={} id={}",
                T::KIND.name(),
                item.id
            ))
        };
        items.iter().map(move |item| self.get(&item.id)?.ok_or_else(|| missing_error(item)))
    }

    /// Loads every object of kind `T`, oldest first.
    pub fn load_all<T: Model>(&self) -> StoreResult<Vec<Arc<T>>> {
        self.load_objects(
            &self.scan_index(&Index::Objects.with_key(T::KIND.name()), &ScanRange::ALL)?,
        )
    }

    pub fn get_entry(&self, seq: u64) -> StoreResult<Entry> {
        let mut result = None;
        self.scan_entries(seq..seq + 1, &mut |entry| {
            result = Some(entry);
            ControlFlow::Break(())
        })?;
        result.ok_or_else(|| StoreError(format!("corrupt store: log entry seq={seq} is missing")))
    }

    /// Returns the index entries whose position occurs under all of `index_keys`.
    ///
    /// This is a leapfrog join: each scan seeks to the furthest position that another has reached,
    /// so the cost is proportional to the shortest sequence.
    pub fn intersect_indexes(
        &self,
        index_keys: &[IndexKey],
        range: &ScanRange,
    ) -> StoreResult<Vec<IndexEntry>> {
        if let [index_key] = index_keys {
            return self.scan_index(index_key, range);
        }
        let mut remaining = ScanRange { limit: 1, ..range.clone() };
        let (mut result, mut candidate, mut match_count) = (Vec::new(), None, 0);
        for index_key in index_keys.iter().cycle() {
            let Some(item) = self
                .scan_index(index_key, &remaining)?
                .pop()
                .filter(|_| result.len() < range.limit)
            else {
                break;
            };
            match_count = if candidate == Some(item.position) { match_count + 1 } else { 1 };
            candidate = Some(item.position);
            remaining.skip_to(item.position);
            if match_count == index_keys.len() {
                remaining.skip_past(item.position);
                result.push(item);
            }
        }
        Ok(result)
    }

    /// Returns the index entries that occur under any of `index_keys`.
    pub fn union_indexes(
        &self,
        index_keys: &[IndexKey],
        range: &ScanRange,
    ) -> StoreResult<Vec<IndexEntry>> {
        let mut result = Vec::new();
        for index_key in index_keys {
            result.extend(self.scan_index(index_key, range)?);
        }
        Ok(range.select(result))
    }
}
