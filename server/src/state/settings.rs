//! The server's configuration.

use std::num::NonZeroU32;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use chap_core::Text;
use chap_core::crypto::{KeyUse, VerifierKey};
use chap_runtime::integrations::identity::{OidcSettings, OidcVerifier};
use chap_runtime::platform::http::parse_http_url;
use hmac::{Hmac, KeyInit};
use reqwest::Url;

/// The minimum that Standard Webhooks allows.
const MIN_SECRET_BYTES: usize = 24;

pub struct Settings {
    /// The external base URL, if it differs from the listen address.
    pub public_url: Option<Url>,
    /// Accepted `Host` names besides that of `public_url`, `localhost` and IP literals.
    pub allowed_hosts: Vec<String>,
    /// Requests per second, per token.
    pub rate_limit: NonZeroU32,
    /// If false, any caller can act as any member. Allowed on loopback only.
    pub requires_authentication: bool,
    pub webhooks: Vec<Webhook>,
    pub anchor_services: Vec<AnchorService>,
    pub checkpoint_interval_seconds: NonZeroU32,
    /// Set if people sign in through an OpenID provider.
    pub oidc_client: Option<OidcClient>,
    /// Whether `/mcp` exposes every method instead of the sign-off tools.
    pub mcp_all_methods: bool,
    /// See [`chap_runtime::admin::members::resolve_default_workspace`].
    pub default_workspace: Option<Text>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            public_url: None,
            allowed_hosts: Vec::new(),
            rate_limit: Self::DEFAULT_RATE_LIMIT,
            requires_authentication: true,
            webhooks: Vec::new(),
            anchor_services: Vec::new(),
            checkpoint_interval_seconds: Self::DEFAULT_CHECKPOINT_INTERVAL_SECONDS,
            oidc_client: None,
            mcp_all_methods: false,
            default_workspace: None,
        }
    }
}

impl Settings {
    pub const DEFAULT_CHECKPOINT_INTERVAL_SECONDS: NonZeroU32 = NonZeroU32::MIN.saturating_add(59);
    pub const DEFAULT_RATE_LIMIT: NonZeroU32 = NonZeroU32::MIN.saturating_add(99_999);

    /// Whether only this machine can reach a server on `address`. A public URL or an allowed host
    /// implies a reverse proxy, whose requests also arrive on loopback.
    pub(crate) fn is_loopback_only(&self, address: std::net::SocketAddr) -> bool {
        address.ip().is_loopback() && self.public_url.is_none() && self.allowed_hosts.is_empty()
    }

    pub fn validate(&self, address: std::net::SocketAddr) -> Result<(), String> {
        if self.requires_authentication || self.is_loopback_only(address) {
            Ok(())
        } else {
            Err(format!(
                "authentication can be disabled on loopback only, without --public-url or --allow-host; the listen address is {address}"
            ))
        }
    }
}

pub struct Webhook {
    pub(crate) url: Url,
    pub(crate) signer: Option<Hmac<sha2::Sha256>>,
    pub(crate) is_slack: bool,
}

impl Webhook {
    /// `secret` is `whsec_` followed by base64. It is optional for Slack, which verifies no
    /// signature.
    pub fn new(url: &str, secret: Option<&str>, is_slack: bool) -> Result<Self, String> {
        let url = parse_http_url(url).map_err(|cause| format!("a webhook URL {cause}"))?;
        let key = secret.and_then(|secret| {
            BASE64_STANDARD.decode(secret.trim().trim_start_matches("whsec_")).ok()
        });
        let signer = key
            .filter(|key| key.len() >= MIN_SECRET_BYTES)
            .and_then(|key| Hmac::new_from_slice(&key).ok());
        if signer.is_none() && !is_slack {
            return Err(format!(
                "CHAP_WEBHOOK_SECRET must be whsec_ followed by at least {MIN_SECRET_BYTES} bytes in base64, \
                 such as whsec_$(openssl rand -base64 32)"
            ));
        }
        Ok(Self { url, signer, is_slack })
    }
}

/// A witness or timestamp authority. Its responses are signed, so plain HTTP is sufficient.
#[derive(Clone)]
pub struct AnchorService {
    pub(crate) name: Text,
    pub(crate) url: Url,
    /// `None` for a timestamp authority.
    pub(crate) witness_key: Option<VerifierKey>,
}

impl AnchorService {
    /// Parses `KEY@URL`.
    pub fn parse_witness(text: &str) -> Result<Self, String> {
        let (key, rest) =
            text.split_once("@http").ok_or("must be KEY@URL, as `chap witness` prints it")?;
        let key: VerifierKey = key.parse()?;
        if key.key_use != KeyUse::Witness {
            return Err(format!("{} is not a witness's key", key.name));
        }
        let url = parse_http_url(&format!("http{}/add-checkpoint", rest.trim_end_matches('/')))?;
        Ok(Self { name: key.name.clone(), url, witness_key: Some(key) })
    }

    pub fn parse_timestamp_authority(text: &str) -> Result<Self, String> {
        let url = parse_http_url(text)?;
        let host = url.host_str().ok_or("must be a URL with a host")?;
        Ok(Self { name: format!("tsa:{host}").into(), url, witness_key: None })
    }
}

/// The server's registration with an OpenID provider.
pub struct OidcClient {
    pub(crate) oidc: OidcVerifier,
    pub(crate) client_secret: Option<String>,
}

impl OidcClient {
    pub fn new(settings: OidcSettings, client_secret: Option<String>) -> Self {
        Self { oidc: OidcVerifier::new(settings), client_secret }
    }
}
