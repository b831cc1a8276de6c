use chap_core::crypto::SigningKey;
use chap_core::json::Limits;
use chap_core::{ErrorCode, Json, RpcError, json, object};
use napi::Env;
use napi::bindgen_prelude::Object;
use napi_derive::napi;

use crate::response::{format_response, parse_json, spawn_promise};

pub fn parse_signing_key(jwk: Option<&str>) -> Result<Option<SigningKey>, RpcError> {
    jwk.map(|jwk| SigningKey::from_jwk(&parse_json(jwk)?)).transpose()
}

fn run_and_format(operation: impl FnOnce() -> Result<Json, RpcError>) -> String {
    format_response(operation())
}

/// The result is the canonical text, as a string.
#[napi(catch_unwind)]
pub fn canonicalize(value: String) -> String {
    run_and_format(|| Ok(Json::string(parse_json::<Json>(&value)?.as_str())))
}

#[napi(catch_unwind)]
pub fn content_hash(value: String) -> String {
    run_and_format(|| Ok(Json::from_value(&parse_json::<Json>(&value)?.digest())?))
}

#[napi(catch_unwind)]
pub fn apply_patch(document: String, patch: String) -> String {
    let to_patch_error =
        |error: json::PatchError| ErrorCode::PATCH_FAILED.with_message(error.to_string());
    run_and_format(|| {
        json::apply_patch(&parse_json(&document)?, &parse_json(&patch)?, Limits::CALL.bytes)
            .map_err(to_patch_error)
    })
}

#[napi(catch_unwind)]
pub fn diff(before: String, after: String) -> String {
    run_and_format(|| Ok(json::diff(&parse_json(&before)?, &parse_json(&after)?)?))
}

/// The result is the `EditPlan` that turns `proposed` into `approved`.
#[napi(catch_unwind)]
pub fn plan_edit(proposed: String, approved: String) -> String {
    run_and_format(|| {
        Ok(Json::from_value(&chap_runtime::plan_edit(
            &parse_json(&proposed)?,
            &parse_json(&approved)?,
        ))?)
    })
}

#[napi(catch_unwind)]
pub fn is_secret_name(name: String) -> bool {
    chap_core::capability::is_secret_name(&name, &Json::string(&name))
}

/// The result is `{private, public}`, both JWKs.
#[napi(catch_unwind)]
pub fn new_signing_key() -> String {
    run_and_format(|| {
        let key = SigningKey::from_seed(&chap_runtime::generate_random_bytes()?, None);
        Ok(object! { "private": key.private_jwk()?, "public": key.public_jwk()? }?)
    })
}

#[napi(catch_unwind)]
pub fn sign_envelope(envelope: String, key: String) -> String {
    run_and_format(|| Ok(SigningKey::from_jwk(&parse_json(&key)?)?.sign(&parse_json(&envelope)?)?))
}

/// Checks an export or a proof bundle. The result is the report, whose `ok` may be false.
#[napi(catch_unwind, ts_return_type = "Promise<string>")]
pub fn verify_file<'env>(
    env: &'env Env,
    path: String,
    expected: String,
) -> napi::Result<Object<'env>> {
    spawn_promise(env, move || {
        run_and_format(|| {
            chap_runtime::audit::verify::verify_file(path.as_ref(), &parse_json(&expected)?)
        })
    })
}
