"""Converts Python's richer values to JSON's types."""

from __future__ import annotations

import base64
import dataclasses
import datetime
import enum
import functools
import inspect
import math
import pathlib
import sys
import uuid
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from . import _native

TEXT_TYPES = (Decimal, uuid.UUID, pathlib.PurePath)
ISO_8601_TYPES = (datetime.date, datetime.time)
JSON_SCALAR_TYPES = frozenset({str, int, float, bool, type(None)})
MAX_SAFE_INTEGER = 2**53 - 1
SECRET_MASK = "**********"


def is_model_type(cls: type) -> bool:
    pydantic = sys.modules.get("pydantic")
    return pydantic is not None and issubclass(cls, pydantic.BaseModel)


def is_record_type(cls: type) -> bool:
    return is_model_type(cls) or dataclasses.is_dataclass(cls)


def is_secret_type(cls: type) -> bool:
    """True for pydantic's `SecretStr`, `SecretBytes` and `Secret`, and for classes like them."""
    return hasattr(cls, "get_secret_value")


def is_url_type(cls: type) -> bool:
    return hasattr(cls, "unicode_string")


def is_numpy_type(cls: type) -> bool:
    numpy = sys.modules.get("numpy")
    return numpy is not None and issubclass(cls, (numpy.ndarray, numpy.generic))


def is_large_number(value: Any) -> bool:
    """Whether `value` is a finite number that the wire refuses, because JSON could round it."""
    is_finite = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return is_finite and bool(abs(value) > MAX_SAFE_INTEGER)


@functools.cache
def _get_lossless_dump_options() -> dict[str, bool]:
    """By default pydantic drops the fields that a subclass adds, and includes computed ones."""
    parameters = inspect.signature(sys.modules["pydantic"].BaseModel.model_dump).parameters
    # The older option also skips a field's own serializer.
    subclass_options = [
        name for name in ("polymorphic_serialization", "serialize_as_any") if name in parameters
    ]
    return dict.fromkeys(["round_trip", *subclass_options[:1]], True)


def simplify_value(value: Any) -> Any:
    """Convert `value` one level towards JSON's types, or return it if there is no conversion."""
    cls = type(value)
    if cls in JSON_SCALAR_TYPES:
        return value
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, TEXT_TYPES) or is_url_type(cls):
        return str(value)
    if isinstance(value, ISO_8601_TYPES):
        return value.isoformat()
    if is_model_type(cls):
        return value.model_dump(**_get_lossless_dump_options())
    if dataclasses.is_dataclass(cls):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    return value


def encode_value(value: Any) -> Any:
    """`simplify_value` for the gate, which also carries values that it has to decode again."""
    if is_numpy_type(type(value)):
        value = _convert_numpy(value)
    if is_large_number(value):
        # `str` refuses an integer of more than 4300 digits, and writes a float with an exponent.
        return format(Decimal(value if isinstance(value, int) else float.__repr__(value)), "f")
    if isinstance(value, (bytes, bytearray)):
        return base64.b64encode(value).decode()
    if isinstance(value, (set, frozenset)):
        return sort_set(value)
    if isinstance(value, datetime.timedelta):
        return _format_duration(value)
    return simplify_value(value)


def _convert_numpy(value: Any) -> Any:
    if value.dtype.kind == "M":
        return value.astype(str).tolist()
    converted = value.tolist()
    if value.dtype.kind == "f" and is_numpy_type(type(converted)):
        # A `longdouble` has more digits than a float.
        numpy = sys.modules["numpy"]
        is_finite = numpy.isfinite(converted)
        return numpy.format_float_positional(converted, trim="-") if is_finite else float(converted)
    return value if is_numpy_type(type(converted)) else converted


def _format_duration(duration: datetime.timedelta) -> str:
    """ISO 8601, such as `P30D` or `-PT1H30M`."""
    sign, duration = "-" if duration.days < 0 else "", abs(duration)
    minutes, seconds = divmod(duration.seconds, 60)
    fraction = f".{duration.microseconds:06}".rstrip("0").rstrip(".")
    parts = [f"{minutes // 60}H", f"{minutes % 60}M", f"{seconds}{fraction}S"]
    time = "".join(part for part in parts if part[:-1] != "0")
    text = (f"{duration.days}D" if duration.days else "") + (f"T{time}" if time else "")
    return f"{sign}P{text or 'T0S'}"


def sort_set(items: Any) -> list[Any]:
    """Order a set by its items' JSON forms, since its iteration order differs between processes."""

    def compute_sort_key(item: Any) -> tuple[int, Any]:
        form = to_artefact(item)
        if type(form) in (int, float):
            return 0, form
        return (1, form) if isinstance(form, str) else (2, _native.canonicalize(form))

    return sorted(items, key=compute_sort_key)


def _simplify_or_mask(value: Any) -> Any:
    return SECRET_MASK if is_secret_type(type(value)) else simplify_value(value)


def _encode_or_mask(value: Any) -> Any:
    return SECRET_MASK if is_secret_type(type(value)) else encode_value(value)


def to_json_value(value: Any) -> Any:
    """Return `value` in JSON's types, or raise `NoJsonForm`."""
    return _native.to_json_value(value, simplify_value)


def to_encoded_value(value: Any) -> Any:
    """`to_json_value` with the conversions of `encode_value`."""
    return _native.to_json_value(value, encode_value)


def to_artefact(value: Any) -> Any:
    """Return `value` as a reviewer sees it: in JSON's types, with secrets masked."""
    return _native.to_json_value(value, _encode_or_mask)


def to_unencoded_artefact(value: Any) -> Any:
    """`to_artefact`, but it raises `NoJsonForm` for a value that only `encode_value` converts."""
    return _native.to_json_value(value, _simplify_or_mask)
