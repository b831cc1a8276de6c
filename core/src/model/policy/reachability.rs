//! Finds the rules that earlier rules shadow.

use std::collections::BTreeSet;

use super::{Policy, PolicyRule};
use crate::json::ShapeError;
use crate::model::{Condition, Glob};
use crate::primitives::Text;

/// Bounds the search for unreachable rules, which is quadratic in the number of rules.
const MAX_REACHABILITY_STEPS: usize = 500_000;

impl Policy {
    /// Rejects a rule that provably cannot be the first true rule of any task.
    pub(super) fn check_reachability(&self) -> Result<(), ShapeError> {
        let mut remaining_steps = MAX_REACHABILITY_STEPS;
        let constants: Vec<_> = (self.rules.iter())
            .map(|rule| rule.when.as_ref().map_or(Some(true), Condition::evaluate_constant))
            .collect();
        for (index, (rule, constant)) in self.rules.iter().zip(&constants).enumerate() {
            let reject_rule = |cause: &str| {
                Err(ShapeError::new(format!("rules[{index}]"), format!("is unreachable: {cause}")))
            };
            if *constant == Some(false) {
                return reject_rule("its condition is always false");
            }
            let find_shadowing_rule = |sample: &Text| {
                let earlier_rules = self.rules.iter().zip(&constants).take(index);
                earlier_rules.take(remaining_steps).position(|(earlier, constant)| {
                    remaining_steps = remaining_steps.saturating_sub(1);
                    earlier.covers_kind(rule, sample)
                        && (*constant == Some(true)
                            || (rule.when.as_ref().zip(earlier.when.as_ref())).is_some_and(
                                |(own, other)| own.implies(other, &mut remaining_steps),
                            ))
                })
            };
            let samples = Glob::list_samples(rule.kind.as_ref());
            let shadowing: Option<BTreeSet<_>> = samples.iter().map(find_shadowing_rule).collect();
            if let Some(indexes) = shadowing {
                let names: Vec<_> = indexes.iter().map(|index| format!("rules[{index}]")).collect();
                return reject_rule(&format!(
                    "every task that it matches is matched first by {}; put the narrower rule first",
                    names.join(" or ")
                ));
            }
        }
        Ok(())
    }
}

impl PolicyRule {
    /// Whether this rule's glob matches every kind that `sample` of `later`'s glob stands for.
    fn covers_kind(&self, later: &Self, sample: &str) -> bool {
        self.kind.as_ref().is_none_or(|glob| {
            later.kind.as_ref().is_some_and(|other| glob.has_same_pattern(other))
                || glob.covers_sample(sample)
        })
    }
}
