//! Evaluates a compiled condition to true, false or unknown.

use regex_automata::hybrid::dfa::Cache;

use super::budget::{ALLOCATION_COST, Budget, ITEM_COST, NODE_COST};
use super::failure::{Failure, Fallible};
use super::operators::build_map;
use super::pattern::Pattern;
use super::program::{Element, Literal, LoopBody, Node, Operation, Program};
use super::value::{Item, List, SharedStr, StringMode, Value};
use crate::json::Json;

/// The variables and the budget that all the conditions of one match share.
pub struct ConditionScope<'a> {
    kind: &'a str,
    assignee: &'a str,
    artefact: Item<'a>,
    budget: Budget,
}

impl<'a> ConditionScope<'a> {
    pub fn new(kind: &'a str, assignee: &'a str, artefact: &'a Json) -> Self {
        let artefact = Item::from_json(artefact.as_str());
        Self { kind, assignee, artefact, budget: Budget::default() }
    }

    pub fn get_cost(&self) -> u64 {
        self.budget.get_spent()
    }

    pub(super) fn evaluate_program(&self, program: &'a Program) -> Evaluated<'a, bool> {
        let mut evaluator = Evaluator {
            scope: self,
            locals: Vec::new(),
            cached_results: vec![None; program.cache_slot_count],
            pattern_states: (0..program.pattern_count).map(|_| None).collect(),
        };
        evaluator.evaluate_bool(&program.root)
    }
}

/// A failure and the node at which it occurred.
#[derive(Clone, Copy)]
pub(super) struct Unknown<'a> {
    pub failure: Failure,
    pub node: &'a Node,
}

type Evaluated<'a, T = Value<'a>> = Result<T, Unknown<'a>>;

#[inline(always)]
fn attach_node<T>(result: Fallible<T>, node: &Node) -> Evaluated<'_, T> {
    match result {
        Ok(value) => Ok(value),
        Err(failure) => Err(Unknown { failure, node }),
    }
}

/// The state of one `matches` call. `dynamic` holds the latest computed pattern and its source.
struct PatternState<'a> {
    dynamic: Option<(SharedStr<'a>, Pattern)>,
    cache: Cache,
}

struct Evaluator<'s, 'a> {
    scope: &'s ConditionScope<'a>,
    locals: Vec<Value<'a>>,
    cached_results: Vec<Option<Evaluated<'a>>>,
    pattern_states: Vec<Option<PatternState<'a>>>,
}

impl<'a> Evaluator<'_, 'a> {
    #[inline(always)]
    fn evaluate_bool(&mut self, node: &'a Node) -> Evaluated<'a, bool> {
        match self.evaluate_node(node)? {
            Value::Bool(flag) => Ok(flag),
            value => attach_node(value.reject_type(), node),
        }
    }

    fn evaluate_node(&mut self, node: &'a Node) -> Evaluated<'a> {
        let scope = self.scope;
        let budget = &scope.budget;
        attach_node(budget.charge(NODE_COST), node)?;
        let result = match &node.operation {
            Operation::Literal(literal) => convert_literal(literal, budget),
            Operation::Artefact => scope.artefact.decode(budget).cloned(),
            Operation::Kind => {
                Ok(Value::String(SharedStr::Borrowed(scope.kind), StringMode::CaseInsensitive))
            }
            Operation::Assignee => {
                Ok(Value::String(SharedStr::Borrowed(scope.assignee), StringMode::Verbatim))
            }
            Operation::Local(index) => self.locals.get(*index).cloned().ok_or(Failure::Undefined),
            Operation::Cached(slot, inner) => return self.evaluate_cached(*slot, inner),
            Operation::Select(operand, field) => {
                // Borrowing a local avoids a clone in the commonest loop body.
                if let Operation::Local(index) = operand.operation
                    && let Some(local) = self.locals.get(index)
                {
                    select_field(local, field, budget)
                } else {
                    select_field(&self.evaluate_node(operand)?, field, budget)
                }
            }
            Operation::Has(operand, field) => {
                test_field(&self.evaluate_node(operand)?, field, budget).map(Value::Bool)
            }
            Operation::Unary(function, operand) => {
                function.apply(self.evaluate_node(operand)?, budget)
            }
            Operation::Binary(function, operands) => {
                let [left, right] = &**operands;
                function.apply(&self.evaluate_node(left)?, &self.evaluate_node(right)?, budget)
            }
            Operation::Logical { decisive, operands } => {
                let results = operands.iter().map(|operand| self.evaluate_bool(operand));
                return combine_results(*decisive, results).map(Value::Bool);
            }
            Operation::Conditional(operands) => {
                let [test, if_true, if_false] = &**operands;
                let branch = if self.evaluate_bool(test)? { if_true } else { if_false };
                return self.evaluate_node(branch);
            }
            Operation::OptionalOr { unwraps, operands } => {
                let [optional, fallback] = &**operands;
                match self.evaluate_node(optional)? {
                    Value::Optional(None) => return self.evaluate_node(fallback),
                    Value::Optional(Some(inner)) if *unwraps => Ok((*inner).clone()),
                    present @ Value::Optional(_) => Ok(present),
                    other => other.reject_type(),
                }
            }
            Operation::Matches { slot, literal, operands } => {
                let [text, source] = &**operands;
                let (text, source) = (self.evaluate_node(text)?, self.evaluate_node(source)?);
                self.match_pattern(*slot, literal.as_deref(), &text, &source).map(Value::Bool)
            }
            Operation::List(elements) => return self.evaluate_list(elements, node),
            Operation::Map(entries) => return self.evaluate_map(entries, node),
            Operation::Loop(range, body) => return self.evaluate_loop(range, body),
            Operation::Bind(operands) => {
                let [value, result] = &**operands;
                let value = self.evaluate_node(value)?;
                return self.with_local(value, |evaluator| evaluator.evaluate_node(result));
            }
            Operation::Undefined => Err(Failure::Undefined),
        };
        attach_node(result, node)
    }

    fn evaluate_cached(&mut self, slot: usize, node: &'a Node) -> Evaluated<'a> {
        if let Some(Some(result)) = self.cached_results.get(slot) {
            return result.clone();
        }
        let result = self.evaluate_node(node);
        if let Some(cached) = self.cached_results.get_mut(slot) {
            *cached = Some(result.clone());
        }
        result
    }

    fn evaluate_element(&mut self, element: &'a Element) -> Evaluated<'a, Option<Item<'a>>> {
        attach_node(self.scope.budget.charge(2 * ITEM_COST), &element.node)?;
        match self.evaluate_node(&element.node)? {
            value if !element.is_optional => Ok(Some(value.into())),
            Value::Optional(inner) => Ok(inner.map(|inner| (*inner).clone().into())),
            other => attach_node(other.reject_type(), &element.node),
        }
    }

    fn evaluate_list(&mut self, elements: &'a [Element], node: &'a Node) -> Evaluated<'a> {
        attach_node(self.scope.budget.charge(2 * ALLOCATION_COST), node)?;
        let mut items = Vec::new();
        for element in elements {
            items.extend(self.evaluate_element(element)?);
        }
        Ok(Value::List(List::new(items)))
    }

    fn evaluate_map(&mut self, pairs: &'a [(Node, Element)], node: &'a Node) -> Evaluated<'a> {
        attach_node(self.scope.budget.charge(2 * ALLOCATION_COST), node)?;
        let mut entries = Vec::new();
        for (key, element) in pairs {
            let key = self.evaluate_node(key)?;
            entries.extend(self.evaluate_element(element)?.map(|item| (key, item)));
        }
        attach_node(build_map(entries, &self.scope.budget), node)
    }

    #[inline(always)]
    fn with_local<T>(&mut self, local: Value<'a>, evaluate: impl FnOnce(&mut Self) -> T) -> T {
        self.locals.push(local);
        let result = evaluate(self);
        self.locals.pop();
        result
    }

    fn evaluate_loop(&mut self, range: &'a Node, body: &'a LoopBody) -> Evaluated<'a> {
        let scope = self.scope;
        let budget = &scope.budget;
        let list = match self.evaluate_node(range)? {
            Value::List(list) => list,
            Value::Map(map) => attach_node(map.list_keys(budget), range)?.clone(),
            other => return attach_node(other.reject_type(), range),
        };
        let values = list.items.iter().map(|item| {
            attach_node(budget.charge(ITEM_COST).and_then(|()| item.decode(budget).cloned()), range)
        });
        match body {
            LoopBody::Quantify { decisive, predicate } => {
                let results = values.map(|value| {
                    self.with_local(value?, |evaluator| evaluator.evaluate_bool(predicate))
                });
                combine_results(*decisive, results).map(Value::Bool)
            }
            LoopBody::ExistsOne(predicate) => {
                let mut match_count = 0;
                for value in values {
                    let is_match =
                        self.with_local(value?, |evaluator| evaluator.evaluate_bool(predicate))?;
                    match_count += usize::from(is_match);
                }
                Ok(Value::Bool(match_count == 1))
            }
            LoopBody::Collect { filter, transform } => {
                attach_node(budget.charge(2 * ALLOCATION_COST), range)?;
                let mut items = Vec::new();
                for value in values {
                    self.with_local(value?, |evaluator| {
                        if filter.as_ref().map_or(Ok(true), |test| evaluator.evaluate_bool(test))? {
                            attach_node(budget.charge(3 * ITEM_COST), range)?;
                            items.push(evaluator.evaluate_node(transform)?.into());
                        }
                        Ok(())
                    })?;
                }
                Ok(Value::List(List::new(items)))
            }
        }
    }

    fn match_pattern(
        &mut self,
        slot: usize,
        literal: Option<&Pattern>,
        text: &Value<'a>,
        source: &Value<'a>,
    ) -> Fallible<bool> {
        let (Value::String(text, mode), Value::String(source, _)) = (text, source) else {
            return Err(Failure::IncompatibleTypes(text.get_type(), source.get_type()));
        };
        let budget = &self.scope.budget;
        let state = self.pattern_states.get_mut(slot).ok_or(Failure::Undefined)?;
        if let Some(pattern) = literal {
            if state.is_none() {
                *state = Some(PatternState { dynamic: None, cache: pattern.create_cache(budget)? });
            }
        } else {
            budget.charge(source.len())?;
            let latest = state.as_ref().and_then(|state| state.dynamic.as_ref());
            if latest.is_none_or(|(latest_source, _)| **latest_source != **source) {
                let ignores_case = *mode == StringMode::CaseInsensitive;
                let pattern = Pattern::compile_dynamic(source, ignores_case, budget)?;
                let cache = pattern.create_cache(budget)?;
                *state = Some(PatternState { dynamic: Some((source.clone(), pattern)), cache });
            }
        }
        let PatternState { dynamic, cache } = state.as_mut().ok_or(Failure::Undefined)?;
        let pattern = literal.or(dynamic.as_ref().map(|(_, pattern)| pattern));
        pattern.ok_or(Failure::Undefined)?.test_match(text, cache, budget)
    }
}

/// CEL's commutative logic: a `decisive` result overrides a failure before or after it.
#[inline(always)]
fn combine_results<'a>(
    decisive: bool,
    results: impl Iterator<Item = Evaluated<'a, bool>>,
) -> Evaluated<'a, bool> {
    let mut combined = Ok(!decisive);
    for result in results {
        match result {
            Ok(flag) if flag == decisive => return result,
            Err(Unknown { failure: Failure::BudgetExceeded, .. }) => return result,
            Err(_) if combined.is_ok() => combined = result,
            _ => {}
        }
    }
    combined
}

fn convert_literal<'a>(literal: &'a Literal, budget: &Budget) -> Fallible<Value<'a>> {
    Ok(match literal {
        Literal::Null => Value::Null,
        Literal::Bool(flag) => Value::Bool(*flag),
        Literal::Number(number, number_type) => Value::Number(number.clone(), *number_type),
        Literal::String(text) => Value::String(SharedStr::Borrowed(text), StringMode::Coercible),
        Literal::Bytes(bytes) => {
            budget.charge(ALLOCATION_COST + bytes.len())?;
            Value::Bytes(bytes.as_slice().into())
        }
        Literal::Type(named_type) => Value::Type(*named_type),
        Literal::EmptyOptional => Value::Optional(None),
    })
}

fn select_field<'a>(value: &Value<'a>, field: &str, budget: &Budget) -> Fallible<Value<'a>> {
    match value {
        Value::Map(map) => {
            map.get_field(field, budget)?.ok_or(Failure::Missing)?.decode(budget).cloned()
        }
        Value::Optional(None) => Ok(Value::Optional(None)),
        Value::Optional(Some(inner)) if test_field(inner, field, budget)? => {
            Value::from_optional(Some(select_field(inner, field, budget)?), budget)
        }
        Value::Optional(Some(_)) => Ok(Value::Optional(None)),
        _ => Err(Failure::Missing),
    }
}

fn test_field(value: &Value, field: &str, budget: &Budget) -> Fallible<bool> {
    match value {
        Value::Map(map) => Ok(map.get_field(field, budget)?.is_some()),
        Value::Optional(None) => Ok(false),
        Value::Optional(Some(inner)) => test_field(inner, field, budget),
        _ => value.reject_type(),
    }
}
