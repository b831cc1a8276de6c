use chap_core::RpcError;
use chap_runtime::GateError;

#[derive(Debug, thiserror::Error, uniffi::Error)]
pub enum ChapError {
    /// The call changed nothing. `data` is JSON.
    #[error("{reason} ({code})")]
    Refused { code: i32, reason: String, data: Option<String> },
    /// Nothing may run.
    #[error("Not approved ({outcome})")]
    NotApproved { outcome: String, reason: Option<String> },
}

impl From<RpcError> for ChapError {
    fn from(RpcError { code, message, data }: RpcError) -> Self {
        Self::Refused { code: code.0, reason: message, data: data.map(|data| data.to_string()) }
    }
}

impl From<GateError> for ChapError {
    fn from(error: GateError) -> Self {
        match error {
            GateError::NotApproved { outcome, reason } => {
                Self::NotApproved { outcome: outcome.to_string(), reason: reason.map(Into::into) }
            }
            other => other.into_rpc_error().into(),
        }
    }
}
