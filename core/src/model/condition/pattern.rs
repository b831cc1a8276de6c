//! Regular expressions, charged for each byte read and each DFA transition computed.
//!
//! The cost depends on the size of `regex-automata`'s automata. A test pins it, so that an upgrade
//! of that crate cannot change it unnoticed.

use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::pikevm::PikeVM;
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::util::syntax;

use super::budget::{ALLOCATION_COST, Budget};
use super::failure::{Failure, Fallible};

const MAX_LITERAL_NFA_BYTES: usize = 10 << 20;
const MAX_DYNAMIC_NFA_BYTES: usize = 256 << 10;
const BYTE_COST: usize = 3;
const NFA_STATE_COST: usize = 16;
const CACHE_COST: usize = 2000;
const COMPILATION_COST: usize = 200_000;
const PATTERN_BYTE_COST: usize = 10_000;
const FAILED_COMPILATION_COST: usize = 5_000_000;
/// Case folding visits every code point of a character class.
const FOLDED_CLASS_COST: usize = 10_000_000;

#[derive(Debug)]
pub(super) struct Pattern {
    source: String,
    ignores_case: bool,
    dfa: DFA,
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        (&self.source, self.ignores_case) == (&other.source, other.ignores_case)
    }
}

impl Pattern {
    /// Compiles a literal of the condition. This happens once, so no match is charged for it.
    pub fn compile_literal(source: &str, ignores_case: bool) -> Fallible<Self> {
        Self::compile(source, ignores_case, MAX_LITERAL_NFA_BYTES)
    }

    /// Compiles a pattern that is computed during evaluation, and so may come from the artefact.
    pub fn compile_dynamic(source: &str, ignores_case: bool, budget: &Budget) -> Fallible<Self> {
        budget.charge(COMPILATION_COST)?;
        budget.charge(PATTERN_BYTE_COST.saturating_mul(source.len()))?;
        let sets_case_flag = |group: &str| {
            group.chars().take_while(char::is_ascii_alphabetic).any(|flag| flag == 'i')
        };
        if ignores_case || source.split("(?").skip(1).any(sets_case_flag) {
            let class_count: usize = ["[", "\\p", "\\P", "&&", "--", "~~"]
                .iter()
                .map(|token| source.matches(token).count())
                .sum();
            budget.charge(FOLDED_CLASS_COST.saturating_mul(class_count))?;
        }
        let pattern = Self::compile(source, ignores_case, MAX_DYNAMIC_NFA_BYTES);
        let state_count = pattern.as_ref().map(Self::count_states);
        budget.charge(state_count.map_or(FAILED_COMPILATION_COST, |count| 1000 * count))?;
        pattern
    }

    fn compile(source: &str, ignores_case: bool, max_nfa_bytes: usize) -> Fallible<Self> {
        let nfa_config = thompson::Config::new()
            .nfa_size_limit(Some(max_nfa_bytes))
            .which_captures(WhichCaptures::Implicit);
        let dfa = DFA::builder()
            .configure(DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true))
            .syntax(syntax::Config::new().case_insensitive(ignores_case))
            .thompson(nfa_config)
            .build(source)
            .map_err(|_| Failure::InvalidPattern)?;
        Ok(Self { source: source.into(), ignores_case, dfa })
    }

    fn count_states(&self) -> usize {
        self.dfa.get_nfa().states().len()
    }

    /// Each match starts with an empty cache, so that its cost does not depend on earlier matches.
    pub fn create_cache(&self, budget: &Budget) -> Fallible<Cache> {
        budget.charge(CACHE_COST + NFA_STATE_COST * self.count_states())?;
        Ok(self.dfa.create_cache())
    }

    pub fn test_match(&self, text: &str, cache: &mut Cache, budget: &Budget) -> Fallible<bool> {
        budget.charge(ALLOCATION_COST)?;
        let transition_cost = 4 * ALLOCATION_COST + NFA_STATE_COST * self.count_states();
        let start = self.dfa.start_state_forward(cache, &Input::new(text));
        let mut state = start.map_err(|_| Failure::InvalidPattern)?;
        for &byte in text.as_bytes() {
            if state.is_tagged() {
                break;
            }
            budget.charge(BYTE_COST)?;
            let cached = self.dfa.next_state_untagged(cache, state, byte);
            state = if cached.is_unknown() {
                budget.charge(transition_cost)?;
                self.dfa.next_state(cache, state, byte).map_err(|_| Failure::InvalidPattern)?
            } else {
                cached
            };
        }
        if !state.is_tagged() {
            state = self.dfa.next_eoi_state(cache, state).map_err(|_| Failure::InvalidPattern)?;
        }
        if !state.is_quit() {
            return Ok(state.is_match());
        }
        // A DFA cannot evaluate `\b` beside a non-ASCII character.
        budget.charge(CACHE_COST)?;
        budget.charge((text.len() + 1).saturating_mul(NFA_STATE_COST * self.count_states()))?;
        let machine = PikeVM::new_from_nfa(self.dfa.get_nfa().clone());
        let machine = machine.map_err(|_| Failure::InvalidPattern)?;
        Ok(machine.is_match(&mut machine.create_cache(), text))
    }
}
