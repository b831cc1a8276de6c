"""The evidence store."""

from __future__ import annotations

import os
from pathlib import Path

from chap_coordinator import _native

IN_MEMORY = ":memory:"


class SQLiteEvidenceStore(_native.Store):
    """A CHAP store: at `path`, or else `$CHP_EVIDENCE_PATH`, or else `./.chp/evidence.sqlite`."""

    path: str

    def __new__(cls, path: str | os.PathLike[str] | None = None) -> SQLiteEvidenceStore:
        location = os.fspath(path or os.environ.get("CHP_EVIDENCE_PATH") or ".chp/evidence.sqlite")
        if location != IN_MEMORY and "://" not in location:
            Path(location).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        store = super().__new__(cls, location)
        store.path = location
        return store
