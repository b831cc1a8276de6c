//! Membership and duplicate checks in linear time.

use std::hash::{BuildHasher, Hash};
use std::rc::Rc;

use super::budget::{
    ALLOCATION_COST, BYTES_PER_UNIT, Budget, HASH_PROBE_COST, ITEM_COST, NODE_COST,
};
use super::failure::{Failure, Fallible};
use super::operators::{resembles_number, test_equality};
use super::value::{
    Item, List, ListIndex, MAX_UNINDEXED_ITEMS, Map, StringMode, Value, parse_decimal,
};

fn is_irregular_number(value: &Value, budget: &Budget) -> Fallible<bool> {
    let Value::String(text, _) = value else { return Ok(false) };
    Ok(value.coerce_number(budget)?.is_none() && resembles_number(text, budget)?)
}

fn is_case_insensitive(value: &Value) -> bool {
    matches!(value, Value::String(_, StringMode::CaseInsensitive))
}

impl ListIndex {
    fn build(items: &[Item], budget: &Budget) -> Fallible<Self> {
        budget.charge(3 * ALLOCATION_COST + HASH_PROBE_COST * items.len())?;
        let mut list_index = Self { next_indexes: vec![None; items.len()], ..Self::default() };
        list_index.first_indexes.reserve(items.len());
        for (index, item) in items.iter().enumerate().rev() {
            let value = item.decode(budget)?;
            list_index.has_number |= matches!(value, Value::Number(..));
            list_index.has_case_insensitive_item |= is_case_insensitive(value);
            list_index.has_irregular_number |= is_irregular_number(value, budget)?;
            let hash = list_index.hash_value(value, budget)?;
            if let Some(next_index) = list_index.next_indexes.get_mut(index) {
                *next_index = list_index.first_indexes.insert(hash, index);
            }
        }
        Ok(list_index)
    }

    fn hash(&self, key: impl Hash) -> u64 {
        self.hash_state.hash_one(key)
    }

    fn hash_value(&self, value: &Value, budget: &Budget) -> Fallible<u64> {
        budget.charge(NODE_COST)?;
        let hash_item = |item: &Item| {
            budget.charge(ITEM_COST)?;
            self.hash_value(item.decode(budget)?, budget)
        };
        Ok(match value {
            Value::Number(number, _) => {
                budget.charge_wide(number.count_words())?;
                self.hash(number)
            }
            Value::String(text, _) => {
                budget.charge(text.len() / BYTES_PER_UNIT)?;
                parse_decimal(text, budget)?
                    .map_or_else(|| self.hash(&**text), |number| self.hash(number))
            }
            Value::Bytes(bytes) => {
                budget.charge(bytes.len() / BYTES_PER_UNIT)?;
                self.hash(bytes)
            }
            Value::List(list) => (list.items.iter())
                .try_fold(1, |hash: u64, item| Ok(self.hash((hash, hash_item(item)?))))?,
            // A sum, since the order of a map's entries does not affect equality.
            Value::Map(map) => map.entries.iter().try_fold(2, |sum: u64, (key, item)| {
                Ok(sum.wrapping_add(self.hash((self.hash_value(key, budget)?, hash_item(item)?))))
            })?,
            Value::Optional(Some(inner)) => self.hash(self.hash_value(inner, budget)?),
            Value::Bool(flag) => self.hash(("bool", flag)),
            Value::Type(named_type) => self.hash(("type", named_type)),
            Value::Null | Value::Optional(None) => self.hash(value.get_type()),
        })
    }
}

impl<'a> List<'a> {
    /// Returns the index of the first item that equals `needle`. If there is none, it fails if any
    /// comparison is unknown.
    pub fn find_index(&self, needle: &Value<'a>, budget: &Budget) -> Fallible<Option<usize>> {
        if self.items.len() > MAX_UNINDEXED_ITEMS && self.index.get().is_none() {
            let index = ListIndex::build(&self.items, budget)?;
            self.index.get_or_init(|| index.into());
        }
        let index = self.index.get().filter(|index| !index.has_case_insensitive_item);
        let Some(index) = index.filter(|_| !is_case_insensitive(needle)) else {
            return self.search_candidates(0..self.items.len(), needle, budget);
        };
        budget.charge(HASH_PROBE_COST)?;
        let first = index.first_indexes.get(&index.hash_value(needle, budget)?).copied();
        let chain = std::iter::successors(first, |&item| *index.next_indexes.get(item)?);
        let found = self.search_candidates(chain, needle, budget)?;
        if found.is_none()
            && ((index.has_irregular_number && matches!(needle, Value::Number(..)))
                || (index.has_number && is_irregular_number(needle, budget)?))
        {
            return Err(Failure::NotDecimal);
        }
        Ok(found)
    }

    fn search_candidates(
        &self,
        candidate_indexes: impl Iterator<Item = usize>,
        needle: &Value<'a>,
        budget: &Budget,
    ) -> Fallible<Option<usize>> {
        let mut not_found = Ok(None);
        for index in candidate_indexes {
            let Some(item) = self.items.get(index) else { break };
            match test_equality(needle, item.decode(budget)?, budget) {
                Ok(true) => return Ok(Some(index)),
                Ok(false) => {}
                Err(Failure::BudgetExceeded) => return Err(Failure::BudgetExceeded),
                Err(failure) => not_found = not_found.and(Err(failure)),
            }
        }
        not_found
    }

    /// Returns the first of each set of equal items, in order. It fails if it is unknown whether an
    /// item is a duplicate.
    pub fn remove_duplicates(&self, budget: &Budget) -> Fallible<Rc<Self>> {
        budget.charge(2 * ALLOCATION_COST)?;
        let mut distinct_items = Vec::new();
        for (index, item) in self.items.iter().enumerate() {
            let value = item.decode(budget)?;
            if self.find_index(value, budget)? != Some(index) {
                continue;
            }
            // The item matched itself, which hides any unknown comparison with an earlier item.
            match self.index.get() {
                Some(list_index) if list_index.has_number && list_index.has_irregular_number => {
                    return Err(Failure::NotDecimal);
                }
                Some(list_index) => {
                    let hash = list_index.hash_value(value, budget)?;
                    let first = list_index.first_indexes.get(&hash).copied();
                    let chain =
                        std::iter::successors(first, |&item| *list_index.next_indexes.get(item)?);
                    self.search_candidates(chain.take_while(|&item| item < index), value, budget)?
                }
                None => self.search_candidates(0..index, value, budget)?,
            };
            budget.charge(2 * HASH_PROBE_COST)?;
            distinct_items.push(item.clone());
        }
        Ok(Self::new(distinct_items))
    }
}

impl<'a> Map<'a> {
    /// Returns the value whose key is identical to `key`, or else equal to it.
    pub fn find_value(&self, key: &Value<'a>, budget: &Budget) -> Fallible<Option<&Item<'a>>> {
        if let Value::String(name, _) = key
            && let Some(item) = self.get_field(name, budget)?
        {
            return Ok(Some(item));
        }
        let index = self.list_keys(budget)?.find_index(key, budget)?;
        Ok(index.and_then(|index| self.entries.get(index)).map(|(_, item)| item))
    }
}
