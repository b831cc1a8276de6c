//! `chap session`.

use std::io::{IsTerminal, Write};

use chap_core::methods::SessionPage;
use chap_core::{Json, Text, object};
use chap_runtime::capability::sessions::SessionTree;
use chap_runtime::capability::{DEFAULT_EVIDENCE_WORKSPACE, EvidenceLog, otlp, sessions};
use reqwest::Url;

use super::args::EvidenceStoreArgs;
use crate::support::error::{CliError, CliResult};
use crate::support::escape::{escape_control_chars, truncate_escaped};
use crate::support::target::TargetArgs;
use crate::support::terminal::print_json;

#[derive(clap::Args)]
pub struct Session {
    #[command(subcommand)]
    command: SessionCommand,
}

#[derive(clap::Args)]
struct CommonArgs {
    #[command(flatten)]
    evidence: EvidenceStoreArgs,
    #[arg(long, default_value = DEFAULT_EVIDENCE_WORKSPACE)]
    workspace: Text,
    /// Print JSON, which is the default when stdout is not a terminal
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
struct SessionArgs {
    /// A session's id, or any correlation id
    id: Text,
    #[command(flatten)]
    common: CommonArgs,
}

#[derive(clap::Subcommand)]
enum SessionCommand {
    /// List sessions, the most recently active first
    List {
        #[command(flatten)]
        common: CommonArgs,
        #[arg(long, default_value_t = 20)]
        limit: usize,
    },
    /// Show a session's subagents, and how many tools each used
    Tree(SessionArgs),
    /// Show which calls were allowed, denied or sent for review
    AutonomyReport(SessionArgs),
    /// Send a session to an OpenTelemetry collector
    Otel {
        #[command(flatten)]
        session: SessionArgs,
        #[arg(long, value_name = "URL", default_value = "http://localhost:4318", value_parser = otlp::parse_endpoint)]
        endpoint: Url,
        /// Print the request without sending it
        #[arg(long)]
        dry_run: bool,
    },
    /// Write a session's events as a CHP evidence bundle
    Export(SessionArgs),
}

impl CommonArgs {
    fn open_evidence(&self) -> Result<EvidenceLog, CliError> {
        TargetArgs {
            db: Some(self.evidence.resolve_location()),
            url: None,
            workspace: Some(self.workspace.clone()),
        }
        .open_session(None)
        .map(EvidenceLog)
    }

    fn should_print_json(&self) -> bool {
        self.json || !std::io::stdout().is_terminal()
    }
}

impl SessionArgs {
    fn load_events(&self) -> Result<Vec<Json>, CliError> {
        let events = self.common.open_evidence()?.read_events(&self.id, false)?;
        if events.is_empty() {
            Err(CliError::failed(format_args!("no session has the id {}", self.id)))
        } else {
            Ok(events)
        }
    }
}

impl Session {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        match self.command {
            SessionCommand::List { common, limit } => print_session_list(out, &common, limit),
            SessionCommand::Tree(args) => {
                match sessions::build_session_tree(&args.id, &args.load_events()?) {
                    tree if args.common.should_print_json() => print_json(out, &tree),
                    tree => print_tree(out, &tree, 0),
                }
            }
            SessionCommand::AutonomyReport(args) => print_autonomy_report(out, &args),
            SessionCommand::Otel { session, endpoint, dry_run } => {
                let (request, exported) = otlp::build_trace(&session.id, &session.load_events()?);
                if dry_run {
                    return print_json(out, &request);
                }
                let status = otlp::send_trace(&endpoint, &request).map_err(CliError::failed)?;
                match session.common.should_print_json() {
                    true => print_json(
                        out,
                        &object! { "exported": exported, "endpoint": endpoint.as_str(), "status": status }?,
                    ),
                    false => Ok(writeln!(out, "Sent {exported} spans to {endpoint}")?),
                }
            }
            SessionCommand::Export(args) => {
                print_json(out, &args.common.open_evidence()?.build_bundle(&args.id)?)
            }
        }
    }
}

fn print_session_list(out: &mut dyn Write, common: &CommonArgs, limit: usize) -> CliResult {
    let is_default_store_missing =
        common.evidence.store.is_none() && !std::fs::exists(common.evidence.resolve_location())?;
    let sessions = if is_default_store_missing {
        Vec::new()
    } else {
        common
            .open_evidence()?
            .0
            .call::<SessionPage>("evidence.sessions", object! { "limit": limit })?
            .sessions
    };
    if common.should_print_json() {
        return print_json(out, &sessions);
    }
    if sessions.is_empty() {
        return Ok(writeln!(out, "No sessions yet.")?);
    }
    writeln!(
        out,
        "{:<36}  {:<19}  {:<7}  {:>5}  {:>7}  DIRECTORY",
        "SESSION", "LAST ACTIVE (UTC)", "STATE", "TOOLS", "BLOCKED"
    )?;
    for session in sessions {
        let (id, timestamp, directory) = (
            escape_control_chars(&session.session_id),
            escape_control_chars(&session.last_event_at),
            escape_control_chars(&session.cwd.unwrap_or_default()),
        );
        let state = if session.ended { "ended" } else { "open" };
        writeln!(
            out,
            "{id:<36}  {timestamp:<19.19}  {state:<7}  {:>5}  {:>7}  {directory}",
            session.tool_count, session.blocked_count
        )?;
    }
    Ok(())
}

fn print_tree(out: &mut dyn Write, tree: &SessionTree, depth: usize) -> CliResult {
    writeln!(
        out,
        "{}{}: {} requested, {} ran",
        "  ".repeat(depth),
        escape_control_chars(&tree.session_id),
        tree.requested_count,
        tree.tool_count
    )?;
    tree.children.iter().try_for_each(|child| print_tree(out, child, depth + 1))
}

fn print_autonomy_report(out: &mut dyn Write, args: &SessionArgs) -> CliResult {
    let report = sessions::build_autonomy_report(args.id.clone(), args.load_events()?);
    if args.common.should_print_json() {
        print_json(out, &report)?;
    } else {
        for event in &report.events {
            let [timestamp, kind, capability] = ["timestamp", "event_type", "capability_id"]
                .map(|name| escape_control_chars(&event.get_text(name).unwrap_or_default()));
            let (payload, denial_message) = (
                event.get("payload").unwrap_or_default(),
                event.get("denial").and_then(|denial| denial.get_text("message")),
            );
            let label = match (kind.as_str(), &denial_message) {
                ("tool_use_requested", None) => "allowed",
                ("tool_use_requested", Some(_)) => "denied",
                (other, _) => other,
            };
            let detail = denial_message
                .or_else(|| payload.get_text("task_id"))
                .unwrap_or_else(|| payload.get("tool_input").unwrap_or(payload).as_str().into());
            writeln!(
                out,
                "{timestamp:<19.19}  {label:<18}  {capability}  {}",
                truncate_escaped(&detail, 80)
            )?;
        }
        writeln!(
            out,
            "{} decisions, {} waiting for a person",
            report.autonomy_event_count, report.pending_approvals
        )?;
    }
    if report.events.is_empty() {
        Err(CliError::failed(format_args!("session {} contains no decision", args.id)))
    } else {
        Ok(())
    }
}
