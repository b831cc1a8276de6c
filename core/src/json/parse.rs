//! Transcodes JSON text, or any serde deserialiser, to a [`Writer`].

use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::error::{JsonError, JsonErrorKind};
use super::value::Json;
use super::writer::{Limits, Writer};

impl Json {
    /// Canonicalises JSON text. Duplicate keys and lone surrogates are errors.
    pub fn parse(text: impl AsRef<[u8]>, limits: Limits) -> Result<Self, JsonError> {
        let syntax_error =
            |error: String| JsonError::new(JsonErrorKind::Syntax(error), String::new());
        let text = simdutf8::compat::from_utf8(text.as_ref())
            .map_err(|error| syntax_error(error.to_string()))?;
        let mut deserializer =
            serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        Writer::build(limits, |writer| {
            let mut transcoder = Transcoder { writer, writer_error: None };
            let result =
                (&mut transcoder).deserialize(&mut deserializer).and_then(|()| deserializer.end());
            match (result.map_err(|error| error.to_string()), transcoder.writer_error) {
                (Ok(()), _) => Ok(()),
                (_, Some(writer_error)) => Err(writer_error),
                // `serde_json` reports these two errors before the writer sees the value.
                (Err(error), _) if error.starts_with("number out of range") => {
                    writer.reject_value(JsonErrorKind::NumberOutOfRange)
                }
                (Err(error), _) if error.contains("end of hex escape") => {
                    Err(syntax_error(format!("a lone surrogate ({error})")))
                }
                (Err(error), _) => Err(syntax_error(error)),
            }
        })
    }

    /// Parses JSONC, which allows comments and trailing commas.
    pub fn parse_jsonc(text: &str) -> Result<Self, JsonError> {
        let options = jsonc_parser::ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_hexadecimal_numbers: false,
            ..Default::default()
        };
        let (text, syntax_error) = (text.trim_start_matches('\u{feff}'), |cause| {
            JsonError::new(JsonErrorKind::Syntax(cause), String::new())
        });
        let parsed: Self = jsonc_parser::parse_to_serde_value(text, &options)
            .map_err(|error| syntax_error(error.to_string()))?;
        // `jsonc_parser` parses a file without a value as null.
        match parsed.is_null() && matches!(jsonc_parser::parse_to_value(text, &options), Ok(None)) {
            true => Err(syntax_error("the text holds no value".into())),
            false => Ok(parsed),
        }
    }
}

pub(super) fn transcode<'de, D: de::Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
    let mut failure = None;
    let built = Writer::build(Limits::NONE, |writer| {
        let result = (&mut Transcoder { writer, writer_error: None }).deserialize(deserializer);
        result.map_err(|error| serde::ser::Error::custom(failure.insert(error)))
    });
    built.map_err(|error| failure.unwrap_or_else(|| de::Error::custom(error)))
}

struct Transcoder<'w> {
    writer: &'w mut Writer,
    /// Preserves the writer's error, which serde would convert to a string.
    writer_error: Option<JsonError>,
}

impl Transcoder<'_> {
    #[inline]
    fn write<E: de::Error>(
        &mut self,
        write_value: impl FnOnce(&mut Writer) -> Result<(), JsonError>,
    ) -> Result<(), E> {
        write_value(self.writer).map_err(|error| E::custom(self.writer_error.insert(error)))
    }
}

impl<'de> DeserializeSeed<'de> for &mut Transcoder<'_> {
    type Value = ();

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Transcoder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.write(Writer::null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.write(|writer| writer.boolean(value))
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.write(|writer| writer.integer(value))
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.visit_i64(value.try_into().unwrap_or(i64::MAX))
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.write(|writer| writer.float(value))
    }

    #[inline]
    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.write(|writer| writer.string(value))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.write(Writer::begin_array)?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.write(Writer::end_array)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        self.write(Writer::begin_object)?;
        while members.next_key_seed(KeyTranscoder(&mut *self))?.is_some() {
            members.next_value_seed(&mut *self)?;
        }
        self.write(Writer::end_object)
    }
}

struct KeyTranscoder<'a, 'w>(&'a mut Transcoder<'w>);

impl<'de> DeserializeSeed<'de> for KeyTranscoder<'_, '_> {
    type Value = ();

    #[inline]
    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for KeyTranscoder<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    #[inline]
    fn visit_str<E: de::Error>(self, key: &str) -> Result<(), E> {
        self.0.write(|writer| writer.key(key))
    }
}
