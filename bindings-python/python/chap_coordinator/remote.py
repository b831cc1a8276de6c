"""A coordinator behind `chap serve`."""

from __future__ import annotations

import os

from . import _native
from ._client import Client


class Connection(Client):
    """Replaces a `Coordinator` in a gate, a bridge or a direct call."""

    def __init__(self, url: str, token: str | None, retry_for: float) -> None:
        self.url = url
        self._native = _native.create_remote_client(url, token, retry_for)

    def __repr__(self) -> str:
        return f"Connection({self.url!r})"


def connect(url: str, *, token: str | None = None, retry_for: float = 30) -> Connection:
    """Call the server at `url`, as the member whom `token` (by default `$CHAP_TOKEN`) belongs to.

    While the server is unreachable or overloaded, a call is retried for `retry_for` seconds,
    and takes effect at most once.
    """
    return Connection(url, token or os.environ.get("CHAP_TOKEN"), retry_for)
