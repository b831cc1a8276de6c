"""Classifies the callable that `guard` decorates, and identifies the object that it belongs to."""

from __future__ import annotations

import contextlib
import enum
import functools
import inspect
import pathlib
import uuid
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from .. import _native
from .._values import is_record_type, is_secret_type, simplify_value
from .secrets import get_attributes
from .type_hints import get_class, get_parameter_types, get_signature, iterate_call_chain

_TOOL_ATTRIBUTES = ("ainvoke", "acall", "on_invoke_tool", "function_schema", "run_async")
_EVENT_LOOP_CALLS = {"run", "run_until_complete", "run_sync", "run_coroutine_threadsafe"}
# Floats and decimals are amounts, which change during an object's life.
_IDENTIFIER_TYPES = (str, int, enum.Enum, uuid.UUID, pathlib.PurePath)
# The fingerprint of a shorter credential would help to guess it.
_MIN_CREDENTIAL_LENGTH = 20
_MAX_CONFIGURATION_DEPTH = 3

_identities: dict[int, Any] = {}


def check_callable(function: Any) -> None:
    """Raise `TypeError` if `guard` cannot control when the work of `function` runs."""
    is_tool = not inspect.isroutine(function) and any(
        inspect.getattr_static(function, name, None) for name in _TOOL_ATTRIBUTES
    )
    if is_tool or not callable(function):
        raise TypeError(
            f"guard takes a function, not a {type(function).__name__}: apply @gate.guard directly "
            "to the function, beneath the decorator that creates this object"
        )
    for inner in iterate_call_chain(function):
        if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
            raise TypeError(
                f"guard cannot take the generator {get_callable_name(function)}, whose body runs "
                "after the call returns: guard a function that consumes it"
            )


def is_async_callable(function: Callable[..., Any]) -> bool:
    """Whether a call returns an awaitable, even through synchronous decorators."""
    for inner in iterate_call_chain(function):
        if inspect.iscoroutinefunction(inner):
            return True
        # A decorator that drives an event loop makes an async function synchronous.
        if inspect.isfunction(inner) and _EVENT_LOOP_CALLS & {*inner.__code__.co_names}:
            return False
    return_class = get_class(get_parameter_types(function).get("return"))
    is_abstract = return_class is not None and return_class.__module__ == "collections.abc"
    return is_abstract and issubclass(return_class, Awaitable)


def wrap_sync_action(action: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Raise `TypeError` for an async `action`: now if it is declared so, otherwise when called."""
    if is_async_callable(action):
        raise TypeError("the action is async; use `await review.arun(action)`")

    def call_action(value: Any) -> Any:
        result = action(value)
        if inspect.iscoroutine(result):
            result.close()
            raise TypeError("the action is async, and did not run; use `arun`")
        return result

    return call_action


def get_callable_name(function: Any) -> str:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__))


def list_bound_values(function: Any) -> list[Any]:
    """Return what `function` passes outside its signature: `self`, and a partial's positionals."""
    values: list[Any] = []
    for inner in iterate_call_chain(function):
        if isinstance(inner, functools.partial):
            values += inner.args
        elif inspect.ismethod(inner):
            values.append(inner.__self__)
    return values


def identify_instance(instance: Any) -> Any:
    """Return JSON that is equal for two objects that were constructed alike, in any process."""
    if isinstance(instance, _IDENTIFIER_TYPES):
        return _format_identifier(instance)
    if inspect.isclass(instance):
        return instance.__name__
    if id(instance) in _identities:
        return _identities[id(instance)]
    identity = [type(instance).__name__, _get_identifying_attributes(instance)]
    # The first result is kept, because the guarded method may change an attribute.
    with contextlib.suppress(TypeError):
        weakref.finalize(instance, _identities.pop, id(instance), None)
        _identities[id(instance)] = identity
    return identity


def _list_identifiers(attributes: dict[Any, Any], depth: int) -> dict[str, Any]:
    identifiers: dict[str, Any] = {}
    for key, value in attributes.items():
        name = str(key)
        is_secret = is_secret_type(type(value))
        value = value.get_secret_value() if is_secret else value
        if isinstance(value, _IDENTIFIER_TYPES) and not isinstance(value, bool):
            text = _format_identifier(value)
            is_credential = is_secret or _native.is_secret_name(name)
            if not is_credential or len(text) >= _MIN_CREDENTIAL_LENGTH:
                identifiers[name.lstrip("_")] = text
        elif depth > 0 and (isinstance(value, dict) or is_record_type(type(value))):
            members = value if isinstance(value, dict) else get_attributes(value)
            if nested := _list_identifiers(members, depth - 1):
                identifiers[name.lstrip("_")] = nested
    return identifiers


def _get_identifying_attributes(instance: Any) -> dict[str, Any]:
    """Attributes named after the constructor's parameters or, without any, all identifiers."""
    attributes = get_attributes(instance)
    identifiers = _list_identifiers(attributes, depth=0)
    try:
        parameters = get_signature(type(instance)).parameters
    except ValueError:  # A built-in class.
        return identifiers
    if not parameters:
        return {}
    # Only a constructor's argument is searched further, since another dict may be a cache.
    arguments = {name: item for name, item in attributes.items() if name.lstrip("_") in parameters}
    return _list_identifiers(arguments, _MAX_CONFIGURATION_DEPTH) or identifiers


def _format_identifier(value: Any) -> str:
    return ascii(simplify_value(value))
