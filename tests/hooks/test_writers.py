"""Hooks that share a store. This file sorts last, so the lock timeout has mostly elapsed."""

from hooks.agent import get_denial_reason, wait_for_exit


def test_32_parallel_hooks_lose_no_event_on_new_store(agent):
    commands = [f"echo {number}" for number in range(32)]
    for event, kind in (("PreToolUse", "tool_use_requested"), ("PostToolUse", "tool_use")):
        hooks = [agent.start_hook(event, command, tool_use_id=command) for command in commands]
        assert [(hook.returncode, hook.stderr) for hook in map(wait_for_exit, hooks)] == [
            (0, "")
        ] * 32
        recorded = [event["payload"]["tool_input"]["command"] for event in agent.list_events(kind)]
        assert sorted(recorded) == sorted(commands)
    events = agent.list_events()
    assert [event["sequence"] for event in events] == list(range(1, 65))
    assert len({event["invocation_id"] for event in events}) == 32
    agent.run_chap("verify", "--db", agent.store_path)


def test_lock_timeout_blocks(lock_blocked_hook):
    assert "the gate failed" in get_denial_reason(wait_for_exit(lock_blocked_hook))
