//! Parses an export or a bundle.

use std::io::{self, BufRead};

use chap_core::json::Limits;
use chap_core::proof::{Bundle, ExportHeader};
use chap_core::{Entry, Json};

use super::error::LogError;

/// Far above any entry's size, and low enough that a file with no newlines fails quickly.
/// A proof bundle is one value, with every call of its task.
const MAX_LINE_BYTES: u64 = 128 << 20;

/// Streams the entries of an export. Key order, whitespace, line endings and a byte-order mark are
/// ignored, and a value may span lines, as `jq` prints it.
pub struct ExportReader<R> {
    source: R,
    buffer: Vec<u8>,
    line_number: u64,
    entry_count: u64,
    /// A value that was parsed and not yet consumed.
    peeked: Option<Json>,
    pub header: Option<ExportHeader>,
}

impl<R: BufRead> ExportReader<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            buffer: Vec::new(),
            line_number: 0,
            entry_count: 0,
            peeked: None,
            header: None,
        }
    }

    /// Returns the proof bundle if the source is one.
    pub fn read_bundle(&mut self) -> Result<Option<Bundle>, LogError> {
        self.peeked = self.next_value()?;
        let bundle = self.peeked.as_ref().filter(|first| first.get("chap_proof").is_some());
        bundle
            .map(|bundle| {
                bundle
                    .deserialize()
                    .map_err(|error| LogError::InvalidInput(format!("Not a proof bundle: {error}")))
            })
            .transpose()
    }

    pub fn starts_with_header(&mut self) -> bool {
        self.peeked = self.next_value().unwrap_or_default();
        self.peeked.as_ref().is_some_and(|first| first.get("chap_export").is_some())
    }

    /// Returns the whole source, after [`ExportReader::starts_with_header`] has returned false.
    pub fn into_text(mut self) -> io::Result<Vec<u8>> {
        self.source.read_to_end(&mut self.buffer).map(|_| self.buffer)
    }

    /// Returns the CHP evidence bundle, if [`ExportReader::read_bundle`] peeked one.
    pub fn evidence_bundle(&self) -> Option<&Json> {
        self.peeked.as_ref().filter(|first| first.get("root_hash").is_some())
    }

    pub fn next_entry(&mut self) -> Result<Option<Entry>, LogError> {
        while let Some(value) = self.next_value()? {
            if self.entry_count == 0 && self.header.is_none() && value.get("chap_export").is_some()
            {
                let header: ExportHeader =
                    value.deserialize().map_err(|error| self.create_parse_error(&error))?;
                if header.chap_export > ExportHeader::VERSION {
                    return Err(LogError::InvalidInput(format!(
                        "The export has the newer format {}, and this build supports up to {}; upgrade chap",
                        header.chap_export,
                        ExportHeader::VERSION
                    )));
                }
                self.header = Some(header);
                continue;
            }
            let entry = value.deserialize().map_err(|error| self.create_parse_error(&error))?;
            self.entry_count += 1;
            return Ok(Some(entry));
        }
        Ok(None)
    }

    fn next_value(&mut self) -> Result<Option<Json>, LogError> {
        if self.peeked.is_some() {
            return Ok(self.peeked.take());
        }
        self.buffer.clear();
        let mut is_multiline = false;
        loop {
            let start = self.buffer.len();
            let remaining_bytes = MAX_LINE_BYTES.saturating_sub(start as u64);
            let at_end = io::Read::take(&mut self.source, remaining_bytes)
                .read_until(b'\n', &mut self.buffer)?
                == 0;
            self.line_number += u64::from(!at_end);
            if self.buffer.len() as u64 >= MAX_LINE_BYTES {
                let cause = format_args!("its size reaches the limit of {MAX_LINE_BYTES} bytes");
                return Err(self.create_parse_error(&cause));
            }
            let line = self.buffer.get(start..).unwrap_or_default();
            let content = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_end();
            match content {
                b"" if is_multiline && !at_end => {}
                b"" if !is_multiline && at_end => return Ok(None),
                b"" if !is_multiline => self.buffer.clear(),
                b"{" if !is_multiline => is_multiline = true,
                _ if is_multiline && !at_end && content != b"}" => {}
                _ => {
                    return Json::parse(&self.buffer, Limits::NONE)
                        .map(Some)
                        .map_err(|error| self.create_parse_error(&error));
                }
            }
        }
    }

    fn create_parse_error(&self, cause: &dyn std::fmt::Display) -> LogError {
        chap_core::proof::ChainError::new(
            self.entry_count,
            format!("line {} is not an entry: {cause}", self.line_number),
        )
        .into()
    }
}
