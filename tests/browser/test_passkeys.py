"""Passkeys, with Chromium's virtual authenticator."""

import pytest
from browser.console_workspace import (
    DISPLAY_OPTIONS,
    find_accessibility_violations,
    get_button,
    submit_dialog,
)
from playwright.sync_api import expect
from support import run_chap
from support.server import RpcError

SIGNATURE_REQUIRED = -32070


class VirtualAuthenticator:
    def __init__(self, page, transport="internal", session=None):
        self.session = session or page.context.new_cdp_session(page)
        self.session.send("WebAuthn.enable")
        options = {"protocol": "ctap2", "transport": transport, "hasResidentKey": True}
        options |= {"hasUserVerification": True, "isUserVerified": True}
        self.id = self.session.send("WebAuthn.addVirtualAuthenticator", {"options": options})

    def send(self, command, **params):
        return self.session.send(f"WebAuthn.{command}", self.id | params)

    def get_sign_count(self):
        return sum(
            credential["signCount"] for credential in self.send("getCredentials")["credentials"]
        )


@pytest.fixture
def register_passkey(server, open_console):
    """Returns a function that registers a passkey and returns `(page, authenticator)`."""

    def register_for_member(member, **options):
        page = open_console(
            member, "#/account", origin=f"http://localhost:{server.port}", **options
        )
        authenticator = VirtualAuthenticator(page)
        get_button(page, "Add a passkey").click()
        submit_dialog(page, "Add", {"Name": "Laptop"})
        return page, authenticator

    return register_for_member


def navigate_to(page, route):
    page.goto(f"{page.url.partition('#')[0]}#/{route}")


def get_passkey_rows(page):
    return page.get_by_role("list", name="Passkeys").get_by_role("listitem")


def get_signature_key_ids(console_workspace, method):
    entries = console_workspace.ana.call("audit.read", filter={"method": method})["entries"]
    return [entry["envelope"].get("sig", "").rpartition(":")[0] for entry in entries]


def test_decision_requires_passkey_and_signature_verifies(
    server, console_workspace, register_passkey
):
    page, _ = register_passkey(console_workspace.ben)
    (jwk,) = [
        params["jwk"] for params in console_workspace.get_logged_params("participant.add_key")
    ]
    assert jwk["webauthn"] == {"rp_id": "localhost", "origins": [f"http://localhost:{server.port}"]}
    task_id = console_workspace.request_review()
    with pytest.raises(RpcError) as error:
        console_workspace.ben.call("decide.approve", task_id=task_id)
    assert error.value.code == SIGNATURE_REQUIRED

    navigate_to(page, f"task/{task_id}")
    get_button(page, "Edit").click()
    page.get_by_label("Amount").fill("1e-7")
    get_button(page, "Review changes").click()
    submit_dialog(page, "Approve with changes", {"Why did you change it?": "Zu viel, 多すぎる 😀"})
    assert console_workspace.agent.call("task.claim", task_id=task_id)["artefact"]["amount"] == 1e-7
    assert get_signature_key_ids(console_workspace, "decide.override") == [f"webauthn:{jwk['kid']}"]
    with page.expect_download() as download:
        get_button(page, "Download a proof").click()
    assert "1 signed call" in run_chap("verify", "--db", server.db).stdout
    assert jwk["kid"] in run_chap("verify", download.value.path()).stdout


def test_retry_after_dropped_response_is_signed_and_logged_once(
    console_workspace, register_passkey
):
    page, authenticator = register_passkey(console_workspace.ben)
    dropped_responses, initial_sign_count = [], authenticator.get_sign_count()

    def drop_first_signed_response(route):
        if "sig" in route.request.post_data_json and not dropped_responses:
            dropped_responses.append(route.fetch().json())
            route.abort()
        else:
            route.fallback()

    page.route("**/chap", drop_first_signed_response)
    navigate_to(page, f"task/{console_workspace.request_review()}")
    get_button(page, "Approve").click()
    submit_dialog(page, "Approve")
    assert dropped_responses[0]["result"]["state"] == "completed"
    assert (
        len(console_workspace.get_logged_params("decide.approve")),
        authenticator.get_sign_count() - initial_sign_count,
    ) == (1, 1)


def test_decision_requires_user_verification(console_workspace, register_passkey):
    page, authenticator = register_passkey(console_workspace.ben)
    navigate_to(page, f"task/{console_workspace.request_review()}")
    authenticator.send("setUserVerified", isUserVerified=False)
    get_button(page, "Approve").click()
    get_button(page.get_by_role("dialog"), "Approve").click()
    expect(page.get_by_text("No passkey was used")).to_be_visible()
    assert console_workspace.get_logged_params("decide.approve") == []
    authenticator.send("setUserVerified", isUserVerified=True)
    submit_dialog(page, "Approve")
    assert len(console_workspace.get_logged_params("decide.approve")) == 1


def test_first_passkey_authorises_second_and_both_can_be_revoked(
    console_workspace, register_passkey
):
    page, laptop = register_passkey(console_workspace.ben)
    get_button(page, "Add a passkey").click()
    get_button(page.get_by_role("dialog"), "Add").click()
    expect(page.get_by_text("holds one of your passkeys already")).to_be_visible()

    # `laptop` is disabled while `backup_key` is created, then signs `participant.add_key`.
    def switch_to_laptop(route):
        laptop.send("setAutomaticPresenceSimulation", enabled=True)
        backup_key.send("setAutomaticPresenceSimulation", enabled=False)
        route.fallback()

    laptop.send("setAutomaticPresenceSimulation", enabled=False)
    backup_key = VirtualAuthenticator(page, "usb", laptop.session)
    page.route("**/api/challenge", switch_to_laptop, times=1)
    submit_dialog(page, "Add", {"Name": "Spare"})
    expect(get_passkey_rows(page)).to_contain_text(["Laptop", "Spare"])
    laptop_key_id, spare_key_id = (
        f"webauthn:{params['jwk']['kid']}"
        for params in console_workspace.get_logged_params("participant.add_key")
    )
    assert get_signature_key_ids(console_workspace, "participant.add_key") == ["", laptop_key_id]

    laptop.send("removeVirtualAuthenticator")
    backup_key.send("setAutomaticPresenceSimulation", enabled=True)
    for remaining_count in (1, 0):
        get_button(get_passkey_rows(page).first, "Revoke").click()
        get_button(page.get_by_role("dialog"), "Revoke").click()
        expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
        page.request.post(
            page.url.partition("#")[0] + "api/session",
            data={"secret": console_workspace.ben.token},
            headers={"x-chap-console": "1"},
        )
        page.reload()
        expect(page.get_by_role("heading", name="Your passkeys")).to_be_visible()
        expect(get_passkey_rows(page)).to_have_count(remaining_count)
    assert get_signature_key_ids(console_workspace, "participant.revoke_key") == [
        spare_key_id,
        spare_key_id,
    ]
    assert (
        console_workspace.ben.call("decide.approve", task_id=console_workspace.request_review())[
            "state"
        ]
        == "completed"
    )


def test_admin_revokes_member_passkey(console_workspace, open_console, register_passkey):
    ben_page, _ = register_passkey(console_workspace.ben)
    page = open_console(console_workspace.ana, "#/members")
    get_button(page, "Revoke a passkey").click()
    page.get_by_label("Laptop").check()
    assert find_accessibility_violations(page) == []
    submit_dialog(page, "Revoke", {"Reason": "Lost"})
    expect(ben_page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert (
        console_workspace.ben.call("decide.approve", task_id=console_workspace.request_review())[
            "state"
        ]
        == "completed"
    )


def test_admin_with_passkey_adds_member(console_workspace, register_passkey):
    page, _ = register_passkey(console_workspace.ana)
    navigate_to(page, "members")
    get_button(page, "Add a member").click()
    submit_dialog(page, "Add", {"Email address or name": "di@example.org", "Role": "auditor"})
    expect(page.get_by_role("dialog")).to_contain_text("Send this sign-in link")
    members = console_workspace.ana.call("workspace.describe")["members"]
    assert {member["uri"]: member["role"] for member in members}[
        "human:di@example.org"
    ] == "auditor"
    assert get_signature_key_ids(console_workspace, "workspace.invite")[-1].startswith("webauthn:")


def test_ip_address_origin_shows_passkey_explanation(
    server, console_workspace, open_console, register_passkey
):
    register_passkey(console_workspace.ben)
    page = open_console(console_workspace.ben)
    get_button(page, "Account: ben@example.org").click()
    page.get_by_role("link", name="Your passkeys").click()
    expect(page.get_by_text("127.0.0.1 is an IP address")).to_be_visible()
    expect(page.get_by_role("link", name=f"localhost:{server.port}")).to_be_visible()
    expect(get_button(page, "Add a passkey")).to_have_count(0)

    navigate_to(page, f"task/{console_workspace.request_review()}")
    get_button(page, "Approve").click()
    get_button(page.get_by_role("dialog"), "Approve").click()
    expect(page.get_by_text(f"works only at http://localhost:{server.port}")).to_be_visible()


@pytest.mark.parametrize("options", DISPLAY_OPTIONS.values(), ids=DISPLAY_OPTIONS)
def test_passkey_views_are_accessible(console_workspace, register_passkey, options):
    page, _ = register_passkey(console_workspace.ben, **options)
    assert find_accessibility_violations(page) == []
    for button_name in ("Add a passkey", "Revoke"):
        get_button(page, button_name).click()
        assert find_accessibility_violations(page) == []
        page.keyboard.press("Escape")
