"""Host and origin checks, request limits and overload."""

import json
import resource
import selectors
import socket
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
from chap_coordinator import connect
from server.helpers import (
    CONSOLE_HEADERS,
    UNAVAILABLE,
    build_task_params,
    get_cookie_header,
    list_entries,
    open_review,
    sign_in,
    wait_for_open_waits,
)
from support import require_dependency
from support.server import RpcError, build_envelope

MIB = 1 << 20


def build_create_request(agent, **params):
    sender = {"workspace": agent.workspace, "from": agent.uri}
    return build_envelope("task.create", **sender, **build_task_params(agent, **params))


def test_only_allowed_host_names_are_served(start_server):
    server = start_server("--allow-host", "chap.example.org")
    for host, status in {
        f"localhost:{server.port}": 200,
        "CHAP.example.org": 200,
        "[::1]:80": 200,
        "other.example.org": 403,
        "localhost.example.org": 403,
        "127.0.0.1.example.org": 403,
        "": 403,
    }.items():
        for path in ("/", "/health"):
            assert server.request("GET", path, headers={"Host": host}).status == status, host


def test_cross_origin_request_is_rejected(server, payer):
    for origin in ("https://example.org", "null", "http://127.0.0.1:1", server.url[:-1], "http:"):
        for verb in ("POST", "OPTIONS"):
            response = payer.request(verb, "/chap", build_create_request(payer), {"Origin": origin})
            assert response.status == 403, origin
            assert "Access-Control-Allow-Origin" not in response.headers
    assert list_entries(payer, "task.create") == []
    assert (
        payer.request("POST", "/chap", build_create_request(payer), {"Origin": server.url}).status
        == 200
    )


def test_public_url_determines_links_origin_and_cookie_attributes(server):
    public_url = "https://chap.example.org"
    admin = server.add_member("human:root", "--role", "admin")
    server.arguments += ["--public-url", public_url]
    server.restart()
    proxy_headers = {"Host": "chap.example.org", "Origin": public_url}
    created = admin.request(
        "POST", "/api/tokens", {"uri": "human:ana", "link": True}, proxy_headers
    )
    assert created.json["link"].startswith(f"{public_url}/#link=")
    cookie = sign_in(server, created.json["link"]).headers["Set-Cookie"]
    assert cookie.startswith("__Host-") and "; Secure" in cookie


def test_cookie_without_console_header_cannot_write(server, ana):
    sign_in_response = sign_in(server, ana.token)
    assert {"HttpOnly", "SameSite=Strict"} <= set(
        sign_in_response.headers["Set-Cookie"].split("; ")
    )
    cookie = get_cookie_header(sign_in_response)
    assert server.request("POST", "/chap", build_create_request(ana), cookie).status == 403
    assert server.request("DELETE", "/api/session", headers=cookie).status == 403
    assert server.request("POST", "/api/session", {"secret": ana.token}).status == 403
    assert list_entries(ana, "task.create") == []
    assert (
        "result"
        in server.request("POST", "/chap", build_create_request(ana), cookie | CONSOLE_HEADERS).json
    )


def test_console_has_strict_content_security_policy(server):
    headers = server.request("GET", "/").headers
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert "unsafe" not in headers["Content-Security-Policy"]
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert [server.request("GET", path).status for path in ("/../Cargo.toml", "/no")] == [404, 404]


def test_bad_body_returns_json_rpc_error(payer):
    for body, code in [
        (b"", -32700),
        (b"{ not json", -32700),
        (b"\xff\xfe", -32700),
        (b"[1,", -32700),
        (b"[]", -32600),
        (b'{"id": 1}', -32600),
        (b'{"a":' * 100_000, -32600),
        (build_create_request(payer, input="x" * 17 * MIB), -32600),
        (build_envelope("no.such"), -32601),
    ]:
        response = payer.request("POST", "/chap", body)
        assert (response.status, response.json["error"]["code"]) == (200, code), str(body)[:20]


def test_oversized_body_is_rejected(payer):
    response = payer.request("POST", "/chap", b" " * (52 * MIB + 1))
    assert response.status == 413
    assert all(str(size) in response.json["error"]["message"] for size in (52 * MIB + 1, 52 * MIB))


def test_array_calls_are_independent_and_batch_is_atomic(payer):
    calls = [build_create_request(payer), build_create_request(payer, assignee="agent:nobody")]
    batch = payer.request("POST", "/chap/batch", calls).json
    assert [reply["error"]["code"] for reply in batch] == [-32093, -32602]
    assert list_entries(payer, "task.create") == []
    assert ["result" in reply for reply in payer.request("POST", "/chap", calls).json] == [
        True,
        False,
    ]
    assert len(list_entries(payer, "task.create")) == 1


@pytest.mark.parametrize(("path", "count"), [("/chap", 101), ("/chap/batch", 1500)])
def test_oversized_array_or_batch_changes_nothing(payer, path, count):
    response = payer.request("POST", path, [build_create_request(payer)] * count)
    assert b'"error"' in response.body and b'"result"' not in response.body
    assert list_entries(payer, "task.create") == []


@pytest.mark.parametrize("path", ["/chap", "/chap/batch"])
def test_response_size_of_many_reads_is_bounded(payer, path):
    task_id = payer.call("task.create", **build_task_params(payer, input={"a": "x" * 900_000}))[
        "task_id"
    ]
    read = build_envelope("task.describe", workspace=payer.workspace, task_id=task_id)
    response = payer.request("POST", path, [read] * 100)
    size, has_error = len(response.body), b'"error"' in response.body
    assert size < 64 * MIB and has_error


def test_rate_limit_is_per_token_and_client_retries(start_server):
    server = start_server("--rate", 5)
    payer, ana = server.add_member("agent:payer"), server.add_member("human:ana")
    responses = [payer.request("POST", "/chap", build_create_request(payer))]
    while responses[-1].status == 200 and len(responses) < 200:
        responses.append(payer.request("POST", "/chap", build_create_request(payer)))
    *accepted, rejected = responses
    assert (rejected.status, rejected.json["error"]["code"]) == (429, UNAVAILABLE)
    assert rejected.headers["Retry-After"] == "1"
    assert len(list_entries(ana, "task.create")) == len(accepted)
    connection = connect(server.url, token=payer.token)
    assert all("result" in connection.dispatch(build_create_request(payer)) for _ in range(4))


def test_task_list_limit_is_bounded(payer):
    with pytest.raises(RpcError, match="500"):
        payer.call("task.list", limit=501)


@pytest.mark.parametrize(("count", "size"), [(900, 1), (3, 900_000)])
@pytest.mark.parametrize("newest_first", [False, True])
def test_long_log_is_paginated(server, payer, count, size, newest_first):
    for _ in range(3):
        payer.request(
            "POST", "/chap/batch", [build_create_request(payer, input={"a": "x" * size})] * count
        )
    read_params = {"filter": {"method": "task.create"}, "newest_first": newest_first}
    pages = [payer.call("audit.read", **read_params, limit=10**6)]
    while pages[-1].get("truncated"):
        next_range = {"to_seq" if newest_first else "from_seq": pages[-1]["next_seq"]}
        pages.append(payer.call("audit.read", **read_params, range=next_range))
    entries = [entry for page in pages for entry in page["entries"]]
    assert len(pages) > 1
    assert len({entry["seq"] for entry in entries}) == len(entries) == 3 * count

    read = connect(server.url, token=payer.token).api.audit.read
    unpaginated = read(workspace=payer.workspace, from_=payer.uri, **read_params)
    assert unpaginated["entries"] == entries and not unpaginated.get("truncated")


def test_concurrent_callers_get_their_own_responses(payer):
    def create_task(number):
        assignee = payer.uri if number % 3 else "agent:nobody"
        return payer.send(
            "task.create", **build_task_params(payer, assignee=assignee, input={"n": number})
        ).json

    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(create_task, range(192)))
    for number, reply in enumerate(replies):
        if number % 3:
            task = payer.call("task.describe", task_id=reply["result"]["task_id"])
            assert task["input"] == {"n": number}
        else:
            assert reply["error"]["code"] == -32602
    assert len(list_entries(payer, "task.create")) == 128
    assert payer.call("audit.verify_chain")["ok"]


def send_without_reading(member, call):
    """Sends `call` on a new socket, and returns the socket."""
    body = json.dumps(call)
    head = f"Host: localhost\r\nAuthorization: Bearer {member.token}\r\nContent-Length: {len(body)}"
    connection = socket.create_connection(("127.0.0.1", member.server.port), timeout=30)
    connection.sendall(f"POST /chap HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
    return connection


def test_disconnect_releases_open_wait(server, payer):
    with send_without_reading(
        payer, build_envelope("task.wait", workspace=payer.workspace, task_id=open_review(payer))
    ):
        wait_for_open_waits(server)
    wait_for_open_waits(server, 0)


def test_overload_returns_retryable_error_and_changes_nothing(server, payer):
    count, hard_limit = 4200, resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    require_dependency(
        hard_limit == resource.RLIM_INFINITY or hard_limit >= 2 * count,
        "a limit of 8,400 open files",
    )
    resource.setrlimit(resource.RLIMIT_NOFILE, (2 * count, hard_limit))
    payer.call("task.list")
    # Another writer holds the write lock, so calls queue up.
    lock_holder = sqlite3.connect(server.db, isolation_level=None)
    lock_holder.execute("BEGIN IMMEDIATE")
    connections = [send_without_reading(payer, build_create_request(payer)) for _ in range(count)]
    with selectors.DefaultSelector() as selector:
        for connection in connections:
            selector.register(connection, selectors.EVENT_READ)
        assert selector.select(30)
    lock_holder.close()
    responses = []
    for connection in connections:
        with connection:
            responses.append(connection.recv(4096).decode())
    overloaded = [response for response in responses if response.startswith("HTTP/1.1 503")]
    assert overloaded and all("retry-after: 1" in response for response in overloaded)
    assert all(str(UNAVAILABLE) in response for response in overloaded)
    read = connect(server.url, token=payer.token).api.audit.read
    entries = read(workspace=payer.workspace, filter={"method": "task.create"})["entries"]
    assert len(entries) == count - len(overloaded)
