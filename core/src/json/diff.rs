use std::collections::BTreeMap;

use serde::Serialize;

use super::error::{JsonError, push_token};
use super::patch::{MAX_OPERATIONS, is_forbidden_segment};
use super::value::Json;

#[derive(Serialize)]
struct Operation {
    op: &'static str,
    path: String,
    value: Option<Json>,
}

/// Computes a patch from `before` to `after` that [`apply_patch`](super::apply_patch) accepts.
///
/// A container is replaced as a whole if its changes need a forbidden segment or too many
/// operations.
pub fn diff(before: &Json, after: &Json) -> Result<Json, JsonError> {
    let mut operations = Vec::new();
    diff_values(before, after, "", &mut operations);
    Json::from_value(&operations)
}

fn diff_values(before: &Json, after: &Json, path: &str, operations: &mut Vec<Operation>) {
    if before == after {
        return;
    }
    let start = operations.len();
    let is_diffable = if before.is_object() && after.is_object() {
        diff_objects(before, after, path, operations)
    } else if before.is_array() && after.is_array() {
        diff_arrays(before, after, path, operations);
        true
    } else {
        false
    };
    if !is_diffable || operations.len() - start > MAX_OPERATIONS {
        operations.truncate(start);
        operations.push(Operation { op: "replace", path: path.into(), value: Some(after.clone()) });
    }
}

fn diff_objects(before: &Json, after: &Json, path: &str, operations: &mut Vec<Operation>) -> bool {
    let mut pairs = BTreeMap::<_, (Option<Json>, Option<Json>)>::new();
    before.members().for_each(|(key, value)| pairs.entry(key).or_default().0 = Some(value));
    after.members().for_each(|(key, value)| pairs.entry(key).or_default().1 = Some(value));
    for (key, (old, new)) in pairs.iter().filter(|(_, (old, new))| old != new) {
        if is_forbidden_segment(key) {
            return false;
        }
        diff_child(old.as_ref(), new.as_ref(), path, key, operations);
    }
    true
}

/// Skips the common suffix, so that a single insertion or removal is a single operation.
fn diff_arrays(before: &Json, after: &Json, path: &str, operations: &mut Vec<Operation>) {
    let (mut old, mut new): (Vec<_>, Vec<_>) = (before.items().collect(), after.items().collect());
    while old.last().is_some() && old.last() == new.last() {
        old.pop();
        new.pop();
    }
    // Surplus items are removed from the end, so that lower indexes remain valid.
    for index in (0..new.len()).chain((new.len()..old.len()).rev()) {
        if old.get(index) != new.get(index) {
            diff_child(old.get(index), new.get(index), path, &index.to_string(), operations);
        }
    }
}

fn diff_child(
    old: Option<&Json>,
    new: Option<&Json>,
    parent: &str,
    token: &str,
    operations: &mut Vec<Operation>,
) {
    let mut path = parent.to_owned();
    push_token(&mut path, token);
    match (old, new) {
        (Some(old), Some(new)) => diff_values(old, new, &path, operations),
        (None, new) => operations.push(Operation { op: "add", path, value: new.cloned() }),
        (_, None) => operations.push(Operation { op: "remove", path, value: None }),
    }
}
