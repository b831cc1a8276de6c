//! Writes Python objects directly to the canonical JSON writer.

use chap_core::Json;
use chap_core::json::{JsonError, JsonErrorKind, Limits, Writer};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};

use crate::errors::{to_no_json_form_error, to_value_error};

const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

type WriteResult = Result<(), JsonError>;

/// Accepts JSON's own types only.
pub fn convert_strict(value: &Bound<'_, PyAny>, limits: Limits) -> Result<Json, JsonError> {
    Writer::build(limits, |writer| ValueWriter { writer, simplify: None }.write_value(value))
}

/// Also accepts the types that `chap_coordinator._values.simplify_value` converts: `Decimal`, dates, models and so on.
pub fn convert_rich(value: &Bound<'_, PyAny>, limits: Limits) -> Result<Json, JsonError> {
    static SIMPLIFY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let simplify = SIMPLIFY.import(value.py(), "chap_coordinator._values", "simplify_value");
    convert_with(value, simplify.ok(), limits)
}

/// Also accepts the values that only the gate carries: large numbers, bytes, sets and so on.
pub fn convert_for_gate(value: &Bound<'_, PyAny>, limits: Limits) -> Result<Json, JsonError> {
    static ENCODE: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let encode = ENCODE.import(value.py(), "chap_coordinator._values", "encode_value");
    convert_with(value, encode.ok(), limits)
}

/// Calls `simplify` on each value that is not one of JSON's own types, and on each large number.
pub fn convert_with(
    value: &Bound<'_, PyAny>,
    simplify: Option<&Bound<'_, PyAny>>,
    limits: Limits,
) -> Result<Json, JsonError> {
    let simplify = simplify.map(Bound::as_unbound);
    Writer::build(limits, |writer| ValueWriter { writer, simplify }.write_value(value))
}

pub fn deserialize_value<T: serde::de::DeserializeOwned>(
    value: &Bound<'_, PyAny>,
    limits: Limits,
) -> PyResult<T> {
    convert_rich(value, limits)
        .map_err(to_no_json_form_error)?
        .deserialize()
        .map_err(to_value_error)
}

struct ValueWriter<'w> {
    writer: &'w mut Writer,
    simplify: Option<&'w Py<PyAny>>,
}

impl ValueWriter<'_> {
    /// Exact types first: under the stable ABI, each test for a subclass is a function call.
    fn write_value(&mut self, value: &Bound<'_, PyAny>) -> WriteResult {
        if let Ok(text) = value.cast_exact::<PyString>() {
            self.write_string(text)
        } else if value.is_exact_instance_of::<PyInt>() {
            self.write_integer(value)
        } else if let Ok(members) = value.cast_exact::<PyDict>() {
            self.write_object(members)
        } else if let Ok(flag) = value.cast_exact::<PyBool>() {
            self.writer.boolean(flag.is_true())
        } else if let Ok(items) = value.cast::<PyList>() {
            self.write_array(items.iter())
        } else if value.is_none() {
            self.writer.null()
        } else if let Ok(number) = value.cast::<PyFloat>() {
            match number.value() {
                number if number.is_finite() && number.abs() > MAX_SAFE_INTEGER as f64 => {
                    self.write_large_number(value)
                }
                number => self.writer.float(number),
            }
        } else {
            self.write_uncommon(value)
        }
    }

    #[cold]
    fn write_uncommon(&mut self, value: &Bound<'_, PyAny>) -> WriteResult {
        if let Ok(text) = value.cast::<PyString>() {
            self.write_string(text)
        } else if value.is_instance_of::<PyInt>() {
            self.write_integer(value)
        } else if let Ok(members) = value.cast::<PyDict>() {
            self.write_object(members)
        } else if let Ok(items) = value.cast::<PyTuple>() {
            self.write_array(items.iter())
        } else {
            match self.simplify_value(value) {
                Ok(simplified) => self.write_value(&simplified),
                Err(cause) => self.writer.reject_value(JsonErrorKind::NoJsonForm(cause)),
            }
        }
    }

    fn simplify_value<'py>(&self, value: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>, String> {
        match self.simplify.map(|simplify| simplify.bind(value.py()).call1((value,))) {
            Some(Ok(simplified)) if !simplified.is(value) => Ok(simplified),
            Some(Err(error)) => Err(format!("{} has no JSON form: {error}", get_type_name(value))),
            _ => Err(format!("{} has no JSON form", get_type_name(value))),
        }
    }

    #[inline]
    fn write_string(&mut self, text: &Bound<'_, PyString>) -> WriteResult {
        match text.to_str() {
            Ok(text) => self.writer.string(text),
            Err(_) => self.writer.reject_value(describe_lone_surrogate()),
        }
    }

    #[inline]
    fn write_integer(&mut self, value: &Bound<'_, PyAny>) -> WriteResult {
        match value.extract::<i64>() {
            Ok(number) if number.unsigned_abs() <= MAX_SAFE_INTEGER => self.writer.integer(number),
            _ => self.write_large_number(value),
        }
    }

    #[cold]
    fn write_large_number(&mut self, value: &Bound<'_, PyAny>) -> WriteResult {
        match self.simplify_value(value).ok().and_then(|text| text.cast_into::<PyString>().ok()) {
            Some(text) => self.write_string(&text),
            None => self.writer.reject_value(JsonErrorKind::NumberOutOfRange),
        }
    }

    fn write_array<'py>(
        &mut self,
        mut items: impl Iterator<Item = Bound<'py, PyAny>>,
    ) -> WriteResult {
        self.writer.begin_array()?;
        items.try_for_each(|item| self.write_value(&item))?;
        self.writer.end_array()
    }

    fn write_object(&mut self, members: &Bound<'_, PyDict>) -> WriteResult {
        self.writer.begin_object()?;
        // Simplifying runs Python code, during which the dict could change under its iterator.
        let copy = self.simplify.and_then(|_| members.copy().ok());
        for (key, value) in copy.as_ref().unwrap_or(members) {
            match key.cast_exact::<PyString>().map(|key| key.to_str()) {
                Ok(Ok(key)) => self.writer.key(key)?,
                _ => self.write_uncommon_key(&key)?,
            }
            self.write_value(&value)?;
        }
        self.writer.end_object()
    }

    #[cold]
    fn write_uncommon_key(&mut self, key: &Bound<'_, PyAny>) -> WriteResult {
        let simplified =
            if key.is_instance_of::<PyString>() { None } else { self.simplify_value(key).ok() };
        let problem =
            match simplified.as_ref().unwrap_or(key).cast::<PyString>().map(|key| key.to_str()) {
                Ok(Ok(key)) => return self.writer.key(key),
                Ok(Err(_)) => describe_lone_surrogate(),
                Err(_) => JsonErrorKind::NoJsonForm(format!(
                    "object keys must be strings, not {}",
                    get_type_name(key)
                )),
            };
        self.writer.key(&key.repr().map(|text| text.to_string()).unwrap_or_default())?;
        self.writer.reject_value(problem)
    }
}

fn describe_lone_surrogate() -> JsonErrorKind {
    JsonErrorKind::NoJsonForm("the text is not valid Unicode: it holds a lone surrogate".into())
}

fn get_type_name(value: &Bound<'_, PyAny>) -> String {
    value.get_type().name().map_or_else(|_| "the value".into(), |name| name.to_string())
}
