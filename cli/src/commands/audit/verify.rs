//! `chap verify`.

use std::io::{BufReader, BufWriter, Seek, Write};
use std::path::PathBuf;

use chap_core::Digest;
use chap_core::crypto::VerifierKey;
use chap_runtime::audit::LogError;
use chap_runtime::audit::export::export_log;
use chap_runtime::audit::verify::{
    VerificationReport, VerifyOptions, encode_report, verify_store, verify_text,
};
use chap_store::IfMissing;

use crate::support::error::{CliError, CliResult};
use crate::support::escape::escape_control_chars;
use crate::support::files;
use crate::support::progress::{create_progress_bar, track_progress};
use crate::support::target::TargetArgs;
use crate::support::terminal::print_json;

#[derive(clap::Args)]
pub struct Verify {
    /// An export or a proof bundle, or - for stdin. If omitted, the store in --db is verified
    file: Option<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
    /// A current or earlier chain head, from a trusted source
    #[arg(long, value_name = "HASH", value_parser = parse_head)]
    head: Option<Digest>,
    /// A current or earlier checkpoint, from a trusted source
    #[arg(long, value_name = "FILE")]
    checkpoint: Vec<PathBuf>,
    /// The log's verifier key, as `chap key show` prints it
    #[arg(long, value_name = "KEY")]
    key: Vec<VerifierKey>,
    /// A witness that must have cosigned the log
    #[arg(long, value_name = "KEY")]
    witness: Vec<VerifierKey>,
    /// The PEM chain, root last, of a timestamp authority that must have stamped the log
    #[arg(long, value_name = "FILE")]
    tsa_cert: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

fn parse_head(text: &str) -> Result<Digest, &'static str> {
    format!("sha256:{}", text.trim().trim_start_matches("sha256:").to_lowercase()).parse()
}

impl Verify {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let result = self.run_verification()?;
        if self.json {
            print_json(out, &encode_report(&result)?)?;
        }
        let report = result
            .map_err(|error| CliError::failed(format_args!("verification FAILED: {error}")))?;
        if !self.json {
            print_report(out, &report)?;
        }
        if report.ok {
            Ok(())
        } else {
            Err(CliError::failed("the log could not be verified in full"))
        }
    }

    fn load_expected(&self) -> Result<VerifyOptions, CliError> {
        Ok(VerifyOptions {
            head: self.head,
            checkpoints: self
                .checkpoint
                .iter()
                .map(|path| files::read_checkpoint(path))
                .collect::<Result<_, _>>()?,
            keys: self.key.clone(),
            witnesses: self.witness.clone(),
            timestamp_authority: self.tsa_cert.as_deref().map(files::read_text).transpose()?,
        })
    }

    fn run_verification(&self) -> Result<Result<VerificationReport, LogError>, CliError> {
        let (expected, bar) = (self.load_expected()?, create_progress_bar(0));
        if let Some(path) = &self.file {
            bar.set_length(path.metadata().map_or(0, |file| file.len()));
            let text = BufReader::with_capacity(1 << 18, bar.wrap_read(files::open_input(path)?));
            return Ok(verify_text(text, &expected));
        }
        if self.target.open_remote()?.is_some() {
            // The server is not trusted: its log is downloaded and verified locally.
            let mut copy = BufWriter::new(tempfile::tempfile()?);
            export_log(&self.target.open_session(None)?, &mut copy, &mut track_progress(&bar))?;
            copy.rewind()?;
            return Ok(verify_text(BufReader::new(copy.get_ref()), &expected));
        }
        if self.target.db.is_none() {
            return Err(CliError::usage("pass an export file, or a store with --db"));
        }
        let (store, workspace) = self.target.open_store(IfMissing::Fail)?;
        Ok(verify_store(&*store, &workspace, &expected, &mut track_progress(&bar)))
    }
}

fn print_report(out: &mut dyn Write, report: &VerificationReport) -> CliResult {
    let label = if report.ok { "Verified" } else { "Not verified" };
    let head = report.chain_head.map(|head| format!(", head {head}")).unwrap_or_default();
    writeln!(out, "{label}: {} entries{head}", report.entries)?;
    for (title, findings) in
        [("Established", &report.established), ("Not established", &report.not_established)]
    {
        if !findings.is_empty() {
            writeln!(out, "{title}:")?;
            findings
                .iter()
                .try_for_each(|fact| writeln!(out, "  - {}", escape_control_chars(fact)))?;
        }
    }
    Ok(())
}
