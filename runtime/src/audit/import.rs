//! Imports a log from the reference coordinator's SQLite file, an `audit.read` dump, or an export.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use chap_core::dispatch::import::{ImportSource, import_log};
use chap_core::json::Limits;
use chap_core::proof::ExportHeader;
use chap_core::rules::CopiedLog;
use chap_core::storage::{MetadataNamespace, Store, StoreError};
use chap_core::{Digest, Entry, Json, Text, WriteBuffer};

use super::error::LogError;
use super::reader::ExportReader;
use super::scan::ProgressCallback;
use crate::audit::verify::replay_into;
use crate::platform::{create_text_reader, generate_random_hex, get_current_time};

const UNCLAIMED_APPROVAL_WARNING: &str =
    "An approval that was not claimed by then needs confirming before it runs.";

/// One workspace's log, ready to be written to a store.
pub struct SourceWorkspace {
    pub workspace: Text,
    pub remarks: Vec<String>,
    header: Option<ExportHeader>,
    /// Whether this implementation wrote the log. If so, the source store may have claimed its
    /// approvals since.
    is_native: bool,
    entries: Box<dyn Iterator<Item = Result<Entry, LogError>>>,
}

pub struct ImportSummary {
    pub entries: u64,
    pub chain_head: Digest,
}

/// Reads every workspace in `path`, or only `workspace_filter`, without modifying the file.
pub fn read_sources(
    path: &Path,
    workspace_filter: Option<&str>,
) -> Result<Vec<SourceWorkspace>, LogError> {
    let create_error = |cause: &dyn std::fmt::Display| {
        LogError::InvalidInput(format!("{}: {cause}", path.display()))
    };
    let mut file =
        BufReader::new(create_text_reader(File::open(path).map_err(|error| create_error(&error))?));
    let mut prefix = Vec::new();
    file.by_ref().take(16).read_to_end(&mut prefix)?;
    let file = std::io::Cursor::new(prefix.clone()).chain(file);
    let matches_filter = |source: &SourceWorkspace| {
        workspace_filter.is_none_or(|workspace_filter| workspace_filter == source.workspace)
    };
    let documents = if prefix.starts_with(b"SQLite format 3\0") {
        let texts = chap_store::read_reference_file(path, tempfile::tempdir()?.path())?;
        texts.into_iter().map(String::into_bytes).collect()
    } else {
        let mut reader = ExportReader::new(file);
        if reader.starts_with_header() {
            let source = Some(parse_export(reader)?);
            return Ok(Vec::from_iter(source.filter(matches_filter)));
        }
        vec![reader.into_text()?]
    };
    let mut sources = Vec::new();
    for text in documents {
        let document = Json::parse(text, Limits::NONE).map_err(|error| create_error(&error))?;
        let stored_name = document.get("audit").and_then(|_| document.get_text("id"));
        if workspace_filter
            .zip(stored_name)
            .is_none_or(|(workspace_filter, name)| workspace_filter == name)
        {
            sources.push(parse_dump(&document)?);
        }
    }
    sources.retain(matches_filter);
    Ok(sources)
}

fn parse_export(
    mut reader: ExportReader<impl BufRead + 'static>,
) -> Result<SourceWorkspace, LogError> {
    let first = reader.next_entry()?;
    let header = reader
        .header
        .clone()
        .ok_or_else(|| LogError::InvalidInput("The export has no header".into()))?;
    let entries = first
        .map(Ok)
        .into_iter()
        .chain(std::iter::from_fn(move || reader.next_entry().transpose()));
    Ok(SourceWorkspace {
        workspace: header.workspace.clone(),
        remarks: vec![UNCLAIMED_APPROVAL_WARNING.into()],
        header: Some(header),
        is_native: true,
        entries: Box::new(entries),
    })
}

/// Accepts a JSON-RPC response, its result, an array of entries, or a stored workspace.
fn parse_dump(document: &Json) -> Result<SourceWorkspace, LogError> {
    let body = document.get("result").unwrap_or(document.clone());
    let state = body.get("audit").map(|_| body.clone());
    let log = body.get("audit").or_else(|| body.get("entries")).unwrap_or(body.clone());
    if !log.is_array() {
        return Err(LogError::InvalidInput(
            "The source is not a reference store, an audit.read result or an export".into(),
        ));
    }
    let entries: Vec<Entry> = log
        .deserialize()
        .map_err(|error| LogError::InvalidInput(format!("Not a log entry: {error}")))?;
    if body.get("truncated").is_some() {
        return Err(LogError::InvalidInput(
            "The dump is one page of a longer log; use chap export".into(),
        ));
    }
    let head =
        ["chain_head", "evidence_head"].iter().find_map(|name| body.get(name)?.deserialize().ok());
    // Entries of this implementation record every assigned value, so they need no conversion.
    let native_entry = entries.first().filter(|first| first.get_assigned("log").is_some());
    let is_native = native_entry.is_some();
    let (workspace, entries, remarks) = match native_entry {
        Some(first) => {
            let workspace = first.workspace().ok_or_else(|| {
                LogError::InvalidInput("The log's first entry has no workspace".into())
            })?;
            (workspace, entries, vec![UNCLAIMED_APPROVAL_WARNING.into()])
        }
        None => {
            let adopted = import_log(
                ImportSource { entries, state, head },
                generate_random_hex()?,
                get_current_time(),
            )?;
            (adopted.workspace, adopted.entries, adopted.warnings)
        }
    };
    Ok(SourceWorkspace {
        workspace,
        remarks,
        header: None,
        is_native,
        entries: Box::new(entries.into_iter().map(Ok)),
    })
}

impl SourceWorkspace {
    /// Writes the log atomically. Fails if the workspace exists in `store`.
    pub fn write_to(
        self,
        store: &dyn Store,
        progress: ProgressCallback<'_>,
    ) -> Result<ImportSummary, LogError> {
        let Self { workspace, header, is_native, entries, .. } = self;
        let total = header.as_ref().map_or(entries.size_hint().0 as u64, |header| header.entries);
        let entries = entries.inspect(|entry| match entry {
            Ok(entry) if entry.seq.is_multiple_of(4096) => progress(entry.seq, total),
            _ => {}
        });
        Ok(store.with_transaction(&workspace, |target| {
            if target.head().length > 0 {
                return Err(StoreError(format!("The store has the workspace {workspace} already")));
            }
            replay_into(target, header.as_ref(), entries)
                .map_err(|error| StoreError(format!("Nothing was imported: {error}")))?;
            let (head, mut buffer) = (target.head(), WriteBuffer::new(target));
            if is_native {
                CopiedLog { length: head.length }.save(&mut buffer, "", None)?;
            }
            buffer.finish()?.map(|batch| target.apply(batch)).transpose()?;
            Ok(ImportSummary { entries: head.length, chain_head: head.link })
        })?)
    }
}
