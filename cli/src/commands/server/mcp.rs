//! `chap mcp`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use chap_core::model::Glob;
use chap_core::{Options, Text};
use chap_runtime::admin::members;
use chap_runtime::platform::http::parse_secure_url;
use chap_runtime::{Gate, GateOptions, LocalClient, Session};
use chap_server::mcp::{self, ProxyRules, Upstream};
use chap_server::{Agent, MAX_WAIT};
use chap_store::IfMissing;
use reqwest::Url;

use crate::support::error::{CliError, CliResult};
use crate::support::logging::init_logging;
use crate::support::target::{TargetArgs, parse_reviewer_uri};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("proxied").args(["upstream", "command"]))]
pub struct Mcp {
    #[command(flatten)]
    target: TargetArgs,
    /// The agent that the model acts as. With --url, it defaults to the token's member
    #[arg(long = "as", env = "CHAP_AS", value_name = "agent:NAME")]
    agent: Option<Text>,
    /// A reviewer, unless policy overrides it. With --db, the reviewer is admitted
    #[arg(long, value_name = "URI", value_parser = parse_reviewer_uri)]
    reviewer: Vec<Text>,
    /// Sign with this key, from `chap key new`
    #[arg(long, env = "CHAP_KEY", value_name = "FILE")]
    key: Option<PathBuf>,
    /// Expose every method as a tool named chap.METHOD
    #[arg(long, conflicts_with = "proxied")]
    all_methods: bool,
    /// Proxy this MCP server. A bearer token comes from CHAP_UPSTREAM_TOKEN
    #[arg(long, value_name = "URL", value_parser = parse_secure_url)]
    upstream: Option<Url>,
    /// Run proxied tools that match this pattern without a review
    #[arg(long, requires = "proxied", value_name = "GLOB", value_delimiter = ',')]
    allow: Vec<Glob>,
    /// Seconds that a proxied call waits before reporting its review as pending
    #[arg(long, requires = "proxied", value_name = "SECONDS")]
    wait: Option<u32>,
    /// Seconds until a proxied call's review expires
    #[arg(long, requires = "proxied", value_name = "SECONDS")]
    expires_in: Option<u32>,
    /// The MCP server to start and proxy
    #[arg(last = true)]
    command: Vec<OsString>,
}

impl Mcp {
    pub fn run(self) -> CliResult {
        init_logging(tracing::Level::WARN);
        let agent = self.open_agent()?;
        let upstream = match (self.upstream, self.command.split_first()) {
            (Some(url), _) => {
                Upstream::Url { url, token: std::env::var("CHAP_UPSTREAM_TOKEN").ok() }
            }
            (_, Some((program, arguments))) => {
                // Without a PostgreSQL store, these variables belong to the proxied server.
                let is_on_postgres = self.target.db.as_deref().is_some_and(chap_store::is_url);
                let hidden_variables: &[_] =
                    if is_on_postgres { &["PGPASSWORD", "PGPASSFILE"] } else { &[] };
                Upstream::Command {
                    program: program.clone(),
                    arguments: arguments.to_vec(),
                    hidden_variables,
                }
            }
            (None, None) => return Ok(mcp::serve_stdio(agent, self.all_methods)?),
        };
        let timeout = self.wait.map_or(MAX_WAIT, |seconds| Duration::from_secs(seconds.into()));
        Ok(mcp::proxy_stdio(
            agent,
            upstream,
            ProxyRules {
                allowed_tools: self.allow,
                timeout,
                expires_in: self.expires_in.map(f64::from),
            },
        )?)
    }

    fn open_agent(&self) -> Result<Agent, CliError> {
        let Session { client, workspace, from, .. } = match self.target.open_remote()? {
            Some(_) => self.target.open_session(None)?,
            None => self.open_embedded_session()?,
        };
        if let Some(requested) = self.agent.as_ref().filter(|requested| **requested != from) {
            return Err(CliError::usage(format_args!(
                "the token belongs to {from}, not to {requested}"
            )));
        }
        let keys = self
            .key
            .as_deref()
            .map(chap_runtime::platform::checkpoint_keys::read_keys)
            .transpose()?;
        let options = GateOptions {
            workspace,
            agent: from,
            reviewers: Some(self.reviewer.clone()).filter(|reviewers| !reviewers.is_empty()),
            signing_key: keys.into_iter().flatten().next(),
        };
        Agent::new(Gate::open(client, options)?).map_err(|error| CliError::usage(error.message))
    }

    fn open_embedded_session(&self) -> Result<Session, CliError> {
        let agent = self
            .agent
            .as_ref()
            .ok_or_else(|| CliError::usage("--as agent:NAME is required with --db"))?;
        Agent::check_uri(agent).map_err(|error| CliError::usage(error.message))?;
        let (store, workspace) = self.target.open_store(IfMissing::Create)?;
        let local = LocalClient::new(store, Options::default());
        for reviewer in self.reviewer.iter().filter(|uri| !chap_core::model::is_scope(uri)) {
            members::admit_member(
                &local,
                &members::open_operator_session(&local, &workspace)?,
                reviewer,
                None,
                None,
            )?;
        }
        Ok(Session::new(
            members::open_member_client(&local, &workspace, agent)?,
            workspace,
            agent.clone(),
        ))
    }
}
