//! The environment in which handlers run: their context, options, hooks, admission checks and
//! deadlines.

mod admission;
mod agent_scope;
mod context;
mod environment;
mod error;
mod handler;
mod hooks;
mod idempotency;
mod ids;
mod lapse;
mod options;
mod param_names;
mod params;
mod platform;
mod review_limit;
mod signature_check;

pub(crate) use admission::{admit_call, check_workspace_pause, should_record_refusal};
pub(crate) use agent_scope::{AgentScope, load_readable_task, reject_if_agent};
pub(crate) use context::Context;
pub(crate) use environment::{CallEnvironment, ExecutionMode};
pub(crate) use error::{HandlerError, HandlerResult, reject_call, reject_param};
pub use handler::Method;
pub(crate) use handler::{Handler, declare_read, declare_write};
pub use hooks::{Hook, HookCallback};
pub(crate) use hooks::{HookResponses, HookResult};
pub(crate) use idempotency::{
    cache_response, compute_request_digest, find_cached_response, format_scoped_key,
};
pub(crate) use ids::{EPOCH, IdGenerator, format_sequential_id, parse_id_timestamp};
pub use lapse::find_next_deadline;
pub(crate) use lapse::{LAPSE_METHOD, lapse_due_objects, lapse_due_whispers, replay_lapse};
pub use options::Options;
pub(crate) use params::{
    Jwks, NewState, REMOTE_PAGE_BYTES, Recipients, SeqRange, deserialize_non_empty,
    filter_non_empty, to_json_or_null,
};
pub use platform::Platform;
pub(crate) use review_limit::{check_open_review_limit, store_refused_review_count};
pub(crate) use signature_check::{get_signing_kid, must_be_signed, requires_signature};
