//! Describes a reviewer's edit as a tree, which a binding applies to the caller's own objects.
//!
//! A JSON Patch addresses list items by index, so after a removal or a move it pairs an item with
//! another item's hidden fields. A plan names the proposed item that each approved item came from.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::hash::BuildHasher;

use chap_core::{Json, Text};
use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use serde::Serialize;

/// Bounds the quadratic comparison of changed items, in leaves. Past it they are paired in order.
const MAX_COMPARED_LEAVES: usize = 4_000_000;

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EditPlan {
    /// The caller's value is unchanged.
    Keep,
    /// The approved value replaces the caller's.
    Replace,
    /// `members` has the changed and the added names only.
    #[serde(untagged)]
    Object { members: BTreeMap<Text, EditPlan>, removed: Vec<Text> },
    /// One element for each approved item.
    #[serde(untagged)]
    Array { items: Vec<ItemPlan> },
}

#[derive(Debug, PartialEq, Serialize)]
pub struct ItemPlan {
    /// The index of the proposed item. `None` if the reviewer added this one.
    pub source: Option<usize>,
    /// Whether a removed item is as likely a source, so that hidden fields cannot be attributed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_ambiguous: bool,
    pub plan: EditPlan,
}

pub fn plan_edit(proposed: &Json, approved: &Json) -> EditPlan {
    if proposed == approved {
        EditPlan::Keep
    } else if proposed.is_object() && approved.is_object() {
        plan_object_edit(proposed, approved)
    } else if proposed.is_array() && approved.is_array() {
        plan_array_edit(proposed, approved)
    } else {
        EditPlan::Replace
    }
}

fn plan_object_edit(proposed: &Json, approved: &Json) -> EditPlan {
    let mut unmatched: BTreeMap<_, _> = proposed.members().collect();
    let members = approved
        .members()
        .map(|(name, value)| {
            let old_value = unmatched.remove(&name);
            (name.into(), old_value.map_or(EditPlan::Replace, |old| plan_edit(&old, &value)))
        })
        .filter(|(_, plan)| *plan != EditPlan::Keep)
        .collect();
    EditPlan::Object { members, removed: unmatched.into_keys().map(Text::from).collect() }
}

fn plan_array_edit(proposed: &Json, approved: &Json) -> EditPlan {
    let proposed: Vec<_> = proposed.items().map(ListItem::new).collect();
    let approved: Vec<_> = approved.items().map(ListItem::new).collect();
    let mut sources = match_equal_items(&proposed, &approved);
    let is_reordering = sources.iter().all(Option::is_some);
    match_changed_items(&proposed, &approved, &mut sources);
    // `[{100}, {50}]` to `[{50}, {25}]` is two edited amounts, not a removal and an addition.
    let is_container = |item: &ListItem| item.value.is_object() || item.value.is_array();
    if proposed.len() == approved.len() && !is_reordering && proposed.iter().any(is_container) {
        let by_index: Vec<_> = (0..proposed.len()).map(Some).collect();
        let count_kept_names = |sources: &[Option<usize>]| -> usize {
            (approved.iter().zip(sources))
                .filter_map(|(item, source)| {
                    Some(proposed.get((*source)?)?.compute_similarity(item).1)
                })
                .sum()
        };
        if count_kept_names(&by_index) >= count_kept_names(&sources)
            && compute_cost(&proposed, &approved, &by_index)
                <= compute_cost(&proposed, &approved, &sources)
        {
            sources = by_index;
        }
    }
    let used: HashSet<usize> = sources.iter().flatten().copied().collect();
    let removed: Vec<_> = (0..).zip(&proposed).filter(|(index, _)| !used.contains(index)).collect();
    let removed_values: HashSet<_> = removed.iter().map(|(_, item)| &item.value).collect();
    let can_compare = removed.len().saturating_mul(approved.len()) <= MAX_COMPARED_LEAVES;
    let items = approved.iter().zip(sources).map(|(item, source)| {
        let old_item = source.and_then(|index| proposed.get(index));
        let plan = old_item.map_or(EditPlan::Replace, |old| plan_edit(&old.value, &item.value));
        let is_ambiguous = old_item.is_some_and(|old| {
            let is_as_similar = |(_, other): &(usize, &ListItem)| {
                other.compute_similarity(item) >= old.compute_similarity(item)
            };
            removed_values.contains(&old.value)
                || (plan != EditPlan::Keep && (!can_compare || removed.iter().any(is_as_similar)))
        });
        ItemPlan { source, is_ambiguous, plan }
    });
    EditPlan::Array { items: items.collect() }
}

struct ListItem {
    value: Json,
    /// A hash of the path and the value of each scalar in `value`.
    leaves: HashSet<Leaf>,
}

#[derive(PartialEq, Eq, Hash)]
struct Leaf {
    hash: u64,
    /// Text that is not a number. It identifies an item better than an amount does.
    is_name: bool,
}

impl ListItem {
    fn new(value: Json) -> Self {
        let mut leaves = HashSet::default();
        collect_leaves(&value, 0, &mut leaves);
        Self { value, leaves }
    }

    fn count_shared_leaves(&self, other: &Self) -> usize {
        self.leaves.intersection(&other.leaves).count()
    }

    fn compute_similarity(&self, other: &Self) -> (usize, usize) {
        let name_count =
            self.leaves.intersection(&other.leaves).filter(|leaf| leaf.is_name).count();
        (self.count_shared_leaves(other), name_count)
    }

    fn count_changed_leaves(&self, other: &Self) -> usize {
        self.leaves.len().max(other.leaves.len()) - self.count_shared_leaves(other)
    }
}

fn collect_leaves(value: &Json, path_hash: u64, leaves: &mut HashSet<Leaf>) {
    let hash = |text: &str| FixedState::default().hash_one((path_hash, text));
    if value.is_object() {
        value.members().for_each(|(name, member)| collect_leaves(&member, hash(&name), leaves));
    } else if value.is_array() {
        value.items().for_each(|item| collect_leaves(&item, hash("[]"), leaves));
    } else {
        let is_name = value.text().is_some_and(|text| text.parse::<f64>().is_err());
        leaves.insert(Leaf { hash: hash(value.as_str()), is_name });
    }
}

/// Duplicates keep their order: the common prefix and suffix are matched first.
fn match_equal_items(proposed: &[ListItem], approved: &[ListItem]) -> Vec<Option<usize>> {
    let is_equal = |(old, new): &(&ListItem, &ListItem)| old.value == new.value;
    let prefix_length = proposed.iter().zip(approved).take_while(is_equal).count();
    let suffix_pairs = proposed.iter().rev().zip(approved.iter().rev()).take_while(is_equal);
    let suffix_length =
        suffix_pairs.count().min(proposed.len().min(approved.len()) - prefix_length);
    let [proposed_end, approved_end] =
        [proposed, approved].map(|items| items.len() - suffix_length);

    let mut unmatched = HashMap::<_, VecDeque<_>>::default();
    for (index, item) in proposed.iter().enumerate().take(proposed_end).skip(prefix_length) {
        unmatched.entry(&item.value).or_default().push_back(index);
    }
    let middle = approved.iter().take(approved_end).skip(prefix_length);
    (0..prefix_length)
        .map(Some)
        .chain(middle.map(|item| unmatched.get_mut(&item.value)?.pop_front()))
        .chain((proposed_end..proposed.len()).map(Some))
        .collect()
}

/// An item that has no equal on the other side.
struct UnmatchedItem<'a> {
    index: usize,
    item: &'a ListItem,
    /// The proposed index of the nearest matched item before it, and its distance from that item.
    position: (Option<usize>, usize),
}

fn list_unmatched_items(
    items: &[ListItem],
    sources: impl Iterator<Item = Option<usize>>,
) -> Vec<UnmatchedItem<'_>> {
    let (mut unmatched, mut position) = (Vec::new(), (None, 0));
    for (index, (item, source)) in items.iter().zip(sources).enumerate() {
        if source.is_some() {
            position = (source, 0);
        } else {
            position.1 += 1;
            unmatched.push(UnmatchedItem { index, item, position });
        }
    }
    unmatched
}

/// Pairs the most similar items that follow the same matched item, or that share most leaves.
fn match_changed_items(
    proposed: &[ListItem],
    approved: &[ListItem],
    sources: &mut [Option<usize>],
) {
    let mut used: HashSet<usize> = sources.iter().flatten().copied().collect();
    let old_items = list_unmatched_items(proposed, (0..).map(|index| used.get(&index).copied()));
    let new_items = list_unmatched_items(approved, sources.iter().copied());
    let leaf_count: usize = old_items.iter().map(|old| old.item.leaves.len() + 1).sum();

    let mut candidates = Vec::new();
    if leaf_count.saturating_mul(new_items.len()) > MAX_COMPARED_LEAVES {
        let by_position: HashMap<_, _> =
            old_items.iter().map(|old| (old.position, old.index)).collect();
        candidates.extend(new_items.iter().filter_map(|new| {
            Some((Reverse((0, 0)), false, 0, *by_position.get(&new.position)?, new.index))
        }));
    } else {
        for (old, new) in
            old_items.iter().flat_map(|old| new_items.iter().map(move |new| (old, new)))
        {
            let similarity = old.item.compute_similarity(new.item);
            let is_moved = old.position.0 != new.position.0;
            if !is_moved || similarity.0 > old.item.count_changed_leaves(new.item) {
                let distance = old.position.1.abs_diff(new.position.1);
                candidates.push((Reverse(similarity), is_moved, distance, old.index, new.index));
            }
        }
    }
    candidates.sort_unstable();
    for (.., old_index, new_index) in candidates {
        if let Some(source @ None) = sources.get_mut(new_index)
            && used.insert(old_index)
        {
            *source = Some(old_index);
        }
    }
}

/// The number of leaves that the reviewer changed, if `sources` is right. A move counts as two.
fn compute_cost(proposed: &[ListItem], approved: &[ListItem], sources: &[Option<usize>]) -> usize {
    let used: Vec<usize> = sources.iter().flatten().copied().collect();
    let move_count = used.array_windows().filter(|[left, right]| left > right).count();
    let mut removed_count: usize = proposed.iter().map(|item| item.leaves.len()).sum();
    let mut changed_count = 0;
    for (item, source) in approved.iter().zip(sources) {
        let old_item = source.and_then(|index| proposed.get(index));
        removed_count -= old_item.map_or(0, |old| old.leaves.len());
        changed_count += old_item.map_or(item.leaves.len(), |old| old.count_changed_leaves(item));
    }
    changed_count + removed_count + 2 * move_count
}

#[cfg(test)]
mod tests {
    use chap_core::json::Limits;
    use serde_json::{Value, json};

    use super::*;

    fn create_plan(proposed: &Value, approved: &Value) -> EditPlan {
        let [proposed, approved] =
            [proposed, approved].map(|value| Json::parse(value.to_string(), Limits::NONE).unwrap());
        plan_edit(&proposed, &approved)
    }

    fn get_sources(proposed: Value, approved: Value) -> Vec<Option<usize>> {
        let EditPlan::Array { items } = create_plan(&proposed, &approved) else { panic!() };
        items.iter().map(|item| item.source).collect()
    }

    fn create_rows(rows: &[(&str, u32)]) -> Value {
        rows.iter().map(|(to, amount)| json!({"to": to, "amount": amount, "unit": "EUR"})).collect()
    }

    #[test]
    fn plan_lists_only_changed_members() {
        let plan = create_plan(
            &json!({"same": 1, "changed": {"a": 1, "b": [2]}, "removed": 3}),
            &json!({"same": 1, "changed": {"a": true, "b": [2, 3]}, "added": null}),
        );
        let items = json!([{"source": 0, "plan": "keep"}, {"plan": "replace"}]);
        let changed = json!({"members": {"a": "replace", "b": {"items": items}}, "removed": []});
        assert_eq!(
            serde_json::from_str::<Value>(Json::from_value(&plan).unwrap().as_str()).unwrap(),
            json!({"members": {"added": "replace", "changed": changed}, "removed": ["removed"]}),
        );
    }

    #[test]
    fn item_keeps_its_source_after_removal_and_edit() {
        let proposed = create_rows(&[("a", 1), ("b", 2), ("c", 3)]);
        assert_eq!(get_sources(proposed, create_rows(&[("b", 9), ("c", 3)])), [Some(1), Some(2)]);
    }

    #[test]
    fn item_keeps_its_source_after_move() {
        let proposed = create_rows(&[("a", 1), ("b", 2), ("c", 3)]);
        let approved = create_rows(&[("c", 3), ("b", 2), ("a", 7)]);
        assert_eq!(get_sources(proposed, approved), [Some(2), Some(1), Some(0)]);
    }

    #[test]
    fn name_identifies_an_item_better_than_an_amount() {
        let proposed = create_rows(&[("a", 100), ("b", 200)]);
        let EditPlan::Array { items } = create_plan(&proposed, &create_rows(&[("b", 100)])) else {
            panic!()
        };
        assert_eq!((items[0].source, items[0].is_ambiguous), (Some(1), false));
    }

    #[test]
    fn item_that_resembles_a_removed_one_as_much_is_ambiguous() {
        for (proposed, approved) in [
            (create_rows(&[("a", 1), ("b", 2)]), create_rows(&[("c", 3)])),
            (create_rows(&[("a", 1), ("a", 1)]), create_rows(&[("a", 1)])),
        ] {
            let EditPlan::Array { items } = create_plan(&proposed, &approved) else { panic!() };
            assert!(items[0].is_ambiguous);
        }
    }

    #[test]
    fn added_item_has_no_source() {
        let proposed = create_rows(&[("a", 1), ("b", 2), ("c", 3)]);
        let approved = create_rows(&[("b", 2), ("c", 3), ("d", 4)]);
        assert_eq!(get_sources(proposed, approved), [Some(1), Some(2), None]);
    }

    #[test]
    fn edit_that_equals_another_item_stays_at_its_index() {
        for approved in [json!([{"n": 50}, {"n": 25}]), json!([{"n": 25}, {"n": 100}])] {
            assert_eq!(get_sources(json!([{"n": 100}, {"n": 50}]), approved), [Some(0), Some(1)]);
        }
    }

    #[test]
    fn duplicates_keep_their_order() {
        assert_eq!(get_sources(json!([1, 2, 1, 1]), json!([1, 1, 1])), [Some(0), Some(2), Some(3)]);
    }

    #[test]
    fn long_list_of_changed_items_is_paired_in_order() {
        let create_list = |amount| (0..5000).map(|id| json!({"id": id, "n": amount})).collect();
        let expected: Vec<_> = (0..5000).map(Some).collect();
        assert_eq!(get_sources(create_list(1), create_list(2)), expected);
    }
}
