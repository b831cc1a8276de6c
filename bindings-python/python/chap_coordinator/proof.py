"""Checks an export or a proof bundle, offline, as `chap verify` does."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable

from . import _native
from ._state.record import Record


@dataclasses.dataclass(frozen=True)
class Verdict(Record):
    """True if the log passed. `established` and `not_established` list what that proves."""

    ok: bool
    entries: int = 0
    chain_head: str | None = None
    established: list[str] = dataclasses.field(default_factory=list)
    not_established: list[str] = dataclasses.field(default_factory=list)
    error: str | None = None
    """Why the verification failed."""
    seq: int | None = None
    """The first invalid entry, if it can be identified."""

    def __bool__(self) -> bool:
        return self.ok


def verify(
    path: str | os.PathLike[str],
    *,
    head: str | None = None,
    checkpoints: Iterable[str] | str = (),
    keys: Iterable[str] | str = (),
    witnesses: Iterable[str] | str = (),
    timestamp_authority: str | None = None,
) -> Verdict:
    """Verify the file against trusted values, each passed as text.

    `head` and `checkpoints` are from now or earlier. `keys` are the log's verifier keys, and each
    of `witnesses` must have cosigned it. `timestamp_authority` is a PEM chain, root last.
    A log that fails gives a false verdict; an unusable argument raises `ValueError`.
    """
    expected = {
        "head": head,
        "checkpoints": _to_list(checkpoints),
        "keys": _to_list(keys),
        "witnesses": _to_list(witnesses),
        "timestamp_authority": timestamp_authority,
    }
    return Verdict._from_json(_native.verify_file(path, expected))


def _to_list(texts: Iterable[str] | str) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)
