//! Builds Python objects from canonical text.

use std::sync::Mutex;

use chap_core::json::{Token, Tokens};
use chap_core::{Json, Reply, Text};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyList, PyString};
use pyo3::{IntoPyObjectExt, intern};

const KEY_SLOTS: usize = 256;
const MAX_CACHED_KEY_BYTES: usize = 23;
/// A corrupt store must not exhaust the stack.
const MAX_DEPTH: usize = 200;

/// Recent keys. Reusing one avoids creating and hashing the string.
type KeyCache = [Option<(Text, Py<PyString>)>; KEY_SLOTS];

static KEY_CACHE: Mutex<KeyCache> = Mutex::new([const { None }; KEY_SLOTS]);

pub fn to_python<'py>(py: Python<'py>, value: &Json) -> PyResult<Bound<'py, PyAny>> {
    if let Some(text) = value.text() {
        return Ok(PyString::new(py, &text).into_any());
    }
    // A finaliser may run during an allocation and re-enter this function, so the lock is never waited for.
    let mut keys = KEY_CACHE.try_lock().ok();
    let mut builder = ValueBuilder { py, tokens: value.tokens(), keys: keys.as_deref_mut() };
    builder.build_value(0)?.ok_or_else(create_corrupt_store_error)
}

pub fn serialize_to_python<'py>(
    py: Python<'py>,
    value: &impl serde::Serialize,
) -> PyResult<Bound<'py, PyAny>> {
    to_python(
        py,
        &Json::from_value(value).map_err(|error| PyValueError::new_err(error.to_string()))?,
    )
}

/// The JSON-RPC response.
pub fn build_response<'py>(py: Python<'py>, reply: &Reply) -> PyResult<Bound<'py, PyDict>> {
    let response = PyDict::new(py);
    response.set_item(intern!(py, "jsonrpc"), intern!(py, "2.0"))?;
    response.set_item(intern!(py, "id"), to_python(py, &reply.id)?)?;
    match &reply.outcome {
        Ok(result) => response.set_item(intern!(py, "result"), to_python(py, result)?)?,
        Err(refusal) => {
            response.set_item(intern!(py, "error"), serialize_to_python(py, refusal)?)?
        }
    }
    Ok(response)
}

#[cold]
fn create_corrupt_store_error() -> PyErr {
    PyValueError::new_err("corrupt store: a stored value is not JSON")
}

struct ValueBuilder<'py, 'a> {
    py: Python<'py>,
    tokens: Tokens<'a>,
    keys: Option<&'a mut KeyCache>,
}

impl<'py> ValueBuilder<'py, '_> {
    /// `None` at the end of a list.
    fn build_value(&mut self, depth: usize) -> PyResult<Option<Bound<'py, PyAny>>> {
        let py = self.py;
        Ok(Some(
            match self
                .tokens
                .next()
                .filter(|_| depth < MAX_DEPTH)
                .ok_or_else(create_corrupt_store_error)?
            {
                Token::End => return Ok(None),
                Token::Null => py.None().into_bound(py),
                Token::Boolean(flag) => PyBool::new(py, flag).to_owned().into_any(),
                Token::Integer(number) => number.into_bound_py_any(py)?,
                Token::Fraction(number) => PyFloat::new(py, number).into_any(),
                Token::Text(text) => PyString::new(py, &text).into_any(),
                Token::BeginArray => {
                    let list = PyList::empty(py);
                    while let Some(item) = self.build_value(depth + 1)? {
                        list.append(item)?;
                    }
                    list.into_any()
                }
                Token::BeginObject => {
                    let dict = PyDict::new(py);
                    while let Token::Text(key) =
                        self.tokens.next().ok_or_else(create_corrupt_store_error)?
                    {
                        dict.set_item(
                            self.build_key(&key),
                            self.build_value(depth + 1)?.ok_or_else(create_corrupt_store_error)?,
                        )?;
                    }
                    dict.into_any()
                }
            },
        ))
    }

    fn build_key(&mut self, key: &str) -> Bound<'py, PyString> {
        let py = self.py;
        let Some(keys) = self.keys.as_mut().filter(|_| key.len() <= MAX_CACHED_KEY_BYTES) else {
            return PyString::new(py, key);
        };
        let hash =
            key.bytes().fold(0_usize, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        match keys.get_mut(hash % KEY_SLOTS) {
            Some(Some((text, cached))) if text == key => cached.bind(py).clone(),
            Some(slot) => {
                slot.insert((key.into(), PyString::new(py, key).unbind())).1.bind(py).clone()
            }
            None => PyString::new(py, key),
        }
    }
}
