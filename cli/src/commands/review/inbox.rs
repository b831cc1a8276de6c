//! `chap inbox` and `chap show`.

use std::io::Write;

use chap_core::methods::{TaskDescription, TaskPage, TaskSummary};
use chap_core::model::{Claim, Review, UnknownCondition};
use chap_core::{Json, OPERATOR, Text, object};
use chap_runtime::Session;

use crate::support::error::{CliError, CliResult};
use crate::support::escape::{escape_control_chars, format_json, truncate_escaped};
use crate::support::target::IdentityArgs;
use crate::support::terminal::print_json;

#[derive(clap::Args)]
pub struct Inbox {
    /// With --as, lists only the reviews that await that member
    #[command(flatten)]
    identity: IdentityArgs,
    /// Only tasks of this kind
    #[arg(long)]
    kind: Option<Text>,
    #[arg(long, default_value_t = 50)]
    limit: usize,
    /// The cursor printed by the previous page
    #[arg(long)]
    cursor: Option<i64>,
    #[arg(long)]
    json: bool,
}

impl Inbox {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let session = self.identity.open_session_or_operator()?;
        let reviewer = Some(&session.from).filter(|from| **from != OPERATOR);
        let filter = object! {
            "reviewer": reviewer, "open": reviewer.is_none(), "kind": self.kind, "limit": self.limit, "cursor": self.cursor,
        };
        let page: TaskPage = session.call("task.list", filter)?;
        if self.json {
            return print_json(out, &page);
        }
        if page.tasks.is_empty() && page.next_cursor.is_none() {
            writeln!(out, "No review is waiting.")?;
        }
        page.tasks.iter().try_for_each(|task| writeln!(out, "{}", format_summary(task)))?;
        if let Some(cursor) = page.next_cursor {
            writeln!(out, "There are more: add --cursor {cursor}")?;
        }
        let pending: Json = session.call("workspace.pending", Ok(Json::EMPTY_OBJECT))?;
        for claim in pending.get("unsettled_claims").unwrap_or_default().items() {
            let Claim { task_id, claimed_by, claimed_at, contradicted, .. } =
                claim.deserialize()?;
            let state = if contradicted { "contradicted" } else { "unsettled" };
            writeln!(
                out,
                "{}",
                escape_control_chars(&format!(
                    "{task_id}  {state}: claimed by {claimed_by} at {claimed_at}; see chap resolve"
                ))
            )?;
        }
        Ok(())
    }
}

fn format_summary(task: &TaskSummary) -> String {
    let progress = task
        .review
        .as_ref()
        .map(|review| format_progress(review, task.approvals_needed))
        .unwrap_or_default();
    let artefact = task.artefact.as_ref().map_or("(large; see chap show)".into(), |artefact| {
        truncate_escaped(artefact.as_str(), 100)
    });
    format!(
        "{}\n    {artefact}",
        escape_control_chars(&format!(
            "{}  {}  from {}  {progress}",
            task.id, task.kind, task.assignee
        ))
    )
}

fn format_progress(review: &Review, approvals_needed: Option<usize>) -> String {
    let due =
        review.deadline.as_ref().map(|deadline| format!(", due {deadline}")).unwrap_or_default();
    let flag = if review.needs_reassignment {
        "; too few reviewers remain, see chap reassign"
    } else {
        ""
    };
    format!("{} of {} approvals{due}{flag}", review.approvers.len(), approvals_needed.unwrap_or(1))
}

#[derive(clap::Args)]
pub struct Show {
    task: Text,
    #[command(flatten)]
    identity: IdentityArgs,
    #[arg(long)]
    json: bool,
}

impl Show {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let description = describe_task(&self.identity.open_session_or_operator()?, &self.task)?;
        if self.json { print_json(out, &description) } else { print_task(out, &description) }
    }
}

pub fn describe_task(session: &Session, task_id: &str) -> Result<TaskDescription, CliError> {
    Ok(session.call("task.describe", object! { "task_id": task_id })?)
}

pub fn print_task(out: &mut dyn Write, description: &TaskDescription) -> CliResult {
    let TaskDescription { task, outcome, reason, artefact_digest, approvals_needed, claim } =
        description;
    let mut print_row =
        |label: &str, text: &str| writeln!(out, "{label:<10} {}", escape_control_chars(text));
    print_row("Task", &format!("{} ({})", task.id, task.kind))?;
    print_row("From", &task.assignee)?;
    print_row(
        "Outcome",
        &format!(
            "{outcome}{}",
            reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default()
        ),
    )?;
    task.routing_hints.iter().try_for_each(|hints| print_row("Context", hints.as_str()))?;
    task.superseded_by.iter().try_for_each(|successor| print_row("Successor", successor))?;
    if let Some(review) = &task.review {
        review.caution.iter().try_for_each(|caution| print_row("Caution", caution))?;
        for UnknownCondition { rule, condition, cause } in &review.unknown_conditions {
            print_row(
                "Unknown",
                &format!(
                    "rules[{rule}] applies, since {condition} could not be evaluated: {cause}"
                ),
            )?;
        }
        print_row("Reviewers", &review.requested_to.join(", "))?;
        print_row(
            "Review",
            &format!("{}, {}", review.rule, format_progress(review, *approvals_needed)),
        )?;
        for decision in &review.decisions {
            let comment = decision.comment.as_deref().unwrap_or_default();
            print_row(
                "Decision",
                format!("{} by {} at {}  {comment}", decision.kind, decision.reviewer, decision.ts)
                    .trim_end(),
            )?;
        }
    }
    if let Some(claim) = claim {
        let state = claim.settlement.as_ref().map_or("unsettled", |settlement| {
            if settlement.succeeded { "succeeded" } else { "failed" }
        });
        print_row(
            "Run",
            &format!("claimed by {} at {}, {state}", claim.claimed_by, claim.claimed_at),
        )?;
        if let Some(late) = &claim.late_settlement {
            let state = if late.succeeded { "succeeded" } else { "failed" };
            let flag = if claim.contradicted { ", which contradicts the resolution" } else { "" };
            print_row(
                "Late",
                &format!("{} reported at {} that it {state}{flag}", late.by, late.at),
            )?;
        }
    }
    artefact_digest.iter().try_for_each(|digest| print_row("Digest", &digest.to_string()))?;
    let content = if task.review.is_some() {
        task.artefact()
    } else {
        task.output.clone().unwrap_or(task.input.clone())
    };
    Ok(writeln!(out, "\n{}\n", format_json(&content))?)
}
