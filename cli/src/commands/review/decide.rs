//! Review decisions. Each carries the digest of the artefact that the reviewer was shown.

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use chap_core::json::diff;
use chap_core::methods::TaskDescription;
use chap_core::rules::ReviewOutcome;
use chap_core::{Digest, Json, Text, object};
use chap_runtime::Session;

use super::inbox::{describe_task, print_task};
use crate::support::error::{CliError, CliResult};
use crate::support::escape::format_json;
use crate::support::files;
use crate::support::target::IdentityArgs;
use crate::support::terminal::prompt_confirmation;

#[derive(clap::Args)]
struct DecisionArgs {
    task: Text,
    #[command(flatten)]
    identity: IdentityArgs,
    /// The digest that `chap show` printed. The decision is refused if the artefact has changed
    #[arg(long)]
    digest: Option<Digest>,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<Text>,
}

impl DecisionArgs {
    /// Returns the task, or an error if it has no open review.
    fn load_open_review(&self, session: &Session) -> Result<TaskDescription, CliError> {
        let description = describe_task(session, &self.task)?;
        match description.outcome {
            ReviewOutcome::Pending if description.task.review.is_some() => Ok(description),
            outcome => {
                Err(CliError::failed(format_args!("{} has no open review ({outcome})", self.task)))
            }
        }
    }

    /// Prints the artefact and prompts for confirmation, unless `--digest` identifies it.
    fn confirm_and_send(
        &self,
        out: &mut dyn Write,
        question: &str,
        method: &str,
        params: Json,
    ) -> CliResult {
        let session = self.identity.open_member_session()?;
        let description = self.load_open_review(&session)?;
        if self.digest.is_none() {
            print_task(out, &description)?;
            self.confirm_unless_yes(out, question)?;
        }
        self.send_decision(out, &session, &description, method, params)
    }

    fn confirm_unless_yes(&self, out: &mut dyn Write, question: &str) -> CliResult {
        if self.yes { Ok(()) } else { prompt_confirmation(out, question) }
    }

    fn send_decision(
        &self,
        out: &mut dyn Write,
        session: &Session,
        description: &TaskDescription,
        method: &str,
        params: Json,
    ) -> CliResult {
        let (digest, tags) = (
            self.digest.or(description.artefact_digest),
            Some(&self.tags).filter(|tags| !tags.is_empty()),
        );
        let common_params =
            object! { "task_id": self.task, "approved_artefact_digest": digest, "tags": tags }?;
        let result: Json = session.call(method, common_params.merge(&params))?;
        let outcome = match result.get_text("state").as_deref() {
            Some("completed") => "Approved.",
            Some("review_requested") => "Recorded. The review needs more approvals.",
            Some("in_progress") => "Sent back for revision.",
            _ => "Rejected.",
        };
        Ok(writeln!(out, "{outcome}")?)
    }
}

#[derive(clap::Args)]
pub struct Approve {
    #[command(flatten)]
    decision: DecisionArgs,
    #[arg(long, short = 'm')]
    comment: Option<Text>,
}

impl Approve {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        self.decision.confirm_and_send(
            out,
            "Approve this?",
            "decide.approve",
            object! { "comment": self.comment }?,
        )
    }
}

#[derive(clap::Args)]
pub struct Reject {
    #[command(flatten)]
    decision: DecisionArgs,
    /// The reason, which is returned to the agent
    #[arg(long, short = 'm', visible_alias = "comment")]
    reason: Option<Text>,
    /// Let the agent revise and submit again
    #[arg(long)]
    revise: bool,
}

impl Reject {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let params =
            object! { "comment": self.reason, "request_revision": self.revise.then_some(true) }?;
        self.decision.confirm_and_send(out, "Reject this?", "decide.reject", params)
    }
}

#[derive(clap::Args)]
pub struct Edit {
    #[command(flatten)]
    decision: DecisionArgs,
    /// The reason for the edit
    #[arg(long, short = 'm', visible_alias = "reason", default_value = "edited by the reviewer")]
    rationale: Text,
    /// The edit is a different decision, not a refinement
    #[arg(long)]
    substitute: bool,
    /// Read the edited artefact from this file instead of opening an editor
    #[arg(long)]
    file: Option<PathBuf>,
}

impl Edit {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let session = self.decision.identity.open_member_session()?;
        let description = self.decision.load_open_review(&session)?;
        let before = description.task.artefact();
        let mut edit_file =
            tempfile::Builder::new().prefix("chap-edit-").suffix(".json").tempfile()?;
        if self.file.is_none() {
            writeln!(edit_file, "{}", format_json(&before))?;
            run_editor(edit_file.path())?;
        }
        let result = files::read_json(self.file.as_deref().unwrap_or(edit_file.path())).and_then(|after| {
            if after == before {
                return Err(CliError::failed("nothing was changed, so nothing was sent; use chap approve"));
            }
            let (old, new) = (format_json(&before) + "\n", format_json(&after) + "\n");
            write!(out, "{}", similar::TextDiff::from_lines(&old, &new).unified_diff().header("proposed", "edited"))?;
            if self.file.is_none() || self.decision.digest.is_none() {
                self.decision.confirm_unless_yes(out, "Approve with this edit?")?;
            }
            let params = object! { "diff": diff(&before, &after)?, "rationale": self.rationale, "intent_preserved": !self.substitute }?;
            self.decision.send_decision(out, &session, &description, "decide.override", params)
        });
        let has_edits = || files::read_json(edit_file.path()).ok() != Some(before.clone());
        if result.is_err() && self.file.is_none() && has_edits() {
            edit_file.disable_cleanup(true);
            eprintln!("Your edit is kept; to use it, add --file {}", edit_file.path().display());
        }
        result
    }
}

fn run_editor(path: &std::path::Path) -> CliResult {
    let editor = ["VISUAL", "EDITOR"]
        .iter()
        .find_map(|name| std::env::var(name).ok().filter(|editor| !editor.is_empty()));
    let words = shlex::split(editor.as_deref().unwrap_or("vi")).unwrap_or_default();
    let (program, arguments) = words.split_first().ok_or_else(|| {
        CliError::usage(format_args!(
            "$VISUAL or $EDITOR is not a valid command: {:?}",
            editor.as_deref().unwrap_or_default()
        ))
    })?;
    match Command::new(program).args(arguments).arg(path).status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => {
            Err(CliError::failed(format_args!("{program} failed with {status}; nothing was sent")))
        }
        Err(error) => {
            Err(CliError::usage(format_args!("cannot run the editor {program}: {error}")))
        }
    }
}

#[derive(clap::Args)]
pub struct Revoke {
    task: Text,
    #[command(flatten)]
    identity: IdentityArgs,
    /// The reason, which is returned to the agent
    #[arg(long, short = 'm')]
    reason: Option<Text>,
}

impl Revoke {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let params = object! { "task_id": self.task, "reason": self.reason };
        self.identity.open_session_or_operator()?.call::<Json>("decide.revoke", params)?;
        Ok(writeln!(out, "Revoked.")?)
    }
}

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("finding").required(true)))]
pub struct Resolve {
    task: Text,
    #[command(flatten)]
    identity: IdentityArgs,
    /// The action took effect
    #[arg(long, group = "finding")]
    succeeded: bool,
    /// The action did not take effect. It is not run again
    #[arg(long, group = "finding")]
    failed: bool,
    /// How the outcome was determined
    #[arg(long, short = 'm')]
    note: Text,
}

impl Resolve {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let params = object! { "task_id": self.task, "succeeded": self.succeeded && !self.failed, "note": self.note };
        self.identity.open_session_or_operator()?.call::<Json>("task.resolve", params)?;
        Ok(writeln!(out, "Resolved.")?)
    }
}
