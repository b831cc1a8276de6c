use std::panic::{AssertUnwindSafe, catch_unwind};

use chap_core::json::Limits;
use chap_core::{ErrorCode, Json, Reply, RpcError};
use napi::Env;
use napi::bindgen_prelude::Object;
use serde::de::DeserializeOwned;

pub fn format_response(outcome: Result<Json, RpcError>) -> String {
    Reply { id: Json::NULL, outcome }.to_text()
}

pub fn parse_json<T: DeserializeOwned>(text: &str) -> Result<T, RpcError> {
    Ok(Json::parse(text, Limits::NONE)?.deserialize()?)
}

/// For a constructor, which has no response to return. The message is the JSON-RPC error.
pub fn to_napi_error(refusal: impl Into<RpcError>) -> napi::Error {
    napi::Error::from_reason(Json::from_value(&refusal.into()).unwrap_or_default().to_string())
}

/// A promise of what `operation` returns. It runs on the runtime's own threads, not on libuv's.
pub fn spawn_promise<'env>(
    env: &'env Env,
    operation: impl FnOnce() -> String + Send + 'static,
) -> napi::Result<Object<'env>> {
    let runtime = chap_runtime::get_background_runtime().map_err(to_napi_error)?;
    let (deferred, promise) = env.create_deferred()?;
    runtime.spawn_blocking(move || {
        let response = catch_unwind(AssertUnwindSafe(operation)).unwrap_or_else(|_| {
            format_response(Err(ErrorCode::INTERNAL.with_message("Internal error")))
        });
        deferred.resolve(move |_| Ok(response));
    });
    Ok(promise)
}
