"""Finds the scalars in values that a reviewer never sees. The runtime redacts them."""

from __future__ import annotations

import base64
import collections
import enum
import inspect
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from .. import _native
from .._values import (
    MAX_SAFE_INTEGER,
    TEXT_TYPES,
    encode_value,
    is_large_number,
    is_record_type,
    is_secret_type,
    is_url_type,
)

_MAX_VISITED_VALUES = 10_000
_MAX_SEARCHED_ATTRIBUTES = 200


def get_attributes(value: Any) -> dict[str, Any]:
    """Return an instance's stored attributes, without evaluating a property."""
    if inspect.isclass(value) or inspect.ismodule(value) or inspect.isroutine(value):
        return {}
    attributes = dict(getattr(value, "__dict__", ()))
    for cls in type(value).__mro__:
        for name, member in vars(cls).items() if "__slots__" in vars(cls) else ():
            if inspect.ismemberdescriptor(member) and hasattr(value, name):
                attributes[name] = getattr(value, name)
    return {name: item for name, item in attributes.items() if name != "__pydantic_fields_set__"}


def find_credentials(instance: Any, depth: int = 3) -> list[Any]:
    """Return the attributes, to `depth` levels, whose name or type marks them as secret."""
    attributes = instance if isinstance(instance, dict) else get_attributes(instance)
    credentials = []
    for name, value in itertools.islice(attributes.items(), _MAX_SEARCHED_ATTRIBUTES):
        if isinstance(value, str):
            credentials += [value] if _native.is_secret_name(str(name)) else []
        elif is_secret_type(type(value)):
            credentials.append(value)
        elif depth > 1 and not isinstance(value, (int, float)):
            credentials += find_credentials(value, depth - 1)
    return credentials


def list_excluded_values(record: Any) -> list[Any]:
    """Return the fields of a pydantic model or dataclass that have `exclude=True`."""
    fields = getattr(type(record), "__pydantic_fields__", {})
    return [getattr(record, name, None) for name in fields if fields[name].exclude]


def collect_secrets(hidden_values: Iterable[Any]) -> list[str | float]:
    """Search containers and records to any depth, and other objects' direct attributes."""
    values = list(itertools.islice(_walk(hidden_values), _MAX_VISITED_VALUES))
    # A result holds bytes as base64, and an error message holds them as text.
    values += [base64.b64encode(entry) for entry in values if isinstance(entry, (bytes, bytearray))]
    scalars = map(_convert_to_scalar, values)
    return list({scalar for scalar in scalars if scalar is not None})


def _walk(roots: Iterable[Any]) -> Iterator[Any]:
    """Breadth first, so that one large value does not use up the limit before the others."""
    queue = collections.deque((value, False) for value in roots)
    visited: dict[int, Any] = {}
    while queue:
        value, is_inside_object = queue.popleft()
        if id(value) in visited:
            continue
        visited[id(value)] = value
        yield value
        children: Iterable[Any]
        if is_secret_type(type(value)):
            children = [value.get_secret_value()]
        elif isinstance(value, Mapping):
            children = value.values()
        elif isinstance(value, (list, tuple, set, frozenset)):
            children = value
        elif is_record_type(type(value)):
            children = get_attributes(value).values()
        elif isinstance(value, (str, bytes, int, float, enum.Enum, *TEXT_TYPES)):
            continue
        elif is_inside_object:
            children = find_credentials(value)
        else:
            children, is_inside_object = get_attributes(value).values(), True
        queue += [
            (entry, is_inside_object) for entry in itertools.islice(children, _MAX_VISITED_VALUES)
        ]


def _convert_to_scalar(value: Any) -> str | float | None:
    if isinstance(value, (bool, enum.Enum)):
        return None
    if isinstance(value, (int, float)) and abs(value) <= MAX_SAFE_INTEGER:
        return value if math.isfinite(value) else None
    if is_large_number(value):
        return str(encode_value(value))
    if isinstance(value, (bytes, bytearray)):
        return value.decode(errors="backslashreplace")
    if isinstance(value, (str, int, *TEXT_TYPES)) or is_url_type(type(value)):
        return str(value).encode(errors="replace").decode()
    return None
