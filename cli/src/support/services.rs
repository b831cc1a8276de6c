//! Arguments for the server's external services.

use std::path::PathBuf;

use chap_core::Text;
use chap_runtime::ServiceOptions;
use chap_runtime::integrations::identity::{CredentialVerifier, OidcSettings};
use chap_runtime::integrations::scitt::ScittClient;
use chap_runtime::platform::http::parse_secure_url;

use super::error::CliError;
use super::files;

#[derive(clap::Args)]
pub struct ServiceArgs {
    /// The checkpoint signing key, instead of the store's default
    #[arg(long, env = "CHAP_CHECKPOINT_KEY", value_name = "FILE")]
    checkpoint_key: Option<PathBuf>,
    /// Sign people in with this OpenID provider. A client secret comes from CHAP_OIDC_CLIENT_SECRET
    #[arg(long, env = "CHAP_OIDC_ISSUER", requires = "oidc_client_id", value_name = "URL", value_parser = validate_secure_url)]
    oidc_issuer: Option<String>,
    #[arg(long, env = "CHAP_OIDC_CLIENT_ID", requires = "oidc_issuer", value_name = "ID")]
    oidc_client_id: Option<String>,
    /// Trust verifiable credentials from this did:key
    #[arg(long, requires = "vc_audience", value_name = "DID")]
    vc_issuer: Vec<Text>,
    /// The audience that verifiable presentations must name
    #[arg(long, requires = "vc_issuer", value_name = "NAME")]
    vc_audience: Option<String>,
    /// A SCITT transparency service. A bearer token comes from CHAP_SCITT_TOKEN
    #[arg(long, requires = "scitt_key", value_name = "URL", value_parser = validate_secure_url)]
    scitt_url: Option<String>,
    /// The SCITT service's public JWK
    #[arg(long, requires = "scitt_url", value_name = "FILE")]
    scitt_key: Option<PathBuf>,
}

fn validate_secure_url(url: &str) -> Result<String, String> {
    parse_secure_url(url).map(|_| url.to_owned())
}

impl ServiceArgs {
    pub fn load_services(self) -> Result<ServiceOptions, CliError> {
        self.checkpoint_key
            .as_deref()
            .map(chap_runtime::platform::checkpoint_keys::read_keys)
            .transpose()?;
        let scitt = self.scitt_url.zip(self.scitt_key).map(|(url, key)| {
            let (public_key, token) =
                (files::read_json(&key)?.deserialize()?, std::env::var("CHAP_SCITT_TOKEN").ok());
            Ok::<_, CliError>(ScittClient { url, public_key, token })
        });
        Ok(ServiceOptions {
            checkpoint_key: self.checkpoint_key,
            oidc: self
                .oidc_issuer
                .zip(self.oidc_client_id)
                .map(|(issuer, audience)| OidcSettings { issuer, audience }),
            credentials: self
                .vc_audience
                .map(|audience| CredentialVerifier { trusted_issuers: self.vc_issuer, audience }),
            scitt: scitt.transpose()?,
        })
    }
}
