from __future__ import annotations

import os

from .. import _native


class SqliteStore(_native.Store):
    """A SQLite file, created if missing, that any number of threads and processes may share."""

    def __new__(cls, path: str | os.PathLike[str], *, wal: bool = True) -> SqliteStore:
        """`wal` matches the reference's signature. The write-ahead log is always on."""
        return super().__new__(cls, os.fspath(path))
