use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::{Context, Handler, HandlerResult};
use crate::json::Json;
use crate::primitives::Text;

/// Appends a free-form note from the sender to the log. It changes no other state.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "is only recorded in the log")]
pub(super) struct AuditNote {
    kind: Text,
    body: Json,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Noted")]
pub(super) struct NoteResponse {
    seq: u64,
}

impl Handler for AuditNote {
    type Response = NoteResponse;

    fn run(self, context: &mut Context) -> HandlerResult<NoteResponse> {
        Ok(NoteResponse { seq: context.seq() })
    }
}
