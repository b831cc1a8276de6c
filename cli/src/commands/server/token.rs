//! `chap token`.

use std::io::Write;

use chap_core::primitives::Seconds;
use chap_core::{Caller, Json, Options, Text};
use chap_runtime::admin::tokens;
use chap_runtime::admin::tokens::{IssuedToken, TokenRequest};
use chap_runtime::{HttpMethod, LocalClient};
use chap_store::IfMissing;

use super::serve::DEFAULT_ADDRESS;
use crate::support::error::{CliError, CliResult};
use crate::support::escape::escape_control_chars;
use crate::support::files;
use crate::support::target::TargetArgs;
use crate::support::terminal::print_json;

#[derive(clap::Subcommand)]
pub enum Token {
    /// Admit a member if necessary, and print a new token
    Create {
        /// Such as human:ana@example.org or agent:payer
        uri: Text,
        #[command(flatten)]
        target: TargetArgs,
        /// `admin`, or a custom role
        #[arg(long)]
        role: Option<Text>,
        /// Seconds, or a duration such as 90m, 12h or 30d
        #[arg(long, value_name = "SPAN", value_parser = parse_duration)]
        expires_in: Option<Seconds>,
        /// A description of the token's purpose
        #[arg(long)]
        label: Option<Text>,
        /// Print a one-time sign-in link to the console instead of a token
        #[arg(long)]
        link: bool,
        /// The member's public JWK, as `chap key new` prints it, for a workspace that requires signatures
        #[arg(long, value_name = "FILE")]
        public_key: Option<std::path::PathBuf>,
        /// The console's base URL, for --link
        #[arg(long, env = "CHAP_PUBLIC_URL", value_name = "URL")]
        public_url: Option<String>,
    },
    /// List valid tokens, links and sessions
    List {
        #[command(flatten)]
        target: TargetArgs,
        #[arg(long)]
        json: bool,
    },
    /// Revoke a token immediately
    Revoke {
        /// The token's id, as `chap token list` prints it
        id: String,
        #[command(flatten)]
        target: TargetArgs,
    },
}

fn parse_duration(text: &str) -> Result<Seconds, String> {
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)];
    let (number, unit) = units
        .iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(*suffix)?, *unit)))
        .unwrap_or((text, 1.0));
    let number: f64 =
        number.parse().map_err(|_| "must be seconds, or a duration such as 90m, 12h or 30d")?;
    Ok(Seconds::try_from(number * unit)?)
}

impl Token {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        match self {
            Self::Create { uri, target, role, expires_in, label, link, public_key, public_url } => {
                let jwk = public_key.as_deref().map(files::read_json).transpose()?;
                let IssuedToken { secret, token } = create_token(
                    &target,
                    &TokenRequest {
                        uri,
                        role,
                        label,
                        expires_in,
                        link: Some(link),
                        jwk,
                        readmit: Some(true),
                    },
                )?;
                eprintln!(
                    "{}",
                    escape_control_chars(&format!(
                        "Made {} for {}. It is shown only this once.",
                        token.id, token.uri
                    ))
                );
                let console_url =
                    public_url.or(target.url).unwrap_or(format!("http://{DEFAULT_ADDRESS}"));
                Ok(writeln!(
                    out,
                    "{}",
                    if link { tokens::build_sign_in_link(&console_url, &secret) } else { secret }
                )?)
            }
            Self::List { target, json } => {
                let valid_tokens = list_tokens(&target)?;
                if json {
                    return print_json(out, &valid_tokens);
                }
                for tokens::Token { id, uri, kind, label, expires, .. } in valid_tokens {
                    let expires =
                        expires.map_or("no expiry".into(), |expiry| format!("until {expiry}"));
                    writeln!(
                        out,
                        "{}",
                        escape_control_chars(
                            format!(
                                "{id}  {kind:<7}  {uri}  {expires}  {}",
                                label.unwrap_or_default()
                            )
                            .trim_end()
                        )
                    )?;
                }
                Ok(())
            }
            Self::Revoke { id, target } => {
                match target.open_remote()? {
                    Some(remote) => drop(remote.send_request(
                        HttpMethod::DELETE,
                        &format!("api/tokens/{}", tokens::extract_token_id(&id)),
                        None,
                    )?),
                    None => target.open_store(IfMissing::Fail).and_then(|(store, workspace)| {
                        let local = LocalClient::new(store, Options::default());
                        Ok(tokens::revoke_token(&local, &workspace, &Caller::Operator, &id)?)
                    })?,
                }
                Ok(writeln!(out, "Revoked.")?)
            }
        }
    }
}

fn create_token(target: &TargetArgs, request: &TokenRequest) -> Result<IssuedToken, CliError> {
    if let Some(remote) = target.open_remote()? {
        return Ok(remote
            .send_request(HttpMethod::POST, "api/tokens", Some(Json::from_value(request)?))?
            .deserialize()?);
    }
    let (store, workspace) = target.open_store(IfMissing::Create)?;
    Ok(tokens::issue_token_as_operator(
        &LocalClient::new(store, Options::default()),
        &workspace,
        request,
    )?)
}

fn list_tokens(target: &TargetArgs) -> Result<Vec<tokens::Token>, CliError> {
    if let Some(remote) = target.open_remote()? {
        return Ok(remote
            .send_request(HttpMethod::GET, "api/tokens", None)?
            .get("tokens")
            .ok_or_else(|| CliError::failed("the response to GET api/tokens has no tokens field"))?
            .deserialize()?);
    }
    let (store, workspace) = target.open_store(IfMissing::Fail)?;
    Ok(tokens::list_tokens(&*store, &workspace)?)
}
