"""Proofs, checkpoints and anchors in the console."""

import pytest
from browser.console_workspace import (
    DISPLAY_OPTIONS,
    PAYMENT,
    find_accessibility_violations,
    get_button,
)
from playwright.sync_api import expect
from proof.services import Witness
from proof.test_timestamps import TimestampAuthority
from support import run_chap
from support.server import wait_until


def download_file(page, button_name):
    with page.expect_download() as download:
        get_button(page, button_name).click()
    return download.value.path()


def test_downloaded_proof_verifies_and_excludes_other_tasks(console_workspace, open_console):
    console_workspace.request_review({"memo": "Somebody else's"})
    task_id = console_workspace.request_review(
        {**PAYMENT, "10": 1e-7, "9": 2**53 - 1, "note": "é\u2028😀"}
    )
    console_workspace.ben.call("decide.approve", task_id=task_id)
    proof_path = download_file(
        open_console(console_workspace.cy, f"#/task/{task_id}"), "Download a proof"
    )
    assert console_workspace.ben.uri in run_chap("verify", proof_path).stdout
    text = proof_path.read_text(encoding="utf-8")
    assert "Somebody else" not in text
    proof_path.write_text(text.replace("4820.5", "4820.6"), encoding="utf-8")
    run_chap("verify", proof_path, status=1)


def test_downloaded_checkpoint_verifies_against_longer_log(server, console_workspace, open_console):
    page = open_console(console_workspace.ben, "#/log")
    expect(page.get_by_text("No witness vouches for this log.")).to_be_visible()
    checkpoint_path = download_file(page, "Download a checkpoint")
    assert (
        checkpoint_path.read_text(encoding="utf-8")
        == console_workspace.ben.call("audit.checkpoint")["checkpoint"]
    )
    console_workspace.create_claimed_task()
    run_chap("verify", "--db", server.db, "--checkpoint", checkpoint_path)


@pytest.mark.parametrize("options", DISPLAY_OPTIONS.values(), ids=DISPLAY_OPTIONS)
def test_log_page_shows_anchored_size_of_each_anchor(
    server, console_workspace, open_console, tmp_path, options
):
    checkpoint = console_workspace.ana.call("audit.checkpoint")
    with (
        Witness(tmp_path / "witness", checkpoint["verifier_key"]) as witness,
        TimestampAuthority(tmp_path / "tsa") as authority,
    ):
        server.arguments = ["--witness", witness.address, "--tsa", authority.url]
        server.restart()
        wait_until(lambda: len(console_workspace.ana.call("audit.checkpoint")["anchors"]) == 2)
    page, size = open_console(console_workspace.ben, "#/log", **options), checkpoint["size"]
    rows = page.get_by_role("list", name="Anchors").get_by_role("listitem")
    expect(rows).to_contain_text([f"{size} of {size} entries"] * 2)
    console_workspace.request_review()
    get_button(page, "Refresh").click()
    for name in ("auditor.example.org Witness", "Timestamp authority"):
        expect(rows.filter(has_text=name)).to_contain_text(f"{size} of {size + 2} entries")
    assert find_accessibility_violations(page) == []
