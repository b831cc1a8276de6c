"""RFC 6902 JSON Patch, in which an override states its edit."""

from __future__ import annotations

from typing import Any

from . import _native


class PatchError(ValueError):
    """A patch is malformed, does not fit its document, or exceeds a limit."""


def apply_json_patch(doc: Any, patch: list[dict[str, Any]]) -> Any:
    """A patched copy of `doc`."""
    try:
        return _native.apply_patch(doc, patch)
    except ValueError as error:
        raise PatchError(str(error)) from None


def diff_json(before: Any, after: Any) -> list[dict[str, Any]]:
    """A patch that turns `before` into `after`."""
    return _native.diff(before, after)
