//! C2SP signed notes with Ed25519 signatures, and witnesses' cosignatures on them.

use std::fmt;
use std::str::FromStr;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;

use super::signing::{SigningKey, verify_bytes};
use crate::primitives::{Digest, Text, impl_string_serde};

const SIGNATURE_PREFIX: &str = "\u{2014} ";
const MAX_SIGNATURES: usize = 100;

/// The signature type identifiers that are supported.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum KeyUse {
    Log = 1,
    Witness = 4,
}

/// A named public key, formatted as `name+id+key`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VerifierKey {
    pub name: Text,
    pub key_use: KeyUse,
    public_key: [u8; 32],
}

impl VerifierKey {
    pub fn from_signing_key(
        key: &SigningKey,
        name: &str,
        key_use: KeyUse,
    ) -> Result<Self, &'static str> {
        Ok(Self { name: validate_key_name(name)?, key_use, public_key: key.public_bytes() })
    }

    fn id(&self) -> [u8; 4] {
        let [a, b, c, d, ..] = Digest::from_data(
            [self.name.as_bytes(), b"\n", &[self.key_use as u8], &self.public_key].concat(),
        )
        .0;
        [a, b, c, d]
    }
}

fn validate_key_name(name: &str) -> Result<Text, &'static str> {
    let is_invalid =
        |character: char| character.is_whitespace() || character.is_control() || character == '+';
    if name.is_empty() || name.contains(is_invalid) {
        Err("a key name must not be empty, or contain a space, a control character or a plus sign")
    } else {
        Ok(name.into())
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = BASE64_STANDARD.encode([&[self.key_use as u8][..], &self.public_key].concat());
        write!(f, "{}+{}+{key}", self.name, const_hex::encode(self.id()))
    }
}

impl FromStr for VerifierKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str = "must be an Ed25519 verifier key: name+id+key";
        let [name, id, key] = text.trim().splitn(3, '+').collect::<Vec<_>>()[..] else {
            return Err(MALFORMED);
        };
        let (key_use, public_key) =
            match BASE64_STANDARD.decode(key).map_err(|_| MALFORMED)?.split_first() {
                Some((1, public_key)) => (KeyUse::Log, public_key.try_into()),
                Some((4, public_key)) => (KeyUse::Witness, public_key.try_into()),
                _ => return Err(MALFORMED),
            };
        let key = Self {
            name: validate_key_name(name)?,
            key_use,
            public_key: public_key.map_err(|_| MALFORMED)?,
        };
        if const_hex::encode(key.id()) == id {
            Ok(key)
        } else {
            Err("the key's id does not match its name and key")
        }
    }
}

impl_string_serde!(VerifierKey);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignedNote {
    /// Ends with a line feed.
    pub body: String,
    /// Each signer's name, and its key id followed by the signature.
    signatures: Vec<(Text, Vec<u8>)>,
}

impl SignedNote {
    pub fn unsigned(body: String) -> Self {
        Self { body, signatures: Vec::new() }
    }

    pub fn sign(&mut self, key: &SigningKey, name: &str) -> Result<(), &'static str> {
        let id = VerifierKey::from_signing_key(key, name, KeyUse::Log)?.id();
        self.signatures
            .push((name.into(), [&id[..], &key.sign_bytes(self.body.as_bytes())].concat()));
        Ok(())
    }

    /// Retains one signature for each of `keys`, and drops all others.
    pub fn retain_signatures(&mut self, keys: &[VerifierKey]) {
        let find_signature = |key: &VerifierKey| {
            self.signatures
                .iter()
                .find(|(name, signature)| *name == key.name && signature.starts_with(&key.id()))
                .cloned()
        };
        self.signatures = keys.iter().filter_map(find_signature).collect();
    }

    /// Returns a witness's cosignature line. `seconds` is the Unix time of signing.
    pub fn cosign(
        &self,
        key: &SigningKey,
        name: &str,
        seconds: u64,
    ) -> Result<String, &'static str> {
        let (id, signature) = (
            VerifierKey::from_signing_key(key, name, KeyUse::Witness)?.id(),
            key.sign_bytes(self.format_cosigned_message(seconds).as_bytes()),
        );
        Ok(format_signature_line(name, &[&id[..], &seconds.to_be_bytes(), &signature].concat()))
    }

    fn format_cosigned_message(&self, seconds: u64) -> String {
        format!("cosignature/v1\ntime {seconds}\n{}", self.body)
    }

    /// Verifies the signatures by `key`. Returns `None` if there is none, and otherwise the
    /// cosignature's Unix time, or 0 for a log key. An invalid signature is an error.
    pub fn verify_signature(&self, key: &VerifierKey) -> Result<Option<u64>, String> {
        let matching = self.signatures.iter().filter(|(name, _)| *name == key.name);
        let mut signed_at = None;
        for signature in matching.filter_map(|(_, signature)| signature.strip_prefix(&key.id())) {
            let (seconds, message, signature) = match (key.key_use, signature.split_first_chunk()) {
                (KeyUse::Witness, Some((time, rest))) => (
                    u64::from_be_bytes(*time),
                    self.format_cosigned_message(u64::from_be_bytes(*time)),
                    rest,
                ),
                _ => (0, self.body.clone(), signature),
            };
            if !verify_bytes(&key.public_key, message.as_bytes(), signature) {
                return Err(format!("the signature of {} is wrong", key.name));
            }
            signed_at = Some(seconds);
        }
        Ok(signed_at)
    }
}

fn format_signature_line(name: &str, signature: &[u8]) -> String {
    format!("{SIGNATURE_PREFIX}{name} {}\n", BASE64_STANDARD.encode(signature))
}

impl fmt::Display for SignedNote {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.body)?;
        self.signatures
            .iter()
            .try_for_each(|(name, signature)| f.write_str(&format_signature_line(name, signature)))
    }
}

impl FromStr for SignedNote {
    type Err = &'static str;

    /// The format has no carriage returns, so any that an editor or mail client added are removed.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const MALFORMED: &str =
            "not a signed note: expected a body, an empty line and signature lines";
        let text = text.trim_start_matches('\u{feff}').replace('\r', "");
        let (body, lines) = text.trim().rsplit_once("\n\n").ok_or(MALFORMED)?;
        let signature = |line: &str| {
            let (name, encoded) =
                line.trim_end().strip_prefix(SIGNATURE_PREFIX)?.split_once(' ')?;
            Some((
                validate_key_name(name).ok()?,
                BASE64_STANDARD.decode(encoded).ok().filter(|bytes| bytes.len() > 4)?,
            ))
        };
        let signatures: Vec<_> =
            lines.lines().map(signature).collect::<Option<_>>().ok_or(MALFORMED)?;
        if signatures.len() > MAX_SIGNATURES
            || body.contains(|character: char| character.is_ascii_control() && character != '\n')
        {
            return Err(MALFORMED);
        }
        Ok(Self { body: format!("{body}\n"), signatures })
    }
}
