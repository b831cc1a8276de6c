import sqlite3

from browser.console_workspace import get_button
from playwright.sync_api import expect
from support import run_chap


def test_log_is_searched_filtered_and_paginated(console_workspace, open_console):
    task_id = console_workspace.request_review({"memo": "A rare zebra"})
    console_workspace.ben.call("decide.reject", task_id=task_id, comment="No")
    for _ in range(25):
        console_workspace.request_review()
    page = open_console(console_workspace.ben, "#/log")
    entries = page.get_by_role("list", name="Entries").get_by_role("listitem")
    expect(entries).to_have_count(50)
    get_button(page, "Look further back").click()
    expect(entries).to_have_count(console_workspace.ana.call("workspace.describe")["audit_count"])

    page.get_by_label("Did what").select_option("Rejected")
    expect(entries).to_have_count(1)
    expect(entries).to_contain_text("ben@example.org rejected")
    page.get_by_label("Did what").select_option("Anything")
    expect(entries).to_have_count(50)
    page.get_by_label("Search").fill("ZEBRA")
    expect(entries).to_have_count(1)
    entries.locator("summary").click()
    expect(entries).to_contain_text("A rare zebra")
    entries.get_by_role("link", name="Task").click()
    expect(page.locator(".timeline li")).to_contain_text(["created", "submitted", "rejected"])


def test_exported_log_verifies(console_workspace, open_console, tmp_path):
    console_workspace.create_claimed_task()
    page = open_console(console_workspace.ben, "#/log")
    expect(page.get_by_text("The chain is intact.")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Export the log").click()
    download.value.save_as(tmp_path / "log.jsonl")
    assert "task.claim" in (tmp_path / "log.jsonl").read_text()
    run_chap("verify", tmp_path / "log.jsonl")


def test_modified_entry_is_reported_as_broken_chain(server, console_workspace, open_console):
    console_workspace.ben.call(
        "decide.reject", task_id=console_workspace.request_review(), comment="TAMPERED"
    )
    console_workspace.request_review()
    server.stop()
    connection = sqlite3.connect(server.db)
    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    connection.close()
    with open(server.db, "r+b") as file:
        modified_bytes = file.read().replace(b"TAMPERED", b"tampered")
        file.seek(0)
        file.write(modified_bytes)
    server.start()
    expect(
        open_console(console_workspace.ben, "#/log").get_by_text("The chain is broken.")
    ).to_be_visible()


def test_insights_aggregate_decisions(console_workspace, open_console):
    diff = [{"op": "replace", "path": "/lines/0/price", "value": 1}]
    console_workspace.ben.call(
        "decide.override",
        task_id=console_workspace.request_review(),
        diff=diff,
        rationale="x",
        tags=["vat"],
    )
    console_workspace.ben.call(
        "decide.reject", task_id=console_workspace.request_review(kind="email")
    )
    for _ in range(2):
        console_workspace.ben.call("decide.approve", task_id=console_workspace.request_review())
    page = open_console(console_workspace.ben, "#/insights")
    expect(page.locator(".metrics dd")).to_have_text(["4", "50%", "25%", "25%"])
    field_label = "Lines \u203a any item \u203a Price"
    expected_texts = ["50% approved", "100% rejected", field_label, "vat", "Under 1 min4"]
    expect(page.locator(".charts .card")).to_contain_text(expected_texts)
    bar_segment = page.locator(".outcome-chart .bar-track .approved").first
    assert bar_segment.evaluate("node => node.style.width") == "50%"
