"""The console's sign-in through a real provider that requires PKCE."""

import contextlib
import time

import pytest
from proof.openid import CLIENT_ID, build_account, build_human_uri, create_http_client, parse_query
from support import run_chap
from support.server import WORKSPACE, Server, build_envelope

POLICY = {
    "groups": {"treasury": ["idp:finance"]},
    "rules": [{"kind": "*", "reviewers": ["group:treasury"], "rule": "quorum:2"}],
}


class BrowserSession:
    def __init__(self, server, provider, http):
        self.url, self.provider, self.http = server.url, provider, http

    def start_login(self, **options):
        """Returns the provider URL that the server redirects to."""
        return self.http.get(f"{self.url}/auth/login", params=options).headers["Location"]

    def get_callback_url(self, account, **options):
        return self.provider.authorise(self.http, self.start_login(**options), account)

    def sign_in(self, account, **options):
        self.response = self.http.get(self.get_callback_url(account, **options))
        return self

    @property
    def current_uri(self):
        return self.http.get(f"{self.url}/api/me").json().get("uri")

    def get_error_code(self, method, **params):
        request = build_envelope(method, workspace=WORKSPACE, **{"from": self.current_uri} | params)
        response = self.http.post(f"{self.url}/chap", json=request, headers={"X-Chap-Console": "1"})
        return response.json().get("error", {}).get("code")


@pytest.fixture
def start_server(provider, tmp_path):
    """Yields a function that starts a server, with Ana as admin, and returns a session factory."""
    with contextlib.ExitStack() as stack:

        def start(*options, secret=None):
            oidc_args = "--oidc-issuer", provider.issuer, "--oidc-client-id", CLIENT_ID
            env = {"CHAP_OIDC_CLIENT_SECRET": secret} if secret else {}
            server = Server(
                tmp_path / "chap.db",
                *oidc_args,
                "--admin",
                build_human_uri("ana"),
                *options,
                env=env,
            )
            stack.enter_context(server)
            provider.configure(redirect=f"{server.url}/auth/callback", secret=secret)
            return lambda: BrowserSession(
                server, provider, stack.enter_context(create_http_client())
            )

        yield start
    run_chap("verify", "--db", tmp_path / "chap.db")


@pytest.mark.parametrize("secret", [None, "s3cret: +&%"], ids=["public", "confidential"])
def test_invited_member_signs_in(start_server, secret):
    new_session = start_server(secret=secret)
    auth_params = parse_query(new_session().start_login())
    assert auth_params["code_challenge_method"] == "S256"
    assert (
        auth_params["code_challenge"] != parse_query(new_session().start_login())["code_challenge"]
    )
    ana = new_session().sign_in(build_account("ana"))
    assert (ana.response.status_code, ana.current_uri) == (303, build_human_uri("ana")), (
        ana.response.text
    )
    assert new_session().sign_in(build_account("ben")).current_uri is None
    assert ana.get_error_code("workspace.invite", uri=build_human_uri("ben")) is None
    ben = new_session().sign_in(build_account("ben"))
    assert ben.get_error_code("workspace.invite", uri=build_human_uri("cy")) == -32011
    assert ben.get_error_code("participant.leave", **{"from": build_human_uri("ana")}) == -32011


@pytest.mark.parametrize(
    "account",
    [
        build_account("ana", email_verified=False),
        build_account("ana", sub="id-mallory"),
        build_account("mallory", chap_participant_uri="service:operator"),
        build_account("mallory", groups=["finance"]),
    ],
    ids=["unverified email", "another subject", "non-human URI", "a group that no policy names"],
)
def test_uninvited_account_cannot_sign_in(start_server, account):
    new_session = start_server()
    assert new_session().sign_in(build_account("ana")).current_uri
    session = new_session().sign_in(account)
    assert (
        session.response.is_error or "error" in session.response.json(),
        session.current_uri,
    ) == (True, None)


def test_authorization_code_is_single_use_and_bound_to_session(start_server):
    new_session = start_server()
    ana, attacker = new_session(), new_session()
    callback = ana.get_callback_url(build_account("ana"))
    assert "not started in this browser" in attacker.http.get(callback).text
    own_state = parse_query(attacker.start_login())["state"]
    assert (
        "invalid_grant"
        in attacker.http.get(callback.replace(parse_query(callback)["state"], own_state)).text
    )
    assert attacker.current_uri is None
    attacker.http.cookies = dict(ana.http.cookies)
    assert ana.http.get(callback).is_redirect
    assert "invalid_grant" in attacker.http.get(callback).text


def test_token_with_wrong_nonce_is_rejected(start_server, provider):
    ana = start_server()()
    url = ana.start_login()
    url = url.replace(parse_query(url)["nonce"], "other")
    assert (
        "another sign-in"
        in ana.http.get(provider.authorise(ana.http, url, build_account("ana"))).text
    )
    assert ana.current_uri is None


def test_member_of_policy_group_needs_no_invitation(start_server):
    new_session = start_server()
    assert (
        new_session()
        .sign_in(build_account("ana"))
        .get_error_code("workspace.set_policy", policy=POLICY)
        is None
    )
    assert new_session().sign_in(
        build_account("ben", groups=["finance"])
    ).current_uri == build_human_uri("ben")
    assert new_session().sign_in(build_account("cy", groups=["sales"])).current_uri is None


def test_one_subject_cannot_map_to_two_members(start_server):
    new_session = start_server()
    assert (
        new_session()
        .sign_in(build_account("ana"))
        .get_error_code("workspace.set_policy", policy=POLICY)
        is None
    )
    ben = build_account("ben", groups=["finance"])
    assert new_session().sign_in(ben).current_uri == build_human_uri("ben")
    assert new_session().sign_in(ben | {"email": "benjamin@example.org"}).current_uri in (
        None,
        build_human_uri("ben"),
    )


def test_fresh_sign_in_satisfies_step_up(start_server):
    ana = start_server("--enforce-step-up")()
    ana.sign_in(build_account("ana", auth_time=int(time.time()) - 400))
    assert ana.get_error_code("workspace.invite", uri=build_human_uri("ben")) == -32402
    assert parse_query(ana.start_login(fresh=1))["prompt"] == "login"
    ana.sign_in(build_account("ana"), fresh=1)
    assert ana.get_error_code("workspace.invite", uri=build_human_uri("ben")) is None
