//! `chap witness`.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;

use chap_core::crypto::VerifierKey;

use crate::support::error::CliResult;
use crate::support::logging::init_logging;

#[derive(clap::Args)]
pub struct Witness {
    /// The name to cosign under, such as auditor.example.org
    #[arg(long)]
    name: String,
    /// The directory for the witness's key, each log's latest checkpoint, and evidence of forks and rollbacks
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// A log to witness, by the key that `chap key show` prints
    #[arg(long, required = true, value_name = "KEY")]
    log: Vec<VerifierKey>,
    #[arg(long, default_value = "127.0.0.1:8791")]
    listen: SocketAddr,
}

impl Witness {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        init_logging(tracing::Level::INFO);
        let witness = chap_server::Witness::open(&self.name, self.dir, self.log)?;
        let key = witness.verifier_key.clone();
        Ok(witness.serve(self.listen, |address| {
            writeln!(
                out,
                "Witnessing. Start the log's server with:\n  --witness {key}@http://{address}"
            )?;
            out.flush()
        })?)
    }
}
