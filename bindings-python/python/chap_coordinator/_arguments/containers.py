"""Builds a container of the same class as another, with new content."""

from __future__ import annotations

import collections
import contextlib
import copy
from collections.abc import Mapping
from typing import Any


def rebuild_mapping(template: Any, members: dict[Any, Any]) -> Mapping[Any, Any]:
    if type(template) is dict:
        return members
    if isinstance(template, (dict, collections.UserDict)):
        # A copy keeps attributes such as `default_factory`. An immutable subclass refuses `clear`.
        with contextlib.suppress(TypeError):
            mapping = copy.copy(template)
            mapping.clear()
            for key, value in members.items():
                mapping[key] = value
            return mapping
    with contextlib.suppress(TypeError):
        return type(template)(members)  # type: ignore[no-any-return]
    return members


def rebuild_sequence(template: Any, items: list[Any]) -> Any:
    if type(template) is list:
        return items
    if isinstance(template, list):
        sequence = copy.copy(template)
        sequence[:] = items
        return sequence
    return template._make(items) if hasattr(template, "_make") else type(template)(items)
