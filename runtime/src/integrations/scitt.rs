//! Registers statements with a transparency service over SCRAPI, and verifies its receipts.

use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use chap_core::json::JsonObject;
use chap_core::{Json, object};
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use reqwest::{RequestBuilder, StatusCode};
use serde::Deserialize;

use crate::platform::http::{parse_secure_url, send_blocking};

const COSE_MEDIA_TYPE: &str = "application/cose";
const MAX_POLL_COUNT: u32 = 60;
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScittClient {
    pub url: String,
    /// The service's public JWK: Ed25519 or P-256.
    pub public_key: JsonObject,
    /// Sent as a bearer token.
    pub token: Option<String>,
}

fn decode_base64_field(object: &Json, name: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(object.get(name)?.text()?.as_bytes()).ok()
}

impl ScittClient {
    /// Returns the statement with its verified receipt, or null if the service rejected it.
    pub(crate) fn submit(&self, statement: &Json) -> Result<Json, String> {
        let cose = decode_base64_field(statement, "cose_sign1")
            .ok_or("the statement has no cose_sign1")?;
        let entries_url = parse_secure_url(&format!("{}/entries", self.url.trim_end_matches('/')))?;
        let add_headers = |request: RequestBuilder| {
            self.token.iter().fold(request.header(ACCEPT, COSE_MEDIA_TYPE), |request, token| {
                request.bearer_auth(token)
            })
        };
        let mut response = send_blocking(&entries_url, |http, url| {
            add_headers(http.post(url)).header(CONTENT_TYPE, COSE_MEDIA_TYPE).body(cose.clone())
        })?;
        let mut poll_url = None;
        for poll_index in 0..MAX_POLL_COUNT {
            match response.status {
                StatusCode::OK | StatusCode::CREATED if !response.body.is_empty() => break,
                StatusCode::TOO_MANY_REQUESTS if poll_url.is_some() => {}
                status if status.is_client_error() => return Ok(Json::NULL),
                status if status.is_server_error() => {
                    return Err(format!("the transparency service returned HTTP {status}"));
                }
                // The bearer token must not be sent to another origin.
                _ => {
                    poll_url = response
                        .location
                        .filter(|next| next.origin() == entries_url.origin())
                        .or(poll_url)
                }
            }
            std::thread::sleep(POLL_INTERVAL * poll_index.min(1));
            response = send_blocking(
                poll_url.as_ref().ok_or(
                    "the transparency service returned no same-origin Location for the receipt",
                )?,
                |http, url| add_headers(http.get(url)),
            )?;
        }
        let receipt = object! { "statement": BASE64_STANDARD.encode(&cose), "receipt": BASE64_STANDARD.encode(&response.body) };
        receipt
            .ok()
            .filter(|receipt| self.verify(receipt))
            .ok_or("the transparency service returned no valid receipt".into())
    }

    pub(crate) fn verify(&self, stored_receipt: &Json) -> bool {
        let parts = decode_base64_field(stored_receipt, "receipt")
            .zip(decode_base64_field(stored_receipt, "statement"));
        parts.is_some_and(|(receipt, statement)| {
            chap_core::proof::verify_receipt(&receipt, &statement, &self.public_key)
        })
    }
}
