"""An artefact and a result of 16 MiB, and the server's memory under many of them."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from chap_coordinator import Coordinator, CoordinatorError, Gate, NoJsonForm, connect
from server.helpers import build_task_params, connect_gate, open_review
from support import run_chap
from support.postgres import Postgres, require_postgres
from support.server import WORKSPACE, Server, build_envelope

MIB = 1 << 20
MAX_CALL_BYTES = 17 * MIB


def build_text(letter):
    """A string whose JSON form is exactly 16 MiB."""
    return letter * (16 * MIB - len('""'))


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    if request.param == "sqlite":
        yield str(tmp_path / "chap.db")
        return
    require_postgres()
    with Postgres(fsync="off") as cluster:
        yield cluster.create_database()


@pytest.mark.timeout(900)  # A debug build takes minutes.
def test_edited_payload_is_run_exported_proved_and_copied(location, tmp_path):
    edit_path, target = tmp_path / "edit.json", ("--db", location, "--workspace", WORKSPACE)
    edit_path.write_text(json.dumps(build_text("b")))
    with Server(location) as server:
        ana, payer = server.add_member("human:ana"), server.add_member("agent:payer")
        review = connect_gate(payer).request(build_text("a"), kind="document", key="1")
        remote = ("--url", server.url, "--file", edit_path, "--yes")
        run_chap("edit", review.task_id, *remote, env={"CHAP_TOKEN": ana.token})
        is_edit_run = review.run(str.upper) == build_text("B")
        is_result_stored = review.run(pytest.fail) == build_text("B")
        assert is_edit_run and is_result_stored
    for command in (["export"], ["prove", review.task_id]):
        (tmp_path / "output").write_text(run_chap(*command, *target).stdout)
        run_chap("verify", tmp_path / "output")
    if location.startswith("postgres"):
        run_chap("import", location, "--db", tmp_path / "copy.db")
    else:
        run_chap("backup", tmp_path / "backup", "--db", location)
        run_chap("restore", tmp_path / "backup", "--db", tmp_path / "copy.db")
    run_chap("verify", "--db", tmp_path / "copy.db")


def test_guard_runs_edit_of_payload_with_many_values():
    with Coordinator() as coordinator:
        gate = Gate(coordinator, workspace=WORKSPACE, agent="agent:a", reviewers=["human:ana"])

        @gate.guard(kind="document", key="number", timeout=0)
        def send_document(number: int, title: str, lines: list[str]) -> list[str]:
            return [title, *lines]

        lines = ["x" * 125] * (16 * MIB // 128)
        with pytest.raises(CoordinatorError):
            send_document(1, "draft", lines)
        ana = {"workspace": WORKSPACE, "from_": "human:ana"}
        (task,) = coordinator.api.task.list(**ana)["tasks"]
        diff = [{"op": "replace", "path": "/title", "value": "final"}]
        coordinator.api.decide.override(**ana, task_id=task["id"], diff=diff, rationale="title")
        for _ in range(2):
            result = send_document(1, "draft", lines)
            assert (result[0], len(result)) == ("final", len(lines) + 1)


@pytest.mark.parametrize("is_remote", [False, True])
def test_oversized_artefact_error_has_size_and_limit(payer, is_remote):
    client = connect(payer.server.url, token=payer.token) if is_remote else Coordinator()
    gate = Gate(client, workspace=WORKSPACE, agent=payer.uri)
    with pytest.raises(NoJsonForm) as raised:
        gate.request(["x" * 1021] * 20 * 1024, kind="document")
    size, limit = map(int, re.findall(r"(\d+) bytes", str(raised.value)))
    assert 20 * MIB <= size < 20 * MIB + 1000 and limit == MAX_CALL_BYTES


def read_peak_memory(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) << 10


def test_concurrent_large_writes_keep_memory_bounded(server, payer):
    params = build_task_params(payer, input=build_text("a"), workspace=WORKSPACE)
    body = json.dumps(build_envelope("task.create", **params, **{"from": payer.uri})).encode()
    with ThreadPoolExecutor(48) as pool:
        futures = [pool.submit(payer.request, "POST", "/chap", body) for _ in range(48)]
        futures[0].result()
        assert payer.call("task.create", **build_task_params(payer))
        assert not all(future.done() for future in futures)
        responses = [future.result() for future in futures]
    assert all(response.status == 503 or "result" in response.json for response in responses)
    assert len(payer.call("task.list")["tasks"]) > 10
    assert read_peak_memory(server) < 512 * MIB


def test_unread_responses_delay_only_large_responses(server, ana, payer):
    task_id = open_review(payer, build_text("a"))
    params = {"workspace": WORKSPACE, "from": payer.uri, "task_id": task_id}
    body = json.dumps(build_envelope("task.describe", **params))
    request = (
        f"POST /chap HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {payer.token}\r\n"
        f"Content-Length: {len(body)}\r\n\r\n{body}"
    )
    stalled_connections = []
    # The budget of 96 MiB holds two responses of a little over 32 MiB.
    for _ in range(2):
        stalled_connections.append(socket.create_connection(("127.0.0.1", server.port), 60))
        stalled_connections[-1].sendall(request.encode())
        assert stalled_connections[-1].recv(12) == b"HTTP/1.1 200"
    with ThreadPoolExecutor() as pool:
        queued_read = pool.submit(payer.call, "task.describe", task_id=task_id)
        with pytest.raises(TimeoutError):
            queued_read.result(timeout=2)
        assert payer.call("task.create", **build_task_params(payer))
        for connection in stalled_connections:
            connection.close()
        assert len(queued_read.result()["input"]) == len(build_text("a"))
