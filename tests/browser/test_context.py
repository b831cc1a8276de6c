"""Review cautions, routing hints and labels for maintenance methods."""

import pytest
from browser.console_workspace import (
    DISPLAY_OPTIONS,
    find_accessibility_violations,
    get_button,
    submit_dialog,
)
from playwright.sync_api import expect


@pytest.mark.parametrize("options", DISPLAY_OPTIONS.values(), ids=DISPLAY_OPTIONS)
def test_review_reopened_after_restore_shows_caution_until_decided(
    console_workspace, open_console, options
):
    task_id = console_workspace.request_review()
    console_workspace.ben.call("decide.approve", task_id=task_id)
    console_workspace.ana.call("workspace.mark_restored")
    console_workspace.agent.call("review.reopen", task_id=task_id)
    page = open_console(console_workspace.ben, **options)
    page.get_by_role("link", name="Check first").click()
    caution = page.get_by_role("alert").filter(has_text="may have run already")
    expect(caution).to_be_in_viewport()
    expect(page.locator(".timeline")).to_contain_text("reopened the review after a restore")
    assert find_accessibility_violations(page) == []
    get_button(page, "Approve").click()
    expect(page.get_by_role("dialog")).to_contain_text("may have run already")
    submit_dialog(page, "Approve")
    expect(caution).to_have_count(0)


def test_routing_hints_are_escaped_and_attributed_to_agent(console_workspace, open_console):
    hints = {"mcp_server": "bank\u202e", "reason": "<b>Urgent</b>", "correlation_id": "s-1"}
    page = open_console(
        console_workspace.ben,
        f"#/task/{console_workspace.request_review(routing_hints=hints | {'risk': 'grave'})}",
    )
    hints_card = page.locator(".card", has_text="The agent supplied this")
    expect(hints_card.locator("dd")).to_have_text(["<b>Urgent</b>", "bankU+202E", "s-1"])
    expect(hints_card.get_by_role("link")).to_have_count(0)
    hints_card.get_by_text("More context").click()
    expect(hints_card).to_contain_text("grave")
    assert find_accessibility_violations(page) == []


def test_log_labels_maintenance_methods(console_workspace, open_console):
    task_id = console_workspace.request_review(key="once")
    console_workspace.ben.call("decide.reject", task_id=task_id)
    console_workspace.agent.call("task.release_key", task_id=task_id, key="once")
    console_workspace.agent.call("audit.note", kind="deploy", body={})
    console_workspace.ana.call("workspace.mark_restored")
    entries = (
        open_console(console_workspace.ben, "#/log")
        .get_by_role("list", name="Entries")
        .get_by_role("listitem")
    )
    expected_labels = [
        "restored from a backup",
        "put a note on the log: deploy",
        "freed the request",
    ]
    expect(entries).to_contain_text(expected_labels)
