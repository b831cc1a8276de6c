import sqlite3
from contextlib import closing

import pytest
from hooks.agent import SETTINGS_PATHS, MockAgent


@pytest.fixture
def unhooked_agent(tmp_path):
    """Claude Code's home and project, with nothing installed."""
    return MockAgent(tmp_path)


@pytest.fixture
def agent(unhooked_agent):
    return unhooked_agent.install()


@pytest.fixture(params=SETTINGS_PATHS)
def each_agent(request, tmp_path):
    """Each of the three agents, with nothing installed."""
    return MockAgent(tmp_path, request.param)


@pytest.fixture(scope="session")
def lock_blocked_hook(tmp_path_factory):
    """A running gate hook whose store another process keeps locked."""
    agent = MockAgent(tmp_path_factory.mktemp("locked")).install()
    agent.assert_allowed("ls")
    with closing(sqlite3.connect(agent.store_path)) as db:
        db.execute("BEGIN IMMEDIATE")
        with agent.start_hook("PreToolUse", "ls") as hook:
            yield hook
            db.rollback()


@pytest.fixture(autouse=True)
def _start_lock_timeout_early(lock_blocked_hook):
    """The lock timeout is 30 seconds, so it elapses while the other tests run."""
