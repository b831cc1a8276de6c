//! `chap reassign`.

use std::io::Write;

use chap_core::{Json, Text, object};
use chap_runtime::gate::parse_participant_uri;

use crate::support::error::CliResult;
use crate::support::escape::escape_control_chars;
use crate::support::target::IdentityArgs;

#[derive(clap::Args)]
pub struct Reassign {
    task: Text,
    /// A person or a group; repeat it for several
    #[arg(long, value_name = "URI", required = true)]
    to: Vec<Text>,
    /// The reason, for the log
    #[arg(short, long)]
    message: Option<Text>,
    #[command(flatten)]
    identity: IdentityArgs,
}

impl Reassign {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let reviewers: Vec<_> =
            self.to.into_iter().map(|name| parse_participant_uri(&name).unwrap_or(name)).collect();
        let params =
            object! { "task_id": self.task, "reviewers": reviewers, "reason": self.message };
        let session = self.identity.open_session_or_operator()?;
        let result: Json = session.call("review.reassign", params)?;
        let reviewers: Vec<Text> = result.get("requested_to").unwrap_or_default().deserialize()?;
        Ok(writeln!(out, "Reassigned to {}.", escape_control_chars(&reviewers.join(", ")))?)
    }
}
