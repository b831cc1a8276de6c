from browser.console_workspace import PAYMENT, get_button, submit_dialog
from playwright.sync_api import expect

AMOUNT_PATCH = [{"op": "replace", "path": "/amount", "value": 99_000}]


def test_inbox_updates_live_and_filters(console_workspace, open_console):
    page = open_console(console_workspace.ben)
    expect(page.get_by_text("You are all caught up")).to_be_visible()
    rows = page.locator("a.row")
    payment_task_id = console_workspace.request_review(expires_in=7200)
    console_workspace.request_review({"subject": "Your order"}, "email")
    console_workspace.request_review(kind="refund", reviewers=[console_workspace.cy.uri])
    expect(rows).to_contain_text(["Due in 2 hours", "Your order"])
    expect(rows).to_have_count(2)
    expect(page.get_by_role("link", name="Inbox")).to_have_text("Inbox2")

    page.get_by_label("Kind").select_option("Email")
    expect(rows).to_have_count(1)
    page.reload()
    expect(rows).to_contain_text("Your order")

    page.get_by_role("link", name="All open").click()
    expect(rows).to_have_count(3)
    console_workspace.ana.call("decide.approve", task_id=payment_task_id)
    expect(rows).to_have_count(2)
    page.get_by_role("link", name="Everything").click()
    expect(rows.last).to_contain_text("Approved")


def test_inbox_is_paginated(console_workspace, open_console):
    for _ in range(55):
        console_workspace.request_review()
    page = open_console(console_workspace.ben)
    expect(page.locator("a.row")).to_have_count(50)
    get_button(page, "Show more").click()
    expect(page.locator("a.row")).to_have_count(55)
    expect(get_button(page, "Show more")).to_be_hidden()


def test_concurrent_reviewers_see_live_decisions(console_workspace, open_console):
    console_workspace.require_two_approvals()
    task_id = console_workspace.request_review()
    ana_page, ben_page = (
        open_console(console_workspace.ana, f"#/task/{task_id}"),
        open_console(console_workspace.ben, f"#/task/{task_id}"),
    )
    cy_page = open_console(console_workspace.cy)
    expect(cy_page.locator("a.row")).to_contain_text("0 of 2 approvals")

    get_button(ben_page, "Say I\u2019m on it").click()
    expect(ana_page.locator(".reviewers")).to_contain_text("Looking at it")
    get_button(ben_page, "Approve").click()
    ben_page.get_by_label("Note").fill("Half typed")

    get_button(ana_page, "Approve").click()
    submit_dialog(ana_page, "Approve")
    expect(ana_page.get_by_text("You approved this.")).to_be_visible()
    expect(cy_page.locator("a.row")).to_contain_text("1 of 2 approvals")
    expect(ben_page.locator(".quorum")).to_have_text("1 of 2 approvals")
    assert console_workspace.describe_task(task_id)["outcome"] == "pending"

    submit_dialog(ben_page, "Approve")
    expect(ana_page.locator(".quorum")).to_have_text("2 of 2 approvals")
    expect(cy_page.locator("a.row")).to_have_count(0)
    assert console_workspace.describe_task(task_id)["reason"] == "Half typed"


def test_decision_on_stale_artefact_is_rejected(console_workspace, open_console):
    console_workspace.require_two_approvals()
    task_id = console_workspace.request_review()
    page = open_console(console_workspace.ben, f"#/task/{task_id}")
    get_button(page, "Approve").click()
    console_workspace.ana.call(
        "decide.override", task_id=task_id, diff=AMOUNT_PATCH, rationale="The whole year"
    )
    expect(page.get_by_text("This changed after you opened it.")).to_be_visible()

    dialog = page.get_by_role("dialog")
    get_button(dialog, "Approve").click()
    expect(dialog).to_contain_text("your decision was not recorded")
    assert console_workspace.get_logged_params("decide.approve") == []

    get_button(dialog, "Cancel").click()
    expect(page.locator(".artefact")).to_contain_text(str(PAYMENT["amount"]))
    page.keyboard.press("a")
    expect(get_button(page, "Approve")).to_have_count(0)

    get_button(page, "Show the new version").click()
    expect(page.locator(".artefact")).to_contain_text("99000")
    get_button(page, "Approve").click()
    submit_dialog(page, "Approve")
    assert console_workspace.describe_task(task_id)["output"]["amount"] == 99_000


def test_edit_of_stale_artefact_is_rejected(console_workspace, open_console):
    console_workspace.require_two_approvals()
    task_id = console_workspace.request_review()
    page = open_console(console_workspace.ben, f"#/task/{task_id}")
    get_button(page, "Edit").click()
    page.get_by_label("Memo").fill("Freight")
    console_workspace.ana.call(
        "decide.override", task_id=task_id, diff=AMOUNT_PATCH, rationale="The whole year"
    )
    expect(page.get_by_text("discards your unsent edit")).to_be_visible()
    expect(page.get_by_label("Memo")).to_have_value("Freight")

    get_button(page, "Review changes").click()
    page.get_by_label("Why did you change it?").fill("Shorter")
    get_button(page, "Approve with changes").click()
    expect(page.get_by_role("dialog")).to_contain_text("your decision was not recorded")
    assert len(console_workspace.get_logged_params("decide.override")) == 1


def test_review_expiry_is_shown_live(console_workspace, open_console):
    page = open_console(
        console_workspace.ben, f"#/task/{console_workspace.request_review(expires_in=2)}"
    )
    expect(page.get_by_text("Expired.")).to_be_visible()
    expect(get_button(page, "Approve")).to_have_count(0)


def test_page_reports_unavailable_server_and_reconnects(server, console_workspace, open_console):
    page = open_console(console_workspace.ben)
    server.stop()
    expect(page.get_by_text("out of reach")).to_be_visible()
    server.start()
    console_workspace.request_review()
    expect(page.locator("a.row")).to_have_count(1)
    expect(page.get_by_text("out of reach")).to_have_count(0)
