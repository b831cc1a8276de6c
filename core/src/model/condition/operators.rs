//! Equality, ordering and arithmetic on values.

use std::cmp::Ordering;

use super::budget::{ALLOCATION_COST, BYTES_PER_UNIT, Budget, ITEM_COST, NODE_COST};
use super::failure::{Failure, Fallible, Type};
use super::number::{Arithmetic, Number};
use super::value::{Item, List, Map, StringMode, Value, parse_decimal};
use crate::model::glob::fold_case;
use crate::primitives::Text;

/// A longer string is not tested for being a number in another notation.
const MAX_IRREGULAR_NUMBER_BYTES: usize = 64;

/// Whether `text` is a number in any notation, such as `NaN`, `1E+3`, `+5` or `1,000`.
pub(super) fn resembles_number(text: &str, budget: &Budget) -> Fallible<bool> {
    let can_start_number = |first: char| !first.is_alphabetic() || "nNiIs".contains(first);
    if text.len() > MAX_IRREGULAR_NUMBER_BYTES || !text.starts_with(can_start_number) {
        return Ok(false);
    }
    budget.charge(4 * ITEM_COST + 4 * text.len())?;
    let compact: Text = text.trim().chars().filter(|char| !matches!(char, ',' | '_')).collect();
    Ok(compact.parse::<f64>().is_ok() || compact.trim_start_matches('-') == "sNaN")
}

/// Whether `value` is a string such as `"007"`, which may be an identifier or a number.
fn has_leading_zeros(value: &Value) -> bool {
    matches!(value, Value::String(text, _)
        if matches!(text.trim_start_matches('-').as_bytes(), [b'0', b'0'..=b'9', ..]))
}

pub(super) fn fold_text(text: &str, budget: &Budget) -> Fallible<Text> {
    budget.charge(2 * ITEM_COST + text.len())?;
    budget.charge(if text.is_ascii() { 0 } else { 50 * text.len() })?;
    Ok(fold_case(text))
}

pub(super) fn test_equality<'a>(
    left: &Value<'a>,
    right: &Value<'a>,
    budget: &Budget,
) -> Fallible<bool> {
    budget.charge(NODE_COST)?;
    match (left, right) {
        (Value::Number(left, _), Value::Number(right, _)) => {
            budget.charge_wide(left.count_words())?;
            Ok(left == right)
        }
        (Value::Number(number, _), string @ Value::String(text, _))
        | (string @ Value::String(text, _), Value::Number(number, _)) => {
            match string.coerce_number(budget)? {
                Some(coerced) => Ok(coerced == *number),
                None if resembles_number(text, budget)? => Err(Failure::NotDecimal),
                None => Ok(false),
            }
        }
        (Value::String(left, StringMode::CaseInsensitive), Value::String(right, _))
        | (Value::String(left, _), Value::String(right, StringMode::CaseInsensitive)) => {
            Ok(fold_text(left, budget)? == fold_text(right, budget)?)
        }
        (Value::String(left_text, _), Value::String(right_text, _)) => {
            budget.charge(left_text.len().min(right_text.len()) / BYTES_PER_UNIT)?;
            if **left_text == **right_text {
                return Ok(true);
            }
            let Some(number) = left.coerce_number(budget)? else { return Ok(false) };
            if right.coerce_number(budget)? != Some(number) {
                Ok(false)
            } else if has_leading_zeros(left) || has_leading_zeros(right) {
                Err(Failure::LeadingZeros)
            } else {
                Ok(true)
            }
        }
        (Value::List(left), Value::List(right)) if left.items.len() == right.items.len() => {
            let pairs = left.items.iter().zip(&right.items);
            test_all(pairs.map(|(left, right)| test_item_equality(left, right, budget)))
        }
        (Value::Map(left), Value::Map(right)) if left.entries.len() == right.entries.len() => {
            test_all(left.entries.iter().map(|(key, item)| {
                let other = match key {
                    Value::String(name, _) => right.get_field(name, budget)?,
                    _ => right.find_value(key, budget)?,
                };
                other.map_or(Ok(false), |other| test_item_equality(item, other, budget))
            }))
        }
        (Value::Bytes(left), Value::Bytes(right)) => {
            budget.charge(left.len() / BYTES_PER_UNIT)?;
            Ok(left == right)
        }
        (Value::Optional(Some(left)), Value::Optional(Some(right))) => {
            test_equality(left, right, budget)
        }
        (Value::Bool(left), Value::Bool(right)) => Ok(left == right),
        (Value::Type(left), Value::Type(right)) => Ok(left == right),
        (Value::Null, Value::Null) | (Value::Optional(None), Value::Optional(None)) => Ok(true),
        _ => Ok(false),
    }
}

fn test_item_equality<'a>(left: &Item<'a>, right: &Item<'a>, budget: &Budget) -> Fallible<bool> {
    budget.charge(ITEM_COST)?;
    test_equality(left.decode(budget)?, right.decode(budget)?, budget)
}

/// A three-valued conjunction: false if any result is false, otherwise the first failure.
fn test_all(results: impl Iterator<Item = Fallible<bool>>) -> Fallible<bool> {
    let mut conjunction = Ok(true);
    for result in results {
        match result {
            Ok(false) | Err(Failure::BudgetExceeded) => return result,
            _ => conjunction = conjunction.and(result),
        }
    }
    conjunction
}

pub(super) fn compare_values<'a>(
    left: &Value<'a>,
    right: &Value<'a>,
    budget: &Budget,
) -> Fallible<Ordering> {
    budget.charge(NODE_COST)?;
    match (left, right) {
        (Value::Bool(left), Value::Bool(right)) => return Ok(left.cmp(right)),
        (Value::Bytes(left), Value::Bytes(right)) => {
            budget.charge(left.len() / BYTES_PER_UNIT)?;
            return Ok(left.cmp(right));
        }
        _ => {}
    }
    if let Some((left, right)) = coerce_numbers(left, right, budget)? {
        return left.compare(&right, budget);
    }
    let (Value::String(left_text, left_mode), Value::String(right_text, right_mode)) =
        (left, right)
    else {
        return reject_operands(left, right);
    };
    // Ordering "NaN" or "9E+9" against "100" as text would give a wrong result.
    if (*left_mode, *right_mode) == (StringMode::Coercible, StringMode::Coercible) {
        for text in [left_text, right_text] {
            if resembles_number(text, budget)? || parse_decimal(text, budget)?.is_some() {
                return Err(Failure::NotDecimal);
            }
        }
    }
    budget.charge(left_text.len().min(right_text.len()) / BYTES_PER_UNIT)?;
    Ok((**left_text).cmp(right_text))
}

fn coerce_numbers(
    left: &Value,
    right: &Value,
    budget: &Budget,
) -> Fallible<Option<(Number, Number)>> {
    let Some(left) = left.coerce_number(budget)? else { return Ok(None) };
    Ok(right.coerce_number(budget)?.map(|right| (left, right)))
}

fn reject_operands<T>(left: &Value, right: &Value) -> Fallible<T> {
    let is_scalar = |value: &Value| matches!(value, Value::Number(..) | Value::String(..));
    Err(if is_scalar(left) && is_scalar(right) {
        Failure::NotDecimal
    } else {
        Failure::IncompatibleTypes(left.get_type(), right.get_type())
    })
}

pub(super) fn apply_arithmetic<'a>(
    operator: Arithmetic,
    left: &Value<'a>,
    right: &Value<'a>,
    budget: &Budget,
) -> Fallible<Value<'a>> {
    budget.charge(3 * NODE_COST)?;
    let is_addition = operator == Arithmetic::Add;
    if let Some((left_number, right_number)) = coerce_numbers(left, right, budget)? {
        let types = (left.get_type(), right.get_type());
        if is_addition
            && types == (Type::String, Type::String)
            && (has_leading_zeros(left) || has_leading_zeros(right))
        {
            return Err(Failure::LeadingZeros);
        }
        let number = left_number.apply(operator, &right_number, budget)?;
        return Ok(match types {
            (Type::Double, _) | (_, Type::Double) => Value::Number(number, Type::Double),
            (Type::Uint, Type::Uint) if number.is_integer() && !number.is_negative() => {
                Value::Number(number, Type::Uint)
            }
            _ => Value::from_number(number),
        });
    }
    match (left, right) {
        (Value::String(left, _), Value::String(right, _)) if is_addition => {
            budget.charge(2 * ALLOCATION_COST + left.len() + right.len())?;
            Ok(Value::from_verbatim([&**left, &**right].concat()))
        }
        (Value::Bytes(left), Value::Bytes(right)) if is_addition => {
            budget.charge(2 * (ALLOCATION_COST + left.len() + right.len()))?;
            Ok(Value::Bytes([&**left, &**right].concat().into()))
        }
        (Value::List(left), Value::List(right)) if is_addition => {
            let item_count = left.items.len() + right.items.len();
            budget.charge(2 * ALLOCATION_COST + 3 * ITEM_COST * item_count)?;
            Ok(Value::List(List::new([&*left.items, &*right.items].concat())))
        }
        _ => reject_operands(left, right),
    }
}

/// Builds a map literal, whose size the length of the condition bounds.
pub(super) fn build_map<'a>(
    entries: Vec<(Value<'a>, Item<'a>)>,
    budget: &Budget,
) -> Fallible<Value<'a>> {
    for (index, (key, _)) in entries.iter().enumerate() {
        if !matches!(key.get_type(), Type::String | Type::Int | Type::Uint | Type::Bool) {
            return key.reject_type();
        }
        for (earlier_key, _) in entries.iter().take(index) {
            if test_equality(key, earlier_key, budget) == Ok(true) {
                return Err(Failure::DuplicateKey);
            }
            budget.charge(0)?;
        }
    }
    Ok(Value::Map(Map::new(entries)))
}
