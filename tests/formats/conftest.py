import pytest
from formats.corpus import FORMAT_DIRECTORIES, Corpus, write_checkpoint_key
from support.postgres import Postgres, require_postgres


@pytest.fixture(params=FORMAT_DIRECTORIES, ids=lambda directory: directory.name)
def corpus(request, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CHAP_CHECKPOINT_KEY", write_checkpoint_key(tmp_path))
    return Corpus(request.param / "corpus")


@pytest.fixture(scope="module")
def postgres_cluster():
    require_postgres()
    with Postgres(fsync="off") as cluster:
        yield cluster


@pytest.fixture(params=["killed", "closed", "postgres"])
def location(request, corpus, tmp_path, monkeypatch):
    """The path or URL of a copy of one of the corpus's stores."""
    if request.param != "postgres":
        return corpus.extract_sqlite(request.param, tmp_path)
    cluster = request.getfixturevalue("postgres_cluster")
    # The hooks refuse a URL that contains a password.
    monkeypatch.setenv("PGPASSWORD", cluster.password)
    url = cluster.create_database().replace(f":{cluster.password}@", "@")
    corpus.load_postgres(url)
    return url
