from browser.console_workspace import get_button, submit_dialog
from playwright.sync_api import expect


def get_heading(page):
    return page.get_by_role("heading", level=1)


def test_sign_in_link_is_single_use_and_removed_from_url(server, console_workspace, open_console):
    fragment = server.create_token(console_workspace.ben.uri, "--link").removeprefix(
        f"{server.url}/"
    )
    page = open_console(fragment=fragment)
    expect(get_heading(page)).to_have_text("Inbox")
    assert page.url == f"{server.url}/#/"
    assert page.evaluate("() => document.cookie") == ""

    expect(
        open_console(fragment=fragment).get_by_text("has been used or has expired")
    ).to_be_visible()


def test_sign_in_link_works_in_open_tab(server, console_workspace, open_console):
    page = open_console()
    page.goto(server.create_token(console_workspace.ben.uri, "--link"))
    expect(get_heading(page)).to_have_text("Inbox")


def test_token_sign_in_preserves_route(console_workspace, open_console):
    page = open_console(fragment=f"#/task/{console_workspace.request_review()}")
    for secret, expected_error in [
        ("chap_wrong", "unknown"),
        (console_workspace.agent.token, "a person's bearer token"),
    ]:
        page.get_by_label("Sign-in link or token").fill(secret)
        get_button(page, "Sign in").click()
        expect(page.get_by_role("alert")).to_contain_text(expected_error)
    page.get_by_label("Sign-in link or token").fill(console_workspace.ben.token)
    get_button(page, "Sign in").click()
    expect(get_heading(page)).to_have_text("Payment")


def test_sign_out_revokes_session(console_workspace, open_console):
    page = open_console(console_workspace.ben)
    get_button(page, "Account: ben@example.org").click()
    submit_dialog(page, "Sign out")
    expect(get_heading(page)).to_have_text("Sign in to CHAP")
    kinds = [
        token["kind"]
        for token in console_workspace.ana.request("GET", "/api/tokens").json["tokens"]
    ]
    assert "session" not in kinds


def test_evicted_member_is_signed_out(console_workspace, open_console):
    page = open_console(console_workspace.ben)
    console_workspace.ana.call("workspace.evict", uri=console_workspace.ben.uri)
    expect(get_heading(page)).to_have_text("Sign in to CHAP")


def test_unknown_task_or_route_shows_error_page(server, console_workspace, open_console):
    page = open_console(console_workspace.ben, "#/task/tsk_none")
    expect(get_heading(page)).to_have_text("This page could not be shown")
    page.goto(f"{server.url}/#/constructor")
    expect(get_heading(page)).to_have_text("There is no such page")


def test_provider_link_is_absent_without_oidc(open_console):
    page = open_console()
    expect(get_heading(page)).to_have_text("Sign in to CHAP")
    expect(page.get_by_role("link")).to_have_count(0)
