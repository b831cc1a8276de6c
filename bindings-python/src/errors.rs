use chap_core::json::JsonError;
use chap_core::storage::StoreError;
use chap_core::{Json, RpcError};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::to_python::to_python;

/// Calls `chap_coordinator.errors.<factory>` with `argument`.
fn create_error(factory: &str, argument: &Json) -> PyErr {
    Python::attach(|py| {
        let exception = py
            .import("chap_coordinator.errors")
            .and_then(|errors| errors.call_method1(factory, (to_python(py, argument)?,)));
        exception.map_or_else(|error| error, PyErr::from_value)
    })
}

pub fn to_coordinator_error(refusal: impl Into<RpcError>) -> PyErr {
    create_error("create_exception", &Json::from_value(&refusal.into()).unwrap_or_default())
}

pub fn to_store_error(error: StoreError) -> PyErr {
    create_error("StoreError", &Json::string(&error.0))
}

pub fn to_no_json_form_error(error: JsonError) -> PyErr {
    create_error("NoJsonForm", &Json::string(&error.to_string()))
}

pub fn to_value_error(cause: impl std::fmt::Display) -> PyErr {
    PyValueError::new_err(cause.to_string())
}
