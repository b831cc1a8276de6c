import contextlib

import pytest
from support.postgres import Postgres, require_postgres
from support.server import Server


@pytest.fixture(scope="session")
def postgres():
    require_postgres()
    with Postgres(fsync="off") as cluster:
        yield cluster


@pytest.fixture
def db(postgres):
    url = postgres.create_database()
    yield url
    # Files are much faster to remove before they are flushed to disk.
    postgres.run_sql(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture(autouse=True)
def isolate_home(tmp_path, monkeypatch):
    """A PostgreSQL store's checkpoint key is under the home directory by default."""
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("PGPASSWORD", raising=False)


@pytest.fixture
def start_node(db):
    """Yields a function that starts a node on the test's database."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Server(db, *arguments, **options))
