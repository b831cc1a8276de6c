//! Bounded and duplicate-free vectors in stored objects.

use crate::primitives::Text;

/// The maximum length of an object's history.
pub const MAX_HISTORY_STEPS: usize = 100;

/// Appends `step` to a bounded history. When it is full, the oldest step after the first is
/// dropped, so that a call's cost does not grow with the history. The log contains every step.
pub(crate) fn push_bounded<T>(history: &mut Vec<T>, step: T) {
    if history.len() >= MAX_HISTORY_STEPS {
        history.remove(1);
    }
    // Objects are long-lived and rarely grow, so spare capacity is not reserved.
    history.reserve_exact(1);
    history.push(step);
}

/// Appends each of `additions` that is not in `names`, preserving order.
pub(crate) fn extend_unique(names: &mut Vec<Text>, additions: impl IntoIterator<Item = Text>) {
    for name in additions {
        if !names.contains(&name) {
            names.push(name);
        }
    }
}
