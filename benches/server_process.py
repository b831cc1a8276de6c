"""`chap serve` on loopback, with its default settings."""

import contextlib
import subprocess
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass

from .implementations import CHAP, run_command
from .measurement import create_temporary_db
from .workloads import AGENT, REVIEWER, WORKSPACE

_NO_PROXY_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class RunningServer:
    url: str
    pid: int
    tokens: dict[str, str]
    """The bearer tokens of `AGENT` and `REVIEWER`, by URI."""

    def fetch(self, path: str, body: bytes | None = None) -> bytes:
        """Sends one request as `REVIEWER` and returns the response body."""
        headers = {"Authorization": f"Bearer {self.tokens[REVIEWER]}"}
        with _NO_PROXY_OPENER.open(
            urllib.request.Request(self.url + path, body, headers)
        ) as response:
            return bytes(response.read())


def create_tokens(db_path: str, workspace: str) -> dict[str, str]:
    """Adds `REVIEWER` and `AGENT` to `workspace` and returns their tokens by URI."""
    store_arguments = ["--db", db_path, "--workspace", workspace]
    return {
        uri: run_command(CHAP, "token", "create", uri, *store_arguments).strip()
        for uri in (REVIEWER, AGENT)
    }


@contextlib.contextmanager
def start_node(db_path: str, workspace: str, tokens: dict[str, str]) -> Iterator[RunningServer]:
    store_arguments = ["--db", db_path, "--workspace", workspace]
    command = [CHAP, "serve", *store_arguments, "--listen", "127.0.0.1:0", "--log-level", "warn"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            server = RunningServer(process.stdout.readline().split()[-1], process.pid, tokens)
            server.fetch("health")
            yield server
        finally:
            process.kill()


@contextlib.contextmanager
def start_server(db_path: str | None = None) -> Iterator[RunningServer]:
    """Serves `db_path`, or a temporary store if it is None."""
    with (
        contextlib.nullcontext(db_path) if db_path else create_temporary_db() as path,
        start_node(path, WORKSPACE, create_tokens(path, WORKSPACE)) as server,
    ):
        yield server
