"""Records which parts of an artefact `encode_value` converted, so that any process can invert it.

The record is the task's `routing_hints.value_types`: a list of `[path, type name]`, children first.
"""

from __future__ import annotations

import contextlib
import datetime
import sys
from collections.abc import Callable, Iterator
from typing import Any

from .._values import (
    JSON_SCALAR_TYPES,
    encode_value,
    is_large_number,
    is_numpy_type,
    is_secret_type,
)
from .decoding import decode_bytes, decode_duration, decode_number, decode_numpy

HINT_NAME = "value_types"
ValueTypes = list[Any]

_TYPE_NAMES = {
    bytes: "bytes",
    bytearray: "bytearray",
    set: "set",
    frozenset: "frozenset",
    datetime.timedelta: "duration",
}


def list_value_types(value: Any) -> ValueTypes:
    return list(_iterate_value_types(value, []))


def _iterate_value_types(value: Any, path: list[str | int]) -> Iterator[Any]:
    cls = type(value)
    if is_secret_type(cls) or (cls in JSON_SCALAR_TYPES and not is_large_number(value)):
        return
    encoded = value if isinstance(value, (dict, list, tuple)) else encode_value(value)
    if isinstance(encoded, dict):
        for key, member in encoded.items():
            yield from _iterate_value_types(member, [*path, encode_value(key)])
    elif isinstance(encoded, (list, tuple)):
        for index, item in enumerate(encoded):
            yield from _iterate_value_types(item, [*path, index])
    elif encoded is not value:
        yield from _iterate_value_types(encoded, path)
    if name := _get_type_name(value):
        yield [path, name]


def _get_type_name(value: Any) -> str | None:
    if is_numpy_type(type(value)):
        kind = "ndarray" if isinstance(value, sys.modules["numpy"].ndarray) else "numpy"
        return f"{kind}:{value.dtype.str}"
    if is_large_number(value):
        return "integer" if isinstance(value, int) else "float"
    return next((name for cls, name in _TYPE_NAMES.items() if isinstance(value, cls)), None)


def _make_hashable(value: Any) -> Any:
    return tuple(map(_make_hashable, value)) if isinstance(value, list) else value


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "integer": lambda value: decode_number(value, int),
    "float": lambda value: decode_number(value, float),
    "bytes": decode_bytes,
    "bytearray": lambda value: bytearray(decode_bytes(value)),
    "duration": decode_duration,
    "set": lambda value: set(_make_hashable(value)),
    "frozenset": lambda value: frozenset(_make_hashable(value)),
}


def restore_value_types(artefact: Any, value_types: ValueTypes) -> Any:
    """Decode `artefact` in place. A part whose type this process cannot build stays as JSON."""
    root = [artefact]
    for entry in value_types:
        with contextlib.suppress(LookupError, TypeError, ValueError):
            path, name = entry
            keys: list[Any] = [0, *path]
            *parent_keys, key = keys
            parent = root
            for parent_key in parent_keys:
                parent = parent[parent_key]
            kind, _, dtype = str(name).partition(":")
            if kind in ("numpy", "ndarray"):
                parent[key] = decode_numpy(parent[key], dtype, is_array=kind == "ndarray")
            else:
                parent[key] = _DECODERS[kind](parent[key])
    return root[0]
