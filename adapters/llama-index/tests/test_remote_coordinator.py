import asyncio
import subprocess

import pytest
from chap_coordinator.remote import connect
from chap_llama_index import ChapBridgeError, ChapHitlBridge
from support import CHAP, run_chap
from support.embedded_workspace import ANA, PAYER, PAYMENT, WORKSPACE


@pytest.fixture
def start_server(tmp_path):
    """Yield a function that starts a server and returns a bridge and a reviewer connection."""
    store_arguments, servers = ["--db", tmp_path / "chap.db", "--workspace", WORKSPACE], []

    def start_process(*flags):
        tokens = [
            run_chap("token", "create", uri, *store_arguments).stdout.strip()
            for uri in (PAYER, ANA)
        ]
        command = [CHAP, "serve", *store_arguments, "--listen", "127.0.0.1:0", *flags]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        url = servers[-1].stdout.readline().split()[-1]
        agent, ana = (connect(url, token=token) for token in tokens)
        return ChapHitlBridge(agent, WORKSPACE, PAYER, ANA), ana

    yield start_process
    for server in servers:
        with server:
            server.kill()


def test_remote_approval_runs_once(start_server):
    (bridge, ana), paid = start_server(), []

    async def main():
        task_id = (await bridge.open_review(PAYMENT, key="INV-7")).task_id
        response_task = asyncio.create_task(bridge.await_response(task_id))
        await asyncio.sleep(0.05)
        ana.api.decide.approve(workspace=WORKSPACE, from_=ANA, task_id=task_id)
        for _ in range(2):
            await bridge.run_approved(await response_task, paid.append)

    asyncio.run(main())
    assert paid == [PAYMENT]


def test_agent_token_cannot_record_human_decision(start_server):
    bridge, _ = start_server()
    entries_before = bridge.audit()
    with pytest.raises(ChapBridgeError, match="cannot send calls as"):
        bridge.record_decision(PAYMENT, {}, decision="approve")
    assert bridge.audit() == entries_before


def test_audit_reads_all_pages(start_server):
    bridge, _ = start_server("--dangerously-disable-authentication")
    entries_before = len(bridge.audit())
    for amount in range(260):
        bridge.record_decision({"amount": amount}, {}, decision="approve")
    assert [entry["seq"] for entry in bridge.audit()] == list(range(entries_before + 1040))
