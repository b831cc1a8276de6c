import contextlib

import pytest
from support.server import Server


@pytest.fixture
def start_server(tmp_path):
    """Yields a function that starts a server on the test's store."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(
            Server(tmp_path / "chap.db", *arguments, **options)
        )


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def admin(server):
    return server.add_member("human:root", "--role", "admin")


@pytest.fixture
def ana(server):
    return server.add_member("human:ana")


@pytest.fixture
def payer(server):
    return server.add_member("agent:payer")
