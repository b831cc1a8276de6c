"""Converts JSON values to declared Python types.

Both functions raise `TypeError` or `ValueError` if the value does not fit. The messages omit the
value, which may be secret or long.
"""

from __future__ import annotations

import contextlib
import dataclasses
import datetime
import enum
import json
import sys
import typing
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from decimal import Decimal
from typing import Any

from .._values import (
    ISO_8601_TYPES,
    JSON_SCALAR_TYPES,
    TEXT_TYPES,
    encode_value,
    is_model_type,
    is_numpy_type,
    is_record_type,
    is_secret_type,
    is_url_type,
    simplify_value,
    sort_set,
    to_artefact,
)
from .containers import rebuild_mapping, rebuild_sequence
from .decoding import decode_bytes, decode_duration, decode_number, decode_numpy
from .type_hints import (
    get_class,
    get_field_types,
    get_member_types,
    list_alternatives,
    list_item_types,
)


def parse_input(value: Any, declared: Any) -> Any:
    """Convert a caller's input. Validators transform it, and parts that have a class are kept."""
    return _INPUT_CONVERTER.convert(value, declared, None)


def restore_value(value: Any, declared: Any, template: Any = None) -> Any:
    """Convert JSON that describes a final value, which a validator may refuse but not transform.

    `template` is a similar value. It gives the time zone, and the type if `declared` is `Any`.
    """
    return _EXACT_CONVERTER.convert(value, declared, template)


def restore_result(result: Any, declared: Any) -> Any:
    """Convert a stored result to the type `declared`, where it fits."""
    try:
        return restore_value(result, declared)
    except (TypeError, ValueError):
        return result


@contextlib.contextmanager
def hide_validation_input() -> Iterator[None]:
    """Replace pydantic's error, which quotes the input, with one that names only the fields."""
    try:
        yield
    except ValueError as error:
        if not isinstance(error, sys.modules["pydantic"].ValidationError):
            raise
        causes = [f"{'.'.join(map(str, entry['loc']))}: {entry['msg']}" for entry in error.errors()]
        raise ValueError("; ".join(causes)) from None


@dataclasses.dataclass(frozen=True)
class _Converter:
    is_exact: bool

    def convert(self, value: Any, declared: Any, template: Any) -> Any:
        cls = type(value)
        if declared is cls and cls in JSON_SCALAR_TYPES:
            return value
        if cls not in JSON_SCALAR_TYPES and not isinstance(value, (dict, list, tuple)):
            return value
        alternatives = list_alternatives(declared)
        if len(alternatives) == 1:
            return self._convert_to_alternative(value, alternatives[0], template)
        # The proposed type comes first: "5" fits both `str` and `Decimal`.
        preferred = type(template) if self.is_exact else cls

        def rank_alternative(alternative: Any) -> tuple[bool, bool]:
            # Text stays text where the union allows it, although it may also decode.
            is_decoded = cls is str and get_class(alternative) in _TEXT_ENCODED_TYPES
            return get_class(alternative) is not preferred, is_decoded

        for alternative in sorted(alternatives, key=rank_alternative):
            with contextlib.suppress(TypeError, ValueError):
                return self._convert_to_alternative(value, alternative, template)
        raise TypeError(f"expected one of {tuple(alternatives)}, not {cls.__name__}")

    def _convert_to_alternative(self, value: Any, declared: Any, template: Any) -> Any:
        if typing.get_origin(declared) is typing.Literal:
            for choice in typing.get_args(declared):
                encoded = encode_value(choice) if self.is_exact else simplify_value(choice)
                if type(encoded) is type(value) and encoded == value:
                    return choice
            raise ValueError(f"expected one of {typing.get_args(declared)}")
        if declared is Any:
            return self._convert_like_template(value, template)
        cls = get_class(declared)
        if cls is None:
            is_numpy = is_numpy_type(type(template))  # `NDArray` is an alias, not a class.
            return self._convert_like_template(value, template) if is_numpy else value
        if self.is_exact:
            if is_numpy_type(cls):
                return _convert_numpy(value, cls, template)
            if issubclass(cls, (bytes, bytearray)) and not issubclass(cls, enum.Enum):
                return cls(decode_bytes(value))
            if issubclass(cls, datetime.timedelta):
                duration = decode_duration(value)
                return (
                    duration
                    if cls is datetime.timedelta
                    else cls(
                        days=duration.days,
                        seconds=duration.seconds,
                        microseconds=duration.microseconds,
                    )
                )
            if issubclass(cls, Set):
                return self._convert_set(value, declared, template)
            if issubclass(cls, (int, float)):
                value = decode_number(value, int if issubclass(cls, int) else float, template)
        if is_record_type(cls):
            return self._convert_record(value, cls, template)
        if is_secret_type(cls):
            return cls(value.encode() if cls.__name__ == "SecretBytes" else value)
        if issubclass(cls, (enum.Enum, str, int, float, type(None), *TEXT_TYPES)):
            return _convert_scalar(value, cls)
        if is_url_type(cls):
            return cls(_require_type(value, str))
        if issubclass(cls, ISO_8601_TYPES):
            return _convert_time(_require_type(value, str), cls, template)
        if issubclass(cls, Mapping):
            return self._convert_mapping(value, declared, template)
        if issubclass(cls, Sequence) or cls in (Iterable, Collection):
            return self._convert_sequence(value, declared, template)
        return value

    def _convert_like_template(self, value: Any, template: Any) -> Any:
        """With no declared type, an edit may change a plain value's type, as it could in JSON."""
        cls = type(template)
        if cls is float and type(value) is int:
            return float(value)
        if cls in (int, float):
            return decode_number(value, cls, template)
        if value is None or cls in JSON_SCALAR_TYPES:
            return value
        if isinstance(template, (dict, list)) and not isinstance(template, type(value)):
            return value
        return self._convert_to_alternative(value, cls, template)

    def _convert_record(self, value: Any, cls: Any, template: Any) -> Any:
        if _has_same_fields(template, value) and isinstance(template, cls):
            cls = type(template)
        if is_model_type(cls):
            record = _validate_model(value, cls)
            field_types = {name: field.annotation for name, field in cls.model_fields.items()}
        else:
            record = self._create_dataclass(_require_type(value, dict), cls, template)
            field_types = get_field_types(cls)
        if self.is_exact and isinstance(value, dict):
            self._undo_transforms(record, value, field_types, template)
        return record

    def _create_dataclass(self, value: dict[str, Any], cls: Any, template: Any) -> Any:
        field_types = get_field_types(cls)
        fields = {
            name: self.convert(item, field_types.get(name, Any), getattr(template, name, None))
            for name, item in value.items()
        }
        non_init_names = {field.name for field in dataclasses.fields(cls) if not field.init}
        record = cls(**{name: item for name, item in fields.items() if name not in non_init_names})
        for name in non_init_names & fields.keys():
            object.__setattr__(record, name, fields[name])
        return record

    def _undo_transforms(
        self, record: Any, value: dict[str, Any], field_types: dict[str, Any], template: Any
    ) -> None:
        """Reset each field that a validator or `__post_init__` changed, or that needs a zone."""
        for name in value.keys() & field_types.keys():
            field_template = getattr(template, name, None)
            # If only the validator understands the value, its result stands.
            with contextlib.suppress(TypeError, ValueError):
                if getattr(field_template, "tzinfo", None) or not _is_shown(record, name, value):
                    field = self.convert(value[name], field_types[name], field_template)
                    object.__setattr__(record, name, field)

    def _convert_mapping(self, value: Any, declared: Any, template: Any) -> Any:
        key_type, get_value_type = get_member_types(declared)
        _require_type(value, dict)
        if template is None and get_class(declared) is dict and not typing.get_args(declared):
            return value
        old_keys = (
            {encode_value(entry): entry for entry in template} if isinstance(template, dict) else {}
        )
        members = {}
        for name, item in value.items():
            old_key = old_keys.get(name)
            old_item = None if old_key is None else template[old_key]
            key = self.convert(name, key_type, old_key)
            members[key] = self.convert(item, get_value_type(name), old_item)
        return rebuild_mapping(value, members)

    def _convert_set(self, value: Any, declared: Any, template: Any) -> Any:
        templates = sort_set(template) if isinstance(template, Set) else None
        item_type = [*typing.get_args(declared), Any][0]
        items = self._convert_sequence(value, list[item_type], templates)  # type: ignore[valid-type]
        cls = get_class(declared)
        return (cls if issubclass(cls, (set, frozenset)) else set)(items)

    def _convert_sequence(self, value: Any, declared: Any, template: Any) -> Any:
        cls, item_types = get_class(declared), list_item_types(declared, _get_length(value))
        templates = template if isinstance(template, (list, tuple)) and template else [None]
        items = [
            self.convert(item, item_types[index], templates[min(index, len(templates) - 1)])
            for index, item in enumerate(value)
        ]
        if hasattr(cls, "_make") and not isinstance(value, cls):
            return cls._make(items)
        is_list_for_tuple = issubclass(cls, tuple) and isinstance(value, list)
        return tuple(items) if is_list_for_tuple else rebuild_sequence(value, items)


_TEXT_ENCODED_TYPES = (int, float, bytes, bytearray, datetime.timedelta)
_INPUT_CONVERTER, _EXACT_CONVERTER = _Converter(is_exact=False), _Converter(is_exact=True)


def _require_type(value: Any, *classes: type) -> Any:
    if not isinstance(value, classes) or (isinstance(value, bool) and bool not in classes):
        raise TypeError(f"expected {classes[0].__name__}, not {type(value).__name__}")
    return value


def _get_length(value: Any) -> int:
    return len(_require_type(value, list, tuple))


def _convert_scalar(value: Any, cls: Any) -> Any:
    if issubclass(cls, enum.Enum):
        try:
            return cls(value)
        except ValueError:
            raise ValueError(f"expected a value of {cls.__name__}") from None
    if cls in (bool, type(None)):
        return _require_type(value, cls)
    if issubclass(cls, int):
        return cls(_require_type(value, int))
    if issubclass(cls, float):
        return cls(_require_type(value, float, int))
    if issubclass(cls, Decimal):
        try:
            return cls(str(_require_type(value, str, int, float)))
        except ArithmeticError:
            raise ValueError("expected a decimal number") from None
    return cls(_require_type(value, str))


def _convert_numpy(value: Any, cls: Any, template: Any) -> Any:
    is_array = issubclass(cls, sys.modules["numpy"].ndarray)
    default_dtype = None if is_array else cls
    return decode_numpy(
        value, template.dtype if isinstance(template, cls) else default_dtype, is_array
    )


def _convert_time(text: str, cls: Any, template: Any) -> Any:
    """Text with no UTC offset, or with the offset of the template's zone, takes that zone."""
    try:
        # Python 3.10 does not parse `Z`.
        parsed = cls.fromisoformat(text.replace("Z", "+00:00"))
    except ValueError:
        raise ValueError(f"expected an ISO 8601 {cls.__name__}") from None
    zone = getattr(template, "tzinfo", None)
    if zone is None or not hasattr(parsed, "tzinfo"):
        return parsed
    if parsed.tzinfo is None:
        # A pytz zone holds one offset, so `replace` would ignore daylight saving time.
        is_pytz = hasattr(zone, "localize") and hasattr(parsed, "date")
        return zone.localize(parsed) if is_pytz else parsed.replace(tzinfo=zone)
    zoned = parsed.astimezone(zone) if hasattr(parsed, "astimezone") else parsed
    return zoned if zoned.utcoffset() == parsed.utcoffset() else parsed


def _has_same_fields(template: Any, value: Any) -> bool:
    fields = simplify_value(template) if is_record_type(type(template)) else None
    return isinstance(fields, dict) and isinstance(value, dict) and fields.keys() == value.keys()


def _is_shown(record: Any, name: str, value: dict[str, Any]) -> bool:
    """Whether the record's field `name` serialises to `value[name]`."""
    fields = simplify_value(record)
    return isinstance(fields, dict) and bool(to_artefact(fields.get(name)) == value[name])


def _validate_model(value: Any, cls: Any) -> Any:
    has_aliases = any(field.validation_alias for field in cls.model_fields.values())
    options = {"by_name": True} if has_aliases else {}
    with hide_validation_input():
        try:
            # JSON mode lets a strict model take a date or a decimal as text.
            text = json.dumps(value)
        except TypeError:
            return cls.model_validate(value, **options)
        return cls.model_validate_json(text, **options)
