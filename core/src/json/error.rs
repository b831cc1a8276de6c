use std::fmt;

/// The reason that a value has no canonical form.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonErrorKind {
    #[error("not valid JSON: {0}")]
    Syntax(String),
    #[error("the key {0:?} appears twice")]
    DuplicateKey(String),
    #[error("nests deeper than {0} levels, or contains itself")]
    TooDeep(usize),
    #[error(
        "the size, {}{size} bytes, exceeds max_envelope_bytes ({limit} bytes)",
        if *is_exact { "" } else { "at least " }
    )]
    TooLarge { size: usize, is_exact: bool, limit: usize },
    #[error("the number is outside the safe-integer range ±(2^53 - 1); send it as a string")]
    NumberOutOfRange,
    #[error("the number is not finite")]
    NotFinite,
    #[error("numbers must be integers under integers_only; send the fraction as a string")]
    Fraction,
    /// A value of the binding's language that JSON cannot represent, with the binding's
    /// description.
    #[error("{0}")]
    NoJsonForm(String),
}

/// A [`JsonErrorKind`] and the JSON Pointer of the invalid value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JsonError(Box<(JsonErrorKind, String)>);

impl JsonError {
    pub fn new(kind: JsonErrorKind, path: String) -> Self {
        Self(Box::new((kind, path)))
    }

    #[cold]
    pub(crate) fn from_excess_size(size: usize, is_exact: bool, limit: usize) -> Self {
        Self::new(JsonErrorKind::TooLarge { size, is_exact, limit }, String::new())
    }

    pub fn kind(&self) -> &JsonErrorKind {
        &self.0.0
    }

    pub fn path(&self) -> &str {
        &self.0.1
    }
}

impl fmt::Display for JsonError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            "" => self.kind().fmt(f),
            path => write!(f, "{path}: {}", self.kind()),
        }
    }
}

impl std::error::Error for JsonError {}

impl serde::ser::Error for JsonError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(JsonErrorKind::NoJsonForm(message.to_string()), String::new())
    }
}

/// Appends one reference token to a JSON Pointer (RFC 6901).
pub(super) fn push_token(pointer: &mut String, token: &str) {
    pointer.push('/');
    pointer.push_str(&token.replace('~', "~0").replace('/', "~1"));
}
