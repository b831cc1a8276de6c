//! `chap key`.

use std::io::Write;
use std::path::PathBuf;

use chap_core::Json;
use chap_core::methods::SignedHead;
use chap_runtime::platform::checkpoint_keys;
use chap_runtime::platform::checkpoint_keys::CheckpointKeys;
use chap_store::IfMissing;

use crate::support::error::{CliError, CliResult};
use crate::support::target::TargetArgs;
use crate::support::terminal::print_json;

#[derive(clap::Subcommand)]
pub enum Key {
    /// Write a private Ed25519 JWK to a new file, and print its public key
    New { file: PathBuf },
    /// Print the key that verifies the log's checkpoints
    Show(TargetArgs),
    /// Rotate the checkpoint key. The old key also signs until the next rotation
    Rotate {
        #[arg(long, env = "CHAP_DB", hide_env_values = true)]
        db: String,
        /// Stop signing with the old key immediately, for example after a leak
        #[arg(long)]
        retire: bool,
        /// The key file passed to the server, instead of the store's default
        #[arg(long, env = "CHAP_CHECKPOINT_KEY", value_name = "FILE")]
        checkpoint_key: Option<PathBuf>,
    },
}

impl Key {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        match self {
            Self::New { file } => {
                let key = checkpoint_keys::generate_key()?;
                if !checkpoint_keys::create_key_file(&file, &key)? {
                    return Err(CliError::failed(format_args!(
                        "{} exists and was not modified",
                        file.display()
                    )));
                }
                print_json(out, &key.public_jwk()?)
            }
            Self::Show(target) => {
                let head: SignedHead =
                    target.open_session(None)?.call("audit.checkpoint", Ok(Json::EMPTY_OBJECT))?;
                Ok(writeln!(out, "{}", head.verifier_key)?)
            }
            Self::Rotate { db, retire, checkpoint_key } => {
                let default_path = chap_store::open_store(&db, IfMissing::Fail)?.key_path();
                let keys = CheckpointKeys::new(checkpoint_key, default_path);
                writeln!(out, "Rotated {}.", keys.rotate(retire)?.display())?;
                Ok(writeln!(out, "Give verifiers and witnesses the new key from: chap key show")?)
            }
        }
    }
}
