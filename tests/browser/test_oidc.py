"""OIDC sign-in and step-up authentication against npm's oidc-provider."""

import time

import pytest
from browser.console_workspace import (
    DISPLAY_OPTIONS,
    find_accessibility_violations,
    get_button,
    submit_dialog,
)
from playwright.sync_api import expect
from proof.openid import CLIENT_ID, OidcProvider, build_account, build_human_uri
from support.server import Server


@pytest.fixture(scope="module")
def provider():
    with OidcProvider() as provider:
        yield provider


@pytest.fixture
def server(provider, tmp_path):
    oidc_arguments = (
        "--oidc-issuer",
        provider.issuer,
        "--oidc-client-id",
        CLIENT_ID,
        "--admin",
        build_human_uri("ana"),
    )
    with Server(tmp_path / "chap.db", *oidc_arguments, "--enforce-step-up") as server:
        provider.configure(redirect=f"{server.url}/auth/callback")
        yield server


def intercept_provider_login(page, login_account):
    """POSTs `login_account` to the provider's interaction URL, which has no login form."""
    session = page.context.new_cdp_session(page)

    def submit_login(paused_request):
        response = page.request.post(
            paused_request["request"]["url"], data=login_account, max_redirects=0
        )
        headers = [{"name": "Location", "value": response.headers["location"]}]
        redirect = {"responseCode": response.status, "responseHeaders": headers}
        session.send("Fetch.fulfillRequest", {"requestId": paused_request["requestId"], **redirect})

    session.on("Fetch.requestPaused", submit_login)
    session.send("Fetch.enable", {"patterns": [{"urlPattern": "*/interaction/*"}]})


@pytest.mark.parametrize("options", DISPLAY_OPTIONS.values(), ids=DISPLAY_OPTIONS)
def test_sign_in_and_step_up_preserve_route(provider, open_console, options):
    page = open_console(fragment="#/members", allowed_origins=[provider.issuer], **options)
    ana = build_account("ana", auth_time=int(time.time()) - 400)
    intercept_provider_login(page, ana)
    assert find_accessibility_violations(page) == []
    page.get_by_role("link", name="Sign in with 127.0.0.1").click()

    get_button(page, "Add a member").click()
    page.get_by_label("Email address or name").fill("ben@example.org")
    get_button(page.get_by_role("dialog"), "Add").click()
    expect(page.get_by_text("This needs a recent sign-in.")).to_be_visible()
    assert find_accessibility_violations(page) == []
    del ana["auth_time"]
    page.get_by_role("link", name="Sign in again").click()
    expect(page.get_by_role("dialog")).to_have_count(0)

    get_button(page, "Add a member").click()
    submit_dialog(page, "Add", {"Email address or name": "ben@example.org"})
    expect(page.get_by_text("Invited. They can now sign in")).to_be_visible()
