import itertools

import pytest
from support.server import Server

from .server_workspace import ServerWorkspace

WORKSPACE_COUNTER = itertools.count()


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("agents") / "chap.db") as server:
        yield server


@pytest.fixture
def server_workspace(server):
    return ServerWorkspace(server, f"wsp_{next(WORKSPACE_COUNTER)}")
