//! JSON Web Keys (RFC 7517) and their thumbprints (RFC 7638).

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::json::{Json, JsonObject, object};
use crate::primitives::{Digest, Text};

/// The RFC 7638 thumbprint of an OKP or EC key.
pub fn compute_thumbprint(jwk: &Json) -> Option<Text> {
    let [crv, kty, x, y] = ["crv", "kty", "x", "y"].map(|name| jwk.get_text(name));
    let x = x?;
    let required = object! { "crv": crv, "kty": kty, "x": x, "y": y }.ok()?;
    Some(BASE64_URL_SAFE_NO_PAD.encode(required.digest().0).into())
}

/// Decodes a P-256 JWK as an uncompressed point.
pub fn decode_p256_point(jwk: &Json) -> Option<Vec<u8>> {
    let coordinate = |name| BASE64_URL_SAFE_NO_PAD.decode(jwk.get_text(name)?.as_bytes()).ok();
    (jwk.get_text("crv")? == "P-256")
        .then_some([vec![4], coordinate("x")?, coordinate("y")?].concat())
}

/// The RFC 7638 thumbprint of a raw Ed25519 public key.
pub(super) fn compute_ed25519_thumbprint(public_key: &[u8; 32]) -> Text {
    let x = BASE64_URL_SAFE_NO_PAD.encode(public_key);
    let members = format!(r#"{{"crv":"Ed25519","kty":"OKP","x":"{x}"}}"#);
    BASE64_URL_SAFE_NO_PAD.encode(Digest::from_data(members).0).into()
}

/// A public key, as a JSON Web Key with a `kid`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "Json")]
#[schemars(with = "JsonObject", inline)]
pub struct Jwk(Json);

impl Jwk {
    pub fn kid(&self) -> Text {
        self.get_field("kid").unwrap_or_default()
    }

    pub fn get_field(&self, name: &str) -> Option<Text> {
        self.0.get_text(name)
    }

    pub fn as_json(&self) -> &Json {
        &self.0
    }

    pub fn is_same_key(&self, other: &Self) -> bool {
        ["kty", "crv", "x", "y"].iter().all(|name| self.get_field(name) == other.get_field(name))
    }
}

impl TryFrom<Json> for Jwk {
    type Error = &'static str;

    fn try_from(json: Json) -> Result<Self, Self::Error> {
        match json.get_text("kid") {
            _ if json.get("d").is_some() => {
                Err("contains the private key parameter d; send only the public key")
            }
            Some(kid) if !kid.is_empty() => Ok(Self(json)),
            _ => Err("must be a key with a kid"),
        }
    }
}
