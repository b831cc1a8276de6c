//! Reads input files, tolerating the encodings and comments of hand-written ones.

use std::io::{self, Read};
use std::path::Path;

use chap_core::Json;
use chap_core::proof::Checkpoint;
use chap_runtime::create_text_reader;

use super::error::CliError;

/// Large enough for an edited artefact of the maximum size, with indentation.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Opens `path`, or stdin if it is `-`.
pub fn open_input(path: &Path) -> Result<Box<dyn Read>, CliError> {
    if path == Path::new("-") {
        return Ok(Box::new(create_text_reader(io::stdin())));
    }
    Ok(Box::new(create_text_reader(
        std::fs::File::open(path).map_err(|error| build_file_error(path, &error))?,
    )))
}

pub fn read_text(path: &Path) -> Result<String, CliError> {
    let text =
        io::read_to_string(open_input(path)?.take(MAX_FILE_BYTES + 1)).map_err(
            |error| match error.kind() {
                io::ErrorKind::InvalidData => build_file_error(path, &"the file is not UTF-8"),
                _ => build_file_error(path, &error),
            },
        )?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(build_file_error(
            path,
            &format_args!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20),
        ));
    }
    Ok(text)
}

pub fn read_json(path: &Path) -> Result<Json, CliError> {
    Json::parse_jsonc(&read_text(path)?).map_err(|error| build_file_error(path, &error))
}

pub fn read_checkpoint(path: &Path) -> Result<Checkpoint, CliError> {
    let lines: Vec<_> = read_text(path)?.lines().map(|line| line.trim().to_owned()).collect();
    lines.join("\n").parse().map_err(|cause| build_file_error(path, &cause))
}

fn build_file_error(path: &Path, cause: &dyn std::fmt::Display) -> CliError {
    CliError::failed(format_args!("{}: {cause}", path.display()))
}
