//! Detects a file's format, and runs the verifier for it.

use chap_core::{ErrorCode, Json, RpcError};
use std::io::{BufRead, BufReader};
use std::path::Path;

use super::bundle::verify_bundle;
use super::log::verify_export;
use super::options::VerifyOptions;
use super::report::{VerificationReport, create_input_error, encode_report};
use crate::audit::error::LogError;
use crate::audit::reader::ExportReader;
use crate::platform::create_text_reader;

/// Verifies an export, a proof bundle or a CHP evidence bundle.
pub fn verify_text(
    source: impl BufRead,
    options: &VerifyOptions,
) -> Result<VerificationReport, LogError> {
    let mut reader = ExportReader::new(source);
    match reader.read_bundle()? {
        Some(bundle) => verify_bundle(&bundle, options),
        None => match reader.evidence_bundle() {
            Some(bundle) => verify_evidence(bundle, options),
            None => verify_export(reader, options),
        },
    }
}

fn verify_evidence(bundle: &Json, options: &VerifyOptions) -> Result<VerificationReport, LogError> {
    if *options != VerifyOptions::default() {
        return Err(create_input_error(
            "A CHP bundle cannot be verified against a head, checkpoint or key; verify an export of its store",
        ));
    }
    let entries = chap_core::capability::check_bundle(bundle).map_err(create_input_error)?;
    Ok(VerificationReport {
        ok: true,
        entries,
        chain_head: None,
        established: vec![format!("The {entries} events and their payloads match their hash chain and its root.")],
        not_established: vec!["CHP's hashes cover no subject, denial or error, and anyone can make them anew; an export and a checkpoint cover those.".into()],
    })
}

pub fn verify_file(path: &Path, options: &VerifyOptions) -> Result<Json, RpcError> {
    let file = std::fs::File::open(path)
        .map_err(|error| ErrorCode::PARAMS.with_message(format!("{}: {error}", path.display())))?;
    encode_report(&verify_text(
        BufReader::with_capacity(1 << 18, create_text_reader(file)),
        options,
    ))
}
