from __future__ import annotations

from .. import _native


class PostgresStore(_native.Store):
    """A PostgreSQL database that any number of processes, on any machines, may share."""

    def __new__(cls, url: str) -> PostgresStore:
        """The database must exist. Its tables are created if they are missing."""
        # Anything else would be opened as a file name, with the password in it.
        if not url.startswith(("postgres://", "postgresql://")):
            raise ValueError("url must start with postgres:// or postgresql://")
        return super().__new__(cls, url)
