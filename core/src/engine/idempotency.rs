//! Caches the response to a write with an `idempotency_key`, and returns it for retries.

use super::context::Context;
use super::error::{HandlerResult, reject_param};
use crate::json::{Json, JsonError, is_forbidden_segment};
use crate::model::IdempotencyRecord;
use crate::primitives::{Digest, Text};

/// The object id of `key`, scoped to `sender`.
pub(crate) fn format_scoped_key(sender: &str, key: &str) -> Text {
    // `sender` contains no control character, so the separator is unambiguous.
    Digest::from_data([sender, "\n", key].concat()).hex().into()
}

fn get_idempotency_key<'a>(context: &Context<'a, '_>) -> Option<&'a str> {
    context.call.idempotency_key.as_deref().filter(|_| context.call.method.writes)
}

pub(crate) fn find_cached_response(context: &Context) -> HandlerResult<Option<Json>> {
    let Some(key) = get_idempotency_key(context) else { return Ok(None) };
    if context.call.workspace.is_none() {
        return reject_param("workspace", "Missing field: idempotency_key requires a workspace");
    }
    if is_forbidden_segment(key) {
        return reject_param("idempotency_key", "must not be __proto__, constructor or prototype");
    }
    let Some(record) =
        context.view().get::<IdempotencyRecord>(&format_scoped_key(context.sender_uri(), key))?
    else {
        return Ok(None);
    };
    if record.request != compute_request_digest(&context.logged_call()?)? {
        return reject_param(
            "idempotency_key",
            format_args!("{key:?} was used before, for a call with other parameters"),
        );
    }
    Ok(Some(record.result.clone()))
}

pub(crate) fn cache_response(context: &mut Context, result: &Json) -> HandlerResult<()> {
    if let Some(key) = get_idempotency_key(context) {
        let (id, request) = (
            format_scoped_key(context.sender_uri(), key),
            compute_request_digest(&context.logged_call()?)?,
        );
        context.buffer.put(IdempotencyRecord { id, request, result: result.clone() });
    }
    Ok(())
}

/// Hashes the method and parameters of `logged_call`, except `ts`, which a retry may change.
pub(crate) fn compute_request_digest(logged_call: &Json) -> Result<Digest, JsonError> {
    let [method, params] =
        ["method", "params"].map(|name| logged_call.get(name).unwrap_or_default());
    Ok(Digest::ZERO.chain_with(&[method.as_str(), params.with_member("ts", None)?.as_str()]))
}
