//! Arguments that select a command's store or server, workspace and caller.

use std::sync::Arc;

use chap_core::model::is_same_address;
use chap_core::storage::Store;
use chap_core::{Caller, OPERATOR, Options, Text};
use chap_runtime::admin::members::resolve_member_uri;
use chap_runtime::{LocalClient, RemoteClient, Session, TokenIdentity};
use chap_store::IfMissing;

use super::error::CliError;

/// Long enough for a server restart, and short enough to report a mistyped URL promptly.
const RETRY_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

#[derive(clap::Args, Clone)]
pub struct TargetArgs {
    /// The store: a file path or a postgres:// URL
    #[arg(long, env = "CHAP_DB", hide_env_values = true)]
    pub db: Option<String>,
    /// A server, instead of --db. The token comes from CHAP_TOKEN
    #[arg(long, env = "CHAP_URL")]
    pub url: Option<String>,
    /// Optional if the store has exactly one workspace
    #[arg(long, env = "CHAP_WORKSPACE")]
    pub workspace: Option<Text>,
}

impl TargetArgs {
    /// Returns the client for `--url`, if it applies. An explicit flag overrides the other's
    /// variable.
    pub fn open_remote(&self) -> Result<Option<Arc<RemoteClient>>, CliError> {
        let is_explicit = |value: &Option<String>, variable| {
            value.is_some() && *value != std::env::var(variable).ok()
        };
        let url =
            match (&self.url, is_explicit(&self.url, "CHAP_URL"), is_explicit(&self.db, "CHAP_DB"))
            {
                (None, ..) | (_, false, true) => return Ok(None),
                (Some(url), is_url_explicit, is_db_explicit)
                    if self.db.is_none() || is_url_explicit != is_db_explicit =>
                {
                    url
                }
                _ => {
                    return Err(CliError::usage("pass --db or --url, not both"));
                }
            };
        let token = std::env::var("CHAP_TOKEN")
            .map_err(|_| CliError::usage("--url requires a token in CHAP_TOKEN"))?;
        Ok(Some(
            RemoteClient::new(url, Some(&token), RETRY_TIMEOUT)
                .map_err(|error| CliError::usage(error.message))?,
        ))
    }

    pub fn open_store(&self, if_missing: IfMissing) -> Result<(Arc<dyn Store>, Text), CliError> {
        let db = self
            .db
            .as_deref()
            .ok_or_else(|| CliError::usage("pass a store with --db, or a server with --url"))?;
        let store = chap_store::open_store(db, if_missing)?;
        if let Some(workspace) = &self.workspace {
            return Ok((store, workspace.clone()));
        }
        match store.list_workspaces()?.as_slice() {
            [workspace] => Ok((store, workspace.clone())),
            [] => Err(CliError::usage("the store has no workspace; pass --workspace")),
            workspaces => Err(CliError::usage(format_args!(
                "choose a --workspace: {}",
                workspaces.join(", ")
            ))),
        }
    }

    /// Opens a session as `member`, or else as the token's member or the operator.
    pub fn open_session(&self, member: Option<&Text>) -> Result<Session, CliError> {
        if let Some(remote) = self.open_remote()? {
            let TokenIdentity { workspace, uri, .. } = remote.fetch_identity()?;
            return Ok(Session::new(
                remote,
                self.workspace.clone().unwrap_or(workspace),
                member.filter(|member| !is_same_address(member, &uri)).cloned().unwrap_or(uri),
            ));
        }
        let (store, workspace) = self.open_store(IfMissing::Fail)?;
        let local = LocalClient::new(store, Options::default());
        Ok(match member {
            Some(member) => {
                let uri = resolve_member_uri(&local, &workspace, member)?;
                Session::new(local, workspace, uri)
            }
            None => Session::new(local.for_caller(Caller::Operator), workspace, OPERATOR),
        })
    }
}

#[derive(clap::Args)]
pub struct IdentityArgs {
    #[command(flatten)]
    pub target: TargetArgs,
    /// The member to act as, such as human:ana@example.org
    #[arg(long = "as", env = "CHAP_AS", value_name = "URI", value_parser = parse_member_uri)]
    pub member: Option<Text>,
    /// Sign with this key, from `chap key new`
    #[arg(long, env = "CHAP_KEY", value_name = "FILE")]
    key: Option<std::path::PathBuf>,
}

fn parse_member_uri(name: &str) -> Result<Text, String> {
    chap_runtime::gate::parse_participant_uri(name).map_err(|error| error.to_string())
}

pub fn parse_reviewer_uri(name: &str) -> Result<Text, String> {
    if chap_core::model::is_scope(name) { Ok(name.into()) } else { parse_member_uri(name) }
}

impl IdentityArgs {
    /// For calls that the operator may not make.
    pub fn open_member_session(&self) -> Result<Session, CliError> {
        if self.member.is_none() && self.target.open_remote()?.is_none() {
            return Err(CliError::usage(
                "this command requires a member: pass --as or set CHAP_AS",
            ));
        }
        self.open_session_or_operator()
    }

    pub fn open_session_or_operator(&self) -> Result<Session, CliError> {
        let mut session = self.target.open_session(self.member.as_ref())?;
        if let Some(path) = self.key.as_ref().filter(|_| session.from != OPERATOR) {
            session.key =
                chap_runtime::platform::checkpoint_keys::read_keys(path)?.into_iter().next();
            session.register_key()?;
        }
        Ok(session)
    }
}
