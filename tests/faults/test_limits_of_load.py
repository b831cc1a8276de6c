"""The maximum number of open calls, and one more, on a server under resource limits."""

import contextlib
import selectors
import socket
import sqlite3
from collections import Counter

import pytest
from conformance.wire import canonicalize
from h2.connection import H2Connection
from h2.events import ResponseReceived
from server.helpers import UNAVAILABLE, open_review, wait_for_open_waits
from support.server import WORKSPACE, build_envelope

STREAMS_PER_CONNECTION = 100


class MultiplexedClient:
    """Multiplexes calls over HTTP/2, because a process may not be allowed 20,000 open files."""

    def __init__(self, member, stack):
        self.member, self.stack, self.pending_count = member, stack, 0
        self.selector = stack.enter_context(selectors.DefaultSelector())

    def send(self, call, count):
        headers = {
            ":method": "POST",
            ":scheme": "http",
            ":authority": "127.0.0.1",
            ":path": "/chap",
        }
        headers["authorization"] = f"Bearer {self.member.token}"
        for start in range(0, count, STREAMS_PER_CONNECTION):
            connection = socket.create_connection(
                ("127.0.0.1", self.member.server.port), timeout=60
            )
            http, streams = H2Connection(), min(STREAMS_PER_CONNECTION, count - start)
            self.selector.register(self.stack.enter_context(connection), selectors.EVENT_READ, http)
            self.pending_count += streams
            http.initiate_connection()
            for _ in range(streams):
                stream = http.get_next_available_stream_id()
                http.send_headers(stream, headers.items())
                http.send_data(stream, canonicalize(call), end_stream=True)
            connection.sendall(http.data_to_send())

    def read_statuses(self):
        """Yields each response's status as it arrives."""
        while self.pending_count:
            ready = self.selector.select(60)
            assert ready, "no response within 60 seconds"
            for key, _ in ready:
                received = key.fileobj.recv(1 << 16)
                assert received, "the server closed the connection"
                for event in key.data.receive_data(received):
                    if isinstance(event, ResponseReceived):
                        self.pending_count -= 1
                        yield int(dict(event.headers)[b":status"])


@pytest.fixture
def client(limited_server):
    with contextlib.ExitStack() as stack:
        yield MultiplexedClient(limited_server.payer, stack)


def test_20_000_concurrent_waits_are_accepted_and_woken(limited_server, client):
    task_id = open_review(limited_server.payer)
    wait_request = build_envelope("task.wait", workspace=WORKSPACE, task_id=task_id, timeout=50)
    wait_request["params"]["from"] = limited_server.payer.uri
    # In steps, because a wait first counts against the limit on in-flight calls.
    for open_count in range(2000, 20_001, 2000):
        client.send(wait_request, 2000)
        wait_for_open_waits(limited_server.server, open_count)
    rejected = limited_server.post(wait_request)
    assert (rejected.status, rejected.json["error"]["code"]) == (503, UNAVAILABLE)
    limited_server.admin.call("decide.approve", task_id=task_id)
    wait_for_open_waits(limited_server.server, 0)
    assert Counter(client.read_statuses()) == {200: 20_000}


def test_4096_calls_are_queued_while_store_is_locked(limited_server, client):
    limited_server.payer.call("task.list")
    with contextlib.closing(
        sqlite3.connect(limited_server.server.db, isolation_level=None)
    ) as lock_holder:
        lock_holder.execute("BEGIN IMMEDIATE")
        client.send(limited_server.build_create_request(), 4097)
        statuses = client.read_statuses()
        assert next(statuses) == 503
    assert Counter(statuses) == {200: 4096}
