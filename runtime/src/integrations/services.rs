//! Options that need files or a network, and the built-in hooks that they enable.

use std::path::PathBuf;
use std::sync::Arc;

use chap_core::json::JsonObject;
use chap_core::{Hook, Json, Options, RpcError};
use serde::Deserialize;

use super::scitt::ScittClient;
use crate::integrations::identity::{CredentialVerifier, OidcSettings, OidcVerifier};

const OPTION_NAMES: [&str; 4] = ["checkpoint_key", "oidc", "credentials", "scitt"];

type BuiltInHook = Arc<dyn Fn(&Json) -> Option<Json> + Send + Sync>;

#[derive(Default, Deserialize)]
pub struct ServiceOptions {
    /// The key file for signing checkpoints. Overrides the store's default key file.
    pub checkpoint_key: Option<PathBuf>,
    pub oidc: Option<OidcSettings>,
    pub credentials: Option<CredentialVerifier>,
    pub scitt: Option<ScittClient>,
}

impl ServiceOptions {
    /// Splits the flat options object of a binding into service options and coordinator options.
    pub fn parse_options(values: &JsonObject) -> Result<(Self, Options), RpcError> {
        let remaining = OPTION_NAMES
            .iter()
            .try_fold(Json::clone(values), |remaining, name| remaining.with_member(name, None))?;
        Ok((values.deserialize()?, Options::from_json(&remaining.deserialize()?)?))
    }

    /// Adds the built-in hooks to `options`. A hook that the application has set takes precedence.
    pub(crate) fn install_hooks(self, options: &mut Options) {
        let mut install = |hook, handler: BuiltInHook| {
            options
                .hooks
                .entry(hook)
                .or_insert(Arc::new(move |arguments: &[Json]| handler(arguments.first()?)));
        };
        if let Some(oidc) = self.oidc.map(OidcVerifier::new) {
            install(
                Hook::VerifyOidcToken,
                Arc::new(move |token| log_failure(oidc.verify(&token.text()?))),
            );
        }
        if let Some(credentials) = self.credentials {
            install(
                Hook::VerifyVc,
                Arc::new(move |presentation| log_failure(credentials.verify(presentation))),
            );
        }
        if let Some(scitt) = self.scitt.map(Arc::new) {
            let submitter = scitt.clone();
            install(
                Hook::ScittSubmitter,
                Arc::new(move |statement| log_failure(submitter.submit(statement))),
            );
            install(
                Hook::VerifyScittReceipt,
                Arc::new(move |receipt| Json::from_value(&scitt.verify(receipt)).ok()),
            );
        }
    }
}

/// Logs the cause of an error, which must not reach the caller.
fn log_failure(result: Result<Json, String>) -> Option<Json> {
    result.inspect_err(|cause| tracing::warn!(cause, "a built-in verifier or service failed")).ok()
}
