//! Verifiable presentations and credentials as JWTs, between Ed25519 `did:key` identifiers.

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chap_core::{Json, Text, crypto, object};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;

use super::jwt::build_validation;
use crate::platform::get_current_time;

/// The multicodec prefix of an Ed25519 public key.
const ED25519_MULTICODEC_PREFIX: [u8; 2] = [0xed, 0x01];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CredentialVerifier {
    pub trusted_issuers: Vec<Text>,
    /// The required `aud` of a presentation, which prevents replay of one made for another
    /// verifier.
    pub audience: String,
}

/// Returns the public key of a `did:key`, as a JWK's `x`.
fn decode_did_key(did: &str) -> Result<String, String> {
    let bytes = did
        .strip_prefix("did:key:z")
        .filter(|key| key.len() < 64)
        .and_then(|key| bs58::decode(key).into_vec().ok());
    let key = bytes.as_deref().and_then(|bytes| bytes.strip_prefix(&ED25519_MULTICODEC_PREFIX));
    key.map(|key| BASE64_URL_SAFE_NO_PAD.encode(key))
        .ok_or_else(|| "the JWT's iss is not an Ed25519 did:key".into())
}

/// Accepts a bare JWT, `{"jwt": ...}`, or a `data:` URL envelope of the VC data model 2.0.
fn extract_jwt(value: &Json) -> Option<Text> {
    let enveloped = || Some(value.get_text("id")?.strip_prefix("data:")?.split_once(',')?.1.into());
    value.text().map(Text::from).or_else(|| value.get_text("jwt")).or_else(enveloped)
}

/// Verifies `token` with its issuer's `did:key`, and returns the issuer and the claims.
fn verify_jwt(
    token: &str,
    audience: Option<&str>,
    required: &[&str],
) -> Result<(Text, Json), String> {
    let create_error = |error: jsonwebtoken::errors::Error| format!("the JWT is invalid: {error}");
    let unverified_claims: Json =
        jsonwebtoken::dangerous::insecure_decode_claims(token).map_err(create_error)?;
    let signer = unverified_claims.get_text("iss").ok_or("the JWT has no iss claim")?;
    let key = DecodingKey::from_ed_components(&decode_did_key(&signer)?).map_err(create_error)?;
    let validation = build_validation(Algorithm::EdDSA, &signer, audience, required);
    Ok((signer, jsonwebtoken::decode(token, &key, &validation).map_err(create_error)?.claims))
}

impl CredentialVerifier {
    /// Returns the holder, the holder's key, and the participant URI that a trusted issuer attests.
    pub(crate) fn verify(&self, presentation: &Json) -> Result<Json, String> {
        let token = extract_jwt(presentation).ok_or("the presentation has no JWT")?;
        let (holder, claims) = verify_jwt(&token, Some(&self.audience), &["iss", "aud", "exp"])?;
        let credentials =
            claims.get("vp").unwrap_or(claims).get("verifiableCredential").unwrap_or_default();
        let mut cause = "the presentation has no credential".to_owned();
        for credential in credentials.items().take(16) {
            match self.verify_credential(&credential, &holder) {
                Ok(uri) => return build_holder_claims(&holder, &uri),
                Err(error) => cause = error,
            }
        }
        Err(cause)
    }

    fn verify_credential(&self, credential: &Json, holder: &Text) -> Result<Text, String> {
        let (issuer, claims) = verify_jwt(
            &extract_jwt(credential).ok_or("a credential is not a JWT")?,
            None,
            &["iss"],
        )?;
        let body = claims.get("vc").unwrap_or(claims.clone());
        let subject = body.get("credentialSubject").unwrap_or_default();
        let read_time = |names: [&str; 2]| {
            names
                .iter()
                .find_map(|name| body.get(name))
                .map(|time| time.deserialize::<chap_core::Timestamp>())
        };
        let now = get_current_time();
        let has_expired = read_time(["validUntil", "expirationDate"])
            .is_some_and(|end| !end.is_ok_and(|end| now < end));
        let is_not_yet_valid = read_time(["validFrom", "issuanceDate"])
            .is_some_and(|start| !start.is_ok_and(|start| start <= now.plus_millis(30_000)));
        match () {
            () if !self.trusted_issuers.contains(&issuer) => {
                Err(format!("{issuer} is not a trusted issuer"))
            }
            () if claims.get_text("sub").or_else(|| subject.get_text("id")).as_ref()
                != Some(holder) =>
            {
                Err(format!("the credential's subject is not the holder {holder}"))
            }
            () if has_expired || is_not_yet_valid => {
                Err("the credential has expired or is not valid yet".into())
            }
            () if body.get("credentialStatus").is_some() => {
                Err("the credential has a status list, which is not checked here".into())
            }
            () => subject
                .get_text("chap_participant_uri")
                .ok_or("the credential has no chap_participant_uri".into()),
        }
    }
}

fn build_holder_claims(holder: &str, uri: &str) -> Result<Json, String> {
    let x = decode_did_key(holder)?;
    let build_claims = || {
        let key = object! { "kty": "OKP", "crv": "Ed25519", "x": x }?;
        let key = key.with_member(
            "kid",
            crypto::compute_thumbprint(&key).map(|kid| Json::string(&kid)).as_ref(),
        )?;
        object! { "holder": holder, "chap_participant_uri": uri, "cnf_jwk": key }
    };
    build_claims().map_err(|error| error.to_string())
}
