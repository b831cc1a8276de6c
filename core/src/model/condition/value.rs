//! The values of a condition. A JSON value is decoded when it is first read, and only once.

use std::cell::OnceCell;
use std::ops::Deref;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::budget::{ALLOCATION_COST, BYTES_PER_UNIT, Budget, HASH_PROBE_COST, ITEM_COST};
use super::failure::{Failure, Fallible, Type};
use super::number::{Number, is_plain_decimal};
use crate::json::scan;

/// A longer list or map is searched through a hash index.
pub(super) const MAX_UNINDEXED_ITEMS: usize = 8;

#[derive(Clone)]
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    /// The type is `Int`, `Uint` or `Double`, and matters only to `type()`.
    Number(Number, Type),
    String(SharedStr<'a>, StringMode),
    Bytes(Rc<[u8]>),
    List(Rc<List<'a>>),
    Map(Rc<Map<'a>>),
    Type(Type),
    Optional(Option<Rc<Value<'a>>>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum StringMode {
    /// A literal or a JSON string, which acts as a number if it is a plain decimal.
    Coercible,
    /// The result of `string()` or of a concatenation, which never acts as a number.
    Verbatim,
    /// The task's kind.
    CaseInsensitive,
}

#[derive(Clone)]
pub(super) enum SharedStr<'a> {
    Borrowed(&'a str),
    Owned(Rc<String>),
}

impl Deref for SharedStr<'_> {
    type Target = str;

    #[inline(always)]
    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Owned(text) => text,
        }
    }
}

/// An item of a list or a value of a map.
#[derive(Clone)]
pub(super) struct Item<'a> {
    json: &'a str,
    value: OnceCell<Value<'a>>,
}

impl<'a> Item<'a> {
    pub fn from_json(json: &'a str) -> Self {
        Self { json, value: OnceCell::new() }
    }

    #[inline(always)]
    pub fn decode(&self, budget: &Budget) -> Fallible<&Value<'a>> {
        if let Some(value) = self.value.get() {
            return Ok(value);
        }
        let value = Value::from_json(self.json, budget)?;
        Ok(self.value.get_or_init(|| value))
    }
}

impl<'a> From<Value<'a>> for Item<'a> {
    fn from(value: Value<'a>) -> Self {
        Self { json: "", value: value.into() }
    }
}

pub(super) struct List<'a> {
    pub items: Vec<Item<'a>>,
    pub index: OnceCell<Box<ListIndex>>,
}

/// Chains the items of a list by a hash under which equal values collide. The seed is random, and
/// affects neither a result nor a cost unless two 64-bit hashes collide.
#[derive(Default)]
pub(super) struct ListIndex {
    pub hash_state: RandomState,
    pub first_indexes: HashMap<u64, usize>,
    pub next_indexes: Vec<Option<usize>>,
    pub has_number: bool,
    /// Whether any item is a string such as `"NaN"`, whose equality with a number is unknown.
    pub has_irregular_number: bool,
    pub has_case_insensitive_item: bool,
}

impl<'a> List<'a> {
    pub fn new(items: Vec<Item<'a>>) -> Rc<Self> {
        Rc::new(Self { items, index: OnceCell::new() })
    }
}

pub(super) struct Map<'a> {
    pub entries: Vec<(Value<'a>, Item<'a>)>,
    keys: OnceCell<Rc<List<'a>>>,
    field_indexes: OnceCell<HashMap<Box<str>, usize>>,
}

impl<'a> Map<'a> {
    pub fn new(entries: Vec<(Value<'a>, Item<'a>)>) -> Rc<Self> {
        Rc::new(Self { entries, keys: OnceCell::new(), field_indexes: OnceCell::new() })
    }

    pub fn list_keys(&self, budget: &Budget) -> Fallible<&Rc<List<'a>>> {
        if self.keys.get().is_none() {
            budget.charge(2 * ALLOCATION_COST + 2 * ITEM_COST * self.entries.len())?;
        }
        let collect_keys = || self.entries.iter().map(|(key, _)| key.clone().into()).collect();
        Ok(self.keys.get_or_init(|| List::new(collect_keys())))
    }

    /// Returns the value whose key is exactly `name`.
    pub fn get_field(&self, name: &str, budget: &Budget) -> Fallible<Option<&Item<'a>>> {
        budget.charge(ITEM_COST + name.len())?;
        if self.entries.len() <= MAX_UNINDEXED_ITEMS {
            for (key, item) in &self.entries {
                if matches!(key, Value::String(key, _) if **key == *name) {
                    return Ok(Some(item));
                }
            }
            return Ok(None);
        }
        if self.field_indexes.get().is_none() {
            let mut field_indexes = HashMap::default();
            for (index, (key, _)) in self.entries.iter().enumerate() {
                budget.charge(ALLOCATION_COST + HASH_PROBE_COST)?;
                if let Value::String(key, _) = key {
                    budget.charge(key.len())?;
                    field_indexes.insert((**key).into(), index);
                }
            }
            self.field_indexes.get_or_init(|| field_indexes);
        }
        budget.charge(HASH_PROBE_COST)?;
        let index = self.field_indexes.get().and_then(|indexes| indexes.get(name));
        Ok(index.and_then(|index| self.entries.get(*index)).map(|(_, item)| item))
    }
}

impl<'a> Value<'a> {
    fn from_json(json: &'a str, budget: &Budget) -> Fallible<Self> {
        budget.charge(ITEM_COST)?;
        Ok(match json.as_bytes().first() {
            Some(b'"') => {
                budget.charge(ITEM_COST + json.len() / (2 * BYTES_PER_UNIT))?;
                let text = if json.contains('\\') {
                    budget.charge(2 * ALLOCATION_COST + json.len() / 2)?;
                    SharedStr::Owned(Rc::new(scan::unquote(json).unwrap_or_default().into_owned()))
                } else {
                    SharedStr::Borrowed(json.get(1..json.len() - 1).unwrap_or_default())
                };
                Self::String(text, StringMode::Coercible)
            }
            Some(b'[') => {
                let mut items = Vec::new();
                visit_children(json, budget, |child| {
                    items.push(Item::from_json(child));
                    Ok(())
                })?;
                Self::List(List::new(items))
            }
            Some(b'{') => {
                let mut entries = Vec::new();
                visit_children(json, budget, |member| {
                    let (key, value) = scan::split_member(member);
                    budget.charge(2 * key.len())?;
                    entries.push((Self::from_json(key, budget)?, Item::from_json(value)));
                    Ok(())
                })?;
                Self::Map(Map::new(entries))
            }
            Some(b't') => Self::Bool(true),
            Some(b'f') => Self::Bool(false),
            Some(b'n') | None => Self::Null,
            Some(_) => Self::from_number(Number::parse(json, budget)?),
        })
    }

    pub fn from_number(number: Number) -> Self {
        let number_type = if number.is_integer() { Type::Int } else { Type::Double };
        Self::Number(number, number_type)
    }

    pub fn from_verbatim(text: String) -> Self {
        Self::String(SharedStr::Owned(Rc::new(text)), StringMode::Verbatim)
    }

    pub fn from_optional(value: Option<Self>, budget: &Budget) -> Fallible<Self> {
        budget.charge(ALLOCATION_COST)?;
        Ok(Self::Optional(value.map(Rc::new)))
    }

    pub fn get_type(&self) -> Type {
        match self {
            Self::Null => Type::Null,
            Self::Bool(_) => Type::Bool,
            Self::Number(_, number_type) => *number_type,
            Self::String(..) => Type::String,
            Self::Bytes(_) => Type::Bytes,
            Self::List(_) => Type::List,
            Self::Map(_) => Type::Map,
            Self::Type(_) => Type::Meta,
            Self::Optional(_) => Type::Optional,
        }
    }

    pub fn reject_type<T>(&self) -> Fallible<T> {
        Err(Failure::UnexpectedType(self.get_type()))
    }

    /// Returns the number that this value is, or acts as.
    #[inline(always)]
    pub fn coerce_number(&self, budget: &Budget) -> Fallible<Option<Number>> {
        match self {
            Self::Number(number, _) => Ok(Some(number.clone())),
            Self::String(text, StringMode::Coercible) => parse_decimal(text, budget),
            _ => Ok(None),
        }
    }
}

/// Parses `text` if it is a plain decimal.
pub(super) fn parse_decimal(text: &str, budget: &Budget) -> Fallible<Option<Number>> {
    if !matches!(text.as_bytes().first(), Some(b'-' | b'0'..=b'9')) {
        return Ok(None);
    }
    budget.charge(ITEM_COST + text.len())?;
    is_plain_decimal(text).then(|| Number::parse(text, budget)).transpose()
}

fn visit_children<'a>(
    json: &'a str,
    budget: &Budget,
    mut visit: impl FnMut(&'a str) -> Fallible<()>,
) -> Fallible<()> {
    budget.charge(2 * ALLOCATION_COST + json.len() / 5)?;
    scan::split_container(
        json,
        |bracket_count| budget.charge(3 * bracket_count),
        |child| budget.charge(2 * ITEM_COST).and_then(|()| visit(child)),
    )
}
