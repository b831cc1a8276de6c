//! `chap serve`.

use std::io::Write;
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;

use chap_core::{Options, Text};
use chap_runtime::LocalClient;
use chap_runtime::admin::{members, tokens};
use chap_server::{AnchorService, OidcClient, Server, Settings, Tls, Webhook};
use chap_store::IfMissing;
use reqwest::Url;
use tracing::Level;

use crate::support::error::{CliError, CliResult};
use crate::support::escape::escape_control_chars;
use crate::support::logging::init_logging;
use crate::support::services::ServiceArgs;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:8790";

#[derive(clap::Args)]
pub struct Serve {
    /// The store, created if missing
    #[arg(long, env = "CHAP_DB", default_value = "chap.db", hide_env_values = true)]
    db: String,
    #[arg(long, env = "CHAP_LISTEN", default_value = DEFAULT_ADDRESS)]
    listen: SocketAddr,
    /// The workspace for the first sign-in link, and for agents without a token. Every workspace in the store is served
    #[arg(long, env = "CHAP_WORKSPACE")]
    workspace: Option<Text>,
    /// The external URL, if it differs from the listen address
    #[arg(long, env = "CHAP_PUBLIC_URL", value_name = "URL")]
    public_url: Option<Url>,
    /// An additional name to accept in the Host header
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Serve TLS with this PEM certificate chain
    #[arg(long, requires = "tls_key", value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    #[arg(long, requires = "tls_cert", value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Requests per second, per token
    #[arg(long, default_value_t = Settings::DEFAULT_RATE_LIMIT)]
    rate: NonZeroU32,
    /// Send review events here, signed with CHAP_WEBHOOK_SECRET
    #[arg(long, env = "CHAP_WEBHOOK", value_name = "URL", hide_env_values = true)]
    webhook: Vec<String>,
    /// Send review events to this Slack incoming webhook
    #[arg(long, env = "CHAP_SLACK_WEBHOOK", value_name = "URL", hide_env_values = true)]
    slack_webhook: Vec<String>,
    /// Submit each log's checkpoints to this witness
    #[arg(long, value_name = "KEY@URL", value_parser = AnchorService::parse_witness)]
    witness: Vec<AnchorService>,
    /// Submit each log's checkpoints to this RFC 3161 timestamp authority
    #[arg(long, value_name = "URL", value_parser = AnchorService::parse_timestamp_authority)]
    tsa: Vec<AnchorService>,
    /// Seconds between submissions to --witness and --tsa, while a log grows
    #[arg(long, default_value_t = Settings::DEFAULT_CHECKPOINT_INTERVAL_SECONDS, value_name = "SECONDS")]
    checkpoint_every: NonZeroU32,
    #[command(flatten)]
    services: ServiceArgs,
    /// Make this person an admin, who then signs in through the provider
    #[arg(long, requires = "oidc_issuer", value_name = "URI")]
    admin: Vec<Text>,
    /// Require a recent sign-in for privileged calls, in workspaces that this server creates
    #[arg(long, requires = "oidc_issuer")]
    enforce_step_up: bool,
    /// Expose every method as a tool at /mcp, instead of the sign-off tools
    #[arg(long)]
    mcp_all_methods: bool,
    /// Log refused calls too, in workspaces that this server creates
    #[arg(long)]
    record_refusals: bool,
    /// Logs are JSON lines on stderr. `debug` adds one for every request
    #[arg(long, env = "CHAP_LOG", default_value_t = Level::INFO)]
    log_level: Level,
    /// Let any caller act as any member. For conformance runs, on loopback only
    #[arg(long)]
    dangerously_disable_authentication: bool,
}

impl Serve {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        init_logging(self.log_level);
        let secret = std::env::var("CHAP_WEBHOOK_SECRET").ok();
        let endpoints = self
            .webhook
            .iter()
            .map(|url| (url, false))
            .chain(self.slack_webhook.iter().map(|url| (url, true)));
        let webhooks = endpoints.map(|(url, is_slack)| {
            Webhook::new(url, secret.as_deref(), is_slack).map_err(CliError::usage)
        });
        let requires_authentication = !self.dangerously_disable_authentication;
        let services = self.services.load_services()?;
        let settings = Settings {
            webhooks: webhooks.collect::<Result<_, _>>()?,
            public_url: self.public_url,
            allowed_hosts: self.allow_host,
            rate_limit: self.rate,
            requires_authentication,
            anchor_services: [self.witness, self.tsa].concat(),
            default_workspace: self.workspace.clone(),
            mcp_all_methods: self.mcp_all_methods,
            checkpoint_interval_seconds: self.checkpoint_every,
            oidc_client: services
                .oidc
                .clone()
                .map(|oidc| OidcClient::new(oidc, std::env::var("CHAP_OIDC_CLIENT_SECRET").ok())),
        };
        let has_provider = settings.oidc_client.is_some();
        settings.validate(self.listen).map_err(CliError::usage)?;
        let mut options = Options::default();
        options.rules.record_refusals = self.record_refusals;
        options.rules.enforce_step_up = self.enforce_step_up;
        let local = LocalClient::with_services(
            chap_store::open_store(&self.db, IfMissing::Create)?,
            options,
            services,
        );
        let tls =
            self.tls_cert.zip(self.tls_key).map(|(certificate, key)| Tls { certificate, key });
        let server = Server::bind(local.clone(), self.listen, tls, settings)?;
        let url = server.url().to_owned();

        let result = server.run(|| {
            writeln!(out, "CHAP is listening at {url}")?;
            let workspace = members::resolve_default_workspace(&local, self.workspace.as_ref())
                .map_err(std::io::Error::other)?;
            if has_provider {
                members::ensure_admins(&local, &workspace, &self.admin)
                    .map_err(std::io::Error::other)?;
                writeln!(out, "People sign in through the identity provider.")?;
            } else if requires_authentication {
                print_bootstrap_link(out, &local, &url, &workspace)?;
            } else {
                writeln!(
                    out,
                    "AUTHENTICATION IS OFF: any process on this machine can approve anything."
                )?;
            }
            out.flush()
        });
        local.coordinator().store().close();
        Ok(result?)
    }
}

fn print_bootstrap_link(
    out: &mut dyn Write,
    local: &LocalClient,
    url: &str,
    workspace: &Text,
) -> std::io::Result<()> {
    match tokens::issue_bootstrap_link(local, workspace) {
        Ok(Some(link)) => {
            let member = escape_control_chars(&format!("{} in {workspace}", link.token.uri));
            writeln!(
                out,
                "Sign in once as {member}:\n  {}",
                tokens::build_sign_in_link(url, &link.secret)
            )
        }
        Ok(None) => {
            writeln!(out, "For a sign-in link, run: chap token create human:NAME --link --db DB")
        }
        Err(error) => {
            writeln!(out, "No sign-in link was made: {}", escape_control_chars(&error.message))
        }
    }
}
