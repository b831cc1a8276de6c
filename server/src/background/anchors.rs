//! Submits checkpoints to witnesses and timestamp authorities, and stores their responses.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use chap_core::crypto::VerifierKey;
use chap_core::methods::SignedHead;
use chap_core::proof::{Anchor, Bundle, Checkpoint};
use chap_core::storage::MetadataNamespace;
use chap_core::{Caller, ErrorCode, Json, OPERATOR, RpcError, Text, Timestamp, object};
use chap_runtime::client::update_metadata;
use chap_runtime::platform::http::send_blocking;
use chap_runtime::{Session, get_current_time};
use reqwest::StatusCode;
use serde::{Deserialize, Serialize};

use crate::state::app::AppState;
use crate::state::settings::AnchorService;

/// The lease's expiry. The first server to find it expired renews it and submits a checkpoint.
#[derive(Serialize, Deserialize)]
struct AnchorLease(Timestamp);

impl MetadataNamespace for AnchorLease {
    const NAMESPACE: &str = "anchor_turn";
}

impl AnchorService {
    /// Anchors the log if it has grown and the lease has expired. Returns the anchored size.
    pub(super) fn anchor_log(&self, app: &AppState, workspace: &Text) -> Result<u64, RpcError> {
        let read_state = |view: &dyn chap_core::storage::ReadView| {
            let anchored_size = Anchor::find(view, &self.name)?.map_or(0, |anchor| anchor.size);
            let is_due = AnchorLease::find(view, &self.name)?
                .is_none_or(|AnchorLease(expiry)| expiry <= get_current_time());
            Ok::<_, RpcError>((anchored_size, is_due && anchored_size < view.head().length))
        };
        let acquire_lease = |buffer: &mut chap_core::WriteBuffer| {
            let interval_ms = i64::from(app.settings.checkpoint_interval_seconds.get()) * 1000;
            let is_due = read_state(buffer.view())?.1;
            is_due
                .then(|| {
                    AnchorLease(get_current_time().plus_millis(interval_ms))
                        .save(buffer, &self.name, None)
                })
                .transpose()?;
            Ok(is_due)
        };
        let (anchored_size, is_due) = app.store().with_read_view(workspace, read_state)?;
        if !is_due || !update_metadata(app.store(), workspace, acquire_lease)? {
            return Ok(anchored_size);
        }
        let session =
            Session::new(app.local.for_caller(Caller::Operator), workspace.clone(), OPERATOR);
        let SignedHead { checkpoint, size, .. } =
            session.call("audit.checkpoint", Ok(Json::EMPTY_OBJECT))?;
        let attestation = match &self.witness_key {
            Some(key) => self
                .request_cosignature(&session, &checkpoint, anchored_size, key)
                .map(|cosigned| (cosigned, None)),
            None => self
                .request_timestamp(&checkpoint)
                .map(|token| (checkpoint.to_string(), Some(token))),
        };
        let (checkpoint, timestamp) = attestation.map_err(|cause| {
            ErrorCode::UNAVAILABLE
                .with_message(format!("{} failed to anchor {workspace}: {cause}", self.name))
        })?;
        let anchor =
            Anchor { by: self.name.clone(), size, at: get_current_time(), checkpoint, timestamp };
        update_metadata(app.store(), workspace, |buffer| {
            match read_state(buffer.view())?.0 < size {
                true => Ok(anchor.save(buffer, &self.name, Some(0))?),
                false => Ok(()),
            }
        })?;
        Ok(size)
    }

    fn request_cosignature(
        &self,
        session: &Session,
        checkpoint: &Checkpoint,
        mut old_size: u64,
        key: &VerifierKey,
    ) -> Result<String, String> {
        // The witness is ahead of the stored anchor if its last response was lost.
        for _ in 0..3 {
            let mut request = format!("old {old_size}\n");
            if (1..=checkpoint.size).contains(&old_size) {
                let params = object! { "old_size": old_size, "size": checkpoint.size };
                let bundle: Bundle =
                    session.call("audit.prove", params).map_err(|error| error.message)?;
                let proofs = bundle.earlier.iter().filter(|earlier| earlier.size == old_size);
                request.extend(
                    proofs.flat_map(|earlier| &earlier.proof).map(|node| format!("{node}\n")),
                );
            }
            let response = send_blocking(&self.url, |http, url| {
                http.post(url).body(format!("{request}\n{checkpoint}"))
            })?;
            let text = String::from_utf8_lossy(&response.body);
            match (response.status, text.trim().parse()) {
                (StatusCode::OK, _) => {
                    let cosigned: Checkpoint = format!("{checkpoint}{text}").parse()?;
                    let is_valid = cosigned.note.body == checkpoint.note.body
                        && cosigned.note.verify_signature(key)?.is_some();
                    return is_valid
                        .then(|| cosigned.to_string())
                        .ok_or("the response has no cosignature by its key".into());
                }
                (StatusCode::CONFLICT, Ok(witness_size)) if witness_size <= checkpoint.size => {
                    old_size = witness_size
                }
                (StatusCode::CONFLICT, Ok(witness_size)) => {
                    return Err(format!(
                        "the witness cosigned {witness_size} entries but the log has {}: the log was rolled back",
                        checkpoint.size
                    ));
                }
                (StatusCode::UNPROCESSABLE_ENTITY, _) => {
                    return Err(
                        "the log does not extend the cosigned checkpoint: the log was rewritten"
                            .into(),
                    );
                }
                (status, _) => return Err(format!("the witness responded with {status}")),
            }
        }
        Err("the witness reported a different tree size on each of 3 attempts".into())
    }

    /// Returns an RFC 3161 response for the checkpoint's body, in base64.
    fn request_timestamp(&self, checkpoint: &Checkpoint) -> Result<String, String> {
        let response = chap_runtime::integrations::timestamp::request_timestamp(
            &self.url,
            &checkpoint.note.body,
        );
        response.map(|response| BASE64_STANDARD.encode(response)).map_err(|error| error.to_string())
    }
}
