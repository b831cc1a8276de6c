import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from server.helpers import (
    CONSOLE_HEADERS,
    NOT_AUTHORISED,
    UNAUTHENTICATED,
    build_task_params,
    get_cookie_header,
    list_entries,
    open_review,
    sign_in,
    wait_for_open_waits,
)
from support import run_chap
from support.server import Member, RpcError, build_envelope, wait_until

AUTHENTICATED_ENDPOINTS = ["me", "tokens", "changes", "log", "export", "insights"]


def revoke_token(member):
    run_chap("token", "revoke", member.token, "--db", member.server.db)


def test_request_without_token_is_rejected(server, ana):
    call = build_envelope("workspace.describe", workspace=ana.workspace)
    responses = [server.request("GET", f"/api/{endpoint}") for endpoint in AUTHENTICATED_ENDPOINTS]
    responses += [server.request("POST", "/chap", call)]
    responses += [server.request("POST", "/chap/batch", [call])]
    for response in responses:
        assert (response.status, response.json["error"]["code"]) == (401, UNAUTHENTICATED)
        assert response.headers["WWW-Authenticate"] == "Bearer"


def test_almost_correct_token_is_rejected(server, ana):
    assert ana.send("workspace.describe").status == 200
    token_prefix = ana.token.rpartition(".")[0]
    for wrong_token in (
        ana.token[:-1],
        ana.token + "A",
        token_prefix,
        token_prefix + ".",
        "chap_",
        "x" * 5000,
    ):
        assert Member(server, ana.uri, wrong_token, ana.workspace).send("task.list").status == 401


def test_expired_token_is_rejected(server):
    short_lived = server.add_member("agent:brief", "--expires-in", "2s")
    assert short_lived.send("task.list").status == 200
    wait_until(lambda: short_lived.send("task.list").status == 401)
    assert short_lived.request("GET", "/api/me").status == 401


def test_revocation_by_another_process_takes_effect_immediately(server, payer):
    second_token = server.add_member(payer.uri)
    payer.call("task.create", **build_task_params(payer), idempotency_key="once")
    revoke_token(payer)
    assert payer.send("task.list").status == 401
    assert payer.send("task.create", **build_task_params(payer)).status == 401
    assert (
        payer.send("task.create", **build_task_params(payer), idempotency_key="once").status == 401
    )
    assert payer.request("GET", "/api/export").status == 401
    assert len(list_entries(second_token, "task.create")) == 1


def test_open_wait_returns_401_after_revocation(server, ana, payer):
    task_id = open_review(payer)
    with ThreadPoolExecutor() as pool:
        wait_future = pool.submit(payer.send, "task.wait", task_id=task_id, timeout=20)
        wait_for_open_waits(server)
        revoke_token(payer)
        ana.call("decide.approve", task_id=task_id)
        assert wait_future.result().status == 401


def test_evicted_member_token_stays_invalid_after_rejoin(server, admin, ana):
    ana.call("task.list")
    admin.call("workspace.evict", uri=ana.uri)
    assert ana.send("task.list").status == 401
    assert ana.send("participant.join", type="human").status == 401
    assert server.add_member(ana.uri).send("task.list").status == 200
    assert ana.send("task.list").status == 401


def test_no_secret_is_stored_or_listed(server, ana, tmp_path):
    link = server.create_token(ana.uri, "--link")
    secrets = [ana.token, link, get_cookie_header(sign_in(server, ana.token))["Cookie"]]
    stored_bytes = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    listing = run_chap("token", "list", "--db", server.db, "--json").stdout
    assert {record["kind"] for record in json.loads(listing)} == {"bearer", "link", "session"}
    for secret in secrets:
        public_id, random_part = secret.split(".")[-2:]
        assert public_id in listing and public_id.encode() in stored_bytes
        assert random_part not in listing and random_part.encode() not in stored_bytes


def test_bootstrap_link_is_printed_once_and_is_single_use(server):
    (link,) = re.findall(r"\S+#link=\S+", server.stdout)
    assert server.request("GET", "/api/me", token=link.split("=")[1]).status == 401
    with ThreadPoolExecutor() as pool:
        attempts = list(pool.map(lambda _: sign_in(server, link), range(6)))
    assert sorted(attempt.status for attempt in attempts) == [200, 401, 401, 401, 401, 401]
    cookie = get_cookie_header(min(attempts, key=lambda attempt: attempt.status))
    server.restart()
    assert "#link=" not in server.stdout
    assert server.request("GET", "/api/me", headers=cookie).json["role"] == "admin"


def test_session_ends_on_sign_out_or_token_revocation(server, ana):
    first, second = (get_cookie_header(sign_in(server, ana.token)) for _ in range(2))
    assert server.request("DELETE", "/api/session", headers=first | CONSOLE_HEADERS).status == 200
    assert server.request("GET", "/api/me", headers=first).status == 401
    assert server.request("GET", "/api/me", headers=second).status == 200
    revoke_token(ana)
    assert server.request("GET", "/api/me", headers=second).status == 401


def test_agent_cannot_create_session(server, payer):
    assert sign_in(server, payer.token).status == 403
    run_chap("token", "create", payer.uri, "--link", "--db", server.db, status=1)


def test_token_authorises_only_its_member(ana, payer):
    task_id = open_review(payer)
    for sender in (ana.uri, "service:operator", "service:coordinator"):
        with pytest.raises(RpcError, match="belongs to agent:payer") as raised:
            payer.call("decide.approve", task_id=task_id, from_=sender)
        assert raised.value.code == NOT_AUTHORISED
    with pytest.raises(RpcError):
        payer.call("decide.approve", task_id=task_id)
    assert ana.call("task.describe", task_id=task_id)["outcome"] == "pending"


@pytest.mark.parametrize("path", ["/chap", "/chap/batch"])
def test_every_call_in_array_is_bound_to_token(ana, payer, path):
    own_call = build_envelope(
        "task.create", workspace=payer.workspace, **build_task_params(payer, **{"from": payer.uri})
    )
    impersonating_call = build_envelope(
        "decide.approve", workspace=payer.workspace, task_id=open_review(payer)
    )
    impersonating_call["params"]["from"] = ana.uri
    assert (
        payer.request("POST", path, [own_call, impersonating_call]).json[1]["error"]["code"]
        == NOT_AUTHORISED
    )
    assert list_entries(ana, "decide.approve") == []


def test_token_is_scoped_to_its_workspace(server, admin):
    server.add_member(admin.uri, workspace="wsp_other")
    for method, workspace in [
        ("audit.read", "wsp_other"),
        ("audit.verify_chain", "wsp_other"),
        ("workspace.create", "wsp_new"),
        ("workspace.create", None),
    ]:
        assert admin.send(method, workspace=workspace).json["error"]["code"] == NOT_AUTHORISED


def test_only_admin_manages_members_policy_and_tokens(admin, ana, payer):
    changes = {
        "workspace.invite": {"uri": "human:new"},
        "workspace.set_policy": {"policy": {"rules": [{"kind": "*"}]}},
        "workspace.set_profiles": {"profiles": ["core/1.0", "review/1.0"]},
        "workspace.evict": {"uri": payer.uri},
    }
    for member in (ana, payer):
        for method, params in changes.items():
            assert member.send(method, **params).json["error"]["code"] == NOT_AUTHORISED
        member.send("participant.join", type=member.uri.split(":")[0], role="admin")
        assert member.request("GET", "/api/tokens").status == 403
        assert member.request("POST", "/api/tokens", {"uri": admin.uri}).status == 403
        assert member.request("DELETE", f"/api/tokens/{admin.token.split('.')[1]}").status == 403
    for method, params in changes.items():
        admin.call(method, **params)


def test_admin_manages_tokens_remotely(server, admin):
    def run_token_command(*arguments):
        return run_chap("token", *arguments, "--url", server.url, env={"CHAP_TOKEN": admin.token})

    secret = run_token_command("create", "agent:new", "--label", "nightly job").stdout.strip()
    assert server.request("GET", "/api/me", token=secret).json["uri"] == "agent:new"
    assert list_entries(admin, "workspace.invite")[-1]["envelope"]["params"]["from"] == admin.uri
    (line,) = [
        line for line in run_token_command("list").stdout.splitlines() if "nightly job" in line
    ]
    run_token_command("revoke", line.split()[0])
    assert server.request("GET", "/api/me", token=secret).status == 401


def get_token_id(secret):
    return secret.split(".")[-2]


def test_issue_and_revocation_are_logged_with_issuer(server, admin, ana):
    issued = admin.request("POST", "/api/tokens", {"uri": ana.uri.replace("ana", "ANA")}).json
    token_id = issued["token"]["id"]
    assert admin.request("DELETE", f"/api/tokens/{token_id}").status == 200
    revoke_token(ana)

    def list_changes(method):
        changes = [entry["envelope"]["params"] for entry in list_entries(admin, method)]
        return [(params["from"], params["uri"], params["token_id"]) for params in changes]

    by_admin = (admin.uri, ana.uri, token_id)
    by_operator = ("service:operator", ana.uri, get_token_id(ana.token))
    (bootstrap_link,) = re.findall(r"#link=(\S+)", server.stdout)
    assert list_changes("token.issue")[0][2] == get_token_id(bootstrap_link)
    assert list_changes("token.issue")[-2:] == [by_operator, by_admin]
    assert list_changes("token.revoke") == [by_admin, by_operator]
    forged = admin.send("token.issue", token_id="forged", uri=ana.uri, kind="bearer")
    assert forged.json["error"]["code"] == -32601
    assert admin.request("DELETE", f"/api/tokens/{get_token_id(admin.token)}").status == 200
    assert issued["secret"].split(".")[-1] not in run_chap("export", "--db", server.db).stdout
    run_chap("verify", "--db", server.db)


def test_decision_records_its_credential(server, ana, payer):
    link = server.create_token(ana.uri, "--link")
    for opener in (None, ana.token, link):
        task_id = open_review(payer)
        if opener:
            params = {"workspace": ana.workspace, "from": ana.uri, "task_id": task_id}
            headers = get_cookie_header(sign_in(server, opener)) | CONSOLE_HEADERS
            server.request("POST", "/chap", build_envelope("decide.approve", **params), headers)
            expected = {"kind": "session", "opened_by": get_token_id(opener)}
        else:
            ana.call("decide.approve", task_id=task_id)
            expected = {"kind": "bearer", "id": get_token_id(ana.token)}
        credential = list_entries(ana, "decide.approve")[-1]["assigned"]["credential"]
        assert credential.items() >= expected.items()
        [decision] = ana.call("task.describe", task_id=task_id)["review"]["decisions"]
        assert decision["credential"] == credential
    run_chap("verify", "--db", server.db)


def test_key_revocation_ends_only_its_members_sessions(server, admin, ana):
    sessions = [get_cookie_header(sign_in(server, member.token)) for member in (ana, admin)]
    ana.call("participant.add_key", jwk={"kid": "lost", "webauthn": {"rp_id": "localhost"}})
    admin.call("participant.revoke_key", target_uri=ana.uri, kid="lost")
    statuses = [server.request("GET", "/api/me", headers=cookie).status for cookie in sessions]
    assert statuses == [401, 200]
    assert ana.send("task.list").status == 200
    run_chap("verify", "--db", server.db)


def test_console_token_readmits_removed_member_only_on_request(admin, ana):
    admin.call("workspace.evict", uri=ana.uri)
    for request in ({}, {"link": True}, {"role": "admin"}):
        response = admin.request("POST", "/api/tokens", {"uri": ana.uri, **request})
        assert "was removed" in response.json["error"]["message"]
    assert admin.request("POST", "/api/tokens", {"uri": ana.uri, "readmit": True}).status == 200


def test_disabled_authentication_accepts_any_sender(start_server):
    server = start_server("--dangerously-disable-authentication")
    assert "AUTHENTICATION IS OFF" in server.stdout
    assert Member(server, "human:any", "", "wsp_x").call("participant.join", type="human")["joined"]


@pytest.mark.parametrize(
    "exposure_args",
    [
        ["--listen", "0.0.0.0:0"],
        ["--public-url", "https://chap.example.org"],
        ["--allow-host", "chap.example.org"],
    ],
)
def test_authentication_cannot_be_disabled_beyond_loopback(tmp_path, exposure_args):
    db, flag = tmp_path / "chap.db", "--dangerously-disable-authentication"
    assert "loopback" in run_chap("serve", "--db", db, flag, *exposure_args, status=2).stderr
    assert not db.exists()
