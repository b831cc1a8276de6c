//! Ed25519 signatures over a call's canonical form (`security-signed/1.0`).

use base64::Engine as _;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use ed25519_dalek::{Signature, Signer as _, VerifyingKey};

use super::jwk::{Jwk, compute_ed25519_thumbprint};
use super::webauthn::verify_assertion;
use crate::json::{Json, JsonError, object};
use crate::primitives::{Digest, Text};
use crate::protocol::{Entry, ErrorCode, RpcError};

/// A private key and the `kid` under which its owner registered it.
#[derive(Clone)]
pub struct SigningKey {
    pub kid: Text,
    key: ed25519_dalek::SigningKey,
}

impl SigningKey {
    /// If `kid` is `None`, it defaults to the key's RFC 7638 thumbprint.
    pub fn from_seed(seed: &[u8; 32], kid: Option<Text>) -> Self {
        let key = ed25519_dalek::SigningKey::from_bytes(seed);
        let kid = kid.unwrap_or_else(|| compute_ed25519_thumbprint(key.verifying_key().as_bytes()));
        Self { kid, key }
    }

    /// Parses a private JSON Web Key.
    pub fn from_jwk(jwk: &Json) -> Result<Self, RpcError> {
        let seed = jwk
            .get_text("d")
            .filter(|_| jwk.get_text("crv").is_some_and(|curve| curve == "Ed25519"));
        let seed = seed
            .and_then(|seed| BASE64_URL_SAFE_NO_PAD.decode(seed.as_bytes()).ok()?.try_into().ok());
        let seed = seed.ok_or_else(|| {
            ErrorCode::PARAMS.with_message("The signing key is not a private Ed25519 JWK")
        })?;
        Ok(Self::from_seed(&seed, jwk.get_text("kid")))
    }

    pub fn public_bytes(&self) -> [u8; 32] {
        self.key.verifying_key().to_bytes()
    }

    pub fn public_jwk(&self) -> Result<Json, JsonError> {
        let x = BASE64_URL_SAFE_NO_PAD.encode(self.public_bytes());
        object! { "kty": "OKP", "crv": "Ed25519", "kid": self.kid, "use": "sig", "alg": "EdDSA", "x": x }
    }

    pub fn private_jwk(&self) -> Result<Json, JsonError> {
        self.public_jwk()?.with_member(
            "d",
            Some(&Json::string(&BASE64_URL_SAFE_NO_PAD.encode(self.key.as_bytes()))),
        )
    }

    pub fn sign_bytes(&self, message: &[u8]) -> [u8; 64] {
        self.key.sign(message).to_bytes()
    }

    /// Returns `envelope` with `sig` set.
    pub fn sign(&self, envelope: &Json) -> Result<Json, JsonError> {
        let signature = self.sign_bytes(strip_signature(envelope)?.as_str().as_bytes());
        envelope
            .with_member("sig", Some(&Json::string(&format_signature_tag(&self.kid, &signature))))
    }
}

/// Formats a signature as the value of `sig`.
pub fn format_signature_tag(kid: &str, signature: &[u8]) -> String {
    format!("ed25519:{kid}:{}", BASE64_STANDARD.encode(signature))
}

/// Whether `tag` is the signature of `message` by `public_key`.
pub fn verify_tag(public_key: &[u8], message: &[u8], tag: &str) -> bool {
    let encoded = tag.strip_prefix("ed25519:").and_then(|rest| rest.rsplit(':').next());
    let signature = encoded.and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
    signature.is_some_and(|signature| verify_bytes(public_key, message, &signature))
}

pub fn verify_bytes(public_key: &[u8], message: &[u8], signature: &[u8]) -> bool {
    match (VerifyingKey::try_from(public_key), Signature::from_slice(signature)) {
        (Ok(key), Ok(signature)) => key.verify_strict(message, &signature).is_ok(),
        _ => false,
    }
}

fn strip_signature(envelope: &Json) -> Result<Json, JsonError> {
    envelope.with_member("sig", None)
}

/// The hex digest of `envelope` without `sig`. It identifies a signed call independently of the
/// signature.
pub(crate) fn compute_signed_digest(envelope: &Json) -> Result<Text, JsonError> {
    Ok(Digest::hex(&strip_signature(envelope)?.digest()).into())
}

/// Parses the `kid` from a signature tag.
pub fn parse_kid(tag: &str) -> Option<&str> {
    match tag.split(':').collect::<Vec<_>>()[..] {
        ["ed25519" | "webauthn", kid, _] => Some(kid),
        _ => None,
    }
}

/// Returns the public keys that `entry` registers for its sender.
pub fn extract_public_keys(entry: &Entry) -> Vec<Json> {
    let params = entry.params();
    let join_keys = params
        .get("jwks")
        .and_then(|set| set.get("keys"))
        .filter(|_| entry.method() == "participant.join");
    let token_key =
        entry.get_assigned("verify_oidc_token").and_then(|claims| claims.get("cnf")?.get("jwk"));
    let presentation_key =
        entry.get_assigned("verify_vc").and_then(|subject| subject.get("cnf_jwk"));
    let param_key = match entry.method().as_str() {
        "participant.add_key" => params.get("jwk"),
        "participant.rotate_key" => params.get("new_jwk"),
        _ => None,
    };
    join_keys
        .unwrap_or_default()
        .items()
        .chain([param_key, token_key, presentation_key].into_iter().flatten())
        .collect()
}

/// Verifies the `sig` of `envelope` against the public key `jwk`.
pub fn verify_envelope(envelope: &Json, jwk: &Json) -> Result<(), String> {
    let (tag, unsigned) = (
        envelope.get_text("sig").unwrap_or_default(),
        strip_signature(envelope).map_err(|error| error.to_string())?,
    );
    if let Some((_, assertion)) =
        tag.strip_prefix("webauthn:").and_then(|rest| rest.split_once(':'))
    {
        return verify_assertion(&Jwk::try_from(jwk.clone())?, &unsigned, assertion);
    }
    let public_key = jwk.get_text("x").filter(|_| jwk.get("y").is_none());
    let public_key =
        public_key.and_then(|x| BASE64_URL_SAFE_NO_PAD.decode(x.trim_end_matches('=')).ok());
    match public_key.is_some_and(|key| verify_tag(&key, unsigned.as_str().as_bytes(), &tag)) {
        true => Ok(()),
        false => Err("Signature failed verification".into()),
    }
}
