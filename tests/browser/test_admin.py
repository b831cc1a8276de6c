import pytest
from browser.console_workspace import get_button, submit_dialog
from playwright.sync_api import expect
from support.server import WORKSPACE, Member, RpcError


def get_policy(console_workspace):
    return console_workspace.ana.call("workspace.describe")["policy"]


def test_admin_pages_require_admin_role(console_workspace, open_console):
    page = open_console(console_workspace.ben, "#/tokens")
    expect(page.get_by_role("heading", level=1)).to_have_text("This page is for admins")
    expect(page.get_by_role("link", name="Admin")).to_have_count(0)


def test_member_is_added_promoted_and_removed(server, console_workspace, open_console):
    page = open_console(console_workspace.ana, "#/members")
    get_button(page, "Add a member").click()
    submit_dialog(page, "Add", {"Email address or name": "dee@example.org"})
    link = page.get_by_role("textbox", name="Sign-in link").input_value()
    get_button(page, "Done").click()
    dee_page = open_console(fragment=link.removeprefix(f"{server.url}/"))
    expect(get_button(dee_page, "Account: dee@example.org")).to_be_visible()

    row = page.get_by_role("listitem").filter(has_text="dee@example.org")
    get_button(row, "Change role").click()
    submit_dialog(page, "Save", {"Role": "admin"})
    expect(dee_page.get_by_role("link", name="Admin")).to_be_visible()

    get_button(row, "Remove").click()
    submit_dialog(page, "Remove")
    expect(row).to_have_count(0)
    expect(dee_page.get_by_role("heading", level=1)).to_have_text("Sign in to CHAP")


def test_token_is_created_and_revoked(server, console_workspace, open_console):
    page = open_console(console_workspace.ana, "#/tokens")
    get_button(page, "Create a token").click()
    page.get_by_label("For", exact=True).select_option(console_workspace.agent.uri)
    submit_dialog(page, "Create", {"Label": "Nightly run"})
    secret = page.get_by_role("textbox", name="Token").input_value()
    get_button(page, "Done").click()
    agent = Member(server, console_workspace.agent.uri, secret, WORKSPACE)
    assert agent.call("task.list")["tasks"] == []

    row = page.get_by_role("listitem").filter(has_text="Nightly run")
    expect(row).to_contain_text("· expires")
    get_button(row, "Revoke").click()
    submit_dialog(page, "Revoke")
    with pytest.raises(RpcError, match="401"):
        agent.call("task.list")


def test_policy_is_edited_with_forms(console_workspace, open_console):
    page = open_console(console_workspace.ana, "#/policy")
    get_button(page, "Add a group").click()
    page.get_by_label("ben@example.org").check()
    page.get_by_label("cy@example.org").check()
    submit_dialog(page, "Save", {"Name": "treasury"})
    get_button(page, "Add a rule").click()
    submit_dialog(page, "Save")

    get_button(page, "Add a rule").click()
    page.get_by_label("group:treasury").check()
    page.get_by_label("Passes when").select_option("quorum:2")
    page.get_by_label("Condition").fill("amuont > 1")
    get_button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("amuont is not defined")
    fields = {"Kind of task": "pay*", "Condition": "artefact.amount > 1", "Minutes to decide": "60"}
    submit_dialog(page, "Save", fields)
    expect(page.get_by_text("1. pay*")).to_be_visible()

    strict_rule = {"kind": "pay*", "when": "artefact.amount > 1", "reviewers": ["group:treasury"]}
    assert get_policy(console_workspace) == {
        "groups": {"treasury": [console_workspace.ben.uri, console_workspace.cy.uri]},
        "rules": [{**strict_rule, "rule": "quorum:2", "expires_in": 3600}, {}],
    }
    get_button(page, "Add a rule").click()
    submit_dialog(page, "Save", {"Kind of task": "refund"})
    expect(page.get_by_text("2. refund")).to_be_visible()
    get_button(page, "Move up").first.click()
    expect(page.get_by_text("1. refund")).to_be_visible()

    get_button(page.get_by_role("list", name="Rules"), "Remove").last.click()
    submit_dialog(page, "Remove")
    expect(page.get_by_text("matches no rule is refused")).to_be_visible()


def test_concurrent_policy_edit_is_rejected(console_workspace, open_console):
    page = open_console(console_workspace.ana, "#/policy")
    get_button(page, "Edit as JSON").click()
    console_workspace.require_two_approvals()
    get_button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("changed the policy meanwhile")
    get_button(page, "Cancel").click()

    expect(page.get_by_text("at least 2 approve")).to_be_visible()
    get_button(page, "Edit as JSON").click()
    page.get_by_role("textbox").fill('{"claim_within": 900}')
    submit_dialog(page, "Save")
    assert get_policy(console_workspace)["claim_within"] == 900
