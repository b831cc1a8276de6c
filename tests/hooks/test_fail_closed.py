"""The gate hook blocks the call on any failure. Large input is not a failure."""

import json
import sqlite3
from contextlib import closing

import pytest
from hooks.agent import SESSION_ID, get_denial_reason, wait_for_exit
from support import CHAP

CALL = {"session_id": SESSION_ID, "tool_name": "Bash", "tool_input": {"command": "ls"}}
MALFORMED_INPUTS = {
    "empty": b"",
    "not json": b"ls",
    "truncated": json.dumps(CALL).encode()[:-5],
    "a list": b"[]",
    "not utf-8": json.dumps(CALL).encode().replace(b"ls", b"\xff"),
    "deep nesting": b"[" * 200_000,
    "a numeric tool": json.dumps({**CALL, "tool_name": 1}).encode(),
    **{f"no {name}": json.dumps({**CALL, name: None}).encode() for name in CALL},
}
INVALID_POLICIES = {
    "empty": "",
    "truncated": '{"block_patterns": [',
    "a list": "[]",
    "null": "null",
    "unknown key": {"block_pattern": []},
    "unknown tier": {"max_risk_tier": "severe"},
    "wrong type": {"audit_only": "false"},
    "repeated key": '{"block_capability_ids": ["*"], "block_capability_ids": []}',
    "no pattern": {"block_patterns": [{"capability_id": "*"}]},
    "bad regex": {"block_patterns": [{"capability_id": "*", "field": "a", "pattern": "("}]},
    "spaced field": {"block_patterns": [{"capability_id": "*", "field": "a ", "pattern": "b"}]},
    "unknown decision": {
        "block_patterns": [{"capability_id": "*", "payload_pattern": "a", "decision": "ask"}]
    },
    "invalid with audit_only": {"audit_only": True, "max_risk_tier": 3},
    "too large": "{}" + " " * (1 << 20),
}


def replace_program(agent, program):
    agent.settings_path.write_text(agent.settings_path.read_text().replace(CHAP, str(program)))


@pytest.mark.parametrize("data", MALFORMED_INPUTS.values(), ids=MALFORMED_INPUTS)
def test_malformed_input_blocks(agent, data):
    assert "input" in get_denial_reason(wait_for_exit(agent.start_hook_raw("PreToolUse", data)))


@pytest.mark.parametrize("event", ["PostToolUse", "Stop"])
def test_failed_recording_hook_warns_and_does_not_block(agent, event):
    """Exit status 2 from a stop hook would make the agent loop forever."""
    process_result = wait_for_exit(agent.start_hook_raw(event, b"{"))
    assert process_result.returncode == 1 and process_result.stderr
    agent.settings_path.write_text(agent.settings_path.read_text().replace("--agent", "--unknown"))
    assert wait_for_exit(agent.start_hook(event, "ls")).returncode == 1


@pytest.mark.parametrize("policy", INVALID_POLICIES.values(), ids=INVALID_POLICIES)
def test_invalid_policy_blocks_and_is_reported(agent, policy):
    path = agent.write_policy(policy)
    assert str(path) in agent.assert_denied("ls")
    assert agent.list_events()[0]["denial"]["details"]["matched_rule"] == "unusable_policy"


def test_unreadable_policy_blocks(agent):
    path = agent.write_policy({})
    path.unlink()
    path.symlink_to("gone.json")
    assert str(path) in agent.assert_denied("ls")
    path.unlink()
    agent.env["CHP_POLICY_FILE"] = str(path)
    assert str(path) in agent.assert_denied("ls")


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: b"not a database" * 100,
        lambda data: data[:5000],
        lambda data: data[:4096] + b"\xa5" * (len(data) - 4096),
    ],
    ids=["replaced", "truncated", "overwritten"],
)
def test_corrupt_store_blocks(agent, corrupt):
    agent.assert_allowed("ls")
    with closing(sqlite3.connect(agent.store_path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    agent.store_path.write_bytes(corrupt(agent.store_path.read_bytes()))
    assert "the gate failed" in agent.assert_denied("ls")


def test_foreign_database_blocks_and_is_left_unchanged(agent):
    agent.store_path.parent.mkdir()
    with closing(sqlite3.connect(agent.store_path)) as db:
        db.execute("CREATE TABLE evidence_events (sequence INTEGER PRIMARY KEY, event_json TEXT)")
    before = agent.store_path.read_bytes()
    assert str(agent.store_path) in agent.assert_denied("ls")
    assert agent.store_path.read_bytes() == before


def test_missing_executable_blocks(each_agent):
    replace_program(each_agent.install(), each_agent.home / "uninstalled" / "chap")
    each_agent.assert_denied("ls")


@pytest.mark.parametrize("exit_command", ["exit 1", "kill -KILL $$", "kill -PIPE $$"])
def test_executable_that_exits_without_output_blocks(each_agent, exit_command):
    program = each_agent.home / "chap"
    program.write_text(f"#!/bin/sh\n{exit_command}\n")
    program.chmod(0o700)
    replace_program(each_agent.install(), program)
    each_agent.assert_denied("ls")


def test_large_input_and_output_are_truncated_in_evidence(agent):
    text = "a line of é and 🙂\n" * 100_000
    agent.assert_allowed({"file_path": "big.txt", "content": text}, tool_name="Write")
    agent.assert_allowed({"rows": [{"n": n} for n in range(20_000)]}, tool_name="mcp__db__insert")
    agent.run_post_tool_hook("cat big.txt", text)
    events = agent.list_events()
    assert events[2]["payload"]["tool_output_preview"] == text[:512]
    assert max(len(json.dumps(event)) for event in events) < 70_000


def test_policy_matches_end_of_large_input(agent):
    agent.write_policy(
        {"block_patterns": [{"capability_id": "*", "payload_pattern": "drop table"}]}
    )
    assert "drop table" in agent.assert_denied("select 1; " * 150_000 + "DROP TABLE users")


@pytest.mark.parametrize(
    "value",
    ["half \ud83d", "nul \0", 2**70, 1e300, 0.1, json.loads("[" * 100 + "]" * 100)],
    ids=["lone surrogate", "nul", "huge integer", "huge float", "fraction", "deep"],
)
def test_any_javascript_json_value_is_accepted(agent, value):
    agent.assert_allowed({"value": value}, tool_name="mcp__s__t")
    agent.run_post_tool_hook(
        {"value": value}, {"value": value}, tool_name="mcp__s__t", duration_ms=1.5
    )
    assert len(agent.list_events()) == 2
    agent.run_chap("verify", "--db", agent.store_path)
