"""`connect` and `--url` as replacements for an embedded coordinator."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from chap_coordinator import Coordinator, NotApproved, SqliteStore, connect
from chap_coordinator.crypto import new_signing_key, public_jwk, sign_envelope
from chap_llama_index import ChapBridgeError, ChapHitlBridge
from server.helpers import (
    PAYMENT,
    UNAUTHENTICATED,
    UNAVAILABLE,
    build_task_params,
    connect_gate,
    list_entries,
    open_review,
    wait_for_open_waits,
)
from server.proxy import start_lossy_proxy
from support import run_chap
from support.server import build_envelope, wait_until

OVERRIDE_PARAMS = {
    "diff": [{"op": "replace", "path": "/amount", "value": 50}],
    "rationale": "capped",
}


def get_amount(payment):
    return payment["amount"]


def test_gate_waits_and_runs_edited_artefact_once(server, ana, payer):
    gate, paid = connect_gate(payer, reviewers=[ana.uri]), []
    review = gate.request(PAYMENT, kind="transfer", key="INV-7")
    assert review.wait(0.05).outcome == "pending"
    with ThreadPoolExecutor() as pool:
        wait_future = pool.submit(review.wait, 60)
        wait_for_open_waits(server)
        ana.call("decide.override", task_id=review.task_id, **OVERRIDE_PARAMS)
        assert wait_future.result().decided_by == [ana.uri]
    for _ in range(2):
        gate.request(PAYMENT, kind="transfer", key="INV-7").run(paid.append)
    assert paid == [{**PAYMENT, "amount": 50}]


def test_rejected_or_expired_review_does_not_run(ana, payer):
    gate = connect_gate(payer)
    rejected = gate.request(PAYMENT, kind="transfer")
    ana.call("decide.reject", task_id=rejected.task_id, comment="wrong payee")
    with pytest.raises(NotApproved, match="wrong payee"):
        rejected.run(pytest.fail)
    assert gate.request(PAYMENT, kind="transfer", expires_in=0.2).wait(30).outcome == "expired"


def test_concurrent_async_guards_wait_and_can_be_cancelled(server, ana, payer):
    @connect_gate(payer).guard(key="invoice")
    async def transfer(invoice: str, amount: Decimal):
        return amount

    async def main():
        calls = [asyncio.create_task(transfer(f"INV-{n}", Decimal(n))) for n in range(100)]
        await asyncio.to_thread(wait_for_open_waits, server, 100)
        calls.pop().cancel()
        await asyncio.to_thread(wait_for_open_waits, server, 99)
        for task in ana.call("task.list", open=True, limit=100)["tasks"]:
            ana.call("decide.approve", task_id=task["id"])
        return await asyncio.gather(*calls)

    assert asyncio.run(main()) == [Decimal(n) for n in range(99)]


def test_decision_written_to_store_wakes_remote_waiter(server, ana, payer):
    review = connect_gate(payer).request(PAYMENT, kind="transfer")
    with ThreadPoolExecutor() as pool, Coordinator(store=SqliteStore(server.db)) as embedded:
        wait_future = pool.submit(review.wait, 45)
        wait_for_open_waits(server)
        embedded.api.decide.approve(workspace=ana.workspace, from_=ana.uri, task_id=review.task_id)
        assert wait_future.result(20).approved


def test_batch_resolves_references_to_earlier_results(server, payer):
    sender = {"workspace": payer.workspace, "from": payer.uri}
    created, updated = connect(server.url + "/chap", token=payer.token).dispatch_batch(
        [
            build_envelope("task.create", **sender, **build_task_params(payer)),
            build_envelope(
                "task.update", **sender, task_id={"$ref": "0.task_id"}, state="in_progress"
            ),
        ]
    )
    task = payer.call("task.describe", task_id=created["result"]["task_id"])
    assert task["state"] == updated["result"]["state"] == "in_progress"


def test_wrong_token_or_url_returns_descriptive_error(server, payer):
    call = build_envelope("task.list", workspace=payer.workspace)
    assert connect(server.url, token="wrong").dispatch(call)["error"]["code"] == UNAUTHENTICATED
    assert "error" in connect(server.url + "/elsewhere", token=payer.token).dispatch(call)
    assert connect("http://chap/chap/", token="unused")
    assert connect("http://chap", token="unused")
    with pytest.raises(ValueError, match="http://"):
        connect("chap.db")
    server.stop()
    unreachable = connect(server.url, token=payer.token, retry_for=0.1)
    assert unreachable.dispatch(call)["error"]["code"] == UNAVAILABLE
    assert payer.token not in repr(unreachable)


@pytest.mark.parametrize("stop_signal", [signal.SIGTERM, signal.SIGKILL])
def test_waits_and_writes_survive_server_restart(server, ana, payer, stop_signal):
    gate, created_ids, stop_event = connect_gate(payer), [], threading.Event()
    review = gate.request(PAYMENT, kind="transfer")

    def write_until_stopped():
        while not stop_event.is_set():
            created_ids.append(gate.request(PAYMENT, kind="transfer").task_id)

    with ThreadPoolExecutor() as pool:
        wait_future, writers = (
            pool.submit(review.wait, 60),
            [pool.submit(write_until_stopped) for _ in range(3)],
        )
        try:
            wait_for_open_waits(server)
            wait_until(lambda: len(created_ids) > 10)
            server.stop(stop_signal)
            count_before_restart = len(created_ids)
            server.start()
            wait_until(lambda: len(created_ids) > count_before_restart + 10)
        finally:
            stop_event.set()
        ana.call("decide.approve", task_id=review.task_id)
        assert wait_future.result().approved
        assert [writer.result() for writer in writers] == [None] * 3
    read_audit = gate.coordinator.api.audit.read
    entries = read_audit(workspace=payer.workspace, filter={"method": "task.create"})["entries"]
    assert len(entries) == len(set(created_ids)) + 1 == len(created_ids) + 1


def test_retry_after_lost_response_adds_no_duplicate_entry(server, ana, payer):
    with start_lossy_proxy(server) as (url, request_bodies):
        review = connect_gate(payer, url).request(PAYMENT, kind="transfer")
        override = connect(url, token=ana.token).api.decide.override
        override(workspace=ana.workspace, from_=ana.uri, task_id=review.task_id, **OVERRIDE_PARAMS)
        assert review.wait(30).approved
        assert review.run(get_amount) == 50
    assert len(request_bodies) >= 10
    for method in ("task.create", "task.complete", "decide.override", "task.claim", "task.settle"):
        assert len(list_entries(ana, method)) == 1


@pytest.fixture
def signing_members(start_server, tmp_path):
    """A human and an agent, each with a key, in a workspace that requires signatures."""
    keys = {uri: new_signing_key() for uri in ("human:ana", "agent:payer")}
    with Coordinator(store=SqliteStore(tmp_path / "chap.db"), require_signatures=True) as embedded:
        for uri, key in keys.items():
            embedded.api.participant.join(
                workspace="wsp_main",
                from_=uri,
                type=uri.split(":")[0],
                jwks={"keys": [public_jwk(key)]},
            )
    server = start_server()
    return [(server.add_member(uri), key) for uri, key in keys.items()]


def test_signed_calls_survive_lost_response(signing_members):
    (ana, ana_key), (payer, payer_key) = signing_members
    with start_lossy_proxy(ana.server) as (url, _):
        review = connect_gate(payer, url, signing_key=payer_key).request(PAYMENT, kind="transfer")
        connection = connect(url, token=ana.token)
        decision = {"workspace": ana.workspace, "from": ana.uri, "task_id": review.task_id}
        assert ana.send("decide.approve", **decision).json["error"]["code"] == -32070
        assert review.wait(0.1).outcome == "pending"
        connection.signed_api(ana_key).decide.approve(decision)
        assert review.wait(30).approved
        assert review.run(get_amount) == 500
    run_chap("verify", "--db", ana.server.db)


def test_signed_request_is_deduplicated_by_key_and_runs_once(signing_members):
    (ana, ana_key), (payer, payer_key) = signing_members
    gate, paid = connect_gate(payer, signing_key=payer_key), []
    review = gate.request(PAYMENT, kind="transfer", key="INV-7")
    assert review.wait(0.1).outcome == "pending"
    approve = connect(ana.server.url, token=ana.token).signed_api(ana_key).decide.approve
    approve(workspace=ana.workspace, from_=ana.uri, task_id=review.task_id)
    for _ in range(2):
        gate.request(PAYMENT, kind="transfer", key="INV-7").run(paid.append)
    assert paid == [PAYMENT]


def test_presigned_call_takes_effect_once(signing_members):
    payer, key = signing_members[1]
    call = build_envelope(
        "task.create", workspace=payer.workspace, **build_task_params(payer, **{"from": payer.uri})
    )
    connection, signed = connect(payer.server.url, token=payer.token), sign_envelope(call, key)
    assert "result" in connection.dispatch(signed)
    assert connection.dispatch(signed)["error"]["code"] == -32075


def test_bridge_waits_for_human_but_cannot_impersonate_one(server, ana, payer):
    connection = connect(server.url, token=payer.token)
    bridge = ChapHitlBridge(connection, payer.workspace, payer.uri, ana.uri)
    before = bridge.audit()
    with pytest.raises(ChapBridgeError, match="agent:payer and cannot send calls as human:ana"):
        bridge.record_decision({}, {}, decision="approve", proposed=PAYMENT)
    assert bridge.audit() == before

    async def main():
        review = await bridge.open_review(PAYMENT, key="INV-7")
        wait_future = asyncio.create_task(bridge.await_response(review.task_id))
        await asyncio.to_thread(wait_for_open_waits, server)
        ana.call("decide.override", task_id=review.task_id, **OVERRIDE_PARAMS)
        return await bridge.run_approved(await wait_future, get_amount)

    assert asyncio.run(main()) == 50


def start_agent_script(script, agent):
    prelude = (
        "import os\nfrom chap_coordinator import Gate, connect\n"
        f"gate = Gate(connect({agent.server.url!r}, retry_for=120), workspace={agent.workspace!r},"
        f" agent={agent.uri!r})\n"
    )
    return subprocess.Popen(
        [sys.executable, "-c", prelude + script],
        env={**os.environ, "CHAP_TOKEN": agent.token},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_forked_child_uses_its_own_connection(payer):
    script = (
        "gate.request(1, kind='before')\nchild = os.fork()\n"
        "for n in range(20): gate.request(n, kind='after')\n"
        "os.waitpid(child, 0) if child else os._exit(0)"
    )
    start_agent_script(script, payer).communicate(timeout=60)
    assert len(list_entries(payer, "task.create")) == 41


@pytest.mark.parametrize("call", ["review.wait()", "gate.request(2, kind='retried')"])
def test_sigint_interrupts_call_while_server_is_down(server, payer, call):
    script = (
        "review = gate.request(1, kind='first')\nprint(flush=True)\ninput()\n"
        "import signal, threading\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()\n{call}"
    )
    with start_agent_script(script, payer) as agent:
        try:
            agent.stdout.readline()
            server.kill()
            assert "KeyboardInterrupt" in agent.communicate("\n", timeout=10)[0]
        finally:
            agent.kill()


def test_commands_accept_url_instead_of_db(server, admin, payer, tmp_path):
    def run_remote(*arguments, **options):
        env = {"CHAP_TOKEN": admin.token}
        return run_chap(*arguments, "--url", server.url, env=env, **options).stdout

    approved, rejected, edited = (open_review(payer) for _ in range(3))
    assert all(task_id in run_remote("inbox", "--json") for task_id in (approved, rejected, edited))
    digest = admin.call("task.describe", task_id=approved)["artefact_digest"]
    assert digest in run_remote("show", approved)
    (tmp_path / "edit.json").write_text(json.dumps({**PAYMENT, "amount": 50}))
    run_remote("approve", approved, "--digest", digest)
    run_remote("reject", rejected, "-m", "no", "--digest", digest)
    run_remote("edit", edited, "--file", tmp_path / "edit.json", "-m", "capped", "--yes")
    run_remote("revoke", approved, "-m", "too soon")
    statuses = connect_gate(payer).wait_all([approved, rejected, edited], 0)
    assert [status.outcome for status in statuses] == ["rejected", "rejected", "approved"]
    assert statuses[2].artefact["amount"] == 50

    (tmp_path / "policy.json").write_text('{"rules": [{"kind": "refund"}]}')
    run_remote("policy", tmp_path / "policy.json")
    assert "refund" in run_remote("policy")
    for command in (["log", "--json"], ["export"]):
        assert run_remote(*command) == run_chap(*command, "--db", server.db).stdout
    assert admin.call("audit.verify_chain")["chain_head"] in run_remote("verify")


def test_command_cannot_impersonate_another_member(server, ana, payer):
    task_id = open_review(payer)
    digest = ana.call("task.describe", task_id=task_id)["artefact_digest"]
    arguments = ["approve", task_id, "--digest", digest, "--as", ana.uri, "--url", server.url]
    assert (
        "cannot send calls as"
        in run_chap(*arguments, env={"CHAP_TOKEN": payer.token}, status=1).stderr
    )
