import sys

import pytest
from chap_coordinator import Coordinator, SqliteStore
from conformance.wire import PROFILES, call_expecting_result
from faults.resource_limits import MIB, LimitedServer, set_resource_limits
from server.helpers import build_task_params
from support.server import WORKSPACE, Server


@pytest.fixture
def small_arena_env(monkeypatch):
    """mimalloc reserves 1 GiB at startup by default, which counts against RLIMIT_DATA."""
    if sys.platform != "linux":
        pytest.skip("resource limits require Linux")
    name, size = "MIMALLOC_ARENA_RESERVE", "32MiB"
    monkeypatch.setenv(name, size)
    return {name: size}


@pytest.fixture
def limited_server(tmp_path, small_arena_env):
    creator = Coordinator(store=SqliteStore(tmp_path / "chap.db"))
    call_expecting_result(creator, None, "workspace.create", workspace=WORKSPACE, profiles=PROFILES)
    with Server(tmp_path / "chap.db") as server:
        set_resource_limits(server.process.pid)
        limited_server = LimitedServer(server)
        yield limited_server
        assert limited_server.payer.call("task.create", **build_task_params(limited_server.payer))[
            "task_id"
        ]


@pytest.fixture
def huge_file(tmp_path):
    """A sparse file that is larger than the memory limit and has no newline."""
    with open(tmp_path / "endless", "wb") as file:
        file.truncate(2048 * MIB)
    return file.name
