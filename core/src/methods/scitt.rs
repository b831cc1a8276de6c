use std::ops::ControlFlow;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crypto::SigningKey;
use crate::engine::{
    Context, Handler, HandlerResult, Hook, SeqRange, filter_non_empty, reject_call,
    reject_if_agent, reject_param,
};
use crate::json::{Json, JsonObject, object};
use crate::primitives::Text;
use crate::proof::{STATEMENT_CONTENT_TYPE, sign_statement};
use crate::protocol::{COORDINATOR, Entry, ErrorCode};

const MAX_REMOTE_STATEMENTS: u64 = 100;

/// Submits a statement for each entry to the transparency service. If none is configured, returns
/// the statements.
#[derive(Deserialize, JsonSchema)]
pub(super) struct SubmitToScitt {
    range: Option<SeqRange>,
    issuer: Option<Text>,
}

#[derive(Serialize, JsonSchema, Default)]
pub(super) struct Submission {
    receipts: Option<Vec<Receipt>>,
    statements: Option<Vec<Json>>,
    note: Option<&'static str>,
}

#[derive(Serialize, JsonSchema)]
struct Receipt {
    seq: u64,
    receipt: Json,
}

impl Handler for SubmitToScitt {
    type Response = Submission;

    fn run(self, context: &mut Context) -> HandlerResult<Submission> {
        reject_if_agent(context)?;
        let (seqs, issuer) = (
            SeqRange::resolve(self.range, context.seq()),
            filter_non_empty(self.issuer).unwrap_or(COORDINATOR),
        );
        if context.environment.caller.is_remote()
            && seqs.end.saturating_sub(seqs.start) > MAX_REMOTE_STATEMENTS
        {
            return reject_param(
                "range",
                format_args!(
                    "a server accepts at most {MAX_REMOTE_STATEMENTS} entries in one call"
                ),
            );
        }
        let statements = || -> HandlerResult<Vec<Json>> {
            let (keys, mut statements) = (context.log_keys()?, Vec::new());
            let key = keys
                .first()
                .ok_or_else(|| ErrorCode::INTERNAL.with_message("There is no signing key"))?;
            context.view().scan_entries(seqs.clone(), &mut |entry| {
                statements.push(build_statement(
                    key,
                    context.environment.workspace,
                    &issuer,
                    &entry,
                ));
                ControlFlow::Continue(())
            })?;
            statements.into_iter().collect()
        };
        let build_argument_lists =
            || Ok(statements()?.into_iter().map(|statement| vec![statement]).collect());
        let Some(responses) =
            context.call_hook_batch(Hook::ScittSubmitter, build_argument_lists)?
        else {
            let note = Some("No scitt_submitter configured; submit these out-of-band");
            return Ok(Submission { statements: Some(statements()?), note, receipts: None });
        };
        let receipts = seqs.clone().zip(responses).map(|(seq, response)| match response {
            None => reject_call(
                ErrorCode::SCITT_UNREACHABLE,
                format!("SCITT submission failed at seq {seq}"),
            ),
            Some(null) if null.is_null() => reject_call(
                ErrorCode::SCITT_STATEMENT_REJECTED,
                format!("Statement rejected at seq {seq}"),
            ),
            Some(receipt) => Ok(Receipt { seq, receipt: receipt.clone() }),
        });
        Ok(Submission {
            receipts: Some(receipts.collect::<HandlerResult<_>>()?),
            ..Submission::default()
        })
    }
}

/// Builds a statement in the format of CHAP's profile, with its COSE_Sign1 encoding in base64.
fn build_statement(
    key: &SigningKey,
    workspace: &str,
    issuer: &str,
    entry: &Entry,
) -> HandlerResult<Json> {
    let record = entry.to_chain_record()?;
    let (cose, signature) = sign_statement(key, issuer, workspace, &record).ok_or_else(|| {
        ErrorCode::INTERNAL
            .with_message(format!("Cannot encode the COSE statement for seq {}", entry.seq))
    })?;
    let protected = object! {
        "alg": -8,
        "iss": issuer,
        "kid": key.kid,
        "cwt_claims": object! { "sub": workspace, "iat": Json::NULL }?,
        "content-type": STATEMENT_CONTENT_TYPE,
    }?;
    let [cose, signature] = [cose, signature].map(|bytes| BASE64_STANDARD.encode(bytes));
    Ok(
        object! { "protected": protected, "payload": record.as_str(), "signature": signature, "cose_sign1": cose }?,
    )
}

/// Verifies a transparency service's receipt. It fails if no verifier is configured.
#[derive(Deserialize, JsonSchema)]
pub(super) struct VerifyReceipt {
    receipt: JsonObject,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ReceiptVerified {
    verified: bool,
}

impl Handler for VerifyReceipt {
    type Response = ReceiptVerified;

    fn run(self, context: &mut Context) -> HandlerResult<ReceiptVerified> {
        match context.call_hook_batch(Hook::VerifyScittReceipt, || {
            Ok(vec![vec![Json::clone(&self.receipt)]])
        })? {
            Some([Some(response)]) if response.as_str() == "true" => {
                Ok(ReceiptVerified { verified: true })
            }
            Some(_) => reject_call(ErrorCode::SCITT_RECEIPT_INVALID, "Receipt did not verify"),
            None => reject_call(
                ErrorCode::SCITT_RECEIPT_INVALID,
                "No verify_scitt_receipt hook configured; receipt not verified",
            ),
        }
    }
}
