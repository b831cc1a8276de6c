//! Application callbacks.

use std::sync::Arc;

use crate::json::Json;
use crate::primitives::string_enum;

string_enum! {
    /// An extension point at which the coordinator calls the application.
    pub enum Hook {
        VerifyOidcToken = "verify_oidc_token",
        VerifyVc = "verify_vc",
        RoutingPolicy = "routing_policy",
        ReviewDepthPolicy = "review_depth_policy",
        EscalationPolicy = "escalation_policy",
        OnAutoEscalate = "on_auto_escalate",
        ScittSubmitter = "scitt_submitter",
        VerifyScittReceipt = "verify_scitt_receipt",
    }
}

/// Takes a hook's arguments and returns its response, or `None` on failure.
///
/// No lock is held while it runs, so it may call the coordinator. The failure's cause stays in the
/// binding, so an exception's text is never sent to the caller.
pub type HookCallback = Arc<dyn Fn(&[Json]) -> Option<Json> + Send + Sync>;

/// A hook's responses for one call. `None` is a failure, and is the last element.
pub(crate) struct HookResponses {
    pub call_index: usize,
    pub hook: Hook,
    pub responses: Vec<Option<Json>>,
}

/// The result of calling a hook.
pub(crate) enum HookResult<T> {
    NoHook,
    Failed,
    Returned(T),
}
