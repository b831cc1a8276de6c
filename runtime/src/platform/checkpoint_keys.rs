//! The keys that sign checkpoints. They are kept outside the store, so that access to the database
//! or a copy of it does not allow signing.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use chap_core::crypto::SigningKey;
use chap_core::{ErrorCode, Json, RpcError, object};
use parking_lot::Mutex;

use super::files::{replace_file, sync_parent_directory, write_temp_file};
use super::random::generate_random_bytes;

/// Overrides the default key file, unless a path is passed explicitly.
const KEY_FILE_VARIABLE: &str = "CHAP_CHECKPOINT_KEY";

pub enum CheckpointKeys {
    /// For an in-memory store, whose log also ends with the process.
    Ephemeral(Mutex<Option<Box<SigningKey>>>),
    /// A JWK, or a JWK set with the newest key first. A default file is created on first use.
    File { path: PathBuf, is_default: bool },
}

fn create_key_error(path: &Path, cause: &dyn std::fmt::Display) -> RpcError {
    ErrorCode::INTERNAL.with_message(format!("Signing key file {}: {cause}", path.display()))
}

pub fn generate_key() -> Result<SigningKey, RpcError> {
    Ok(SigningKey::from_seed(&generate_random_bytes()?, None))
}

impl CheckpointKeys {
    pub fn new(explicit_path: Option<PathBuf>, default_path: Option<PathBuf>) -> Self {
        match (
            explicit_path.or_else(|| {
                std::env::var_os(KEY_FILE_VARIABLE).filter(|path| !path.is_empty()).map(Into::into)
            }),
            default_path,
        ) {
            (Some(path), _) => Self::File { path, is_default: false },
            (None, Some(path)) => Self::File { path, is_default: true },
            (None, None) => Self::Ephemeral(Mutex::default()),
        }
    }

    /// Reads the file each time, so that a rotation needs no restart.
    pub fn load_keys(&self) -> Result<Vec<SigningKey>, RpcError> {
        match self {
            Self::Ephemeral(key) => {
                Ok(vec![SigningKey::clone(key.lock().get_or_insert(generate_key()?.into()))])
            }
            Self::File { path, is_default: true } => read_or_create_keys(path),
            Self::File { path, .. } => read_keys(path),
        }
    }

    /// Adds a new key and returns the file's path. Unless `retire_previous` is true, the previous
    /// key also signs until the next rotation, so that verifiers have time to pin the new one.
    pub fn rotate(&self, retire_previous: bool) -> Result<&Path, RpcError> {
        let Self::File { path, .. } = self else {
            return Err(ErrorCode::PARAMS.with_message("A store in memory has no key file"));
        };
        let keys: Vec<_> = [generate_key()?]
            .into_iter()
            .chain(self.load_keys()?.into_iter().take(usize::from(!retire_previous)))
            .collect();
        replace_file(path, format!("{}\n", encode_key_set(&keys)?).as_bytes())
            .map_err(|error| create_key_error(path, &error))?;
        Ok(path)
    }
}

fn encode_key_set(keys: &[SigningKey]) -> Result<Json, RpcError> {
    Ok(
        object! { "keys": keys.iter().map(SigningKey::private_jwk).collect::<Result<Vec<_>, _>>()? }?,
    )
}

pub fn read_keys(path: &Path) -> Result<Vec<SigningKey>, RpcError> {
    let text = std::fs::read_to_string(path).map_err(|error| create_key_error(path, &error))?;
    // The parser's message could quote the key.
    let json = Json::parse_jsonc(&text).map_err(|_| create_key_error(path, &"invalid JSON"))?;
    let jwks = json.get("keys").map_or(vec![json.clone()], |set| set.items().collect());
    let keys: Vec<_> = jwks
        .iter()
        .map(SigningKey::from_jwk)
        .collect::<Result<_, _>>()
        .map_err(|error| create_key_error(path, &error.message))?;
    if keys.is_empty() { Err(create_key_error(path, &"the JWK set is empty")) } else { Ok(keys) }
}

pub fn read_or_create_keys(path: &Path) -> Result<Vec<SigningKey>, RpcError> {
    if !path.exists() {
        create_key_file(path, &generate_key()?)?;
    }
    read_keys(path)
}

/// Writes a private JWK with mode 0600. Returns false, without writing, if the file exists.
pub fn create_key_file(path: &Path, key: &SigningKey) -> Result<bool, RpcError> {
    let file = write_temp_file(path, format!("{}\n", key.private_jwk()?).as_bytes());
    match file.map_err(|error| create_key_error(path, &error))?.persist_noclobber(path) {
        Ok(_) => sync_parent_directory(path)
            .map(|()| true)
            .map_err(|error| create_key_error(path, &error)),
        Err(error) if error.error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(create_key_error(path, &error)),
    }
}
