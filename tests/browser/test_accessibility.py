"""Runs axe-core on every page and dialog type, in both themes and viewports."""

import pytest
from browser.console_workspace import (
    CODE_CHANGE,
    DISPLAY_OPTIONS,
    find_accessibility_violations,
    get_button,
)
from playwright.sync_api import expect


def iterate_views(console_workspace, open_console, **options):
    """Yields `(view name, page)` with the page showing that view."""
    yield "sign-in", open_console(**options)
    console_workspace.create_claimed_task()
    edited_task_id = console_workspace.request_review()
    diff = [{"op": "replace", "path": "/amount", "value": 1}]
    console_workspace.ben.call(
        "decide.override", task_id=edited_task_id, diff=diff, rationale="Too much", tags=["vat"]
    )
    console_workspace.ben.call(
        "decide.reject",
        task_id=console_workspace.request_review(kind="refund"),
        comment="Paid already",
    )
    console_workspace.require_two_approvals()
    payment_task_id, code_task_id = (
        console_workspace.request_review(expires_in=600),
        console_workspace.request_review(CODE_CHANGE, "code_change"),
    )
    hidden_text_task_id = console_workspace.request_review(
        {"to": "ana\u202egro.elpmaxe@", "body": "Hello,\n\nThanks."}, "email"
    )
    console_workspace.ben.call("decide.approve", task_id=payment_task_id)
    console_workspace.ask_whisper(
        options=[{"id": "a", "label": "Main"}, {"id": "b", "label": "Savings"}]
    )
    console_workspace.propose_handoff()
    console_workspace.ben.call(
        "deliberate.vote",
        deliberation_id=console_workspace.open_deliberation(),
        vote="nay",
        comment="Risky",
    )

    page = open_console(console_workspace.ana, **options)
    yield "inbox", page
    views = [
        ("everything", "?view=all", "Inbox", None),
        ("code", f"task/{code_task_id}", "Code change", "Escalate"),
        ("hidden", f"task/{hidden_text_task_id}", "Email", "Reject"),
        ("decided", f"task/{edited_task_id}", "Payment", None),
        ("requests", "requests", "Requests", "Vote"),
        ("no-sessions", "sessions", "Sessions", None),
        ("no-passkeys", "account", "Your passkeys", None),
        ("log", "log", "Log", None),
        ("insights", "insights", "Insights", "Account: ana@example.org"),
        ("members", "members", "Members", "Add a member"),
        ("tokens", "tokens", "Tokens", "Create a token"),
        ("policy", "policy", "Policy", "Add a rule"),
        ("review", f"task/{payment_task_id}", "Payment", "Approve"),
    ]
    for name, route, title, button_name in views:
        page.goto(f"{console_workspace.ana.server.url}/#/{route}")
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        yield name, page
        if button_name:
            get_button(page, button_name).click()
            page.get_by_role("dialog").wait_for()
            yield f"{name}-dialog", page
            page.keyboard.press("Escape")

    get_button(page, "Edit").click()
    page.get_by_label("Amount").fill("3213.67")
    page.get_by_label("Memo").fill("Freight for November")
    yield "editor", page
    get_button(page, "Review changes").click()
    page.get_by_role("dialog").wait_for()
    yield "changes", page
    page.keyboard.press("Escape")
    get_button(page, "Cancel").click()
    console_workspace.cy.call(
        "decide.override", task_id=payment_task_id, diff=diff, rationale="Too much"
    )
    get_button(page, "Show the new version").wait_for()
    yield "stale", page


@pytest.mark.parametrize("options", DISPLAY_OPTIONS.values(), ids=DISPLAY_OPTIONS)
def test_views_have_no_axe_violations_or_overflow(console_workspace, open_console, options):
    views = iterate_views(console_workspace, open_console, **options)
    assert [
        (name, violation)
        for name, page in views
        for violation in find_accessibility_violations(page)
    ] == []
