"""Derives a JSON Schema of what a reviewer sees from declared types.

It must accept every edit that `apply_edit` accepts, so whatever a validator or a serializer may
change is left unconstrained. The caller's values select subclasses and mark raw input.
"""

from __future__ import annotations

import dataclasses
import datetime
import enum
import types
import typing
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence, Set
from decimal import Decimal
from typing import Any

from .._values import (
    TEXT_TYPES,
    is_large_number,
    is_model_type,
    is_numpy_type,
    is_record_type,
    is_secret_type,
    to_artefact,
)
from ..errors import NoJsonForm
from .decoding import BASE64_PATTERN, DURATION_PATTERN, FLOAT_PATTERN, INTEGER_PATTERN
from .type_hints import get_class, get_field_types, list_alternatives

Schema = dict[str, Any]

# They keep a schema within the coordinator's limits on depth and size.
_MAX_DEPTH = 12
_MAX_SUBSCHEMAS = 500
_MAX_ENUM_VALUES = 300

_DECIMAL_PATTERN = r"^\s*[-+]?([\d_.]+([eE][-+]?[\d_]+)?|[iI][nN][fF]\w*|[sS]?[nN][aA][nN]\d*)\s*$"
_JSON_TYPE_NAMES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_TEXT_FORMATS: list[tuple[Any, str, str]] = [
    ((bytes, bytearray), "base64", BASE64_PATTERN),
    (datetime.timedelta, "duration", DURATION_PATTERN),
    (datetime.datetime, "date-time", r"^\d\d\d\d"),
    (datetime.date, "date", r"^\d\d\d\d"),
    (datetime.time, "time", r"^T?\d\d"),
    (uuid.UUID, "uuid", r"^(urn:)?(uuid:)?[-{}0-9a-fA-F]+$"),
]
_BOUND_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
}


def derive_arguments_schema(arguments: Mapping[str, Any], declared_types: Mapping[str, Any]) -> Any:
    builder = _SchemaBuilder()
    properties = {
        name: builder.describe_type(declared_types.get(name, Any), [value])
        for name, value in arguments.items()
    }
    return _build_object_schema(properties, list(properties), is_closed=True)


def _build_object_schema(properties: Schema, required: list[str], is_closed: bool) -> Schema:
    schema = {"type": "object", "properties": properties, "required": required}
    return {**schema, "additionalProperties": False} if is_closed else schema


class _SchemaBuilder:
    def __init__(self) -> None:
        self._subschema_count = 0
        self._depth = 0
        #: Inside raw input for a pydantic model, which coerces values such as "5".
        self._is_coerced = False

    def describe_type(self, declared: Any, samples: list[Any]) -> Schema:
        """`samples` are the caller's values at this location."""
        self._subschema_count += 1
        if self._depth == _MAX_DEPTH or self._subschema_count > _MAX_SUBSCHEMAS:
            return {}
        self._depth += 1
        schema = self._describe_annotation(declared, samples)
        self._depth -= 1
        return schema

    def _describe_annotation(self, declared: Any, samples: list[Any]) -> Schema:
        origin, arguments = typing.get_origin(declared), typing.get_args(declared)
        if origin is typing.Annotated:
            return self._describe_constrained(arguments[0], arguments[1:], samples)
        if getattr(origin, "_name", None) in ("Required", "NotRequired", "ReadOnly"):
            return self.describe_type(arguments[0], samples)
        is_union = origin in (typing.Union, types.UnionType)
        alternatives = list(arguments) if is_union else list_alternatives(declared)
        if len(alternatives) > 1 or alternatives[0] is not declared:
            return _combine_schemas([self.describe_type(entry, samples) for entry in alternatives])
        if origin is typing.Literal:
            return self._describe_choices(arguments)
        cls = get_class(declared)
        if cls is None or is_secret_type(cls) or is_numpy_type(cls):
            return {}
        if is_record_type(cls):
            classes = [cls, *(type(entry) for entry in samples if isinstance(entry, cls))]
            return _combine_schemas(
                [self._describe_record(entry, samples) for entry in dict.fromkeys(classes)]
            )
        if hasattr(cls, "__get_pydantic_core_schema__"):
            return {}
        if issubclass(cls, enum.Enum):
            is_open = any(
                "_missing_" in vars(base) for base in cls.__mro__[: cls.__mro__.index(enum.Enum)]
            )
            return {} if is_open else self._describe_choices(list(cls))
        return self._describe_scalar(cls, samples) or self._describe_container(declared, samples)

    def _describe_constrained(self, declared: Any, metadata: Any, samples: list[Any]) -> Schema:
        metadata = [item for entry in metadata for item in getattr(entry, "metadata", [entry])]
        hook_names = ("func", "__get_pydantic_core_schema__")
        if any(hasattr(entry, name) for entry in metadata for name in hook_names):
            return {}
        schema = dict(self.describe_type(declared, samples))
        for entry in metadata if schema else ():
            for name, keyword in _BOUND_KEYWORDS.items():
                bound = getattr(entry, name, None)
                if isinstance(bound, (int, float, Decimal)) and abs(float(bound)) < 2**53:
                    schema[keyword] = float(bound)
            for prefix in ("min", "max"):
                length = getattr(entry, f"{prefix}_length", None)
                if isinstance(length, int) and 0 <= length < 2**53:
                    # The length of base64 text is not that of its bytes.
                    if "format" not in schema and "anyOf" not in schema:
                        schema[f"{prefix}Length"] = length
                    schema[f"{prefix}Items"] = length
        return schema

    def _describe_choices(self, choices: Any) -> Schema:
        try:
            values = to_artefact(choices)
        except NoJsonForm:
            return {}
        self._subschema_count += len(values) // 10
        is_coerced = self._is_coerced and not all(isinstance(entry, str) for entry in values)
        return {} if is_coerced or len(values) > _MAX_ENUM_VALUES else {"enum": values}

    def _describe_scalar(self, cls: Any, samples: list[Any]) -> Schema | None:
        if cls is type(None):
            return {"type": "null"}
        numeric_text = {"format": "decimal", "pattern": _DECIMAL_PATTERN}
        if issubclass(cls, Decimal):
            return {"type": ["string", "number"], **numeric_text}
        if self._is_coerced and issubclass(cls, (int, float)):
            pattern = {} if cls is bool else numeric_text
            return {"type": ["number", "string", "boolean"], **pattern}
        for base, name in _JSON_TYPE_NAMES.items():
            if not issubclass(cls, base):
                continue
            if base in (int, float) and any(map(is_large_number, samples)):
                pattern_text = INTEGER_PATTERN if base is int else FLOAT_PATTERN
                return {"type": [name, "string"], "format": name, "pattern": pattern_text}
            return {"type": name}
        for base, name, pattern_text in _TEXT_FORMATS:
            if issubclass(cls, base):
                # The caller's own text is raw input, which is not in the encoded form.
                if self._is_coerced or (name == "base64" and str in map(type, samples)):
                    return {"type": ["string", "number"]}
                return {"type": "string", "format": name, "pattern": pattern_text}
        return {"type": "string"} if issubclass(cls, TEXT_TYPES) else None

    def _describe_container(self, declared: Any, samples: list[Any]) -> Schema:
        cls, arguments = get_class(declared), typing.get_args(declared)
        if issubclass(cls, Mapping):
            mappings = [entry for entry in samples if isinstance(entry, Mapping)]
            if hasattr(cls, "__required_keys__"):
                properties = self._describe_fields(get_field_types(cls, True), mappings)
                return _build_object_schema(properties, sorted(cls.__required_keys__), False)
            members = [member for mapping in mappings for member in mapping.values()]
            member_type = arguments[1] if len(arguments) == 2 else Any
            member_schema = self.describe_type(member_type, members)
            return {"type": "object", "additionalProperties": member_schema}
        if not issubclass(cls, (Sequence, Set)) and cls not in (Iterable, Collection):
            return {}
        containers = [entry for entry in samples if isinstance(entry, (list, tuple, Set))]
        items = [item for container in containers for item in container]
        if hasattr(cls, "_fields"):
            field_types = get_field_types(cls, True)
            arguments = tuple(field_types.get(name, Any) for name in cls._fields)
        elif cls is not tuple or not arguments or arguments[-1] is Ellipsis:
            item_type = arguments[0] if arguments else Any
            return {"type": "array", "items": self.describe_type(item_type, items)}
        prefix = [self.describe_type(entry, items) for entry in arguments]
        schema = {"type": "array", "minItems": len(prefix), "maxItems": len(prefix)}
        return {**schema, "prefixItems": prefix} if prefix else schema

    def _describe_fields(self, field_types: Mapping[str, Any], records: list[Any]) -> Schema:
        return {
            name: self.describe_type(declared, _list_field_values(records, name))
            for name, declared in field_types.items()
        }

    def _describe_record(self, cls: Any, samples: list[Any]) -> Schema:
        records = [entry for entry in samples if isinstance(entry, (cls, Mapping))]
        if is_model_type(cls):
            was_coerced = self._is_coerced
            self._is_coerced |= any(isinstance(entry, Mapping) for entry in records)
            schema = self._describe_model(cls, records)
            self._is_coerced = was_coerced
            return schema
        fields, field_types = dataclasses.fields(cls), get_field_types(cls, True)
        properties = self._describe_fields(
            {field.name: field_types.get(field.name, Any) for field in fields}, records
        )
        required = [
            field.name
            for field in fields
            if field.init and field.default is field.default_factory is dataclasses.MISSING
        ]
        # An `InitVar` is a member of raw input, but not a field.
        return _build_object_schema(properties, required, field_types.keys() <= properties.keys())

    def _describe_model(self, cls: Any, records: list[Any]) -> Schema:
        decorators, config = cls.__pydantic_decorators__, cls.model_config
        has_input_validator = any(
            entry.info.mode != "after" for entry in decorators.model_validators.values()
        )
        if decorators.model_serializers or decorators.root_validators or has_input_validator:
            return {}
        hooks = [*decorators.field_serializers.values(), *decorators.validators.values()]
        hooks += [
            hook for hook in decorators.field_validators.values() if hook.info.mode != "after"
        ]
        hooked_names = {name for hook in hooks for name in hook.info.fields}
        if self._is_coerced and config.get("coerce_numbers_to_str"):
            hooked_names.add("*")
        properties, required = {}, []
        for name, field in cls.model_fields.items():
            is_aliased = field.validation_alias or field.serialization_alias
            if is_aliased and (self._is_coerced or config.get("serialize_by_alias")):
                continue
            values = _list_field_values(records, name)
            properties[name] = (
                {}
                if hooked_names & {name, "*"}
                else self._describe_constrained(field.annotation, field.metadata, values)
            )
            if field.is_required() and not field.exclude and not is_aliased:
                required.append(name)
        if cls.__pydantic_root_model__:
            return properties["root"]
        has_aliases = any(field.validation_alias for field in cls.model_fields.values())
        is_complete = len(properties) == len(cls.model_fields) and not has_aliases
        extra = config.get("extra")
        is_closed = extra == "forbid" or (extra != "allow" and not self._is_coerced)
        return _build_object_schema(properties, required, is_closed and is_complete)


def _list_field_values(records: list[Any], name: str) -> list[Any]:
    return [
        record.get(name) if isinstance(record, Mapping) else getattr(record, name, None)
        for record in records
    ]


def _combine_schemas(schemas: list[Schema]) -> Schema:
    if len(schemas) == 1:
        return schemas[0]
    # A violation is reported for the first of the closest alternatives.
    return (
        {"anyOf": sorted(schemas, key=lambda entry: entry == {"type": "null"})}
        if all(schemas)
        else {}
    )
