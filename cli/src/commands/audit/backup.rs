//! `chap backup` and `chap restore`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chap_core::storage::Store;
use chap_runtime::audit::copy::mark_restored;
use chap_runtime::audit::verify::{VerifyOptions, verify_store};
use chap_store::{FileKind, IfMissing, SqliteStore, detect_file_kind, is_url};
use tempfile::NamedTempFile;

use super::transfer::copy_store;
use crate::support::error::{CliError, CliResult};
use crate::support::progress::{create_progress_bar, track_progress};

#[derive(clap::Args)]
pub struct Backup {
    /// The file to write, which must not exist
    file: PathBuf,
    /// A SQLite store. It may be in use
    #[arg(long, env = "CHAP_DB", hide_env_values = true)]
    db: String,
}

/// Creates a private temporary file, which is renamed to `path` once it is complete.
fn create_staging_file(path: &Path) -> Result<NamedTempFile, CliError> {
    // SQLite would apply a leftover WAL file to the new store.
    if let Some(existing) = [path.to_owned(), format!("{}-wal", path.display()).into()]
        .iter()
        .find(|path| path.exists())
    {
        return Err(CliError::failed(format_args!(
            "{} exists; move or remove it first",
            existing.display()
        )));
    }
    let directory = std::path::absolute(path)?.with_file_name("");
    NamedTempFile::new_in(&directory).map_err(|error| {
        CliError::failed(format_args!("{}: {}", directory.display(), error.kind()))
    })
}

fn persist_staging_file(staged: NamedTempFile, path: &Path) -> CliResult {
    staged.as_file().sync_all()?;
    staged.persist_noclobber(path).map_err(|failure| failure.error)?;
    Ok(chap_runtime::sync_parent_directory(path)?)
}

impl Backup {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        if is_url(&self.db) {
            return Err(CliError::usage(
                "--db must be a SQLite store; back up PostgreSQL with pg_dump",
            ));
        }
        let (store, staged) =
            (SqliteStore::open(&self.db, IfMissing::Fail)?, create_staging_file(&self.file)?);
        store.write_backup(staged.path())?;
        persist_staging_file(staged, &self.file)?;
        Ok(writeln!(
            out,
            "Wrote {}. The checkpoint key is not in it; keep that elsewhere.",
            self.file.display()
        )?)
    }
}

#[derive(clap::Args)]
pub struct Restore {
    /// A file written by `chap backup`. It is not modified
    #[arg(required_unless_present = "in_place")]
    file: Option<PathBuf>,
    /// A new file, or a PostgreSQL database
    #[arg(long, env = "CHAP_DB", hide_env_values = true)]
    db: String,
    /// Only log a restore that was done by other means, such as pg_restore
    #[arg(long, conflicts_with = "file")]
    in_place: bool,
}

impl Restore {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let workspace_count = match &self.file {
            Some(backup) => self.restore_backup(backup, out)?,
            None => mark_restored(chap_store::open_store(&self.db, IfMissing::Fail)?)?,
        };
        writeln!(
            out,
            "Restored {workspace_count} workspace(s). An approval that was not claimed by then needs confirming before it runs."
        )?;
        Ok(writeln!(
            out,
            "Tokens that were revoked since the backup work again; revoke them anew."
        )?)
    }

    fn restore_backup(&self, backup: &Path, out: &mut dyn Write) -> Result<usize, CliError> {
        if detect_file_kind(backup)? != Some(FileKind::Backup) {
            return Err(CliError::failed(format_args!(
                "{} was not written by chap backup",
                backup.display()
            )));
        }
        let mut staged = if is_url(&self.db) {
            NamedTempFile::new()?
        } else {
            create_staging_file(self.db.as_ref())?
        };
        std::io::copy(&mut std::fs::File::open(backup)?, &mut staged)?;
        let store = Arc::new(SqliteStore::open_backup_copy(staged.path())?);
        for workspace in store.list_workspaces()? {
            verify_store(
                &*store,
                &workspace,
                &VerifyOptions::default(),
                &mut track_progress(&create_progress_bar(0)),
            )
            .map_err(|error| {
                CliError::failed(format_args!(
                    "workspace {workspace} in the backup does not verify: {error}"
                ))
            })?;
        }
        let workspace_count = mark_restored(store.clone())?;
        if is_url(&self.db) {
            return copy_store(&*store, &self.db, None, out).map(|()| workspace_count);
        }
        drop(store);
        // Only a clean close checkpoints the WAL into the main file.
        if Path::new(&format!("{}-wal", staged.path().display()))
            .metadata()
            .is_ok_and(|wal| wal.len() > 0)
        {
            return Err(CliError::failed(
                "the restored store is incomplete: its WAL was not checkpointed",
            ));
        }
        persist_staging_file(staged, self.db.as_ref()).map(|()| workspace_count)
    }
}
