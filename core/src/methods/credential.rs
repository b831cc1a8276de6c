//! The entries that record a credential's issue and revocation. These methods are internal: only
//! the code that writes the credential's record can log them, in the same commit.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::engine::{Context, Handler, HandlerResult, reject_param};
use crate::json::Json;
use crate::model::TokenKind;
use crate::primitives::{Text, Timestamp};

/// Records that the sender issued or revoked a credential of the member `uri`.
#[derive(Deserialize, JsonSchema)]
#[expect(dead_code, reason = "the fields are only recorded in the log")]
pub(super) struct TokenChange {
    token_id: Text,
    uri: Text,
    kind: TokenKind,
    label: Option<Text>,
    expires: Option<Timestamp>,
}

impl Handler for TokenChange {
    type Response = Json;

    fn run(self, context: &mut Context) -> HandlerResult<Json> {
        if context.call.method.name == "token.issue" && context.find_member(&self.uri)?.is_none() {
            return reject_param("uri", format_args!("{} is not a member", self.uri));
        }
        context.is_noop = !context.rules_version().logs_credentials();
        Ok(Json::EMPTY_OBJECT)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::protocol::{Caller, ErrorCode};
    use crate::testing::{ADMIN, ANA, TestWorkspace, WORKSPACE, to_json};

    #[test]
    fn token_entry_is_written_only_internally_and_by_an_admin() {
        let workspace = TestWorkspace::new();
        let params = json!({"token_id": "t1", "uri": ANA, "kind": "bearer"});
        let error = workspace.try_call(ADMIN, "token.issue", params.clone()).unwrap_err();
        assert_eq!(error.code, ErrorCode::METHOD);

        let issue_token = |issuer| {
            let envelope = TestWorkspace::build_envelope(issuer, "token.issue", params.clone());
            workspace.coordinator.write_internal(WORKSPACE, &Caller::Embedded, |writer| {
                writer.log_call(&to_json(&envelope))
            })
        };
        assert_eq!(issue_token(ANA).unwrap_err().code, ErrorCode::NOT_AUTHORISED);
        issue_token(ADMIN).unwrap();
        assert_eq!(workspace.read_entries().pop().unwrap().method(), "token.issue");
    }
}
