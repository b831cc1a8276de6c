"""Reads stored objects into frozen records, and writes records as dicts."""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, ClassVar, TypeVar

_Record = TypeVar("_Record", bound="Record")


@dataclasses.dataclass(frozen=True)
class Record:
    """A copy of a stored object, at the time of the read."""

    _nested_types: ClassVar[dict[str, type[Record]]] = {}

    @classmethod
    def _from_json(cls: type[_Record], stored: dict[str, Any]) -> _Record:
        values = {}
        for field in dataclasses.fields(cls):
            value, record_type = (
                stored.get(_get_json_name(field)),
                cls._nested_types.get(field.name),
            )
            if record_type and value is not None:
                value = (
                    list(map(record_type._from_json, value))
                    if isinstance(value, list)
                    else record_type._from_json(value)
                )
            if value is not None or _get_default(field) is dataclasses.MISSING:
                values[field.name] = value
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        """Return the record in JSON's types, without the optional fields that are not set."""
        values = ((field, getattr(self, field.name)) for field in dataclasses.fields(self))
        return {
            _get_json_name(field): _to_json(value)
            for field, value in values
            if value != _get_default(field)
        }


def _get_json_name(field: dataclasses.Field[Any]) -> str:
    return field.name.rstrip("_")


def _get_default(field: dataclasses.Field[Any]) -> Any:
    factory = field.default_factory
    return field.default if factory is dataclasses.MISSING else factory()


def _to_json(value: Any) -> Any:
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    return value.to_dict() if isinstance(value, Record) else copy.deepcopy(value)
