//! The cache of verified credentials.

use std::sync::Arc;

use chap_core::{Caller, Digest, Text};
use chap_runtime::admin::tokens::Token;
use foldhash::HashMap;
use governor::DefaultDirectRateLimiter;
use parking_lot::RwLock;

const MAX_CACHED_CREDENTIALS: usize = 100_000;

pub(crate) struct Credential {
    pub workspace: Text,
    pub token: Token,
    pub caller: Caller,
    pub rate_limiter: DefaultDirectRateLimiter,
}

/// Keyed by the hash of the secret. Revocation is checked again inside each call's transaction.
#[derive(Default)]
pub(crate) struct CredentialCache(RwLock<HashMap<Digest, Arc<Credential>>>);

impl CredentialCache {
    pub fn get(&self, secret_hash: &Digest) -> Option<Arc<Credential>> {
        self.0.read().get(secret_hash).cloned()
    }

    /// Keeps an existing entry, so that concurrent requests share one rate limiter.
    pub fn get_or_insert(&self, secret_hash: Digest, credential: Credential) -> Arc<Credential> {
        let mut entries = self.0.write();
        if entries.len() >= MAX_CACHED_CREDENTIALS {
            entries.clear();
        }
        entries.entry(secret_hash).or_insert_with(|| Arc::new(credential)).clone()
    }
}
