use std::sync::Arc;

use chap_core::json::{JsonObject, Limits};
use chap_core::storage::Store;
use chap_core::{Json, RpcError};
use chap_runtime::{Client, LocalClient, RemoteClient, ServiceOptions};
use chap_store::IfMissing;

use crate::error::ChapError;

pub(crate) fn parse_json(text: &str) -> Result<Json, RpcError> {
    Ok(Json::parse(text, Limits::NONE)?)
}

#[derive(uniffi::Object)]
pub struct Coordinator {
    pub(crate) client: Arc<dyn Client>,
    store: Option<Arc<dyn Store>>,
}

#[uniffi::export]
impl Coordinator {
    /// `db` is a file path, a `postgres://` URL or `:memory:`. `options` is a JSON object.
    #[uniffi::constructor(default(options = None))]
    pub fn open_store(db: &str, options: Option<String>) -> Result<Self, ChapError> {
        let values: JsonObject = parse_json(options.as_deref().unwrap_or("{}"))?
            .deserialize()
            .map_err(RpcError::from)?;
        let ((services, options), store) = (
            ServiceOptions::parse_options(&values)?,
            chap_store::open_store(db, IfMissing::Create).map_err(RpcError::from)?,
        );
        Ok(Self {
            client: LocalClient::with_services(store.clone(), options, services),
            store: Some(store),
        })
    }

    #[uniffi::constructor]
    pub fn connect(url: &str, token: &str) -> Result<Self, ChapError> {
        Ok(Self {
            client: RemoteClient::new(url, Some(token), RemoteClient::DEFAULT_RETRY_TIMEOUT)?,
            store: None,
        })
    }

    /// Sends one JSON-RPC call and returns its response. A refusal is a response too.
    pub fn dispatch(&self, envelope: &str) -> String {
        self.client.dispatch_text(envelope)
    }

    /// Commits all of the calls or none, and returns a response for each.
    pub fn dispatch_batch(&self, envelopes: Vec<String>) -> Vec<String> {
        self.client.dispatch_text_batch(&envelopes)
    }

    /// Releases the store at once, without waiting for the garbage collector.
    pub fn close_store(&self) {
        self.store.iter().for_each(|store| store.close());
    }
}

/// Checks an export or a proof bundle, and returns the report as JSON; its `ok` may be false.
///
/// `expected` is a JSON object of trusted values, such as `{"head": "sha256:..."}`.
#[uniffi::export(default(expected = None))]
pub fn verify_file(path: &str, expected: Option<String>) -> Result<String, ChapError> {
    let expected =
        parse_json(expected.as_deref().unwrap_or("{}"))?.deserialize().map_err(RpcError::from)?;
    Ok(chap_runtime::audit::verify::verify_file(path.as_ref(), &expected)?.to_string())
}
