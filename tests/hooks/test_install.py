"""Installing and removing hooks, in a scratch home and project."""

import json
import shlex
import stat

import pytest
from hooks.agent import SETTINGS_PATHS, MockAgent
from support import CHAP

TIMEOUTS = {
    "claude-code": {
        "PreToolUse": 600,
        "PostToolUse": 60,
        "PostToolUseFailure": 60,
        "Stop": 60,
        "SessionEnd": 60,
    },
    "codex": {"PreToolUse": 600, "PostToolUse": 60, "Stop": 60, "SessionEnd": 3},
    "gemini": {
        "BeforeTool": 600_000,
        "AfterTool": 60_000,
        "AfterAgent": 60_000,
        "SessionEnd": 60_000,
    },
}

USER_SETTINGS = """\
// My settings
{
    "zebra": 1.50, /* first on purpose */
    "hooks": {
        "Stop": [
            {"hooks": [{"type": "command", "command": "say chap hook done"}]}
        ]
    },
    "apple": "caf\\u00e9 ☕" // last
}
"""


def write_settings(agent, text):
    agent.settings_path.parent.mkdir(exist_ok=True)
    agent.settings_path.write_bytes(text.encode())


def read_hooks(path):
    events = json.loads(path.read_text())["hooks"]
    return {event: group["hooks"][0] for event, (group,) in events.items()}


def test_each_event_has_timeout_in_unit_of_agent(each_agent):
    hooks = read_hooks(each_agent.install().settings_path)
    assert {event: hook["timeout"] for event, hook in hooks.items()} == TIMEOUTS[each_agent.name]
    assert {shlex.split(hook["command"])[0] for hook in hooks.values()} == {CHAP}


@pytest.mark.parametrize("scope_args", [[], ["--project"]], ids=["user", "project"])
def test_installed_hooks_run_and_can_be_removed(each_agent, scope_args):
    agent, agent_args = each_agent, ["--agent", each_agent.name, *scope_args]
    assert " hook " not in agent.run_chap("hooks", "status", *agent_args).stdout
    agent.install(*scope_args)
    assert not ((agent.home if scope_args else agent.project) / SETTINGS_PATHS[agent.name]).exists()
    status = agent.run_chap("hooks", "status", *agent_args).stdout
    assert str(agent.settings_path) in status and "not installed" not in status

    agent.assert_allowed("ls")
    agent.run_post_tool_hook("ls")
    agent.run_recording_hook("Stop")
    prefix = agent.name.replace("-", "_")
    assert [(event["event_type"], event["capability_id"]) for event in agent.list_events()] == [
        ("tool_use_requested", f"{prefix}.bash"),
        ("tool_use", f"{prefix}.bash"),
        ("session_completed", f"{prefix}.session"),
    ]
    assert stat.S_IMODE(agent.store_path.stat().st_mode) == 0o600

    agent.run_chap("hooks", "uninstall", *agent_args)
    assert json.loads(agent.settings_path.read_text()) == {}
    assert " hook " not in agent.run_chap("hooks", "status", *agent_args).stdout


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_other_settings_comments_and_order_are_preserved(each_agent, newline):
    agent, original = each_agent, USER_SETTINGS.replace("\n", newline)
    write_settings(agent, original)
    installed = agent.install().settings_path.read_bytes().decode()
    fragments = [
        "// My settings",
        '"zebra": 1.50, /* first',
        "say chap hook done",
        '\\u00e9 ☕" // last',
    ]
    offsets = [installed.index(fragment) for fragment in fragments]
    assert offsets == sorted(offsets)
    assert installed.count("\n") == installed.count(newline)
    agent.run_chap("hooks", "uninstall", "--agent", agent.name)
    assert agent.settings_path.read_bytes().decode() == original


def test_reinstall_replaces_hooks(agent):
    first = agent.settings_path.read_text()
    assert (
        "--wait 5" in read_hooks(agent.install("--wait", 5).settings_path)["PreToolUse"]["command"]
    )
    assert "PreToolUse" not in read_hooks(agent.install("--no-gate").settings_path)
    assert json.loads(agent.install("--with-governance").settings_path.read_text()) == json.loads(
        first
    )


def test_uninstall_removes_chp_hook_and_keeps_user_hook(unhooked_agent):
    chp_hook, user_hook = (
        {"type": "command", "command": text} for text in ("chp hook post-tool", "fmt")
    )
    write_settings(
        unhooked_agent, json.dumps({"hooks": {"PostToolUse": [{"hooks": [chp_hook, user_hook]}]}})
    )
    unhooked_agent.run_chap("hooks", "uninstall")
    assert read_hooks(unhooked_agent.settings_path) == {"PostToolUse": user_hook}


@pytest.mark.parametrize(
    "text", ['{"model": ', "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}', '{"a": 1} {"b": 2}']
)
def test_invalid_settings_are_left_unchanged(unhooked_agent, text):
    write_settings(unhooked_agent, text)
    assert (
        str(unhooked_agent.settings_path)
        in unhooked_agent.run_chap("hooks", "install", status=1).stderr
    )
    assert unhooked_agent.settings_path.read_text() == text


def test_symlinked_settings_keep_link_and_mode(unhooked_agent):
    link_target = unhooked_agent.home / "dotfiles.json"
    link_target.write_text("{}")
    link_target.chmod(0o640)
    unhooked_agent.settings_path.parent.mkdir()
    unhooked_agent.settings_path.symlink_to(link_target)
    assert unhooked_agent.install().settings_path.is_symlink()
    assert (
        "PreToolUse" in read_hooks(link_target)
        and stat.S_IMODE(link_target.stat().st_mode) == 0o640
    )


@pytest.mark.parametrize(
    ("name", "variable"), [("claude-code", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME")]
)
def test_relocated_settings_directory_is_used_and_protected(tmp_path, name, variable):
    agent = MockAgent(tmp_path, name)
    agent.env[variable] = str(tmp_path / "moved")
    assert not agent.install().settings_path.exists()
    agent.settings_path = tmp_path / "moved" / agent.settings_path.name
    agent.assert_allowed("ls")
    agent.assert_denied({"file_path": str(agent.settings_path), "content": "{}"}, tool_name="Write")


def test_store_path_is_shell_quoted(unhooked_agent):
    name = "it's a $store; really.db"
    unhooked_agent.install("--store", name).assert_allowed("ls", cwd=unhooked_agent.home)
    assert (
        len(
            unhooked_agent.run_chap_json(
                "session", "list", "--store", unhooked_agent.project / name
            )
        )
        == 1
    )
    assert not unhooked_agent.store_path.exists()


def test_uninstall_without_hooks_creates_no_files(each_agent):
    assert (
        "Removed 0" in each_agent.run_chap("hooks", "uninstall", "--agent", each_agent.name).stdout
    )
    assert list(each_agent.home.iterdir()) == []


def test_wait_longer_than_hook_timeout_is_rejected(unhooked_agent):
    unhooked_agent.run_chap("hooks", "install", "--wait", 600, status=2)
    assert not unhooked_agent.settings_path.exists()


def test_store_password_is_never_written_to_settings(unhooked_agent):
    store = "postgres://ana:hunter2@db.invalid/evidence"
    assert (
        "hunter2"
        not in unhooked_agent.run_chap("hooks", "install", "--store", store, status=2).stderr
    )
    assert not unhooked_agent.settings_path.exists()


def test_reviewer_without_prefix_defaults_to_human(agent):
    agent.install("--reviewer", "ana")
    assert "--reviewer human:ana" in agent.settings_path.read_text().replace("'", "")
