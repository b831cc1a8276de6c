//! Deserialises Rust values from canonical text. A [`Json`] field shares the text, and an error
//! contains the path of the invalid value.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Error as _, Visitor};

use super::parse::transcode;
use super::scan;
use super::value::Json;

/// A value does not match the type that it is deserialised into.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ShapeError {
    /// Dotted, such as `range.from_seq` or `tags[2]`.
    path: String,
    message: String,
}

impl ShapeError {
    pub fn new(path: impl Into<String>, message: impl fmt::Display) -> Self {
        Self { path: path.into(), message: message.to_string() }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// Prepends `segment`, a key or a bracketed index, to the error's path.
    pub fn with_parent(mut self, segment: &str) -> Self {
        let dot = if self.path.is_empty() || self.path.starts_with('[') { "" } else { "." };
        self.path = format!("{segment}{dot}{}", self.path);
        self
    }
}

impl fmt::Display for ShapeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

impl std::error::Error for ShapeError {}

impl de::Error for ShapeError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new("", message)
    }

    fn missing_field(field: &'static str) -> Self {
        Self::new(field, "Missing field")
    }

    fn invalid_type(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        // The value is omitted, since it may be a credential or very large.
        let found = match found {
            de::Unexpected::Unit => "null",
            de::Unexpected::Bool(_) => "a boolean",
            de::Unexpected::Str(_) => "a string",
            de::Unexpected::Seq => "a list",
            de::Unexpected::Map => "an object",
            de::Unexpected::Float(_) => "a fraction",
            _ => "a number",
        };
        let expected = match expected.to_string() {
            name if name.starts_with("struct ") || name == "a map" => "an object".into(),
            name if name == "a sequence" => "a list".into(),
            name if name.starts_with(['u', 'i']) => "a whole number".into(),
            name if name == "f64" => "a number".into(),
            name => name,
        };
        Self::new("", format_args!("must be {expected}, not {found}"))
    }
}

thread_local! {
    /// Passes a shared [`Json`] from the deserialiser to the visitor, since serde passes only
    /// primitives.
    static SHARED_VALUE: Cell<Option<Json>> = const { Cell::new(None) };
}

const SHARED_TYPE_NAME: &str = "chap::Json";

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct JsonVisitor;

        impl<'de> Visitor<'de> for JsonVisitor {
            type Value = Json;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON value")
            }

            fn visit_unit<E: de::Error>(self) -> Result<Json, E> {
                Ok(SHARED_VALUE.take().unwrap_or_default())
            }

            fn visit_newtype_struct<D: de::Deserializer<'de>>(
                self,
                deserializer: D,
            ) -> Result<Json, D::Error> {
                transcode(deserializer)
            }
        }

        deserializer.deserialize_newtype_struct(SHARED_TYPE_NAME, JsonVisitor)
    }
}

impl Json {
    pub fn deserialize<T: DeserializeOwned>(&self) -> Result<T, ShapeError> {
        T::deserialize(ValueDeserializer { document: self, text: self.as_str() })
    }
}

/// Deserialises a struct from `members`, the raw keys and values of an object in `document`.
pub(crate) fn deserialize_members<'a, T: DeserializeOwned>(
    document: &'a Json,
    members: impl Iterator<Item = (&'a str, &'a str)>,
) -> Result<T, ShapeError> {
    T::deserialize(de::value::MapAccessDeserializer::new(MemberAccess::new(document, members)))
}

#[derive(Clone, Copy)]
struct ValueDeserializer<'a> {
    document: &'a Json,
    text: &'a str,
}

impl<'a> ValueDeserializer<'a> {
    fn parse_string(self) -> Result<Cow<'a, str>, ShapeError> {
        scan::unquote(self.text).ok_or_else(|| ShapeError::custom("must be a string"))
    }
}

impl<'de> de::Deserializer<'de> for ValueDeserializer<'de> {
    type Error = ShapeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        let Self { document, text } = self;
        match text.as_bytes().first() {
            Some(b'"') => visitor.visit_str(&self.parse_string()?),
            Some(b'{') => visitor.visit_map(MemberAccess::new(document, scan::members(text))),
            Some(b'[') => {
                visitor.visit_seq(ItemAccess { document, remaining: scan::items(text).enumerate() })
            }
            Some(b'n') => visitor.visit_unit(),
            Some(first @ (b't' | b'f')) => visitor.visit_bool(*first == b't'),
            _ => match text.parse() {
                Ok(integer) => visitor.visit_i64(integer),
                Err(_) => visitor.visit_f64(text.parse().map_err(ShapeError::custom)?),
            },
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        if self.text == "null" { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, ShapeError> {
        if name != SHARED_TYPE_NAME {
            return visitor.visit_newtype_struct(self);
        }
        SHARED_VALUE.set(Some(self.document.slice(self.text)));
        visitor.visit_unit()
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ShapeError> {
        // Serde would otherwise fill a struct from a list, by position.
        if self.text.starts_with('[') {
            return Err(ShapeError::invalid_type(de::Unexpected::Seq, &visitor));
        }
        self.deserialize_any(visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ShapeError> {
        visitor.visit_enum(StrDeserializer::new(&self.parse_string()?))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ShapeError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf
        unit unit_struct seq tuple tuple_struct map identifier
    }
}

struct MemberAccess<'a, I> {
    document: &'a Json,
    remaining: I,
    /// The raw JSON of the key, with its quotes.
    key: &'a str,
    value: &'a str,
}

impl<'a, I> MemberAccess<'a, I> {
    fn new(document: &'a Json, remaining: I) -> Self {
        Self { document, remaining, key: "", value: "" }
    }

    #[cold]
    fn add_key_to_path(&self, error: ShapeError) -> ShapeError {
        error.with_parent(&scan::unquote(self.key).unwrap_or_default())
    }
}

impl<'de, I: Iterator<Item = (&'de str, &'de str)>> de::MapAccess<'de> for MemberAccess<'de, I> {
    type Error = ShapeError;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, ShapeError> {
        let Some((key, value)) = self.remaining.next() else { return Ok(None) };
        (self.key, self.value) = (key, value);
        let key = seed.deserialize(ValueDeserializer { document: self.document, text: key });
        key.map(Some).map_err(|error| self.add_key_to_path(error))
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(
        &mut self,
        seed: V,
    ) -> Result<V::Value, ShapeError> {
        let value =
            seed.deserialize(ValueDeserializer { document: self.document, text: self.value });
        value.map_err(|error| self.add_key_to_path(error))
    }
}

struct ItemAccess<'a, I> {
    document: &'a Json,
    remaining: I,
}

impl<'de, I: Iterator<Item = (usize, &'de str)>> de::SeqAccess<'de> for ItemAccess<'de, I> {
    type Error = ShapeError;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, ShapeError> {
        let Some((index, text)) = self.remaining.next() else { return Ok(None) };
        let item = seed.deserialize(ValueDeserializer { document: self.document, text });
        item.map(Some).map_err(|error| error.with_parent(&format!("[{index}]")))
    }
}
