//! Exports a log as JSON Lines: a header, then one entry per line.

use chap_core::methods::ExportPage;
use chap_core::proof::ExportHeader;
use chap_core::storage::ReadView;
use chap_core::{ErrorCode, Json, RpcError, object};
use std::io::Write;

use super::error::LogError;
use super::scan::ProgressCallback;
use crate::client::Session;

/// Builds a header with no checkpoint, for reading a store without its signing key.
pub(crate) fn build_unsigned_header(
    view: &dyn ReadView,
    workspace: &str,
) -> Result<ExportHeader, RpcError> {
    let head = Some(view.head()).filter(|head| head.length > 0);
    let head = head
        .ok_or_else(|| ErrorCode::PARAMS.with_message(format!("Unknown workspace: {workspace}")))?;
    let (workspace, entries, chain_head) = (workspace.into(), head.length, head.link);
    Ok(ExportHeader {
        chap_export: ExportHeader::VERSION,
        workspace,
        entries,
        chain_head,
        checkpoint: None,
        anchors: Vec::new(),
    })
}

/// Writes a consistent snapshot of a workspace's log, with a signed checkpoint.
pub fn export_log(
    session: &Session,
    output: &mut dyn Write,
    progress: ProgressCallback<'_>,
) -> Result<(), LogError> {
    let mut cursor = None;
    let mut line_count = 0;
    let total = session
        .call::<Json>("audit.checkpoint", Ok(Json::EMPTY_OBJECT))?
        .get("size")
        .and_then(|size| size.deserialize().ok());
    loop {
        let page: ExportPage = session.call("audit.export", object! { "rest": cursor })?;
        output.write_all(page.lines.as_bytes())?;
        line_count += page.lines.bytes().filter(|byte| *byte == b'\n').count() as u64;
        progress(line_count, total.unwrap_or_default());
        cursor = page.rest;
        if cursor.is_none() {
            return Ok(());
        }
    }
}
