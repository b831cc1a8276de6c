//! Arguments that the hook commands share.

use std::path::PathBuf;

use chap_core::Text;
use chap_runtime::agent_hooks::CodingAgent;
use chap_runtime::capability::get_chp_directory;

/// The timeout that the agent applies to the `pre-tool` hook.
pub const GATE_TIMEOUT_SECONDS: u32 = 600;

#[derive(clap::Args)]
pub struct EvidenceStoreArgs {
    /// The evidence store; by default ~/.chp/evidence.sqlite
    #[arg(
        long,
        alias = "db",
        env = "CHP_EVIDENCE_PATH",
        value_name = "DB",
        hide_env_values = true
    )]
    pub store: Option<String>,
}

impl EvidenceStoreArgs {
    pub fn resolve_location(&self) -> String {
        self.store
            .clone()
            .unwrap_or_else(|| get_chp_directory().join("evidence.sqlite").display().to_string())
    }
}

// The arguments that `hooks install` forwards to each hook.
// A doc comment here would replace the help text of `chap hook`.
#[derive(clap::Args)]
pub struct HookArgs {
    /// claude-code, codex or gemini
    #[arg(long, default_value_t = CodingAgent::ClaudeCode)]
    pub agent: CodingAgent,
    #[command(flatten)]
    pub evidence: EvidenceStoreArgs,
    /// Hold reviews on this server instead of in the evidence store
    #[arg(long, requires = "token_file")]
    pub url: Option<String>,
    /// A file that contains the agent's token for --url
    #[arg(long, requires = "url", value_name = "FILE")]
    pub token_file: Option<PathBuf>,
    /// A reviewer, unless the workspace's policy overrides it
    #[arg(long, value_name = "URI", value_parser = crate::support::target::parse_reviewer_uri)]
    pub reviewer: Vec<Text>,
    /// Seconds to wait for a decision before denying the call; the review stays open
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(..=i64::from(Self::MAX_WAIT_SECONDS)))]
    pub wait: Option<u32>,
}

impl HookArgs {
    pub const MAX_WAIT_SECONDS: u32 = GATE_TIMEOUT_SECONDS - 40;
}
