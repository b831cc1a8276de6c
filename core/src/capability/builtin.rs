//! Built-in deny rules, which apply under every policy. They catch mistakes, and are not a sandbox.

use std::sync::OnceLock;

use regex_automata::meta::Regex;

use super::patterns::compile_patterns;
use super::policy::{PolicyDecision, any_string_matches};
use crate::json::Json;

const COMMAND_FIELDS: [&str; 2] = ["command", "cmd"];

/// Each rule's prefilter literals, pattern and explanation. A pattern is compiled only for a
/// command that contains one of its literals, so every match must contain one.
#[rustfmt::skip]
const COMMAND_RULES: [(&[&str], &str, &str); 7] = [
    (&["rm"], r#"\brm\s+([^;&|\n]*\s)?-(\w*r|-recursive)[^;&|\n]*\s["']?(/|~/?|\$\{?HOME\}?["']?/?)\*?["']?(\s|[;&|)]|$)"#, DELETION_EXPLANATION),
    (&["rm"], r#"\brm\s+([^;&|\n]*\s)?["']?(/|~/?|\$\{?HOME\}?["']?/?)\*?["']?\s+([^;&|\n]*\s)?-(\w*r|-recursive)"#, DELETION_EXPLANATION),
    (&["mkfs"], r"(^|[;&|(\n]|\bsudo\s)\s*(\S*/)?mkfs(\.\w+)?\s", "It formats a disk"),
    (&["/dev/"], r"(\bof=|>\s*)/dev/(sd|hd|vd|xvd|nvme|mmcblk|r?disk)", "It overwrites a disk"),
    (&["{"], r":\s*\(\s*\)\s*\{\s*:\s*\|\s*:\s*&", "It is a fork bomb"),
    (&["chmod", "chown"], r"\bch(mod|own)\s+([^;&|\n]*\s)?-\w*r[^;&|\n]*\s/(\s|[;&|)]|$)", "It changes the permissions of every file"),
    (
        &["chap", "chp"],
        concat!(
            r#"(^|[;&|({\n`]|\b(sudo|env|uvx|npx|run|exec|xargs|command|time|timeout|nohup|then|do)\s([^;&|\n]*\s)?|\s-(m|l?c)\s)\s*["']?(\w+=\S*\s+)*(\S*/)?"#,
            r#"(chap|chp|chap_coordinator|chp_core)(\.exe)?["']?\s+["']?(approve|reject|edit|revoke|resolve|policy|token|hook|hooks\s+(un)?install|import|restore|key|serve)\b"#,
        ),
        "An agent does not run the commands that decide its requests or govern it",
    ),
];
const DELETION_EXPLANATION: &str = "It deletes the root or the home directory";

/// Commands that may reference a protected file, since they do not write to their arguments.
#[rustfmt::skip]
const READ_ONLY_COMMANDS: [&str; 20] = [
    "cat", "head", "tail", "ls", "grep", "rg", "jq", "wc", "stat", "diff", "echo", "printf", "chap", "chp",
    "git add", "git commit", "git diff", "git log", "git show", "git status",
];

static PATTERNS: [OnceLock<Option<Regex>>; COMMAND_RULES.len()] = [const { OnceLock::new() }; _];

/// The paths of the evidence store, the policy and the agents' hook settings.
const PROTECTED_PATHS: [&str; 5] = [
    ".chp",
    ".claude/settings",
    ".codex/hooks.json",
    ".codex/config.toml",
    ".gemini/settings.json",
];

/// Whether `text` references one of [`PROTECTED_PATHS`] or `extra_paths`.
pub fn references_protected_path(text: &str, extra_paths: &[String]) -> bool {
    let text = text.replace('\\', "/").to_lowercase();
    let is_word = |character: Option<char>| {
        character.is_some_and(|character| character.is_alphanumeric() || character == '_')
    };
    let contains_whole_word = |name: &str| {
        text.match_indices(name).filter_map(|(offset, _)| text.split_at_checked(offset)).any(
            |(before, rest)| {
                !is_word(before.chars().last()) && !is_word(rest.chars().nth(name.chars().count()))
            },
        )
    };
    PROTECTED_PATHS.into_iter().any(contains_whole_word)
        || extra_paths
            .iter()
            .any(|path| contains_whole_word(&path.replace('\\', "/").to_lowercase()))
}

fn writes_protected_path(command: &str, extra_paths: &[String]) -> bool {
    command.split([';', '&', '|', '\n', '`', '(']).any(|segment| {
        let (words, redirected) = segment.split_once('>').unwrap_or((segment, ""));
        let (program, arguments) = words.trim().split_once(' ').unwrap_or_default();
        let invocation = format!("{} {arguments} ", program.rsplit('/').next().unwrap_or_default());
        let only_reads = READ_ONLY_COMMANDS.iter().any(|reader| {
            invocation.strip_prefix(reader).is_some_and(|rest| rest.starts_with(' '))
        });
        let only_prints = invocation.starts_with("sed -n ")
            && !invocation.contains(" -i")
            && !invocation.contains(" --in");
        let is_agent_directory = |word: &str| {
            [".claude", ".codex", ".gemini"].iter().any(|directory| {
                word.trim_end_matches(['/', '*', '"', '\'', ')']).ends_with(directory)
            })
        };
        let removes_directory = ["rm ", "mv "].iter().any(|verb| invocation.starts_with(verb))
            && arguments.split(' ').any(is_agent_directory);
        removes_directory
            || references_protected_path(redirected, extra_paths)
            || (!only_reads && !only_prints && references_protected_path(words, extra_paths))
    })
}

fn find_violation(command: &str) -> Option<&'static str> {
    let lowercase = command.to_ascii_lowercase();
    let passes_prefilter =
        |literals: &[&str]| literals.iter().any(|literal| lowercase.contains(literal));
    let mut candidates = COMMAND_RULES
        .iter()
        .zip(&PATTERNS)
        .filter(|((literals, ..), _)| passes_prefilter(literals));
    candidates.find_map(|((_, pattern, explanation), compiled)| {
        match compiled.get_or_init(|| compile_patterns(&[pattern], true)) {
            Some(pattern) => pattern.is_match(command.as_bytes()).then_some(*explanation),
            None => Some("The built-in list is unusable"),
        }
    })
}

/// Checks the command in `payload` against the built-in rules; `None` if it is allowed or absent.
pub fn check_builtin_rules(payload: &Json, protected: &[String]) -> Option<PolicyDecision> {
    let violation = std::cell::Cell::new("");
    let is_denied = |command: &str| {
        if matches!(command.split_whitespace().take(4).collect::<Vec<_>>()[..], ["chap" | "chp", verb, "--help"] if verb.chars().all(char::is_alphabetic))
        {
            return false;
        }
        violation.set(match find_violation(command) {
            Some(explanation) => explanation,
            None if writes_protected_path(command, protected) => {
                "It may change the evidence store, a policy or the hook settings"
            }
            None => return false,
        });
        true
    };
    let mut commands = COMMAND_FIELDS.iter().filter_map(|name| payload.get(name));
    commands.any(|command| any_string_matches(&command, &is_denied)).then(|| {
        PolicyDecision::deny(
            "built_in",
            format!("The command is never allowed. {}.", violation.get()),
        )
    })
}
