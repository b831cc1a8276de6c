//! The reasons for which a condition is unknown. They are stored, so they never quote a value.

use std::fmt;

pub(super) type Fallible<T> = Result<T, Failure>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Type {
    Null,
    Bool,
    Int,
    Uint,
    Double,
    String,
    Bytes,
    List,
    Map,
    Meta,
    Optional,
}

const TYPE_NAMES: [(Type, &str); 11] = [
    (Type::Null, "null_type"),
    (Type::Bool, "bool"),
    (Type::Int, "int"),
    (Type::Uint, "uint"),
    (Type::Double, "double"),
    (Type::String, "string"),
    (Type::Bytes, "bytes"),
    (Type::List, "list"),
    (Type::Map, "map"),
    (Type::Meta, "type"),
    (Type::Optional, "optional_type"),
];

impl Type {
    pub fn from_name(name: &str) -> Option<Self> {
        TYPE_NAMES.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entry = TYPE_NAMES.iter().find(|entry| entry.0 == *self);
        f.write_str(entry.map_or("", |entry| entry.1.trim_end_matches("_type")))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Failure {
    BudgetExceeded,
    Missing,
    UnexpectedType(Type),
    IncompatibleTypes(Type, Type),
    NotDecimal,
    LeadingZeros,
    DivisionByZero,
    InvalidConversion(Type),
    InvalidPattern,
    DuplicateKey,
    Undefined,
}

impl Failure {
    /// Formats the cause. `subject` names the paths that the failed operation read.
    pub fn format_cause(self, subject: &str) -> String {
        let message = match self {
            Self::Missing if !subject.is_empty() => return format!("{subject} is missing"),
            Self::Missing => "a value is missing".into(),
            Self::BudgetExceeded => "the cost budget for conditions is exceeded".into(),
            Self::UnexpectedType(actual) => format!("unexpected type {actual}"),
            Self::IncompatibleTypes(left, right) => {
                format!("incompatible types {left} and {right}")
            }
            Self::NotDecimal => "a string is not a plain decimal number".into(),
            Self::LeadingZeros => {
                "a string with leading zeros is ambiguous; use string() or int()".into()
            }
            Self::DivisionByZero => "division by zero".into(),
            Self::InvalidConversion(target) => format!("cannot be converted to {target}"),
            Self::InvalidPattern => "the regular expression is invalid or too large".into(),
            Self::DuplicateKey => "a map has a duplicate key".into(),
            Self::Undefined => "the condition uses an undefined name".into(),
        };
        if subject.is_empty() { message } else { format!("{subject}: {message}") }
    }
}
