//! A C2SP tlog-witness. It cosigns a checkpoint only if it is consistent with the last one
//! cosigned.

use std::fs::File;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use chap_core::Digest;
use chap_core::crypto::{KeyUse, SigningKey, VerifierKey};
use chap_core::proof::{Checkpoint, Node, check_consistency};
use chap_runtime::platform::checkpoint_keys;
use chap_runtime::replace_file;
use parking_lot::Mutex;

use crate::http::listener::bind_listener;
use crate::http::signal::listen_for_shutdown;

const MAX_REQUEST_BYTES: usize = 64 << 10;
const MAX_PROOF_LINES: usize = 63;

pub struct Witness {
    pub verifier_key: VerifierKey,
    key: SigningKey,
    directory: PathBuf,
    trusted_log_keys: Vec<VerifierKey>,
    /// The file lock excludes other processes. The mutex is held from verifying a checkpoint to
    /// saving it.
    lock: Mutex<File>,
}

struct WitnessError(StatusCode, String);

impl From<io::Error> for WitnessError {
    fn from(error: io::Error) -> Self {
        tracing::error!(%error, "witness storage failed");
        Self(StatusCode::INTERNAL_SERVER_ERROR, "the witness's storage failed".into())
    }
}

impl IntoResponse for WitnessError {
    fn into_response(self) -> Response {
        let media_type = if self.0 == StatusCode::CONFLICT {
            "text/x.tlog.size"
        } else {
            "text/plain; charset=utf-8"
        };
        (self.0, [(CONTENT_TYPE, media_type)], self.1 + "\n").into_response()
    }
}

/// Returns the old size, the consistency proof and the new checkpoint.
fn parse_request(request: &str) -> Option<(u64, Vec<Node>, Checkpoint)> {
    let (preamble, checkpoint) = request.split_once("\n\n")?;
    let mut lines = preamble.split('\n');
    let digits = lines.next()?.strip_prefix("old ")?;
    let old_size = digits.parse().ok().filter(|old_size: &u64| old_size.to_string() == digits)?;
    let proof: Vec<_> = lines.map(|line| line.parse().ok()).collect::<Option<_>>()?;
    let checkpoint: Checkpoint = checkpoint.parse().ok()?;
    (proof.len() <= MAX_PROOF_LINES && old_size <= checkpoint.size)
        .then_some((old_size, proof, checkpoint))
}

impl Witness {
    pub fn open(
        name: &str,
        directory: PathBuf,
        trusted_log_keys: Vec<VerifierKey>,
    ) -> io::Result<Self> {
        if let Some(key) = trusted_log_keys.iter().find(|key| key.key_use != KeyUse::Log) {
            return Err(io::Error::other(format!("{} is not a log's key", key.name)));
        }
        let keys = checkpoint_keys::read_or_create_keys(&directory.join("witness.key"))
            .map_err(io::Error::other)?;
        let key = keys.into_iter().next().ok_or(io::ErrorKind::NotFound)?;
        let verifier_key =
            VerifierKey::from_signing_key(&key, name, KeyUse::Witness).map_err(io::Error::other)?;
        let lock = File::create(directory.join("lock"))?;
        lock.try_lock().map_err(|_| {
            io::Error::other(format!("another witness uses {}", directory.display()))
        })?;
        Ok(Self { verifier_key, key, directory, trusted_log_keys, lock: Mutex::new(lock) })
    }

    /// Serves until SIGINT or SIGTERM.
    pub fn serve(
        self,
        address: SocketAddr,
        on_ready: impl FnOnce(SocketAddr) -> io::Result<()>,
    ) -> io::Result<()> {
        let routes = Router::new()
            .route("/add-checkpoint", post(add_checkpoint))
            .route("/{origin_hash}/checkpoint", get(get_latest_checkpoint))
            .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
            .with_state(Arc::new(self));
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let (listener, signal) = (bind_listener(address)?, listen_for_shutdown()?);
            on_ready(listener.local_addr()?)?;
            tokio::select! {
                served = axum_server::from_tcp(listener)?.serve(routes.into_make_service()) => served,
                () = signal => Ok(()),
            }
        })
    }

    fn get_log_directory(&self, origin: &str) -> PathBuf {
        self.directory.join(Digest::from_data(origin).hex())
    }

    fn read_latest_checkpoint(&self, origin: &str) -> io::Result<Option<Checkpoint>> {
        match std::fs::read_to_string(self.get_log_directory(origin).join("checkpoint")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            text => text?.parse().map(Some).map_err(io::Error::other),
        }
    }

    fn check_signature(&self, checkpoint: &Checkpoint) -> Result<(), WitnessError> {
        let keys = self.trusted_log_keys.iter().filter(|key| key.name == checkpoint.origin);
        let signatures: Result<Vec<_>, _> =
            keys.map(|key| checkpoint.note.verify_signature(key)).collect();
        match signatures {
            Ok(signatures) if signatures.is_empty() => {
                Err(WitnessError(StatusCode::NOT_FOUND, "unknown log".into()))
            }
            Ok(signatures) if signatures.iter().any(Option::is_some) => Ok(()),
            _ => Err(WitnessError(
                StatusCode::FORBIDDEN,
                "no valid signature by the log's key".into(),
            )),
        }
    }

    fn cosign_checkpoint(&self, request: &str) -> Result<String, WitnessError> {
        let (old_size, proof, mut checkpoint) = parse_request(request)
            .ok_or(WitnessError(StatusCode::BAD_REQUEST, "malformed request".into()))?;
        self.check_signature(&checkpoint)?;
        checkpoint.note.retain_signatures(&self.trusted_log_keys);
        let _guard = self.lock.lock();
        let latest = self.read_latest_checkpoint(&checkpoint.origin)?;
        let cosigned_size = latest.as_ref().map_or(0, |latest| latest.size);
        let is_consistent = match latest.as_ref().filter(|_| cosigned_size > 0) {
            Some(latest) => check_consistency(
                (cosigned_size, latest.root),
                (checkpoint.size, checkpoint.root),
                &proof,
            ),
            None => {
                proof.is_empty()
                    && (checkpoint.size > 0 || checkpoint.root == Node(Digest::from_data("").0))
            }
        };
        match &latest {
            Some(latest) if checkpoint.size < cosigned_size => {
                self.save_evidence("rollback", latest, &checkpoint, request)?
            }
            Some(latest)
                if (old_size == cosigned_size && !is_consistent)
                    || (checkpoint.size == cosigned_size && checkpoint.root != latest.root) =>
            {
                self.save_evidence("fork", latest, &checkpoint, request)?;
            }
            _ => {}
        }
        if old_size != cosigned_size {
            return Err(WitnessError(StatusCode::CONFLICT, cosigned_size.to_string()));
        }
        if !is_consistent {
            return Err(WitnessError(
                StatusCode::UNPROCESSABLE_ENTITY,
                format!(
                    "the checkpoint of size {} does not extend the cosigned one of size {cosigned_size}",
                    checkpoint.size
                ),
            ));
        }
        let seconds = chap_runtime::get_current_time().0.unsigned_abs() / 1000;
        let line = checkpoint
            .note
            .cosign(&self.key, &self.verifier_key.name, seconds)
            .map_err(io::Error::other)?;
        replace_file(
            &self.get_log_directory(&checkpoint.origin).join("checkpoint"),
            format!("{checkpoint}{line}").as_bytes(),
        )?;
        Ok(line)
    }

    /// Writes one file per checkpoint that the log signed, so a third party cannot fill the disk.
    fn save_evidence(
        &self,
        violation: &str,
        latest: &Checkpoint,
        offered: &Checkpoint,
        request: &str,
    ) -> io::Result<()> {
        let path = self
            .get_log_directory(&offered.origin)
            .join(format!("{violation}-{}.txt", Digest::from_data(&offered.note.body).hex()));
        if path.exists() {
            return Ok(());
        }
        tracing::error!(log = %offered.origin, cosigned = latest.size, offered = offered.size, evidence = %path.display(), "refused a {violation}");
        replace_file(
            &path,
            format!("Cosigned before:\n\n{latest}\nThen asked for:\n\n{request}").as_bytes(),
        )
    }
}

async fn add_checkpoint(
    State(witness): State<Arc<Witness>>,
    request: String,
) -> Result<String, WitnessError> {
    witness.cosign_checkpoint(&request)
}

async fn get_latest_checkpoint(
    State(witness): State<Arc<Witness>>,
    Path(origin_hash): Path<String>,
) -> Result<String, WitnessError> {
    let log = witness
        .trusted_log_keys
        .iter()
        .find(|key| Digest::from_data(key.name.as_bytes()).hex() == origin_hash);
    let latest = log.map(|key| witness.read_latest_checkpoint(&key.name)).transpose()?.flatten();
    latest
        .map(|latest| latest.to_string())
        .ok_or(WitnessError(StatusCode::NOT_FOUND, "no checkpoint for this origin hash".into()))
}
