//! The `chap` command.

mod commands;
mod support;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::audit::{backup, log, proof, transfer, verify};
use crate::commands::hooks::{install, run, session};
use crate::commands::review::{decide, inbox, policy, reassign, resume};
use crate::commands::server::{demo, key, mcp, serve, token, witness};
use crate::support::error::{CliError, CliResult};

/// Human sign-off for agents, on a log that anyone can verify.
#[derive(Parser)]
#[command(
    name = "chap",
    version,
    after_help = "Exit status: 0 success, 1 a failed check or a refused call, 2 a usage error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run the console with a simulated agent, on a temporary store
    Demo(demo::Demo),
    /// Serve JSON-RPC, the review console, MCP and A2A
    Serve(Box<serve::Serve>),
    /// Serve sign-off tools over MCP on stdio, or gate another MCP server's tools
    Mcp(mcp::Mcp),
    /// Admit members, and create, list and revoke their tokens
    #[command(subcommand)]
    Token(token::Token),
    /// List pending reviews
    Inbox(inbox::Inbox),
    /// Show a task, its artefact and its review
    Show(inbox::Show),
    /// Approve the artefact under review
    Approve(decide::Approve),
    /// Reject the artefact under review, or ask for a revision
    Reject(decide::Reject),
    /// Change the artefact in $EDITOR, and approve the result
    Edit(decide::Edit),
    /// Revoke an approval that has not been claimed
    Revoke(decide::Revoke),
    /// Record the outcome of an unsettled claim
    Resolve(decide::Resolve),
    /// Give an open review to other reviewers
    Reassign(reassign::Reassign),
    /// Resume a paused workspace, member or task
    Resume(resume::Resume),
    /// Show or replace the review policy
    Policy(policy::Policy),
    /// Print the log
    Log(log::Log),
    /// Write the log to stdout as JSON Lines
    Export(transfer::Export),
    /// Import another store, a reference coordinator's file, an audit.read dump or an export
    Import(transfer::Import),
    /// Back up a live SQLite store
    Backup(backup::Backup),
    /// Restore a store from a backup
    Restore(backup::Restore),
    /// Verify a log, in an export or a store
    Verify(verify::Verify),
    /// Print a signed checkpoint of the log, to store externally
    Checkpoint(proof::Checkpoint),
    /// Write a bundle that proves who approved a task, and what ran
    Prove(proof::Prove),
    /// Create a signing key, or show or rotate the checkpoint key
    #[command(subcommand)]
    Key(key::Key),
    /// Cosign other servers' logs while they remain append-only
    Witness(witness::Witness),
    /// Install or remove the hooks that govern a coding agent
    #[command(subcommand)]
    Hooks(install::Hooks),
    /// Handle one hook event; the installed hooks run this
    Hook(run::Hook),
    /// Inspect coding agents' sessions
    Session(session::Session),
    /// Print every method's JSON Schema
    Schema,
}

impl Command {
    fn run(self, out: &mut dyn Write) -> CliResult {
        match self {
            Self::Demo(command) => command.run(out),
            Self::Serve(command) => command.run(out),
            Self::Mcp(command) => command.run(),
            Self::Token(command) => command.run(out),
            Self::Inbox(command) => command.run(out),
            Self::Show(command) => command.run(out),
            Self::Approve(command) => command.run(out),
            Self::Reject(command) => command.run(out),
            Self::Edit(command) => command.run(out),
            Self::Revoke(command) => command.run(out),
            Self::Resolve(command) => command.run(out),
            Self::Reassign(command) => command.run(out),
            Self::Resume(command) => command.run(out),
            Self::Policy(command) => command.run(out),
            Self::Log(command) => command.run(out),
            Self::Export(command) => command.run(out),
            Self::Import(command) => command.run(out),
            Self::Backup(command) => command.run(out),
            Self::Restore(command) => command.run(out),
            Self::Verify(command) => command.run(out),
            Self::Checkpoint(command) => command.run(out),
            Self::Prove(command) => command.run(out),
            Self::Key(command) => command.run(out),
            Self::Witness(command) => command.run(out),
            Self::Hooks(command) => command.run(out),
            Self::Hook(command) => command.run(out),
            Self::Session(command) => command.run(out),
            Self::Schema => Ok(writeln!(out, "{:#}", chap_core::methods::build_catalogue())?),
        }
    }
}

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Transparent huge pages cost a server megabytes per thread, and a hook the time to zero them.
/// The allocator maps its first pages before `main`, so this runs from `.preinit_array`.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "the loader calls it, and it makes one system call")]
#[unsafe(link_section = ".preinit_array")]
#[used]
static DISABLE_HUGE_PAGES: extern "C" fn() = {
    extern "C" fn disable_huge_pages() {
        let _ = nix::sys::prctl::set_thp_disable(true);
    }
    disable_huge_pages
};

fn main() -> ExitCode {
    let mut out = std::io::BufWriter::with_capacity(1 << 16, std::io::stdout());
    let outcome = Cli::parse().command.run(&mut out);
    match outcome.and(out.flush().map_err(CliError::from)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => error.print_and_get_status().into(),
    }
}
