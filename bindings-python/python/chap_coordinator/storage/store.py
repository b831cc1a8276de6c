from __future__ import annotations

from .. import _native


class MemoryStore(_native.Store):
    """Workspaces that last as long as this object, which several coordinators may share."""

    def __new__(cls) -> MemoryStore:
        return super().__new__(cls, ":memory:")
