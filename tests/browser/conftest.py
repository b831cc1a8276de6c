"""Fixtures: a server process, Chromium, and a workspace with three humans and an agent."""

import os
import re

import pytest
from browser.console_workspace import ConsoleWorkspace
from playwright.sync_api import expect, sync_playwright
from support import ROOT, find_program
from support.chromium import CHROMIUM_FLAGS
from support.server import WORKSPACE, Member, Server

TIMEOUT_MS = 20_000
ASSET_URL = re.compile(r"/((?:js|css)/[\w/-]+\.(?:js|css))$")


def serve_asset_from_disk(route):
    """Bypasses the assets that were embedded in the binary at build time."""
    route.fulfill(path=ROOT / "server" / "assets" / ASSET_URL.search(route.request.url)[1])


@pytest.fixture(scope="package")
def browser():
    path = os.environ.get("CHAP_TEST_BROWSER") or find_program("chromium")
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "chap.db") as server:
        yield server


@pytest.fixture
def console_workspace(server):
    ana = server.add_member("human:ana@example.org", "--role", "admin")

    def add_member(uri):
        secret = ana.request("POST", "/api/tokens", {"uri": uri}).json["secret"]
        return Member(server, uri, secret, WORKSPACE)

    return ConsoleWorkspace(
        ana, *map(add_member, ["human:ben@example.org", "human:cy@example.org", "agent:payer"])
    )


@pytest.fixture
def open_console(browser, server):
    """Returns a function that opens a page in a new context, signed in as `member` if given.

    A script error, a Content Security Policy violation or a request to an origin other than
    `origin` and `allowed_origins` fails the test.
    """
    contexts, errors, allowed_prefixes = [], [], set()

    def record_csp_violation(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            errors.append(message.text)

    def record_cross_origin_request(request):
        if not request.url.removeprefix("blob:").startswith(tuple(allowed_prefixes)):
            errors.append(request.url)

    def open_page(member=None, fragment="#/", origin=server.url, allowed_origins=(), **options):
        allowed_prefixes.update(
            f"{allowed_origin}/" for allowed_origin in (origin, *allowed_origins)
        )
        context = browser.new_context(**options)
        contexts.append(context)
        context.set_default_timeout(TIMEOUT_MS)
        if os.environ.get("CHAP_TEST_ASSETS_FROM_DISK"):
            context.route(ASSET_URL, serve_asset_from_disk)
        if member:
            response = context.request.post(
                f"{origin}/api/session",
                data={"secret": member.token},
                headers={"x-chap-console": "1"},
            )
            assert response.ok, response.text()
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", record_csp_violation)
        page.on("request", record_cross_origin_request)
        page.goto(f"{origin}/{fragment}")
        page.get_by_role("heading", level=1).wait_for()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
