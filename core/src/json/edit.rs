//! Builds values from strings and from other values.

use std::borrow::Cow;

use super::error::JsonError;
use super::scan;
use super::value::Json;
use super::writer::{Limits, Writer};

impl Json {
    pub fn string(value: &str) -> Self {
        Writer::build(Limits::NONE, |writer| writer.string(value)).unwrap_or_default()
    }

    /// Returns this object with `key` set to `value`, or removed if `value` is `None`.
    pub fn with_member(&self, key: &str, value: Option<&Self>) -> Result<Self, JsonError> {
        Writer::build(Limits::NONE, |writer| {
            writer.begin_object()?;
            self.write_members(writer, |name| name != key)?;
            writer.field(key, &value)?;
            writer.end_object()
        })
    }

    /// Returns this object with the members of `overlay` added or replaced.
    pub fn merge(&self, overlay: &Self) -> Result<Self, JsonError> {
        Writer::build(Limits::NONE, |writer| {
            let mut overlay_keys = smallvec::SmallVec::<_, 8>::new();
            writer.begin_object()?;
            for (key, value) in overlay.raw_members() {
                writer.key(&key)?;
                writer.canonical(value)?;
                overlay_keys.push(key);
            }
            self.write_members(writer, |key| {
                !overlay_keys.iter().any(|overlay_key| overlay_key == key)
            })?;
            writer.end_object()
        })
    }

    fn write_members(
        &self,
        writer: &mut Writer,
        is_included: impl Fn(&str) -> bool,
    ) -> Result<(), JsonError> {
        for (key, value) in self.raw_members().filter(|(key, _)| is_included(key)) {
            writer.key(&key)?;
            writer.canonical(value)?;
        }
        Ok(())
    }

    /// An object's unescaped keys, each with the canonical text of its value.
    #[inline]
    fn raw_members(&self) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
        scan::members(self.as_str()).filter_map(|(key, value)| Some((scan::unquote(key)?, value)))
    }

    /// Replaces nested values. Each `&str` must be a slice of `self`, and they must be in text
    /// order.
    pub(crate) fn replace_values(&self, replacements: &[(&str, Self)]) -> Self {
        let (mut text, mut rest) = (String::with_capacity(self.as_str().len() + 64), self.as_str());
        for (old, new) in replacements {
            let start = old.as_ptr().addr().wrapping_sub(rest.as_ptr().addr());
            text.extend([rest.get(..start).unwrap_or_default(), new.as_str()]);
            rest = rest.get(start.saturating_add(old.len())..).unwrap_or_default();
        }
        Self::from_canonical(&(text + rest))
    }

    /// Checks the size and depth in `limits`, for a value that was assembled from other values.
    pub fn check_limits(self, limits: Limits) -> Result<Self, JsonError> {
        if self.as_str().len() > limits.bytes {
            return Err(JsonError::from_excess_size(self.as_str().len(), true, limits.bytes));
        }
        if scan::measure_count_and_depth(self.as_str()).1 > limits.depth {
            // Parsing produces the error with its path.
            return Self::parse(self.as_str(), limits);
        }
        Ok(self)
    }
}
