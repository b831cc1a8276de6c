"""Input limits of the coding-agent hooks and the MCP proxy, under memory and CPU limits."""

import json
import sys

import pytest
from chap_coordinator import Coordinator, SqliteStore
from faults.resource_limits import (
    MAX_BODY_BYTES,
    MAX_CALL_BYTES,
    MEMORY_LIMIT,
    MIB,
    set_resource_limits,
)
from hooks.agent import SESSION_ID, MockAgent, get_denial_reason, wait_for_exit
from support import CHAP, ROOT
from support.server import Server, build_envelope

MOCK_SERVER_COMMAND = [sys.executable, ROOT / "tests" / "agents" / "mock_mcp_server.py"]
APPROVAL_RULE = {"capability_id": "*", "payload_pattern": "push", "decision": "requires_approval"}
DENY_RULE = {"capability_id": "*", "payload_pattern": "drop table"}


class LimitedAgent(MockAgent):
    memory = MEMORY_LIMIT

    def popen(self, command, **options):
        return super().popen(
            command, preexec_fn=lambda: set_resource_limits(memory=self.memory), **options
        )


@pytest.fixture
def agent(tmp_path, small_arena_env):
    agent = LimitedAgent(tmp_path)
    agent.env |= small_arena_env
    agent.install("--reviewer", "human:ana", "--wait", 0)
    agent.write_policy({"block_patterns": [DENY_RULE, APPROVAL_RULE]})
    return agent


def test_hook_scans_256_mib_and_blocks_larger_input(agent):
    call = {"session_id": "s", "cwd": str(agent.project), "tool_name": "Write"}
    text = json.dumps(call | {"tool_input": {"content": "@ drop table"}}).encode()

    def get_reason(size):
        padded = text.replace(b" drop", b"x" * (size - len(text)) + b" drop")
        return get_denial_reason(wait_for_exit(agent.start_hook_raw("PreToolUse", padded)))

    # A hook that runs out of memory blocks the call too.
    assert "drop table" not in get_reason(256 * MIB)
    agent.memory = 6 * 256 * MIB
    assert "drop table" in get_reason(256 * MIB)
    assert "larger than 256 MiB" in get_reason(256 * MIB + 1)


def test_call_too_large_for_review_is_denied(agent):
    assert "waits for a person" in agent.assert_denied("git push " + "x " * 8 * MIB)
    assert str(MAX_CALL_BYTES) in agent.assert_denied("git push " + "x " * (MAX_CALL_BYTES // 2))


def test_event_truncates_strings_to_4096_characters(agent):
    max_length_text = "é " * 2048
    for content in (max_length_text, max_length_text + "one more" * 10_000):
        agent.run_post_tool_hook({"content": content}, tool_name="Write")
    unchanged, truncated = (
        event["payload"]["tool_input"]["content"] for event in agent.list_events()
    )
    assert (
        unchanged == max_length_text
        and truncated.startswith(max_length_text)
        and "one more" not in truncated
    )


def test_session_page_limit_is_1000(agent):
    agent.assert_allowed("ls")
    last = agent.run_chap("export", "--db", agent.store_path).stdout.splitlines()[-1]
    with Coordinator(store=SqliteStore(agent.store_path)) as coordinator:
        calls = [json.loads(last.replace(SESSION_ID, f"s{n}"))["envelope"] for n in range(1000)]
        assert "result" in coordinator.dispatch_batch(calls)[-1]
    with Server(agent.store_path) as server:
        set_resource_limits(server.process.pid)
        ana = server.add_member("human:ana", workspace="wsp_evidence")
        assert len(ana.call("evidence.sessions", limit=1001)["sessions"]) == 1000


def test_policy_larger_than_memory_limit_blocks(agent, huge_file):
    path = agent.write_policy({})
    path.unlink()
    path.symlink_to(huge_file)
    reason = agent.assert_denied("ls")
    assert str(path) in reason and "1 MiB" in reason


@pytest.mark.parametrize("options", [[], ["--allow", "*"]], ids=["reviewed", "allowed"])
def test_proxy_rejects_call_over_size_limit(agent, tmp_path, options):
    agent.memory = 1024 * MIB  # The same bound as the server's for an MCP call of 16 MiB.
    journal = tmp_path / "journal"
    identity_args = ["--db", "chap.db", "--workspace", "w", "--as", "agent:a"]
    review_args = ["--reviewer", "human:ana", "--wait", "0", *options]
    command = [CHAP, "mcp", *identity_args, *review_args, "--", *MOCK_SERVER_COMMAND, journal]
    client = {"name": "test", "version": "1"}
    with agent.popen(command) as proxy:

        def send_request(method, **params):
            print(json.dumps(build_envelope(method, **params)), file=proxy.stdin, flush=True)
            return json.loads(proxy.stdout.readline())

        send_request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=proxy.stdin)
        huge, over_limit, within_limit = (
            send_request("tools/call", name="pay", arguments={"amount": size, "memo": "x" * size})
            for size in (MAX_BODY_BYTES, MAX_CALL_BYTES, 16 * MIB)
        )
    assert huge["error"]["code"] == -32600
    assert over_limit["result"]["isError"] and str(MAX_CALL_BYTES) in str(over_limit["result"])
    assert ("Pending" in str(within_limit["result"])) == (not options)
    runs = journal.read_text().split("\n")[:-1] if journal.exists() else []
    assert runs == ([f"pay {16 * MIB}"] if options else [])
