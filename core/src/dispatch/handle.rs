//! The lifecycle of one call: admission, deduplication, the handler and the log entry.

use crate::engine::{
    Context, HandlerResult, Method, admit_call, cache_response, check_workspace_pause,
    find_cached_response,
};
use crate::json::Json;
use crate::rules::authorise_write;

/// Runs the admission checks and the handler of `method`, and logs the call if it writes.
pub(super) fn handle_call(context: &mut Context, method: &Method) -> HandlerResult<Json> {
    if !context.uses_reference_rules() {
        admit_call(context)?;
        if let Some(response) = find_cached_response(context)? {
            return match method.refresh_response {
                Some(refresh) => refresh(context, &response),
                None => Ok(response),
            };
        }
        check_workspace_pause(context)?;
        if method.writes {
            authorise_write(context)?;
        }
    }
    let result = (method.run)(context)?;
    if method.writes && !context.is_noop {
        cache_response(context, &result)?;
        context.append_entry(None)?;
    }
    Ok(result)
}
