"""Roles through the server's routes and the CLI. The rules themselves are tested in core."""

import pytest
from server.helpers import (
    NOT_AUTHORISED,
    PAYMENT,
    connect_gate,
    get_cookie_header,
    open_review,
    sign_in,
)
from support import run_chap
from support.server import RpcError, build_envelope


@pytest.fixture
def auditor(server):
    return server.add_member("human:audit", "--role", "Auditor")


def run_remote(member, *arguments):
    return run_chap(*arguments, "--url", member.server.url, env={"CHAP_TOKEN": member.token}).stdout


@pytest.mark.parametrize("uri", ["agent:helper", "service:sync"])
def test_agent_cannot_read_foreign_tasks_through_any_route(server, ana, payer, uri):
    helper, task_id = server.add_member(uri), open_review(payer)
    for path in ("/api/export", "/api/insights", "/api/tokens"):
        assert helper.request("GET", path).status == 403
    assert task_id in payer.request("GET", "/api/log").body.decode()
    batch = [build_envelope("task.describe", workspace=helper.workspace, task_id=task_id)]
    outputs = [
        helper.request("GET", f"/api/log?q={PAYMENT['to']}").body.decode(),
        helper.request("GET", f"/api/log?task_id={task_id}").body.decode(),
        helper.request("POST", "/chap/batch", batch).body.decode(),
        helper.send("task.wait", task_id=task_id).body.decode(),
        run_remote(helper, "log", "--json"),
        run_remote(helper, "inbox", "--json"),
    ]
    assert not any(task_id in output or PAYMENT["to"] in output for output in outputs)


def test_auditor_signs_in_and_reads_everything_but_cannot_write(server, ana, auditor, payer):
    task_id = open_review(payer)
    cookie = get_cookie_header(sign_in(server, auditor.token))
    for path in ("/api/export", "/api/log", "/api/insights", "/api/tokens"):
        assert server.request("GET", path, headers=cookie).status == 200
    assert PAYMENT["to"] in run_remote(auditor, "export")
    assert auditor.request("POST", "/api/tokens", {"uri": "agent:new"}).status == 403
    with pytest.raises(RpcError, match="auditor"):
        auditor.call("decide.approve", task_id=task_id)


def test_inbox_lists_all_open_reviews_for_admin_and_auditor(server, admin, auditor, ana, payer):
    ben = server.add_member("human:ben")
    task_id = open_review(payer, reviewers=[ana.uri])
    for member in (admin, auditor, ana):
        assert task_id in run_remote(member, "inbox")
    assert task_id not in run_remote(ben, "inbox")
    assert task_id not in run_remote(admin, "inbox", "--as", admin.uri)


def test_open_review_limit_holds_across_servers(server, start_server, admin, payer):
    admin.call("workspace.set_policy", policy={"max_open_reviews": 2})
    gates = [connect_gate(payer, url=node.url) for node in (server, start_server())]
    reviews = [gate.request(PAYMENT, kind="transfer") for gate in gates]
    for gate in gates:
        with pytest.raises(Exception, match=r"has 2 open reviews .* limit is 2") as error:
            gate.request(PAYMENT, kind="transfer")
        assert error.value.code == NOT_AUTHORISED
    run_chap("approve", reviews[0].task_id, "--db", server.db, "--as", admin.uri, "--yes")
    gates[1].request(PAYMENT, kind="transfer")
    run_chap("verify", "--db", server.db)


@pytest.mark.parametrize(
    "arguments", [("--public-url", "https://chap.example.org"), ("--allow-host", "chap.internal")]
)
def test_metrics_need_a_token_behind_a_proxy(server, payer, arguments):
    assert server.request("GET", "/metrics").status == 200
    assert server.request("GET", "/metrics", headers={"X-Forwarded-For": "192.0.2.1"}).status == 401
    server.arguments += arguments
    server.restart()
    assert server.request("GET", "/metrics").status == 401
    assert payer.request("GET", "/metrics").status == 200
