//! The deterministic cost budget of one policy match.
//!
//! A unit is about one nanosecond in a release build. Every cost is part of rules version 2: a
//! change can alter a condition's result, and so needs a new rules version.

use std::cell::Cell;

use super::failure::{Failure, Fallible};

/// The budget that all the conditions of one match share.
pub const MAX_MATCH_COST: u64 = 30_000_000;

pub(super) const NODE_COST: usize = 10;
pub(super) const ITEM_COST: usize = 12;
pub(super) const ALLOCATION_COST: usize = 80;
pub(super) const HASH_PROBE_COST: usize = 25;
/// The bytes that one unit compares, hashes or counts.
pub(super) const BYTES_PER_UNIT: usize = 8;

#[derive(Default)]
pub(super) struct Budget {
    spent: Cell<u64>,
}

impl Budget {
    /// Adds `cost`. Once the budget is exceeded, every later call fails too.
    #[inline(always)]
    pub fn charge(&self, cost: usize) -> Fallible<()> {
        self.charge_wide(cost as u64)
    }

    /// Like [`Self::charge`], for a product that can overflow a 32-bit `usize`.
    #[inline(always)]
    pub fn charge_wide(&self, cost: u64) -> Fallible<()> {
        let spent = self.spent.get().saturating_add(cost);
        self.spent.set(spent);
        if spent > MAX_MATCH_COST { Err(Failure::BudgetExceeded) } else { Ok(()) }
    }

    pub fn get_spent(&self) -> u64 {
        self.spent.get().min(MAX_MATCH_COST)
    }
}
