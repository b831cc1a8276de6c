//! Built-in verifiers for the credentials that a member joins with.

mod credentials;
mod jwt;
mod oidc;

pub use credentials::CredentialVerifier;
pub use oidc::{OidcSettings, OidcVerifier};
