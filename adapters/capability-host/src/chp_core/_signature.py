"""A handler's calling convention and input schema, read from its signature once."""

from __future__ import annotations

import enum
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter
from typing import Any, NamedTuple

from chap_coordinator._arguments.conversion import parse_input
from chap_coordinator._arguments.type_hints import get_parameter_types, get_signature
from chap_coordinator._values import simplify_value

from .context import CapabilityExecutionContext

_SCALARS = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    type(None): "null",
}
_CONTEXT_NAMES = ("ctx", "context")


class HandlerSignature(NamedTuple):
    call: Callable[[Any, dict[str, Any]], Any]
    """Takes the context and the payload, whatever the handler takes."""
    takes_context: bool
    schema: dict[str, Any] | None


def inspect_handler(handler: Callable[..., Any]) -> HandlerSignature:
    parameters = list(get_signature(handler).parameters.values())
    hints = get_parameter_types(handler)
    takes_context = bool(parameters) and (
        parameters[0].name.lstrip("_") in _CONTEXT_NAMES
        or hints.get(parameters[0].name) is CapabilityExecutionContext
    )
    fields = parameters[takes_context:]
    if [field.name.lstrip("_") for field in fields] == ["payload"] and not _is_var_keyword(
        fields[0]
    ):
        call = handler if takes_context else lambda _, payload: handler(payload)
        return HandlerSignature(call, takes_context, None)
    if any(field.kind in (Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL) for field in fields):
        raise TypeError("a handler takes (ctx, payload), (payload), or payload fields as keywords")
    field_types = {
        field.name: hints.get(field.name, Any) for field in fields if not _is_var_keyword(field)
    }
    schema = {
        "type": "object",
        "properties": {name: _build_schema(hint) for name, hint in field_types.items()},
        "required": [
            field.name
            for field in fields
            if field.default is Parameter.empty and not _is_var_keyword(field)
        ],
        "additionalProperties": any(map(_is_var_keyword, fields)),
    }
    return HandlerSignature(
        _create_keyword_caller(handler, takes_context, field_types), takes_context, schema
    )


def _is_var_keyword(parameter: Parameter) -> bool:
    return parameter.kind is Parameter.VAR_KEYWORD


def _create_keyword_caller(
    handler: Callable[..., Any], takes_context: bool, hints: dict[str, Any]
) -> Callable[[Any, dict[str, Any]], Any]:
    converted_fields = [
        (name, hint) for name, hint in hints.items() if hint not in (*_SCALARS, Any)
    ]

    def call_handler(context: Any, payload: dict[str, Any]) -> Any:
        for name, hint in converted_fields:
            if name in payload:
                payload[name] = parse_input(payload[name], hint)
        return handler(context, **payload) if takes_context else handler(**payload)

    return call_handler


def _build_schema(hint: Any) -> dict[str, Any]:
    """A type with no plain JSON form admits anything here, and is checked when it is converted."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    cls = origin or hint
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [_build_schema(alternative) for alternative in arguments]}
    if origin is typing.Literal:
        return {"enum": [simplify_value(alternative) for alternative in arguments]}
    if not isinstance(cls, type):
        return {}
    if cls in _SCALARS:
        return {"type": _SCALARS[cls]}
    if issubclass(cls, enum.Enum):
        return {"enum": [member.value for member in cls]}
    if issubclass(cls, Mapping):
        values = _build_schema(arguments[1]) if len(arguments) == 2 else {}
        return {"type": "object", "additionalProperties": values}
    if cls in (list, Sequence):
        return {"type": "array", "items": _build_schema(arguments[0]) if arguments else {}}
    return {"type": "array"} if cls is tuple else {}
