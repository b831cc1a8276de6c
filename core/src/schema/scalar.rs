//! The keywords that read a value itself, and none of its children.

use std::cmp::Ordering;

use serde_json::Value;

use crate::json::Json;

const MAX_SAFE_INTEGER: f64 = 9_007_199_254_740_991.0;

/// Whether `text` is an integer that the gate carries as a string, because JSON would round it.
pub(super) fn is_large_integer(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text);
    !digits.starts_with('0')
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && digits.parse::<f64>().is_ok_and(|number| number > MAX_SAFE_INTEGER)
}

/// The decimal text of `value`, if it is a number or a large integer.
fn get_numeral(value: &Json) -> Option<&str> {
    let text = value.as_str();
    match text.strip_prefix('"') {
        Some(quoted) => quoted.strip_suffix('"').filter(|text| is_large_integer(text)),
        None => text.starts_with(|c: char| c == '-' || c.is_ascii_digit()).then_some(text),
    }
}

fn compare_numerals(left: &str, right: &str) -> Option<Ordering> {
    let ordering = left.parse::<f64>().ok()?.partial_cmp(&right.parse().ok()?)?;
    if ordering.is_ne() || !is_large_integer(left) {
        return Some(ordering);
    }
    let magnitude = (left.len(), left).cmp(&(right.len(), right));
    Some(if left.starts_with('-') { magnitude.reverse() } else { magnitude })
}

fn has_type(value: &Json, name: &str) -> bool {
    match name {
        "null" => value.is_null(),
        "boolean" => matches!(value.as_str(), "true" | "false"),
        "integer" => get_numeral(value).is_some_and(|numeral| !numeral.contains(['.', 'e'])),
        "number" => get_numeral(value).is_some(),
        "string" => value.as_str().starts_with('"'),
        "array" => value.is_array(),
        _ => value.is_object(),
    }
}

fn is_multiple(numeral: &str, step: f64) -> Option<bool> {
    if step.fract() == 0.0 && !numeral.contains(['.', 'e']) {
        let step = u128::from(step as u64).max(1);
        let digits = numeral.chars().filter_map(|digit| digit.to_digit(10));
        return Some(digits.fold(0, |rest, digit| (rest * 10 + u128::from(digit)) % step) == 0);
    }
    // 19.99 / 0.01 is not an integer in binary floating point.
    let quotient = numeral.parse::<f64>().ok()? / step;
    Some((quotient - quotient.round()).abs() <= quotient.abs() * 4.0 * f64::EPSILON)
}

/// Returns the requirement of `keyword`, if `value` violates it.
pub(super) fn find_scalar_error(keyword: &str, argument: &Value, value: &Json) -> Option<String> {
    let check_bound = |is_allowed: fn(Ordering) -> bool, relation: &str| {
        let bound = argument.as_str().map_or_else(|| argument.to_string(), String::from);
        (!is_allowed(compare_numerals(get_numeral(value)?, &bound)?))
            .then(|| format!("must be {relation} {bound}"))
    };
    let check_count = |count: usize, unit: &str| {
        let (count, limit) = (count as u64, argument.as_u64()?);
        let (is_allowed, relation) = match keyword.starts_with("min") {
            true => (count >= limit, "at least"),
            false => (count <= limit, "at most"),
        };
        (!is_allowed).then(|| format!("must have {relation} {limit} {unit}, not {count}"))
    };
    let is_equal = |choice| Json::from_value(choice).is_ok_and(|choice| choice == *value);
    match keyword {
        "type" => {
            let names = argument.as_array().map_or(std::slice::from_ref(argument), Vec::as_slice);
            let names = || names.iter().filter_map(Value::as_str);
            (!names().any(|name| has_type(value, name)))
                .then(|| format!("must be of type {}", names().collect::<Vec<_>>().join(" or ")))
        }
        "const" => (!is_equal(argument)).then(|| format!("must be {argument}")),
        "enum" => (!argument.as_array()?.iter().any(is_equal))
            .then(|| format!("must be one of {argument}")),
        "minimum" => check_bound(Ordering::is_ge, "at least"),
        "maximum" => check_bound(Ordering::is_le, "at most"),
        "exclusiveMinimum" => check_bound(Ordering::is_gt, "greater than"),
        "exclusiveMaximum" => check_bound(Ordering::is_lt, "less than"),
        "multipleOf" => (!is_multiple(get_numeral(value)?, argument.as_f64()?)?)
            .then(|| format!("must be a multiple of {argument}")),
        "minLength" | "maxLength" => check_count(value.text()?.chars().count(), "characters"),
        "minItems" | "maxItems" if value.is_array() => check_count(value.items().count(), "items"),
        "minProperties" | "maxProperties" if value.is_object() => {
            check_count(value.members().count(), "members")
        }
        "uniqueItems" if argument == true => {
            let mut items = foldhash::HashSet::default();
            (!value.items().all(|item| items.insert(item)))
                .then(|| "must not have duplicate items".into())
        }
        _ => None,
    }
}
