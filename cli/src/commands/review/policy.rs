//! `chap policy`.

use std::io::Write;
use std::path::PathBuf;

use chap_core::{Json, object};

use crate::support::error::CliResult;
use crate::support::escape::{escape_control_chars, format_json};
use crate::support::files;
use crate::support::target::IdentityArgs;

#[derive(clap::Args)]
pub struct Policy {
    /// The new policy, as JSON with optional comments. If omitted, the current policy is printed
    file: Option<PathBuf>,
    #[command(flatten)]
    identity: IdentityArgs,
}

impl Policy {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let session = self.identity.open_session_or_operator()?;
        let result: Json = match &self.file {
            Some(path) => session
                .call("workspace.set_policy", object! { "policy": files::read_json(path)? })?,
            None => session.call("workspace.describe", Ok(Json::EMPTY_OBJECT))?,
        };
        // Standard output stays a policy file.
        for uri in result.get("non_members").iter().flat_map(Json::items) {
            let uri = escape_control_chars(&uri.text().unwrap_or_default());
            eprintln!("chap: {uri} is not a member yet, and cannot decide until they join");
        }
        Ok(writeln!(out, "{}", format_json(&result.get("policy").unwrap_or(Json::EMPTY_OBJECT)))?)
    }
}
