//! Verifies WebAuthn assertions in CHAP's `webauthn:` signature tag.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, UnparsedPublicKey};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::Deserialize;

use super::jwk::{Jwk, decode_p256_point};
use crate::json::{Json, Limits};
use crate::primitives::{Digest, Text};

const USER_PRESENT_AND_VERIFIED: u8 = 0x01 | 0x04;
const MIN_AUTHENTICATOR_BYTES: usize = 37;

#[derive(Deserialize)]
struct RelyingParty {
    rp_id: Text,
    origins: Option<Vec<Text>>,
}

/// Computes the WebAuthn challenge for the envelope `unsigned`.
pub fn compute_challenge(unsigned: &Json) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(unsigned.digest().0)
}

/// Performs the relying party's checks, in the order that the profile specifies.
pub(crate) fn verify_assertion(jwk: &Jwk, unsigned: &Json, assertion: &str) -> Result<(), String> {
    let relying_party = jwk
        .as_json()
        .get("webauthn")
        .and_then(|relying_party| relying_party.deserialize::<RelyingParty>().ok());
    let (relying_party, point) = relying_party
        .zip(decode_p256_point(jwk.as_json()))
        .ok_or_else(|| format!("Key {} is not a WebAuthn key", jwk.kid()))?;
    let parts: Result<Vec<_>, _> =
        assertion.split('.').map(|part| BASE64_URL_SAFE_NO_PAD.decode(part)).collect();
    let Ok([authenticator, client_text, signature]) = parts.as_deref() else {
        return Err("Malformed signature tag".into());
    };

    let client = Json::parse(client_text, Limits::CALL).unwrap_or_default();
    let client_field_equals =
        |name, expected: &str| client.get_text(name).is_some_and(|value| value == expected);
    let origins = relying_party.origins.unwrap_or_default();
    let flags = authenticator.get(32).copied().unwrap_or_default();
    let signed = [&authenticator[..], &Digest::from_data(client_text).0].concat();
    let checks = [
        (client.is_object(), "WebAuthn clientDataJSON is not a JSON object"),
        (
            client_field_equals("type", "webauthn.get"),
            "WebAuthn clientDataJSON type is not webauthn.get",
        ),
        (
            client_field_equals("challenge", &compute_challenge(unsigned)),
            "WebAuthn challenge is not the digest of this request",
        ),
        (
            origins.is_empty()
                || origins.iter().any(|origin| client_field_equals("origin", origin)),
            "WebAuthn origin is not one the key allows",
        ),
        (authenticator.len() >= MIN_AUTHENTICATOR_BYTES, "WebAuthn authenticatorData is too short"),
        (
            authenticator.starts_with(&Digest::from_data(relying_party.rp_id.as_bytes()).0),
            "WebAuthn rpIdHash does not match the key's rp_id",
        ),
        (
            flags & USER_PRESENT_AND_VERIFIED == USER_PRESENT_AND_VERIFIED,
            "WebAuthn assertion lacks user presence or verification",
        ),
        (
            UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, point)
                .verify(&signed, signature)
                .is_ok(),
            "Signature failed verification",
        ),
    ];
    checks
        .iter()
        .find(|(is_valid, _)| !is_valid)
        .map_or(Ok(()), |(_, failure)| Err((*failure).into()))
}
