"""Reads signatures and annotations, some of which may not resolve at run time."""

from __future__ import annotations

import functools
import inspect
import sys
import types
import typing
from collections.abc import Callable, Iterator
from typing import Any

if sys.version_info >= (3, 14):
    import annotationlib

    # The default format raises `NameError` for a name that is imported under `TYPE_CHECKING`.
    def get_signature(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)

    def _get_annotations(owner: Any) -> dict[str, Any]:
        return annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)

else:

    def get_signature(function: Callable[..., Any]) -> inspect.Signature:
        return inspect.signature(function)

    def _get_annotations(owner: Any) -> dict[str, Any]:
        return inspect.get_annotations(owner)


def iterate_call_chain(function: Any) -> Iterator[Any]:
    """Yield `function`, then each callable that it delegates to, outermost first."""
    while True:
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif inspect.isroutine(function) or not callable(function):
            return
        else:
            function = function.__init__ if inspect.isclass(function) else function.__call__


def get_parameter_types(
    function: Callable[..., Any], include_extras: bool = False
) -> dict[str, Any]:
    """Return the resolved annotations of any callable, by parameter name and `return`."""
    *wrappers, innermost = iterate_call_chain(function)
    if not callable(innermost):
        return {}
    declared_types = _resolve_annotations(
        innermost, getattr(innermost, "__globals__", {}), include_extras
    )
    classes = [wrapper for wrapper in wrappers if inspect.isclass(wrapper)]
    return {**declared_types, "return": classes[0]} if classes else declared_types


@functools.lru_cache(maxsize=1024)
def get_field_types(cls: type, include_extras: bool = False) -> dict[str, Any]:
    """Return the resolved annotations of `cls` and its base classes."""
    field_types: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        module = sys.modules.get(base.__module__)
        field_types |= _resolve_annotations(base, vars(module) if module else {}, include_extras)
    return field_types


def _resolve_annotations(
    owner: Any, namespace: dict[str, Any], include_extras: bool
) -> dict[str, Any]:
    """Resolves one at a time, so that an annotation that fails omits only itself."""
    resolved = {}
    for name, annotation in _get_annotations(owner).items():
        try:
            holder = types.SimpleNamespace(__annotations__={name: annotation})
            resolved.update(typing.get_type_hints(holder, namespace, include_extras=include_extras))
        except (NameError, TypeError, AttributeError, SyntaxError):
            continue
    return resolved


def list_alternatives(declared: Any) -> list[Any]:
    """Flatten unions, and unwrap `Annotated`, `NewType` and type aliases."""
    origin, arguments = typing.get_origin(declared), typing.get_args(declared)
    if origin in (typing.Union, types.UnionType):
        return [item for argument in arguments for item in list_alternatives(argument)]
    if origin is typing.Annotated:
        return list_alternatives(arguments[0])
    if hasattr(declared, "__supertype__"):
        return list_alternatives(declared.__supertype__)
    if type(declared).__name__ == "TypeAliasType":
        return list_alternatives(declared.__value__)
    if isinstance(declared, (str, typing.TypeVar, typing.ForwardRef)) or declared is object:
        return [Any]
    return [type(None) if declared is None else declared]


def get_class(declared: Any) -> Any:
    """Return `list` for `list[int]`, and `None` if `declared` does not name a class."""
    cls = typing.get_origin(declared) or declared
    return cls if isinstance(cls, type) and cls is not Any else None


def get_member_types(declared: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Return a mapping type's key type, and a function from a key to the type of its value."""
    cls, arguments = get_class(declared), typing.get_args(declared)
    key_type, value_type = arguments if len(arguments) == 2 else (Any, Any)
    field_types = get_field_types(cls) if hasattr(cls, "__required_keys__") else {}
    return key_type, lambda key: field_types.get(key, value_type)


def list_item_types(declared: Any, length: int) -> list[Any]:
    """Return the type of each item, or raise `ValueError` if a tuple has another length."""
    cls, arguments = get_class(declared), typing.get_args(declared)
    if hasattr(cls, "_fields"):
        item_types = [get_field_types(cls).get(name, Any) for name in cls._fields]
    elif cls is tuple and arguments and arguments[-1] is not Ellipsis:
        item_types = list(arguments)
    else:
        return [arguments[0] if arguments else Any] * length
    if len(item_types) != length:
        raise ValueError(f"expected {len(item_types)} items, not {length}")
    return item_types
