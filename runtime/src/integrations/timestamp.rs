//! Requests and verifies RFC 3161 timestamps.

use std::error::Error;

use chap_core::{Digest, Timestamp};
use cms::cert::x509::der::asn1::{GeneralizedTime, ObjectIdentifier, OctetString};
use cms::cert::x509::der::oid::db::{rfc5280, rfc5911, rfc5912};
use cms::cert::x509::der::{Any, Decode, Encode, Tag};
use cms::cert::x509::spki::AlgorithmIdentifierOwned;
use cms::content_info::ContentInfo;
use cms::signed_data::SignedData;
use reqwest::Url;
use reqwest::header::CONTENT_TYPE;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, UnixTime};
use sha2::{Digest as _, Sha256, Sha384, Sha512};
use webpki::{ALL_VERIFICATION_ALGS, EndEntityCert, KeyUsage, anchor_from_trusted_cert};

use crate::platform::http::send_blocking;

const TST_INFO: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.16.1.4");

type TimestampResult<T> = Result<T, Box<dyn Error>>;

/// Returns the authority's `TimeStampResp` for `text`. Its signature is not verified here.
pub fn request_timestamp(authority: &Url, text: &str) -> TimestampResult<Vec<u8>> {
    let hash = AlgorithmIdentifierOwned { oid: rfc5912::ID_SHA_256, parameters: Some(Any::null()) };
    let imprint = [
        Any::encode_from(&hash)?,
        Any::encode_from(&OctetString::new(Digest::from_data(text).0)?)?,
    ];
    let (version, cert_req) = (Any::encode_from(&1)?, Any::encode_from(&true)?);
    let query = [version, Any::encode_from(&imprint)?, cert_req].to_der()?;
    let response = send_blocking(authority, |http, url| {
        http.post(url).header(CONTENT_TYPE, "application/timestamp-query").body(query)
    })?;
    if !response.status.is_success() {
        return Err(format!("the timestamp authority returned HTTP {}", response.status).into());
    }
    TimestampToken::parse(text, &response.body).map(|_| response.body)
}

/// A timestamp authority's certificate chain, with the root last.
pub(crate) struct TimestampAuthority(Vec<CertificateDer<'static>>);

impl TimestampAuthority {
    pub fn from_pem(pem: &str) -> Option<Self> {
        let chain: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes()).flatten().collect();
        (!chain.is_empty()).then_some(Self(chain))
    }

    /// Verifies that this authority signed `response` for `text`, and returns its `genTime`.
    pub fn verify_token(&self, text: &str, response: &[u8]) -> TimestampResult<Timestamp> {
        let TimestampToken { signed, content, generated_at } =
            TimestampToken::parse(text, response)?;
        let signer =
            signed.signer_infos.0.get(0).ok_or("the timestamp token has no `SignerInfo`")?;
        let attributes =
            signer.signed_attrs.as_ref().ok_or("the timestamp token has no signed attributes")?;
        let has_attribute = |name, expected: &[u8]| {
            let mut matching = attributes.iter().filter(|attribute| attribute.oid == name);
            matching.any(|attribute| attribute.values.iter().map(Any::value).eq([expected]))
        };
        let digests: [&[u8]; 3] =
            [&Sha256::digest(&content), &Sha384::digest(&content), &Sha512::digest(&content)];
        if !has_attribute(rfc5911::ID_CONTENT_TYPE, TST_INFO.as_bytes())
            || !digests.iter().any(|digest| has_attribute(rfc5911::ID_MESSAGE_DIGEST, digest))
        {
            return Err("RFC 3161 `messageDigest` or `contentType` does not match `TSTInfo`".into());
        }

        let (certificate, root) =
            self.0.first().zip(self.0.last()).ok_or("the certificate chain is empty")?;
        let (certificate, message) = (EndEntityCert::try_from(certificate)?, attributes.to_der()?);
        let signature = signer.signature.as_bytes();
        let mut algorithms = ALL_VERIFICATION_ALGS.iter();
        if !algorithms
            .any(|algorithm| certificate.verify_signature(*algorithm, &message, signature).is_ok())
        {
            return Err("the token's signature does not match the authority's certificate".into());
        }
        certificate
            .verify_for_usage(
                ALL_VERIFICATION_ALGS,
                &[anchor_from_trusted_cert(root)?],
                &self.0,
                UnixTime::since_unix_epoch(generated_at),
                KeyUsage::required(rfc5280::ID_KP_TIME_STAMPING.as_bytes()),
                None,
                None,
            )
            .map_err(|error| {
                format!("the certificate chain is invalid for timestamping at `genTime`: {error}")
            })?;
        Ok(Timestamp(generated_at.as_millis() as i64))
    }
}

struct TimestampToken {
    signed: SignedData,
    /// The `TSTInfo`, as it was signed.
    content: Vec<u8>,
    /// The `genTime`, since the Unix epoch.
    generated_at: std::time::Duration,
}

impl TimestampToken {
    /// Parses a `TimeStampResp`, whose `messageImprint` must match `text`.
    fn parse(text: &str, response: &[u8]) -> TimestampResult<Self> {
        // A response has a token only if the request was granted.
        let token = Vec::<Any>::from_der(response)?
            .into_iter()
            .nth(1)
            .ok_or("the timestamp request was refused")?;
        let signed: SignedData = token.decode_as::<ContentInfo>()?.content.decode_as()?;
        let content = signed
            .encap_content_info
            .econtent
            .as_ref()
            .ok_or("the timestamp token has no `TSTInfo`")?
            .value();
        let [_version, _policy, imprint, _serial, time, ..] = &*Vec::<Any>::from_der(content)?
        else {
            return Err("`TSTInfo` has too few fields".into());
        };
        let [hash, digest]: [Any; 2] = imprint.decode_as()?;
        if hash.decode_as::<AlgorithmIdentifierOwned>()?.oid != rfc5912::ID_SHA_256
            || digest.value() != Digest::from_data(text).0
        {
            return Err("`messageImprint` does not match the checkpoint's SHA-256 digest".into());
        }
        // The parser rejects fractional seconds, which many authorities send, so they are rounded
        // up.
        let (seconds, rest) = time.value().split_at_checked(14).ok_or("`genTime` is too short")?;
        let whole_seconds: GeneralizedTime =
            Any::new(Tag::GeneralizedTime, [seconds, b"Z"].concat())?.decode_as()?;
        let generated_at = whole_seconds.to_unix_duration()
            + std::time::Duration::from_secs((rest != b"Z").into());
        Ok(Self { content: content.to_vec(), signed, generated_at })
    }
}
