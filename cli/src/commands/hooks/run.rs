//! `chap hook`: handles one hook event from a coding agent.

use std::io::{Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chap_core::model::is_scope;
use chap_core::{ErrorCode, Options, RpcError, Text, object};
use chap_runtime::admin::members;
use chap_runtime::agent_hooks::{CodingAgent, HookDecision, HookInput};
use chap_runtime::capability::{DEFAULT_EVIDENCE_WORKSPACE, EvidenceLog, PolicySet};
use chap_runtime::{Gate, GateOptions, LocalClient, RemoteClient, agent_hooks};
use chap_store::IfMissing;

use super::args::{GATE_TIMEOUT_SECONDS, HookArgs};
use crate::support::error::{CliError, CliResult};
use crate::support::files;

const MAX_INPUT_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum HookEvent {
    PreTool,
    PostTool,
    Stop,
}

#[derive(clap::Args)]
pub struct Hook {
    event: HookEvent,
    #[command(flatten)]
    options: HookArgs,
}

impl Hook {
    pub fn run(self, out: &mut dyn Write) -> CliResult {
        let is_gate = self.event == HookEvent::PreTool;
        std::thread::spawn(move || {
            // Runs in parallel with the main thread opening the store.
            chap_core::capability::prepare_redaction();
            if is_gate {
                deny_on_timeout();
            }
        });
        match self.event {
            HookEvent::PostTool => Ok(self.open_hook()?.0.handle_after_tool()?),
            HookEvent::Stop => Ok(self.open_hook()?.0.handle_stop()?),
            // The agent proceeds if its hook crashes or times out, so both must become a denial.
            HookEvent::PreTool => {
                match catch_unwind(AssertUnwindSafe(|| {
                    self.run_gate(out).and_then(|()| Ok(out.flush()?))
                })) {
                    Ok(Err(CliError::Failed(cause) | CliError::Usage(cause))) => {
                        Err(CliError::Blocked(format!(
                            "the gate failed, so the call is blocked: {cause}"
                        )))
                    }
                    Ok(Err(CliError::OutputClosed)) | Err(_) => {
                        Err(CliError::Blocked("the gate failed, so the call is blocked".into()))
                    }
                    Ok(result) => result,
                }
            }
        }
    }

    fn open_hook(&self) -> Result<(agent_hooks::AgentHook, Arc<LocalClient>), CliError> {
        let mut text = Vec::new();
        if files::open_input(Path::new("-"))?.take(MAX_INPUT_BYTES + 1).read_to_end(&mut text)?
            as u64
            > MAX_INPUT_BYTES
        {
            return Err(CliError::failed("the hook's input is larger than 256 MiB"));
        }
        let (input, agent, location) = (
            HookInput::parse(&text)?,
            self.options.agent,
            self.options.evidence.resolve_location(),
        );
        if !chap_store::is_url(&location) {
            Path::new(&location).parent().map_or(Ok(()), std::fs::create_dir_all)?;
        }
        let local = LocalClient::new(
            chap_store::open_store(&location, IfMissing::Create)?,
            Options::default(),
        );
        let join = || EvidenceLog::open(local.clone(), None, agent.name());
        // A workspace that a server created is invite-only, so the agent may need admitting.
        let evidence = join().or_else(|_| {
            admit_as_operator(&local, &format!("agent:{agent}").into()).and_then(|()| join())
        })?;
        Ok((agent_hooks::AgentHook { agent, evidence, input }, local))
    }

    fn run_gate(&self, out: &mut dyn Write) -> CliResult {
        let ((hook, local), options) = (self.open_hook()?, &self.options);
        // The project's policy still applies when the agent leaves the project's directory.
        let project_directories = ["CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"]
            .into_iter()
            .filter_map(std::env::var_os)
            .map(PathBuf::from);
        let directories: Vec<_> = project_directories
            .chain(hook.input.cwd.clone())
            .chain(std::env::current_dir())
            .collect();
        let mut policies = PolicySet::discover(&directories);
        policies.protected.extend(
            options
                .evidence
                .store
                .clone()
                .into_iter()
                .chain(options.token_file.iter().map(|path| path.display().to_string())),
        );
        for (variable, file) in [
            ("CLAUDE_CONFIG_DIR", "settings"),
            ("CODEX_HOME", "hooks.json"),
            ("CODEX_HOME", "config.toml"),
        ] {
            policies.protected.extend(
                std::env::var_os(variable)
                    .map(|directory| Path::new(&directory).join(file).display().to_string()),
            );
        }
        policies.protected.extend(std::env::current_exe().map(|path| path.display().to_string()));
        let timeout =
            Duration::from_secs(options.wait.unwrap_or(HookArgs::MAX_WAIT_SECONDS).into());
        let response = match (
            hook.handle_before_tool(&policies, || self.open_review_gate(&hook, &local), timeout)?,
            options.agent,
        ) {
            (HookDecision::Denied(reason), _) => return Err(CliError::Blocked(reason)),
            (HookDecision::Approved, CodingAgent::ClaudeCode) => {
                let decision = object! { "hookEventName": "PreToolUse", "permissionDecision": "allow", "permissionDecisionReason": "Approved in CHAP" }?;
                object! { "hookSpecificOutput": decision }?
            }
            (HookDecision::Approved, CodingAgent::Gemini) => object! { "decision": "allow" }?,
            _ => return Ok(()),
        };
        Ok(writeln!(out, "{response}")?)
    }

    fn open_review_gate(
        &self,
        hook: &agent_hooks::AgentHook,
        local: &LocalClient,
    ) -> Result<Gate, RpcError> {
        let (HookArgs { url, token_file, reviewer, .. }, session) =
            (&self.options, &hook.evidence.0);
        let build_options = |workspace, agent| GateOptions {
            workspace,
            agent,
            reviewers: Some(reviewer.clone()).filter(|reviewers| !reviewers.is_empty()),
            signing_key: None,
        };
        let Some((url, path)) = url.as_ref().zip(token_file.as_ref()) else {
            reviewer
                .iter()
                .filter(|uri| !is_scope(uri))
                .try_for_each(|uri| admit_as_operator(local, uri))?;
            return Gate::open(
                session.client.clone(),
                build_options(session.workspace.clone(), session.from.clone()),
            );
        };
        let token = files::read_text(path).map_err(|_| {
            ErrorCode::PARAMS
                .with_message(format!("--token-file {} cannot be read", path.display()))
        })?;
        let server = RemoteClient::new(url, Some(&token), Duration::from_secs(5))?;
        let identity = server.fetch_identity()?;
        Gate::open(server, build_options(identity.workspace, identity.uri))
    }
}

fn deny_on_timeout() {
    std::thread::sleep(Duration::from_secs(u64::from(GATE_TIMEOUT_SECONDS) - 10));
    let error = CliError::Blocked("the gate timed out; retry the call".into());
    std::process::exit(error.print_and_get_status().into());
}

fn admit_as_operator(local: &LocalClient, uri: &Text) -> Result<(), RpcError> {
    members::admit_member(
        local,
        &members::open_operator_session(local, &DEFAULT_EVIDENCE_WORKSPACE.into())?,
        uri,
        None,
        None,
    )
}
