use chap_core::crypto::SigningKey;
use chap_core::json::Limits;
use chap_core::{Digest, ErrorCode, Json, crypto, json};
use pyo3::prelude::*;

use crate::errors::{to_no_json_form_error, to_value_error};
use crate::from_python::{convert_strict, convert_with};
use crate::to_python::{serialize_to_python, to_python};

fn convert_to_json(value: &Bound<'_, PyAny>) -> PyResult<Json> {
    convert_strict(value, Limits::NONE).map_err(to_no_json_form_error)
}

#[pyfunction]
#[pyo3(signature = (value, integers_only=false))]
pub fn canonicalize(value: &Bound<'_, PyAny>, integers_only: bool) -> PyResult<Vec<u8>> {
    Ok(convert_strict(value, Limits { integers_only, ..Limits::NONE })
        .map_err(to_no_json_form_error)?
        .as_str()
        .into())
}

/// Converts `value` to JSON's own types, calling `simplify` on any other.
#[pyfunction]
pub fn to_json_value<'py>(
    value: &Bound<'py, PyAny>,
    simplify: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    // The size limit is the coordinator's, which checks it at the request.
    let limits = Limits { bytes: usize::MAX, ..Limits::CALL };
    to_python(
        value.py(),
        &convert_with(value, Some(simplify), limits).map_err(to_no_json_form_error)?,
    )
}

/// The `EditPlan` that turns `proposed` into `approved`.
#[pyfunction]
pub fn plan_edit<'py>(
    proposed: &Bound<'py, PyAny>,
    approved: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    serialize_to_python(
        proposed.py(),
        &chap_runtime::plan_edit(&convert_to_json(proposed)?, &convert_to_json(approved)?),
    )
}

#[pyfunction]
pub fn is_secret_name(name: &str) -> bool {
    chap_core::capability::is_secret_name(name, &Json::string(name))
}

#[pyfunction]
pub fn compute_sha256(data: &[u8]) -> String {
    Digest::from_data(data).to_string()
}

#[pyfunction]
pub fn apply_patch<'py>(
    document: &Bound<'py, PyAny>,
    patch: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    to_python(
        document.py(),
        &json::apply_patch(
            &convert_to_json(document)?,
            &convert_to_json(patch)?,
            Limits::CALL.bytes,
        )
        .map_err(to_value_error)?,
    )
}

#[pyfunction]
pub fn diff<'py>(
    before: &Bound<'py, PyAny>,
    after: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    to_python(
        before.py(),
        &json::diff(&convert_to_json(before)?, &convert_to_json(after)?)
            .map_err(to_no_json_form_error)?,
    )
}

#[pyfunction]
pub fn list_error_codes() -> Vec<(&'static str, i32)> {
    ErrorCode::ALL.iter().map(|(name, code, _)| (*name, code.0)).collect()
}

#[pyfunction]
pub fn list_method_names() -> Vec<&'static str> {
    chap_core::methods::METHODS.iter().map(|method| method.name).collect()
}

/// Reads a private Ed25519 JWK.
pub fn parse_signing_key(jwk: Option<&Bound<'_, PyAny>>) -> PyResult<Option<SigningKey>> {
    jwk.map(|jwk| {
        SigningKey::from_jwk(&convert_to_json(jwk)?)
            .map_err(|refusal| to_value_error(refusal.message))
    })
    .transpose()
}

/// The private JWK of a 32-byte seed. Without a `kid`, the key is named by its thumbprint.
#[pyfunction]
pub fn create_signing_jwk<'py>(
    py: Python<'py>,
    seed: [u8; 32],
    kid: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    to_python(
        py,
        &SigningKey::from_seed(&seed, kid.map(Into::into))
            .private_jwk()
            .map_err(to_no_json_form_error)?,
    )
}

#[pyfunction]
pub fn derive_public_key(seed: [u8; 32]) -> Vec<u8> {
    SigningKey::from_seed(&seed, None).public_bytes().into()
}

#[pyfunction]
pub fn sign_bytes(seed: [u8; 32], message: &[u8]) -> Vec<u8> {
    SigningKey::from_seed(&seed, None).sign_bytes(message).into()
}

#[pyfunction]
pub fn sign_envelope<'py>(
    envelope: &Bound<'py, PyAny>,
    jwk: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let envelope_text = convert_to_json(envelope)?;
    let signed = parse_signing_key(Some(jwk))?
        .map(|key| key.sign(&envelope_text))
        .transpose()
        .map_err(to_no_json_form_error)?;
    to_python(envelope.py(), &signed.unwrap_or(envelope_text))
}

/// Whether `tag`, in the format of `sig`, is the signature of `message`.
#[pyfunction]
pub fn verify_signature(public_key: &[u8], message: &[u8], tag: &str) -> bool {
    crypto::verify_tag(public_key, message, tag)
}

#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    py.detach(chap_store::prepare_fork);
}

#[pyfunction]
pub fn after_fork() {
    chap_store::resume_after_fork();
}

/// Returns the verification report on an export or a proof bundle.
#[pyfunction]
pub fn verify_file<'py>(
    path: std::path::PathBuf,
    expected: &Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, expected) =
        (expected.py(), convert_to_json(expected)?.deserialize().map_err(to_value_error)?);
    to_python(
        py,
        &py.detach(|| chap_runtime::audit::verify::verify_file(&path, &expected))
            .map_err(|refusal| to_value_error(refusal.message))?,
    )
}
