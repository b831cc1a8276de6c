//! SCITT's signed statements (RFC 9943), and its receipts for RFC 9162 trees (RFC 9942).

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use coset::cbor::Value;
use coset::{CoseSign1, CoseSign1Builder, HeaderBuilder, Label, TaggedCborSerializable, iana};

use super::node::Node;
use super::tree::compute_root_from_path;
use crate::crypto::{SigningKey, decode_p256_point, verify_bytes};
use crate::json::Json;
use crate::primitives::Digest;

pub(crate) const STATEMENT_CONTENT_TYPE: &str = "application/chap+json;version=0.3";

const CWT_CLAIMS: i64 = 15;
const DATA_STRUCTURE: Label = Label::Int(395);
const RFC_9162_SHA256: i64 = 1;
const PROOFS: Label = Label::Int(396);
const INCLUSION_PROOFS: i64 = -1;

/// Returns a tagged COSE_Sign1 over `record`, and its raw signature.
pub(crate) fn sign_statement(
    key: &SigningKey,
    issuer: &str,
    subject: &str,
    record: &Json,
) -> Option<(Vec<u8>, Vec<u8>)> {
    let claims = Value::Map(vec![(1.into(), issuer.into()), (2.into(), subject.into())]);
    let protected = HeaderBuilder::new()
        .algorithm(iana::Algorithm::EdDSA)
        .content_type(STATEMENT_CONTENT_TYPE.into())
        .key_id(key.kid.as_bytes().into())
        .value(CWT_CLAIMS, claims);
    let signed = CoseSign1Builder::new()
        .protected(protected.build())
        .payload(record.as_str().into())
        .create_signature(&[], |message| key.sign_bytes(message).into())
        .build();
    let signature = signed.signature.clone();
    Some((signed.to_tagged_vec().ok()?, signature))
}

/// Whether `receipt` proves that `statement` is in the tree of the service with the public JWK
/// `service_key`.
pub fn verify_receipt(receipt: &[u8], statement: &[u8], service_key: &Json) -> bool {
    let Ok(receipt) = CoseSign1::from_tagged_slice(receipt) else { return false };
    let get_header = |headers: &coset::Header, expected_label| {
        headers
            .rest
            .iter()
            .find(|(label, _)| *label == expected_label)
            .map(|(_, value)| value.clone())
    };
    let protected = &receipt.protected.header;
    // With an attached payload, the signature would cover that payload instead of the tree's root.
    let is_supported = receipt.payload.is_none() && protected.crit.is_empty();
    if !is_supported || get_header(protected, DATA_STRUCTURE) != Some(RFC_9162_SHA256.into()) {
        return false;
    }
    let proofs = get_header(&receipt.unprotected, PROOFS)
        .and_then(|proofs| proofs.into_map().ok())
        .unwrap_or_default();
    let inclusions = proofs.into_iter().find(|(label, _)| *label == INCLUSION_PROOFS.into());
    let inclusions =
        inclusions.and_then(|(_, proofs)| proofs.into_array().ok()).unwrap_or_default();
    // A service's leaf is either the statement or its hash.
    let leaves = [statement, &Digest::from_data(statement).0]
        .map(|entry| Node(Digest::from_data([&[0], entry].concat()).0));
    let mut roots = inclusions
        .iter()
        .take(16)
        .flat_map(|proof| leaves.iter().filter_map(|leaf| compute_proof_root(proof, *leaf)));
    roots.any(|root| {
        verify_signature(service_key, &receipt.tbs_detached_data(&root.0, &[]), &receipt.signature)
    })
}

fn compute_proof_root(proof: &Value, leaf: Node) -> Option<Node> {
    let proof: Value = coset::cbor::from_reader(proof.as_bytes()?.as_slice()).ok()?;
    let [size, index, path] = proof.as_array()?.as_slice() else { return None };
    let [size, index] = [size, index].map(|number| u64::try_from(number.as_integer()?).ok());
    let path: Option<Vec<_>> = path
        .as_array()?
        .iter()
        .map(|node| Some(Node(node.as_bytes()?.as_slice().try_into().ok()?)))
        .collect();
    compute_root_from_path(leaf, index?, size?, &path?)
}

/// The algorithm, ES256 or EdDSA, is taken from `jwk` and never from the receipt.
fn verify_signature(jwk: &Json, message: &[u8], signature: &[u8]) -> bool {
    match decode_p256_point(jwk) {
        Some(point) => UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point)
            .verify(message, signature)
            .is_ok(),
        None => {
            let public_key =
                jwk.get_text("x").and_then(|x| BASE64_URL_SAFE_NO_PAD.decode(x.as_bytes()).ok());
            public_key.is_some_and(|public_key| verify_bytes(&public_key, message, signature))
        }
    }
}
