//! Maps each coding agent's tool names to capabilities.

use chap_core::Text;
use chap_core::capability::Risk;

chap_core::string_enum! {
    pub enum CodingAgent { ClaudeCode = "claude-code", Codex = "codex", Gemini = "gemini" }
}

/// The agents' tool names, the capability name, and whether the tool is read-only.
#[rustfmt::skip]
const TOOLS: &[(&[&str], &str, bool)] = &[
    (&["Bash", "shell", "run_shell_command"], "bash", false),
    (&["Edit", "MultiEdit", "apply_patch", "replace"], "edit", false),
    (&["Write", "write_file"], "write", false),
    (&["NotebookEdit"], "notebook_edit", false),
    (&["Agent", "Task", "spawn_agent"], "agent", false),
    (&["Skill"], "skill", false),
    (&["Read", "read_file", "read_many_files"], "read", true),
    (&["Grep", "grep_search", "search_file_content"], "grep", true),
    (&["Glob", "glob"], "glob", true),
    (&["LS", "list_directory"], "ls", true),
    (&["WebFetch", "web_fetch"], "web_fetch", true),
    (&["WebSearch", "web_search", "google_web_search"], "web_search", true),
    (&["TodoWrite", "write_todos", "update_plan"], "todo_write", true),
    (&["AskUserQuestion"], "ask_user_question", true),
    (&["ExitPlanMode"], "exit_plan_mode", true),
];

impl CodingAgent {
    /// Returns a tool's capability id and risk.
    pub(super) fn resolve_capability(self, tool: &str) -> (Text, Risk) {
        let known_tool = TOOLS.iter().find(|(names, ..)| names.contains(&tool));
        let name = match (known_tool, tool.strip_prefix("mcp__")) {
            (Some((_, name, _)), _) => (*name).into(),
            (None, Some(rest)) => format!("mcp.{}", rest.replace("__", ".")),
            (None, None) => format!("tool.{}", tool.to_lowercase()),
        };
        let risk = if known_tool.is_some_and(|(.., is_read_only)| *is_read_only) {
            Risk::Low
        } else {
            Risk::Medium
        };
        (format!("{}.{name}", self.name().replace('-', "_")).into(), risk)
    }
}
