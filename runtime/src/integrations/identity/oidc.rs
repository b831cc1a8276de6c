//! OpenID Connect: discovery, the provider's keys, and ID tokens.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chap_core::Json;
use chap_core::json::Limits;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use parking_lot::Mutex;
use serde::Deserialize;

use super::jwt::build_validation;
use crate::platform::http::{parse_secure_url, send_blocking};

/// The maximum time for which a key stays trusted after the provider removes it.
const JWKS_TTL: Duration = Duration::from_secs(600);
/// Rate-limits the JWKS requests that unknown key ids trigger.
const MIN_REFETCH_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OidcSettings {
    pub issuer: String,
    /// The client id, which a token's `aud` must contain.
    pub audience: String,
}

#[derive(Deserialize)]
pub struct Discovery {
    issuer: String,
    jwks_uri: String,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
}

pub struct Provider {
    pub discovery: Discovery,
    keys: Json,
    fetched_at: Instant,
}

pub struct OidcVerifier {
    pub settings: OidcSettings,
    cached_provider: Mutex<Option<Arc<Provider>>>,
}

fn fetch_json(url: &str) -> Result<Json, String> {
    let response = send_blocking(&parse_secure_url(url)?, |http, url| http.get(url))?;
    let json =
        Json::parse(response.body, Limits::NONE).ok().filter(|_| response.status.is_success());
    json.ok_or_else(|| format!("{url} returned HTTP {} with no JSON document", response.status))
}

impl OidcVerifier {
    pub fn new(settings: OidcSettings) -> Self {
        Self { settings, cached_provider: Mutex::default() }
    }

    pub fn get_provider(&self) -> Result<Arc<Provider>, String> {
        self.get_provider_with_max_age(JWKS_TTL)
    }

    fn get_provider_with_max_age(&self, max_age: Duration) -> Result<Arc<Provider>, String> {
        let mut cached_provider = self.cached_provider.lock();
        if let Some(provider) =
            cached_provider.as_ref().filter(|provider| provider.fetched_at.elapsed() < max_age)
        {
            return Ok(provider.clone());
        }
        let issuer = &self.settings.issuer;
        let discovery: Discovery = fetch_json(&format!(
            "{}/.well-known/openid-configuration",
            issuer.trim_end_matches('/')
        ))?
        .deserialize()
        .map_err(|error| format!("invalid OIDC discovery document: {error}"))?;
        if discovery.issuer != *issuer {
            return Err(format!(
                "OIDC issuer mismatch: expected {issuer}, found {}",
                discovery.issuer
            ));
        }
        let keys = fetch_json(&discovery.jwks_uri)?.get("keys").unwrap_or_default();
        Ok(cached_provider
            .insert(Arc::new(Provider { discovery, keys, fetched_at: Instant::now() }))
            .clone())
    }

    /// Returns the token's claims. A verified email address is added as `chap_default_uri`:
    /// `human:<email>`.
    pub fn verify(&self, token: &str) -> Result<Json, String> {
        let header = jsonwebtoken::decode_header(token)
            .map_err(|error| format!("invalid JWT header: {error}"))?;
        let find_key = |provider: Arc<Provider>| {
            let matches_kid = |key: &Json| {
                header
                    .kid
                    .as_ref()
                    .is_none_or(|kid| key.get_text("kid").is_some_and(|key_id| key_id == kid))
            };
            let mut signing_keys = provider
                .keys
                .items()
                .filter(|key| key.get_text("use").is_none_or(|purpose| purpose == "sig"));
            signing_keys.find(matches_kid).and_then(|key| {
                DecodingKey::from_jwk(&serde_json::from_str::<Jwk>(key.as_str()).ok()?).ok()
            })
        };
        let key = match find_key(self.get_provider()?) {
            Some(key) => Some(key),
            None => find_key(self.get_provider_with_max_age(MIN_REFETCH_INTERVAL)?),
        };
        // A published key must not be used as an HMAC secret.
        let key = key
            .filter(|key| key.family() != AlgorithmFamily::Hmac)
            .ok_or("the provider's JWKS has no public key for the token's kid")?;
        let OidcSettings { issuer, audience } = &self.settings;
        let validation =
            build_validation(header.alg, issuer, Some(audience), &["exp", "iss", "aud", "sub"]);
        let claims = jsonwebtoken::decode::<Json>(token, &key, &validation)
            .map_err(|error| format!("the token is invalid: {error}"))?
            .claims;
        if claims.get_text("azp").is_some_and(|party| party != audience)
            && claims.get("aud").is_some_and(|audiences| audiences.items().count() > 1)
        {
            return Err(format!("the token's azp is not the audience {audience}"));
        }
        let is_verified = claims
            .get("email_verified")
            .is_some_and(|flag| flag.as_str().trim_matches('"') == "true");
        let default_uri = claims
            .get_text("email")
            .filter(|_| is_verified)
            .map(|email| Json::string(&format!("human:{email}")));
        claims
            .with_member("chap_default_uri", default_uri.as_ref())
            .map_err(|error| error.to_string())
    }
}
