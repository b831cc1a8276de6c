"""Inverts `encode_value`. Each function raises `TypeError` or `ValueError` for invalid input."""

from __future__ import annotations

import base64
import datetime
import math
import re
import sys
from decimal import Decimal
from typing import Any

from .._values import is_large_number

INTEGER_PATTERN = r"^-?\d+$"
FLOAT_PATTERN = r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$"
BASE64_PATTERN = r"^([A-Za-z0-9+/][A-Za-z0-9+/]+=?=?)?$"
DURATION_PATTERN = (
    r"^([-+])?P(?:(\d+)W)?(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?$"
)
_SECONDS_PER_UNIT = (604_800, 86_400, 3600, 60, 1)


def decode_number(value: Any, cls: type, template: Any = None) -> Any:
    """Text is a number only if that number, or the `template` that it replaces, is large."""
    pattern = INTEGER_PATTERN if cls is int else FLOAT_PATTERN
    if not isinstance(value, str) or not re.fullmatch(pattern, value, re.ASCII):
        return value
    # `int` refuses text of more than 4300 digits.
    number = int(Decimal(value)) if cls is int else float(value)
    is_finite = cls is int or math.isfinite(number)
    is_expected = is_large_number(number) or is_large_number(template)
    return number if is_finite and is_expected else value


def decode_bytes(value: Any) -> bytes:
    try:
        return base64.b64decode(value, validate=True)
    except (TypeError, ValueError):
        raise ValueError("expected base64 text") from None


def decode_duration(value: Any) -> datetime.timedelta:
    match = re.fullmatch(DURATION_PATTERN, value) if isinstance(value, str) else None
    if match is None or not any(match.groups()[1:]):
        raise ValueError("expected an ISO 8601 duration, such as P30D or PT1H30M")
    sign, *counts = match.groups()
    seconds = sum(
        Decimal(count or 0) * unit for count, unit in zip(counts, _SECONDS_PER_UNIT, strict=True)
    )
    try:
        return datetime.timedelta(microseconds=round(seconds * 10**6) * (-1 if sign == "-" else 1))
    except OverflowError:
        raise ValueError("the duration is out of range") from None


def decode_numpy(value: Any, dtype: Any, is_array: bool) -> Any:
    """Build an array or a scalar. With no `dtype`, numpy infers one."""
    numpy = sys.modules["numpy"]
    dtype = None if dtype is None else numpy.dtype(dtype)
    if dtype is not None and dtype.kind in "SU":
        dtype = numpy.dtype(dtype.kind)  # A fixed width would truncate a longer string.
    if not is_array and isinstance(value, list):
        raise TypeError("expected a scalar, not list")
    try:
        with numpy.errstate(over="raise"):
            array = numpy.array(_decode_elements(value, dtype), dtype=dtype)
    except ArithmeticError:
        raise ValueError(f"a number is out of range for {dtype}") from None
    except ValueError:
        raise ValueError(f"expected a rectangular array of {dtype} values") from None
    return array if is_array else array[()]


def _decode_elements(value: Any, dtype: Any) -> Any:
    """Checks each element's type, since numpy would truncate 1.5 to 1 and parse "5"."""
    if isinstance(value, list):
        return [_decode_elements(item, dtype) for item in value]
    kind = "O" if dtype is None else dtype.kind
    if kind == "S":
        return value if isinstance(value, bytes) else decode_bytes(value)
    if kind == "m":
        return decode_duration(value) if isinstance(value, str) else value
    if kind == "f" and dtype.itemsize > 8 and re.fullmatch(FLOAT_PATTERN, str(value)):
        return str(value)
    if kind in "iuf":
        value = decode_number(value, float if kind == "f" else int, template=2**53)
    classes: dict[str, list[type]]
    classes = {"i": [int], "u": [int], "f": [float, int], "b": [bool], "U": [str], "M": [str]}
    if kind in classes and type(value) not in classes[kind]:
        raise TypeError(f"expected {dtype}, not {type(value).__name__}")
    return value
