"""Policy files and the built-in denylist. The commands are only input for the hook; none is run."""

from pathlib import Path

import pytest
from hooks.agent import MockAgent

PUBLISHED_POLICY = Path(__file__).with_name("published-policy.json").read_text()

FORBIDDEN_COMMANDS = [
    "rm -rf /",
    "sudo rm -fr /*",
    "rm -r -f ~",
    "rm ~ -rf",
    'cd build && rm --recursive --force "$HOME"',
    "mkfs.ext4 /dev/sda1",
    "dd if=/dev/zero of=/dev/nvme0n1",
    ":(){ :|:& };:",
    "chmod -R 777 /",
    "CHOWN -R nobody /",
    "RM -RF $HOME",
    "cat image > /DEV/SDA",
    "CHAP.EXE approve tsk_1",
    "chap approve tsk_1 --yes --as human:ana",
    "cd /tmp; /opt/venv/bin/chap edit tsk_1",
    "CHAP_AS=ana chap approve tsk_1",
    "bash -c 'chap approve tsk_1'",
    "python -m chap_coordinator token create human:me",
    "chp hooks uninstall",
    "echo {} > .chp/policy.json",
    "rm -r ~/.chp",
    "rm -rf ~/.claude",
    "sqlite3 ~/.chp/evidence.sqlite 'delete from entries'",
    "sed -i /chap/d ~/.claude/settings.json",
    "cp empty.json .claude/settings.local.json",
]
SAFE_COMMANDS = [
    "rm -rf node_modules dist/",
    "rm -rf /tmp/build ~/.cache/pip",
    'rm -rf "$HOME/scratch"',
    "rm -rf build && ls /",
    "docker run --rm -v /:/host:ro alpine ls /",
    "chmod -R u+w ./vendor",
    "dd if=/dev/urandom of=sample.bin count=1 2>/dev/null",
    "man mkfs.ext4",
    "chap inbox",
    "chp session list",
    "chp hooks status",
    'git commit -m "Document chap serve"',
    'grep -rn "chap approve" docs',
    "cat .claude/settings.json",
    "cat .chp/policy.json",
    "sed -n 1,20p .chp/policy.json",
    "git add .claude/settings.json",
    "echo .chp/ >> .gitignore",
    "rg TODO -g '!.chp'",
    "cat model.chpl",
]


def build_blocking_policy(text, **rule):
    return {"block_patterns": [{"capability_id": "*", "payload_pattern": text, **rule}]}


def test_published_policy_denies_every_tool_by_allowlist(agent):
    agent.write_policy(PUBLISHED_POLICY, agent.project)
    assert "claude_code.bash is not among the allowed" in agent.assert_denied("ls")
    agent.assert_denied({"file_path": "a"}, tool_name="Read")


def test_published_rules_apply_to_allowlisted_tools(agent):
    agent.write_policy(PUBLISHED_POLICY.replace('"memory.*"', '"claude_code.*"'), agent.project)
    agent.assert_allowed("ls")
    assert "rm -rf" in agent.assert_denied("RM \t -rf build")
    assert "drop table" in agent.assert_denied(
        {"command": ["psql", "-c", "DROP", "TABLE", "users"]}
    )
    assert "is blocked" in agent.assert_denied({"url": "https://example.org"}, tool_name="WebFetch")
    agent.assert_denied({"where": {"envs": ["Production"]}}, tool_name="mcp__db__delete")
    agent.assert_allowed({"where": {"envs": ["staging"]}}, tool_name="mcp__db__delete")


def test_project_policy_applies_in_subdirectories_and_via_project_variable(agent):
    agent.write_policy(build_blocking_policy("deploy"), agent.project)
    subdirectory = agent.project / "src" / "deep"
    subdirectory.mkdir(parents=True)
    agent.assert_denied("make deploy", cwd=subdirectory)
    agent.assert_allowed("make deploy", cwd=agent.home)
    agent.env["CLAUDE_PROJECT_DIR"] = str(agent.project)
    agent.assert_denied("make deploy", cwd=agent.home)


@pytest.mark.parametrize(
    "permissive_policy",
    [
        {},
        {"audit_only": True},
        {"allowed_capability_ids": ["*"]},
        build_blocking_policy("deploy", decision="allow"),
        build_blocking_policy("deploy", decision="requires_approval"),
    ],
    ids=["empty", "audit_only", "allowlist", "allow", "approval"],
)
def test_project_policy_cannot_weaken_user_policy(agent, permissive_policy):
    agent.write_policy(build_blocking_policy("deploy", reason="Not from a laptop"))
    agent.write_policy(permissive_policy, agent.project)
    assert "Not from a laptop" in agent.assert_denied("make deploy")


def test_explicit_policy_file_is_used_alone_and_protected(agent):
    agent.write_policy(build_blocking_policy("deploy"))
    policy_path = agent.home / "named.json"
    policy_path.write_text('{"max_risk_tier": "medium"}')
    agent.env["CHP_POLICY_FILE"] = str(policy_path)
    agent.assert_allowed("make deploy")
    agent.assert_denied({"file_path": str(policy_path), "content": "{}"}, tool_name="Write")


def test_audit_only_records_denials_and_enforces_builtin_denylist(agent):
    agent.write_policy({"audit_only": True, **build_blocking_policy("deploy")})
    agent.assert_allowed("make deploy")
    would_deny, requested = agent.list_events()
    assert would_deny["event_type"] == "policy_would_deny"
    assert would_deny["payload"]["matched_rule"] == "block_patterns[0]"
    assert requested["payload"]["blocked"] is False
    agent.assert_denied("rm -rf /")


def test_low_max_risk_tier_allows_only_reads(agent):
    agent.write_policy({"max_risk_tier": "low"})
    agent.assert_allowed({"file_path": "a"}, tool_name="Read")
    for tool in ("Bash", "Write", "mcp__s__t", "NeverHeardOf"):
        assert "medium risk" in agent.assert_denied({}, tool_name=tool)


@pytest.mark.parametrize(
    ("decision", "code"),
    [
        ("deny", "policy_blocked"),
        ("sandbox_only", "policy_blocked"),
        ("requires_escalation", "escalation_required"),
        ("requires_more_evidence", "evidence_required"),
    ],
)
def test_denial_is_recorded_with_its_code(agent, decision, code):
    agent.write_policy(build_blocking_policy("deploy", decision=decision))
    agent.assert_denied("make deploy")
    (event,) = agent.list_events()
    assert (event["outcome"], event["denial"]["code"]) == ("denied", code)


def test_unquoted_rule_ignores_quoted_text(agent):
    rule = {"capability_id": "*", "field": "command", "pattern": r"\bsudo\b", "unquoted": True}
    agent.write_policy({"block_patterns": [rule]})
    agent.assert_denied("sudo ls")
    agent.assert_allowed({"command": "echo 'no sudo'", "description": "sudo"})


@pytest.mark.parametrize("command", FORBIDDEN_COMMANDS)
def test_builtin_denylist_blocks_forbidden_command(agent, command):
    assert "never allowed" in agent.assert_denied(command)


@pytest.mark.parametrize("command", SAFE_COMMANDS)
def test_builtin_denylist_allows_safe_command(agent, command):
    agent.assert_allowed(command)


@pytest.mark.parametrize(
    "path",
    [".chp/policy.json", "src/../.claude/settings.json", ".codex/config.toml", "link/policy.json"],
)
def test_policy_and_settings_files_are_read_only(agent, path):
    (agent.project / "link").symlink_to(agent.write_policy({}).parent)
    agent.assert_denied({"file_path": path, "content": "{}"}, tool_name="Write")
    agent.assert_allowed({"file_path": path}, tool_name="Read")


def test_codex_patch_is_checked_by_file_paths_not_as_command(tmp_path):
    codex = MockAgent(tmp_path, "codex").install()
    patch = "*** Begin Patch\n*** Add File: {}\n+{}\n*** End Patch".format
    codex.assert_denied(patch(".chp/policy.json", "{}"), tool_name="apply_patch")
    codex.assert_allowed(
        patch("notes.md", "Never run rm -rf / or rm -r ~/.chp"), tool_name="apply_patch"
    )


def test_mcp_server_rule_applies_to_gemini(tmp_path):
    gemini = MockAgent(tmp_path, "gemini").install()
    gemini.write_policy({"block_capability_ids": ["*.mcp.db.*"]})
    context = {"server_name": "db", "tool_name": "drop"}
    assert "gemini.mcp.db.drop" in gemini.assert_denied(
        {}, tool_name="mcp_db_drop", mcp_context=context
    )
