"""Several `chap serve` processes on one database."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster.helpers import list_logged_methods, restart_with_options, route_to
from server.helpers import (
    CONSOLE_HEADERS,
    connect_gate,
    get_cookie_header,
    open_review,
    sign_in,
    wait_for_open_waits,
)
from support import run_chap
from support.server import WORKSPACE, wait_until


@pytest.fixture
def nodes(start_node):
    """Nodes behind one load balancer share its URL, and therefore their cookies."""
    return [
        restart_with_options(start_node(), "--public-url", "http://chap.example.org")
        for _ in range(2)
    ]


@pytest.fixture
def ana(nodes):
    return nodes[0].add_member("human:ana")


@pytest.fixture
def payer(nodes):
    return nodes[1].add_member("agent:payer")


def test_concurrent_startup_creates_one_store_and_one_key(postgres, db, start_node):
    with ThreadPoolExecutor(5) as pool:
        nodes = list(pool.map(lambda _: start_node(), range(5)))
    assert postgres.run_sql("SELECT count(*) FROM chap_format", db) == "1"
    assert sum("#link=" in node.stdout for node in nodes) == 1
    assert list_logged_methods(db, WORKSPACE).count("workspace.create") == 1
    ana = nodes[0].add_member("human:ana")
    assert len({route_to(node, ana).call("audit.checkpoint")["checkpoint"] for node in nodes}) == 1


def test_decision_wakes_waiter_and_console_on_another_node(nodes, ana, payer):
    review, console_member = connect_gate(payer).review(open_review(payer)), route_to(nodes[1], ana)
    length = console_member.request("GET", "/api/changes").json["length"]
    with ThreadPoolExecutor() as pool:
        wait_future = pool.submit(review.wait, 40)
        console_future = pool.submit(console_member.request, "GET", f"/api/changes?after={length}")
        wait_for_open_waits(payer, 2)
        ana.call("decide.approve", task_id=review.task_id)
        # Much shorter than either request's own timeout.
        assert wait_future.result(10).approved
        assert console_future.result(10).json["length"] == length + 1


def test_waiter_is_woken_after_database_restart(postgres, nodes, ana, payer):
    review = connect_gate(payer).review(open_review(payer))
    with ThreadPoolExecutor() as pool:
        wait_future = pool.submit(review.wait, 60)
        wait_for_open_waits(payer)
        postgres.restart(crash=True)
        ana.call("decide.approve", task_id=review.task_id)
        assert wait_future.result(20).approved


def test_acknowledged_write_is_immediately_visible_on_every_node(db, nodes, ana, payer):
    for index in range(10):
        local_node, other_node = nodes[index % 2], nodes[1 - index % 2]
        task_id = open_review(route_to(local_node, payer))
        assert (
            route_to(other_node, ana).call("task.describe", task_id=task_id)["outcome"] == "pending"
        )
        route_to(local_node, ana).call("decide.approve", task_id=task_id)
        route_to(other_node, payer).call("task.claim", task_id=task_id)
        assert "error" in route_to(local_node, payer).send("task.claim", task_id=task_id).json
    assert list_logged_methods(db, WORKSPACE).count("task.claim") == 10


def test_deadline_lapses_once_after_its_node_is_killed(postgres, db, start_node, payer):
    start_node().add_member("human:ana")
    for _ in range(8):
        open_review(payer, expires_in=1)
    payer.server.kill()
    # A call to a node would itself log the lapse, so this polls the database.
    wait_until(lambda: postgres.run_sql("SELECT next_due IS NULL FROM chap_workspaces", db) == "t")
    assert list_logged_methods(db, WORKSPACE).count("notify.message") == 8


def test_link_is_single_use_and_session_is_valid_on_every_node(nodes):
    link = nodes[0].create_token("human:ana", "--link")
    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(lambda node: sign_in(node, link), nodes * 2))
    (cookie,) = [get_cookie_header(response) for response in responses if response.status == 200]
    assert [node.request("GET", "/api/me", headers=cookie).status for node in nodes] == [200, 200]
    assert (
        nodes[1].request("DELETE", "/api/session", headers=cookie | CONSOLE_HEADERS).status == 200
    )
    assert [node.request("GET", "/api/me", headers=cookie).status for node in nodes] == [401, 401]


def test_token_revocation_ends_session_immediately_on_every_node(nodes, ana):
    admin = nodes[0].add_member("human:root", "--role", "admin")
    cookie = get_cookie_header(sign_in(nodes[1], ana.token))

    def get_statuses():
        calls = [route_to(node, ana).send("task.list") for node in nodes]
        pages = [node.request("GET", "/api/me", headers=cookie) for node in nodes]
        return {response.status for response in calls + pages}

    assert get_statuses() == {200}
    run_chap("token", "revoke", ana.token, "--url", nodes[0].url, env={"CHAP_TOKEN": admin.token})
    assert get_statuses() == {401}
