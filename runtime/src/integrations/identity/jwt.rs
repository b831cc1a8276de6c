//! JWT validation rules that both verifiers use.

use jsonwebtoken::{Algorithm, Validation};

/// The tolerated clock skew, in seconds.
const LEEWAY_SECONDS: u64 = 30;

pub(super) fn build_validation(
    algorithm: Algorithm,
    issuer: &str,
    audience: Option<&str>,
    required: &[&str],
) -> Validation {
    let mut validation = Validation::new(algorithm);
    (validation.leeway, validation.validate_nbf, validation.validate_aud) =
        (LEEWAY_SECONDS, true, audience.is_some());
    validation.set_issuer(&[issuer]);
    validation.set_audience(audience.as_slice());
    validation.set_required_spec_claims(required);
    validation
}
