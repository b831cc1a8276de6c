//! Edits a coding agent's settings file in place, preserving its other content and formatting.

use std::path::{Path, PathBuf};

use chap_runtime::agent_hooks::CodingAgent;
use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode};
use jsonc_parser::json;

use crate::support::error::{CliError, CliResult};
use crate::support::files;

/// An agent's hook settings, as its documentation specifies them.
pub(super) struct AgentLayout {
    pub title: &'static str,
    /// The environment variable that overrides the directory under the user's home.
    directory_variable: Option<&'static str>,
    directory: &'static str,
    file_name: &'static str,
    /// Pairs of the agent's event name and the `chap hook` event that it runs.
    pub events: &'static [(&'static str, &'static str)],
    pub timeout_units_per_second: u32,
}

#[rustfmt::skip]
fn get_agent_layout(agent: CodingAgent) -> AgentLayout {
    match agent {
        CodingAgent::ClaudeCode => AgentLayout {
            title: "Claude Code", directory_variable: Some("CLAUDE_CONFIG_DIR"), directory: ".claude", file_name: "settings.json", timeout_units_per_second: 1,
            events: &[("PreToolUse", "pre-tool"), ("PostToolUse", "post-tool"), ("PostToolUseFailure", "post-tool"), ("Stop", "stop"), ("SessionEnd", "stop")],
        },
        CodingAgent::Codex => AgentLayout {
            title: "Codex", directory_variable: Some("CODEX_HOME"), directory: ".codex", file_name: "hooks.json", timeout_units_per_second: 1,
            events: &[("PreToolUse", "pre-tool"), ("PostToolUse", "post-tool"), ("Stop", "stop"), ("SessionEnd", "stop")],
        },
        CodingAgent::Gemini => AgentLayout {
            title: "Gemini CLI", directory_variable: None, directory: ".gemini", file_name: "settings.json", timeout_units_per_second: 1000,
            events: &[("BeforeTool", "pre-tool"), ("AfterTool", "post-tool"), ("AfterAgent", "stop"), ("SessionEnd", "stop")],
        },
    }
}

pub(super) struct SettingsFile {
    pub layout: AgentLayout,
    pub path: PathBuf,
    document: CstRootNode,
}

impl SettingsFile {
    pub fn open(agent: CodingAgent, is_project_scope: bool) -> Result<Self, CliError> {
        let layout = get_agent_layout(agent);
        let directory = match layout
            .directory_variable
            .and_then(std::env::var_os)
            .filter(|directory| !directory.is_empty())
        {
            _ if is_project_scope => std::env::current_dir()?.join(layout.directory),
            Some(configured) => configured.into(),
            None => std::env::home_dir()
                .ok_or_else(|| CliError::failed("cannot determine the home directory"))?
                .join(layout.directory),
        };
        let path = directory.join(layout.file_name);
        let text = if path.exists() { files::read_text(&path)? } else { String::new() };
        let document = CstRootNode::parse(&text, &Default::default())
            .map_err(|error| build_settings_error(&path, &error))?;
        Ok(Self { layout, path, document })
    }

    /// Returns each `chap hook` entry with its group and event.
    pub fn find_chap_hooks(&self) -> Vec<(CstNode, CstNode, CstObjectProp)> {
        let events = self
            .document
            .object_value()
            .and_then(|root| root.object_value("hooks"))
            .map(|hooks| hooks.properties());
        let mut found = Vec::new();
        for event in events.into_iter().flatten() {
            for group in event.array_value().map(|groups| groups.elements()).unwrap_or_default() {
                let hooks = group
                    .as_object()
                    .and_then(|group| group.array_value("hooks"))
                    .map(|hooks| hooks.elements());
                found.extend(
                    hooks
                        .into_iter()
                        .flatten()
                        .filter(|hook| {
                            get_hook_command(hook).is_some_and(|command| is_chap_hook(&command))
                        })
                        .map(|hook| (hook, group.clone(), event.clone())),
                );
            }
        }
        found
    }

    pub fn remove_chap_hooks(&self) -> usize {
        let chap_hooks = self.find_chap_hooks();
        let count = chap_hooks.len();
        for (hook, group, event) in chap_hooks {
            hook.remove();
            if group
                .as_object()
                .and_then(|group| group.array_value("hooks"))
                .is_some_and(|hooks| hooks.elements().is_empty())
            {
                group.remove();
            }
            if event.array_value().is_some_and(|groups| groups.elements().is_empty()) {
                event.remove();
            }
        }
        let hooks = self.document.object_value().and_then(|root| root.get("hooks"));
        hooks
            .filter(|hooks| {
                count > 0
                    && hooks.object_value().is_some_and(|events| events.properties().is_empty())
            })
            .into_iter()
            .for_each(CstObjectProp::remove);
        count
    }

    pub fn add_hook(&self, event: &str, hook: CstInputValue) -> CliResult {
        let hooks = self
            .document
            .object_value_or_create()
            .and_then(|root: CstObject| root.object_value_or_create("hooks"));
        let groups = hooks.and_then(|hooks| hooks.array_value_or_create(event));
        let group = if event.contains("Tool") {
            json!({ "matcher": "", "hooks": [hook] })
        } else {
            json!({ "hooks": [hook] })
        };
        groups
            .ok_or_else(|| {
                build_settings_error(&self.path, &format_args!("hooks.{event} is not an array"))
            })?
            .append(group);
        Ok(())
    }

    pub fn save(&self) -> CliResult {
        Ok(chap_runtime::replace_file(&self.path, self.document.to_string().as_bytes())?)
    }
}

fn build_settings_error(path: &Path, cause: &dyn std::fmt::Display) -> CliError {
    CliError::failed(format_args!("{}: {cause}; the file was not modified", path.display()))
}

pub(super) fn get_hook_command(hook: &CstNode) -> Option<String> {
    hook.as_object()?.get("command")?.value()?.as_string_lit()?.decoded_value().ok()
}

fn is_chap_hook(command: &str) -> bool {
    let words = shlex::split(command).unwrap_or_default();
    let is_chap_program = |program: &str| {
        Path::new(program).file_stem().is_some_and(|name| name == "chap" || name == "chp")
    };
    matches!(&words[..], [program, subcommand, ..] if is_chap_program(program) && subcommand == "hook")
}
