//! `chap checkpoint` and `chap prove`.

use std::io::Write;
use std::path::PathBuf;

use chap_core::methods::SignedHead;
use chap_core::{Json, Text, object};

use crate::support::error::CliResult;
use crate::support::escape::format_json;
use crate::support::files;
use crate::support::target::TargetArgs;
use crate::support::terminal::print_json;

#[derive(clap::Args)]
pub struct Checkpoint {
    #[command(flatten)]
    target: TargetArgs,
    /// Print JSON that includes the verifier key and the witnessed size
    #[arg(long)]
    json: bool,
}

impl Checkpoint {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let head: SignedHead =
            self.target.open_session(None)?.call("audit.checkpoint", Ok(Json::EMPTY_OBJECT))?;
        if self.json { print_json(out, &head) } else { Ok(write!(out, "{}", head.checkpoint)?) }
    }
}

#[derive(clap::Args)]
pub struct Prove {
    task: Text,
    #[command(flatten)]
    target: TargetArgs,
    /// Also prove consistency with this earlier checkpoint
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

impl Prove {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let old_checkpoint = self.checkpoint.as_deref().map(files::read_checkpoint).transpose()?;
        let params = object! { "task_id": self.task, "old_size": old_checkpoint.map(|old_checkpoint| old_checkpoint.size) };
        Ok(writeln!(
            out,
            "{}",
            format_json(&self.target.open_session(None)?.call("audit.prove", params)?)
        )?)
    }
}
