"""Minimal JSON-RPC clients, so that measurements exclude SDK overhead."""

import contextlib
import http.client
import itertools
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from chap_coordinator import Coordinator

from .implementations import CHAP
from .measurement import create_temporary_db
from .probes import echo_server
from .server_process import RunningServer
from .workloads import AGENT, JsonObject, create_workspace, unwrap_result

ECHO_COMMAND = [sys.executable, echo_server.__file__]
MCP_VERSION = "2025-11-25"


class RpcClient:
    def __init__(self, exchange: Callable[[bytes], bytes]) -> None:
        self._exchange, self._ids, self._elapsed_seconds = exchange, itertools.count(), 0.0

    def send(self, method: str, params: JsonObject) -> Any:
        message = {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}
        request, start = json.dumps(message, ensure_ascii=False).encode(), time.perf_counter()
        response = self._exchange(request)
        self._elapsed_seconds += time.perf_counter() - start
        return unwrap_result(json.loads(response))

    def call_tool(self, tool: str, arguments: JsonObject) -> Any:
        result = self.send("tools/call", {"name": tool, "arguments": arguments})
        if result.get("isError"):
            raise RuntimeError(f"tool {tool!r} failed: {result}")
        return result.get("structuredContent")

    def pop_elapsed_ms(self) -> float:
        """Returns the milliseconds spent waiting for responses, and resets the counter."""
        seconds, self._elapsed_seconds = self._elapsed_seconds, 0.0
        return seconds * 1000


@contextlib.contextmanager
def open_line_process(*command: object) -> Iterator[Callable[[bytes], bytes]]:
    """Starts `command` and yields a function that writes a line and reads one back."""
    pipe = subprocess.PIPE
    with subprocess.Popen(list(map(str, command)), stdin=pipe, stdout=pipe) as process:

        def exchange(line: bytes) -> bytes:
            assert process.stdin is not None and process.stdout is not None
            process.stdin.write(line + b"\n")
            process.stdin.flush()
            return process.stdout.readline()

        yield exchange


@contextlib.contextmanager
def connect_stdio(*command: str) -> Iterator[RpcClient]:
    with open_line_process(*command) as exchange:
        client, client_info = RpcClient(exchange), {"name": "bench", "version": "1"}
        initialize_params = {
            "protocolVersion": MCP_VERSION,
            "capabilities": {},
            "clientInfo": client_info,
        }
        client.send("initialize", initialize_params)
        # `exchange` reads one line and a notification has no response, so a ping follows it.
        notification = {"jsonrpc": "2.0", "method": "notifications/initialized"}
        ping = {"jsonrpc": "2.0", "id": "ping", "method": "ping"}
        exchange("\n".join(map(json.dumps, (notification, ping))).encode())
        yield client


def connect_chap_mcp(db_path: str, *arguments: str) -> contextlib.AbstractContextManager[RpcClient]:
    return connect_stdio(CHAP, "mcp", "--db", db_path, "--as", AGENT, *arguments)


@contextlib.contextmanager
def start_echo_proxy() -> Iterator[tuple[Coordinator, RpcClient, RpcClient]]:
    """Yields a coordinator on the proxy's store, a direct echo client and a proxied one.

    The proxy allows the tool `lookup`, and requires approval for `pay`.
    """
    with (
        create_temporary_db() as db_path,
        create_workspace(db_path) as coordinator,
        connect_stdio(*ECHO_COMMAND) as direct,
        connect_chap_mcp(
            db_path, "--allow", "lookup", "--wait", "0", "--", *ECHO_COMMAND
        ) as proxied,
    ):
        yield coordinator, direct, proxied


@contextlib.contextmanager
def connect_http(server: RunningServer, path: str, member: str = AGENT) -> Iterator[RpcClient]:
    headers = {
        "Authorization": f"Bearer {server.tokens[member]}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": MCP_VERSION,
    }
    with contextlib.closing(http.client.HTTPConnection(urlsplit(server.url).netloc)) as connection:

        def exchange(request: bytes) -> bytes:
            connection.request("POST", path, request, headers)
            return connection.getresponse().read()

        yield RpcClient(exchange)
