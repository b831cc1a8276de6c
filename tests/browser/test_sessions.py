"""Coding agent sessions, recorded by hook processes in a temporary home and project directory."""

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from browser.console_workspace import (
    DISPLAY_OPTIONS,
    PHONE_VIEWPORT,
    find_accessibility_violations,
    get_button,
    submit_dialog,
)
from playwright.sync_api import expect
from support import CHAP
from support.server import Server

EVIDENCE_WORKSPACE = "wsp_evidence"
BLOCK_PATTERNS = [
    {"pattern": "git push", "decision": "requires_approval", "reason": "A push needs a person"},
    {"pattern": "curl", "reason": "No downloads"},
]


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "evidence.db", "--workspace", EVIDENCE_WORKSPACE) as server:
        yield server


@pytest.fixture
def ana(server):
    return server.add_member("human:ana@example.org", workspace=EVIDENCE_WORKSPACE)


@pytest.fixture
def run_hook(server, ana, tmp_path):
    """Returns a function that passes one tool call to `chap hook`. `command` is never executed."""
    rules = [
        {"capability_id": "claude_code.bash", "field": "command", **rule} for rule in BLOCK_PATTERNS
    ]
    (tmp_path / "policy.json").write_text(json.dumps({"block_patterns": rules}))
    env = {**os.environ, "HOME": str(tmp_path), "CHP_POLICY_FILE": str(tmp_path / "policy.json")}

    def run_hook_process(event, command, session="s-1", wait=40, **extra_fields):
        hook_input = {
            "session_id": session,
            "cwd": "/srv/shop",
            "tool_name": "Bash",
            **extra_fields,
        }
        options = ["--store", server.db, "--reviewer", ana.uri, "--wait", str(wait)]
        return subprocess.run(
            [CHAP, "hook", event, *options],
            input=json.dumps(hook_input | {"tool_input": {"command": command}}),
            capture_output=True,
            encoding="utf-8",
            env=env,
            cwd=tmp_path,
        )

    return run_hook_process


def get_event_rows(page):
    return page.get_by_role("list", name="Events").get_by_role("listitem")


def test_pending_command_is_edited_and_approved_in_phone_viewport(ana, run_hook, open_console):
    page = open_console(ana, viewport=PHONE_VIEWPORT)
    sessions_link = page.get_by_role("navigation").get_by_role("link", name="Sessions")
    expect(sessions_link).to_have_count(0)
    assert run_hook("pre-tool", "git status").returncode == 0
    with ThreadPoolExecutor() as pool:
        pending_hook = pool.submit(run_hook, "pre-tool", "git push --force origin main")
        page.get_by_role("link", name="git push --force").click()
        expect(page.locator(".card", has_text="The agent supplied")).to_contain_text("A push needs")
        assert find_accessibility_violations(page) == []
        assert not pending_hook.done()
        get_button(page, "Edit").click()
        page.get_by_label("Command").fill("git push origin fix")
        get_button(page, "Review changes").click()
        submit_dialog(page, "Approve with changes", {"Why did you change it?": "Not on main"})
        hook_result = pending_hook.result()
    assert hook_result.returncode == 2
    assert "git push origin fix" in hook_result.stderr
    retry_result = run_hook("pre-tool", "git push origin fix", wait=0)
    assert retry_result.returncode == 0, retry_result.stderr
    assert json.loads(retry_result.stdout)["hookSpecificOutput"]["permissionDecision"] == "allow"

    review_url = page.url
    expect(sessions_link).to_be_visible()
    page.get_by_role("link", name="s-1").click()
    approval = get_event_rows(page).filter(has_text="Edited and approved by ana@example.org")
    run_hook("post-tool", "git push origin fix")
    expect(get_event_rows(page).last).to_contain_text("Ran Bashgit push origin fix")
    assert find_accessibility_violations(page) == []
    approval.get_by_role("link", name="Review").first.click()
    expect(page).to_have_url(review_url)


@pytest.mark.parametrize("options", DISPLAY_OPTIONS.values(), ids=DISPLAY_OPTIONS)
def test_session_shows_denials_and_failures(ana, run_hook, open_console, options):
    run_hook("pre-tool", "ls", session="older/one?")
    run_hook("post-tool", "make <b>test</b>\u202e", error="2 tests failed")
    assert run_hook("pre-tool", "curl example.org").returncode == 2
    assert run_hook("pre-tool", "git push", wait=0).returncode == 2
    run_hook("stop", "", hook_event_name="SessionEnd")
    page = open_console(ana, "#/sessions", **options)
    rows = page.get_by_role("list", name="Sessions").get_by_role("link")
    expect(rows).to_contain_text(["1 call ran2 deniedEnded", "older/one?"])
    assert find_accessibility_violations(page) == []

    rows.first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Claude Code session")
    expect(get_event_rows(page)).to_contain_text(
        [
            "Failed: Bashmake <b>test</b>U+202E2 tests failed",
            "Denied: Bashcurl example.orgNo downloads",
            "Asked a person",
            "Denied: Bashgit push",
            "Ended the session",
        ]
    )
    expect(get_event_rows(page).get_by_role("link", name="Review")).to_have_count(2)
    assert find_accessibility_violations(page) == []
    page.go_back()
    rows.last.click()
    expect(get_event_rows(page)).to_contain_text(["Asked to use Bashls"])


def test_session_list_and_timeline_are_paginated(ana, open_console):
    def append_event(session, index):
        event = {"correlation": {"correlation_id": session}, "event_id": f"{session}-{index}"}
        event |= {"event_type": "tool_use", "capability_id": "codex.bash", "host_id": "codex"}
        event |= {"invocation_id": event["event_id"], "timestamp": "2026-01-02T03:04:05Z"}
        ana.call("evidence.append", event=event | {"payload": {"tool_name": f"tool-{index}"}})

    for index in range(50):
        append_event(f"short-{index}", 0)
    for index in range(1001):
        append_event("long", index)
    page = open_console(ana, "#/sessions")
    expect(page.locator(".rows > li")).to_have_count(50)
    get_button(page, "Show more").click()
    expect(page.locator(".rows > li")).to_have_count(51)
    page.locator(".rows a").first.click()
    expect(page.locator(".events > li")).to_have_count(1000)
    page.get_by_text("Show later events").click()
    append_event("long", 1001)
    expect(page.locator(".events > li")).to_have_count(1002)
    expect(page.locator(".events > li").last).to_contain_text("tool-1001")
