//! Serialises Rust values as canonical JSON. A struct field that is `None` is omitted.

use serde::ser::{self, Error as _, Impossible, Serialize};
use serde_json::value::RawValue;

use super::error::JsonError;
use super::value::Json;
use super::writer::{Limits, Writer};

type WriteResult = Result<(), JsonError>;

impl Json {
    pub fn from_value<T: Serialize + ?Sized>(value: &T) -> Result<Self, JsonError> {
        Writer::build(Limits::NONE, |writer| value.serialize(writer))
    }

    /// Builds an object from `members`, omitting those whose value is `None`.
    pub fn object<K: AsRef<str>, V: Field + ?Sized>(
        members: impl IntoIterator<Item = (K, impl std::ops::Deref<Target = V>)>,
    ) -> Result<Self, JsonError> {
        Writer::build(Limits::NONE, |writer| {
            writer.begin_object()?;
            members
                .into_iter()
                .try_for_each(|(key, value)| V::write(&value, key.as_ref(), writer))?;
            writer.end_object()
        })
    }
}

/// A dyn-compatible `Serialize` for the value of an object's member.
pub trait Field {
    fn write(&self, key: &str, writer: &mut Writer) -> WriteResult;
}

impl<T: Serialize> Field for T {
    fn write(&self, key: &str, writer: &mut Writer) -> WriteResult {
        writer.field(key, self)
    }
}

impl Serialize for Json {
    fn serialize<S: ser::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // Only a `Writer` is expected to be non-human-readable. It copies bytes as canonical text.
        if !serializer.is_human_readable() {
            return serializer.serialize_bytes(self.as_str().as_bytes());
        }
        serde_json::from_str::<&RawValue>(self.as_str())
            .map_err(S::Error::custom)?
            .serialize(serializer)
    }
}

impl Writer {
    /// Writes one member of the open object, unless the value is `None`.
    pub fn field<T: Serialize + ?Sized>(&mut self, key: &str, value: &T) -> WriteResult {
        self.key(key)?;
        self.write_member_value(value)
    }

    fn write_member_value<T: Serialize + ?Sized>(&mut self, value: &T) -> WriteResult {
        value.serialize(&mut *self)?;
        if std::mem::take(&mut self.wrote_none) {
            self.retract_member();
        }
        Ok(())
    }
}

macro_rules! serialize_integers {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, value: $type) -> WriteResult {
            self.integer(i128::from(value).try_into().unwrap_or(i64::MAX))
        }
    )*};
}

fn reject_variant<T>(variant: &str) -> Result<T, JsonError> {
    Err(JsonError::custom(format_args!("the variant {variant} has no JSON form")))
}

impl ser::Serializer for &mut Writer {
    type Ok = ();
    type Error = JsonError;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeTupleStruct = Impossible<(), JsonError>;
    type SerializeTupleVariant = Impossible<(), JsonError>;
    type SerializeStructVariant = Impossible<(), JsonError>;

    serialize_integers!(serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64);
    serialize_integers!(serialize_u8: u8, serialize_u16: u16, serialize_u32: u32, serialize_u64: u64);

    fn is_human_readable(&self) -> bool {
        false
    }

    fn serialize_bool(self, value: bool) -> WriteResult {
        self.boolean(value)
    }

    fn serialize_f32(self, value: f32) -> WriteResult {
        self.float(value.into())
    }

    fn serialize_f64(self, value: f64) -> WriteResult {
        self.float(value)
    }

    fn serialize_char(self, value: char) -> WriteResult {
        self.string(value.encode_utf8(&mut [0; 4]))
    }

    fn serialize_str(self, value: &str) -> WriteResult {
        self.string(value)
    }

    /// Formats into an inline buffer, so a timestamp needs no allocation.
    fn collect_str<T: std::fmt::Display + ?Sized>(self, value: &T) -> WriteResult {
        self.string(&compact_str::format_compact!("{value}"))
    }

    fn serialize_bytes(self, canonical: &[u8]) -> WriteResult {
        self.canonical(canonical)
    }

    fn serialize_none(self) -> WriteResult {
        self.wrote_none = true;
        self.null()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> WriteResult {
        value.serialize(self)
    }

    fn serialize_unit(self) -> WriteResult {
        self.null()
    }

    fn serialize_unit_struct(self, _: &'static str) -> WriteResult {
        self.null()
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, variant: &'static str) -> WriteResult {
        self.string(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        value: &T,
    ) -> WriteResult {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> WriteResult {
        self.begin_object()?;
        self.field(variant, value)?;
        self.end_object()
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Self, JsonError> {
        self.begin_array().map(|()| self)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, JsonError> {
        self.serialize_seq(None)
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Self, JsonError> {
        self.begin_object().map(|()| self)
    }

    fn serialize_struct(self, _: &'static str, _: usize) -> Result<Self, JsonError> {
        self.serialize_map(None)
    }

    fn serialize_tuple_struct(
        self,
        name: &'static str,
        _: usize,
    ) -> Result<Self::SerializeTupleStruct, JsonError> {
        reject_variant(name)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self::SerializeTupleVariant, JsonError> {
        reject_variant(variant)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Self::SerializeStructVariant, JsonError> {
        reject_variant(variant)
    }
}

impl ser::SerializeSeq for &mut Writer {
    type Ok = ();
    type Error = JsonError;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> WriteResult {
        value.serialize(&mut **self)?;
        self.wrote_none = false;
        Ok(())
    }

    fn end(self) -> WriteResult {
        self.end_array()
    }
}

impl ser::SerializeTuple for &mut Writer {
    type Ok = ();
    type Error = JsonError;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> WriteResult {
        ser::SerializeSeq::serialize_element(self, value)
    }

    fn end(self) -> WriteResult {
        self.end_array()
    }
}

impl ser::SerializeMap for &mut Writer {
    type Ok = ();
    type Error = JsonError;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> WriteResult {
        self.key(
            &Json::from_value(key)?
                .text()
                .ok_or_else(|| JsonError::custom("keys must be strings"))?,
        )
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> WriteResult {
        self.write_member_value(value)
    }

    fn end(self) -> WriteResult {
        self.end_object()
    }
}

impl ser::SerializeStruct for &mut Writer {
    type Ok = ();
    type Error = JsonError;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        key: &'static str,
        value: &T,
    ) -> WriteResult {
        self.field(key, value)
    }

    fn end(self) -> WriteResult {
        self.end_object()
    }
}

/// Builds a [`Json`] object from `"key": value` pairs. A key whose value is `None` is omitted.
///
/// Evaluates to `Result<Json, JsonError>`.
#[macro_export]
macro_rules! object {
    ($($key:literal : $value:expr),* $(,)?) => {
        $crate::json::Json::object([$(($key, &$value as &dyn $crate::json::Field)),*])
    };
}

pub(crate) use object;
