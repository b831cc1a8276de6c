//! `chap resume`.

use std::io::Write;

use chap_core::{Json, Text, object};

use crate::support::error::CliResult;
use crate::support::target::IdentityArgs;

#[derive(clap::Args)]
pub struct Resume {
    /// Resume this task instead of the workspace
    #[arg(long, conflicts_with = "participant")]
    task: Option<Text>,
    /// Resume this member instead of the workspace
    #[arg(long = "member", value_name = "URI")]
    participant: Option<Text>,
    #[command(flatten)]
    identity: IdentityArgs,
}

impl Resume {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let scope = match (&self.task, &self.participant) {
            (Some(_), _) => "task",
            (_, Some(_)) => "participant",
            _ => "workspace",
        };
        let params =
            object! { "scope": scope, "task_id": self.task, "participant_uri": self.participant };
        self.identity.open_session_or_operator()?.call::<Json>("control.resume", params)?;
        Ok(writeln!(out, "Resumed.")?)
    }
}
