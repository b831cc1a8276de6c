//! The functions and operators that evaluate all of their arguments.

use std::cmp::Ordering;

use super::budget::{ALLOCATION_COST, BYTES_PER_UNIT, Budget, ITEM_COST};
use super::failure::{Failure, Fallible, Type};
use super::number::{Arithmetic, Number};
use super::operators::{apply_arithmetic, compare_values, fold_text, test_equality};
use super::value::{Item, StringMode, Value, parse_decimal};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum UnaryFunction {
    Not,
    Negate,
    Size,
    Distinct,
    Dyn,
    Convert(Type),
    OptionalOf,
    OptionalOfNonZero,
    OptionalValue,
    HasValue,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum BinaryFunction {
    Equal,
    NotEqual,
    Compare(Comparison),
    Arithmetic(Arithmetic),
    In,
    Index,
    OptionalIndex,
    Contains,
    StartsWith,
    EndsWith,
}

/// `<`, `<=`, `>` or `>=`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Comparison {
    pub ordering: Ordering,
    pub is_inclusive: bool,
}

impl Comparison {
    pub fn accepts(self, ordering: Ordering) -> bool {
        ordering == self.ordering || (self.is_inclusive && ordering.is_eq())
    }
}

impl UnaryFunction {
    pub fn apply<'a>(self, value: Value<'a>, budget: &Budget) -> Fallible<Value<'a>> {
        let from_count = |count: usize| Value::Number(Number::Small(count as i64, 1), Type::Int);
        Ok(match (self, &value) {
            (Self::Not, Value::Bool(flag)) => Value::Bool(!flag),
            (Self::Negate, _) => {
                apply_arithmetic(Arithmetic::Subtract, &from_count(0), &value, budget)?
            }
            (Self::Size, Value::String(text, _)) => {
                budget.charge(text.len() / BYTES_PER_UNIT)?;
                from_count(text.chars().count())
            }
            (Self::Size, Value::Bytes(bytes)) => from_count(bytes.len()),
            (Self::Size, Value::List(list)) => from_count(list.items.len()),
            (Self::Size, Value::Map(map)) => from_count(map.entries.len()),
            (Self::Distinct, Value::List(list)) => Value::List(list.remove_duplicates(budget)?),
            (Self::Dyn, _) => value,
            (Self::Convert(target), _) => convert_value(value, target, budget)?,
            (Self::OptionalOf, _) => Value::from_optional(Some(value), budget)?,
            (Self::OptionalOfNonZero, _) => {
                Value::from_optional((!is_zero_value(&value)).then_some(value), budget)?
            }
            (Self::OptionalValue, Value::Optional(inner)) => {
                inner.as_deref().ok_or(Failure::Missing)?.clone()
            }
            (Self::HasValue, Value::Optional(inner)) => Value::Bool(inner.is_some()),
            _ => return value.reject_type(),
        })
    }
}

fn is_zero_value(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number, _) => *number == Number::ZERO,
        Value::String(text, _) => text.is_empty(),
        Value::Bytes(bytes) => bytes.is_empty(),
        Value::List(list) => list.items.is_empty(),
        Value::Map(map) => map.entries.is_empty(),
        Value::Type(_) | Value::Optional(_) => false,
    }
}

fn convert_value<'a>(value: Value<'a>, target: Type, budget: &Budget) -> Fallible<Value<'a>> {
    let invalid = Failure::InvalidConversion(target);
    budget.charge(ALLOCATION_COST)?;
    Ok(match (target, &value) {
        (Type::Meta, _) => Value::Type(value.get_type()),
        (Type::Int | Type::Uint | Type::Double, _) => {
            let number = convert_to_number(&value, target, budget)?;
            if target == Type::Uint && number.is_negative() {
                return Err(invalid);
            }
            let is_exact = target == Type::Double || number.is_integer();
            Value::Number(if is_exact { number } else { number.truncate(budget)? }, target)
        }
        (Type::String, Value::String(text, _)) => Value::String(text.clone(), StringMode::Verbatim),
        (Type::String, Value::Bool(flag)) => Value::from_verbatim(flag.to_string()),
        (Type::String, Value::Number(number, _)) => {
            Value::from_verbatim(number.format_decimal(budget)?)
        }
        (Type::String, Value::Bytes(bytes)) => {
            budget.charge(2 * bytes.len())?;
            Value::from_verbatim(str::from_utf8(bytes).map_err(|_| invalid)?.into())
        }
        (Type::Bytes, Value::String(text, _)) => {
            budget.charge(text.len())?;
            Value::Bytes(text.as_bytes().into())
        }
        (Type::Bool, Value::String(text, _)) => match &**text {
            "1" | "t" | "true" | "TRUE" | "True" => Value::Bool(true),
            "0" | "f" | "false" | "FALSE" | "False" => Value::Bool(false),
            _ => return Err(invalid),
        },
        _ if value.get_type() == target => value,
        _ => return Err(invalid),
    })
}

/// Unlike a coercion, it accepts a plus sign, and for `double()` an exponent.
fn convert_to_number(value: &Value, target: Type, budget: &Budget) -> Fallible<Number> {
    let invalid = Failure::InvalidConversion(target);
    match value {
        Value::Number(number, _) => Ok(number.clone()),
        Value::String(text, _) => {
            let unsigned = text.strip_prefix('+').filter(|rest| !rest.starts_with('-'));
            match parse_decimal(unsigned.unwrap_or(text), budget)? {
                Some(number) => Ok(number),
                None if target == Type::Double => {
                    budget.charge(2 * ALLOCATION_COST + 20 * text.len())?;
                    Number::from_float(text.parse().map_err(|_| invalid)?, budget)
                }
                None => Err(invalid),
            }
        }
        _ => Err(invalid),
    }
}

impl BinaryFunction {
    pub fn apply<'a>(
        self,
        left: &Value<'a>,
        right: &Value<'a>,
        budget: &Budget,
    ) -> Fallible<Value<'a>> {
        Ok(Value::Bool(match (self, left, right) {
            (Self::Equal, ..) => test_equality(left, right, budget)?,
            (Self::NotEqual, ..) => !test_equality(left, right, budget)?,
            (Self::Compare(comparison), ..) => {
                comparison.accepts(compare_values(left, right, budget)?)
            }
            (Self::Arithmetic(operator), ..) => {
                return apply_arithmetic(operator, left, right, budget);
            }
            (Self::In, _, Value::List(list)) => list.find_index(left, budget)?.is_some(),
            (Self::In, _, Value::Map(map)) => map.find_value(left, budget)?.is_some(),
            (Self::Index | Self::OptionalIndex, Value::Optional(inner), _) => {
                return match inner {
                    Some(inner) => Self::OptionalIndex.apply(inner, right, budget),
                    None => Ok(Value::Optional(None)),
                };
            }
            (Self::Index, ..) => {
                let item = find_item(left, right, budget)?.ok_or(Failure::Missing)?;
                return item.decode(budget).cloned();
            }
            (Self::OptionalIndex, ..) => {
                let value = find_item(left, right, budget)?.map(|item| item.decode(budget));
                return Value::from_optional(value.transpose()?.cloned(), budget);
            }
            (
                Self::Contains | Self::StartsWith | Self::EndsWith,
                Value::String(text, text_mode),
                Value::String(part, part_mode),
            ) => {
                if [text_mode, part_mode].contains(&&StringMode::CaseInsensitive) {
                    self.search_text(&fold_text(text, budget)?, &fold_text(part, budget)?, budget)?
                } else {
                    self.search_text(text, part, budget)?
                }
            }
            _ => return Err(Failure::IncompatibleTypes(left.get_type(), right.get_type())),
        }))
    }

    fn search_text(self, text: &str, part: &str, budget: &Budget) -> Fallible<bool> {
        budget.charge(ITEM_COST + part.len() / BYTES_PER_UNIT)?;
        Ok(match self {
            Self::StartsWith => text.starts_with(part),
            Self::EndsWith => text.ends_with(part),
            _ => {
                budget.charge(3 * ITEM_COST + text.len() * 3 / 4 + 4 * part.len())?;
                text.contains(part)
            }
        })
    }
}

fn find_item<'v, 'a>(
    container: &'v Value<'a>,
    key: &Value<'a>,
    budget: &Budget,
) -> Fallible<Option<&'v Item<'a>>> {
    match (container, key) {
        (Value::Map(map), _) => map.find_value(key, budget),
        (Value::List(list), Value::Number(Number::Small(index, 1), _)) => {
            Ok(usize::try_from(*index).ok().and_then(|index| list.items.get(index)))
        }
        _ => Err(Failure::IncompatibleTypes(container.get_type(), key.get_type())),
    }
}
