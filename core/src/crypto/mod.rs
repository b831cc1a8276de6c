//! Keys and signatures: JWKs, Ed25519, WebAuthn and C2SP signed notes.

mod jwk;
mod signed_note;
mod signing;
mod webauthn;

pub use jwk::{Jwk, compute_thumbprint, decode_p256_point};
pub use signed_note::{KeyUse, SignedNote, VerifierKey};
pub(crate) use signing::compute_signed_digest;
pub use signing::{
    SigningKey, extract_public_keys, format_signature_tag, parse_kid, verify_bytes,
    verify_envelope, verify_tag,
};
pub use webauthn::compute_challenge;
