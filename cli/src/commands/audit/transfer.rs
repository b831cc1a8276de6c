//! `chap export` and `chap import`.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use chap_core::Text;
use chap_core::storage::{Head, Store};
use chap_runtime::audit::{copy, export, import};
use chap_store::IfMissing;

use crate::support::error::{CliError, CliResult};
use crate::support::escape::escape_control_chars;
use crate::support::progress::{create_progress_bar, track_progress};
use crate::support::target::TargetArgs;

#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    target: TargetArgs,
}

impl Export {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let bar = create_progress_bar(0);
        Ok(export::export_log(&self.target.open_session(None)?, out, &mut track_progress(&bar))?)
    }
}

#[derive(clap::Args)]
pub struct Import {
    /// The file or store to import. It is not modified
    source: PathBuf,
    /// The destination store, created if missing
    #[arg(long, env = "CHAP_DB", hide_env_values = true)]
    db: String,
    /// Import only this workspace
    #[arg(long)]
    workspace: Option<Text>,
}

impl Import {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let location = self.source.to_string_lossy();
        if chap_store::is_url(&location)
            || (self.source.is_file() && chap_store::detect_file_kind(&self.source)?.is_some())
        {
            copy_store(
                &*chap_store::open_store(&location, IfMissing::Fail)?,
                &self.db,
                self.workspace,
                out,
            )?;
            return Ok(writeln!(
                out,
                "Stop using the source: an approval could be claimed once in each store."
            )?);
        }
        let sources = import::read_sources(&self.source, self.workspace.as_deref())?;
        if sources.is_empty() {
            return Err(build_no_workspace_error(self.workspace.as_ref()));
        }
        let store = open_destination(&self.db, sources.iter().map(|source| &source.workspace))?;
        for mut source in sources {
            let (name, remarks, bar) = (
                escape_control_chars(&source.workspace),
                std::mem::take(&mut source.remarks),
                create_progress_bar(0),
            );
            let import::ImportSummary { entries, chain_head } =
                source.write_to(&*store, &mut track_progress(&bar))?;
            drop(bar);
            writeln!(out, "Imported {name}: {entries} entries, head {chain_head}")?;
            remarks
                .iter()
                .try_for_each(|remark| writeln!(out, "  {}", escape_control_chars(remark)))?;
        }
        Ok(())
    }
}

fn build_no_workspace_error(requested: Option<&Text>) -> CliError {
    match requested {
        Some(name) => {
            CliError::failed(format_args!("--workspace {name}: the source has no such workspace"))
        }
        None => CliError::failed("the source has no workspace"),
    }
}

/// Opens or creates `db`, and fails if it already contains one of `workspaces`.
fn open_destination<'a>(
    db: &str,
    mut workspaces: impl Iterator<Item = &'a Text>,
) -> Result<Arc<dyn Store>, CliError> {
    let store = chap_store::open_store(db, IfMissing::Create)?;
    let existing = store.list_workspaces()?;
    match workspaces.find(|name| existing.contains(name)) {
        Some(name) => Err(CliError::failed(format_args!(
            "workspace {name} already exists in the store; nothing was imported"
        ))),
        None => Ok(store),
    }
}

pub fn copy_store(
    source: &dyn Store,
    db: &str,
    workspace_filter: Option<Text>,
    out: &mut dyn Write,
) -> CliResult {
    let mut workspaces = source.list_workspaces()?;
    workspaces.retain(|name| {
        workspace_filter.as_ref().is_none_or(|workspace_filter| workspace_filter == name)
    });
    if workspaces.is_empty() {
        return Err(build_no_workspace_error(workspace_filter.as_ref()));
    }
    let target = open_destination(db, workspaces.iter())?;
    for name in &workspaces {
        let Head { length, link, .. } = copy::copy_workspace(
            source,
            &*target,
            name,
            &mut track_progress(&create_progress_bar(0)),
        )?;
        writeln!(out, "Imported {}: {length} entries, head {link}", escape_control_chars(name))?;
    }
    Ok(())
}
