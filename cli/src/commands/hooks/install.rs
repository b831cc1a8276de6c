//! `chap hooks`: installs, lists and removes a coding agent's hooks.

use std::io::Write;
use std::path::Path;

use chap_runtime::agent_hooks::CodingAgent;
use jsonc_parser::cst::CstObjectProp;
use jsonc_parser::json;
use reqwest::Url;

use super::args::{GATE_TIMEOUT_SECONDS, HookArgs};
use super::settings_file::{SettingsFile, get_hook_command};
use crate::support::error::{CliError, CliResult};
use crate::support::escape::escape_control_chars;

const RECORDING_TIMEOUT_SECONDS: u32 = 60;

#[derive(clap::Subcommand)]
pub enum Hooks {
    /// Govern and record every tool call of a coding agent
    Install {
        #[command(flatten)]
        options: HookArgs,
        /// Use the current directory's settings instead of the user's
        #[arg(long)]
        project: bool,
        /// Record tool calls without denying any
        #[arg(long)]
        no_gate: bool,
        /// Accepted for compatibility with other CHP hosts; the gate is installed by default
        #[arg(long, hide = true, conflicts_with = "no_gate")]
        with_governance: bool,
    },
    /// Show which hooks are installed
    Status(InstallTarget),
    /// Remove the hooks, and keep the other settings
    Uninstall(InstallTarget),
}

#[derive(clap::Args)]
pub struct InstallTarget {
    /// claude-code, codex or gemini
    #[arg(long, default_value_t = CodingAgent::ClaudeCode)]
    agent: CodingAgent,
    /// Use the current directory's settings instead of the user's
    #[arg(long)]
    project: bool,
}

impl HookArgs {
    /// Uses the executable's absolute path, so that a hook needs neither `PATH` nor an interpreter.
    fn build_command(&self, hook_event: &str) -> Result<String, CliError> {
        let absolute =
            |path: &Path| std::path::absolute(path).map(|path| path.display().to_string());
        let store =
            self.evidence.store.as_ref().map(|db| {
                if chap_store::is_url(db) { Ok(db.clone()) } else { absolute(db.as_ref()) }
            });
        let mut options =
            vec![("--agent", Some(self.agent.to_string())), ("--store", store.transpose()?)];
        if hook_event == "pre-tool" {
            options.extend([
                ("--url", self.url.clone()),
                ("--token-file", self.token_file.as_deref().map(absolute).transpose()?),
                ("--wait", self.wait.map(|seconds| seconds.to_string())),
            ]);
            options.extend(self.reviewer.iter().map(|uri| ("--reviewer", Some(uri.to_string()))));
        }
        let program = absolute(&std::env::current_exe()?)?;
        let arguments =
            options.iter().filter_map(|(flag, value)| Some([*flag, value.as_deref()?])).flatten();
        let command = shlex::try_join([&program, "hook", hook_event].into_iter().chain(arguments))
            .map_err(CliError::usage)?;
        // Only status 2 with a reason blocks a call, and a missing or killed executable produces
        // neither. From any other hook, status 2 would prevent the agent from stopping.
        Ok(command
            + if hook_event == "pre-tool" {
                " || { echo 'chap: the call is blocked' >&2; exit 2; }"
            } else {
                " || exit 1"
            })
    }
}

impl Hooks {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        match self {
            Self::Install { options, project, no_gate, .. } => {
                let url = options.evidence.store.as_deref().and_then(|db| Url::parse(db).ok());
                if url.is_some_and(|url| {
                    url.password().is_some()
                        || url.query_pairs().any(|(name, _)| name == "password")
                }) {
                    return Err(CliError::usage(
                        "--store contains a password, which would be written to the settings file; use PGPASSWORD",
                    ));
                }
                let settings = SettingsFile::open(options.agent, project)?;
                settings.remove_chap_hooks();
                for (event, hook_event) in settings
                    .layout
                    .events
                    .iter()
                    .filter(|(_, hook_event)| !no_gate || *hook_event != "pre-tool")
                {
                    let timeout = settings.layout.timeout_units_per_second
                        * if *hook_event == "pre-tool" {
                            GATE_TIMEOUT_SECONDS
                        } else {
                            RECORDING_TIMEOUT_SECONDS
                        };
                    // Codex allows at most 3 seconds during shutdown.
                    let timeout = if (options.agent, *event) == (CodingAgent::Codex, "SessionEnd") {
                        3
                    } else {
                        timeout
                    };
                    let command = options.build_command(hook_event)?;
                    settings.add_hook(
                        event,
                        json!({ "type": "command", "command": command, "timeout": timeout }),
                    )?;
                }
                settings.save()?;
                writeln!(
                    out,
                    "Hooks registered for {} in {}",
                    settings.layout.title,
                    settings.path.display()
                )?;
                writeln!(
                    out,
                    "Every tool call is {}. See them with: chap session list",
                    if no_gate { "recorded" } else { "checked against policy and recorded" }
                )?;
                if options.agent == CodingAgent::Codex {
                    writeln!(out, "Codex runs these hooks only once you have trusted them there.")?;
                }
            }
            Self::Status(InstallTarget { agent, project }) => {
                let settings = SettingsFile::open(agent, project)?;
                let chap_hooks = settings.find_chap_hooks();
                writeln!(out, "{}: {}", settings.layout.title, settings.path.display())?;
                for (name, _) in settings.layout.events {
                    let has_name = |event: &CstObjectProp| {
                        event
                            .name()
                            .and_then(|event_name| event_name.decoded_value().ok())
                            .is_some_and(|event_name| event_name == *name)
                    };
                    let command = chap_hooks
                        .iter()
                        .find(|(.., event)| has_name(event))
                        .and_then(|(hook, ..)| get_hook_command(hook));
                    writeln!(
                        out,
                        "  {name:<19} {}",
                        escape_control_chars(command.as_deref().unwrap_or("not installed"))
                    )?;
                }
            }
            Self::Uninstall(InstallTarget { agent, project }) => {
                let settings = SettingsFile::open(agent, project)?;
                let count = settings.remove_chap_hooks();
                (count > 0).then(|| settings.save()).transpose()?;
                writeln!(out, "Removed {count} hook(s) from {}", settings.path.display())?;
            }
        }
        Ok(())
    }
}
