"""Reads workflow events by duck typing, so that the framework need not be installed."""

from __future__ import annotations

import copy
import dataclasses
import functools
import types
from collections.abc import Callable, Mapping
from typing import Any

from chap_coordinator._arguments.containers import rebuild_mapping, rebuild_sequence
from chap_coordinator._values import JSON_SCALAR_TYPES, is_model_type, is_record_type

#: The private attribute in which an event stores its dynamic fields.
DYNAMIC_FIELDS = "_data"


def get_fields(event: Any) -> Mapping[str, Any]:
    """Return the declared and the dynamic fields. `Event.get` reads only the dynamic ones."""
    if isinstance(event, (dict, Mapping)):
        return event
    if event is None:
        return {}
    if hasattr(type(event), "to_dict"):
        return {**_get_attributes(event), **event.to_dict()}
    if hasattr(event, "__dict__") or dataclasses.is_dataclass(event):
        return _get_attributes(event)
    raise TypeError(f"expected an event or a mapping, not {type(event).__name__}")


def _get_attributes(event: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(event):
        return {field.name: getattr(event, field.name) for field in dataclasses.fields(event)}
    attributes = {**vars(event), **(getattr(event, "__pydantic_extra__", None) or {})}
    return {name: value for name, value in attributes.items() if not name.startswith("_")}


def get_proposed_value(event: Any) -> Any:
    """Return the event's `proposed` field or, without one, all of its fields."""
    fields = get_fields(event)
    proposed = fields.get("proposed")
    if proposed is not None:
        return proposed
    return {name: value for name, value in fields.items() if name != "proposed"}


def is_event(value: Any) -> bool:
    return DYNAMIC_FIELDS in getattr(type(value), "__private_attributes__", ())


class EventFields(dict[str, Any]):
    """An event's fields, by key or by attribute. `Event[name]` omits the declared fields."""

    def __init__(self, fields: Mapping[str, Any] | None = None, event: Any = None) -> None:
        super().__init__(fields or {})
        self._event = event

    def __getattr__(self, name: str) -> Any:
        # Libraries probe for underscore attributes to detect a pydantic model or a dataclass.
        if name.startswith("__") or name == "_event":
            raise AttributeError(name)
        return self[name] if name in self else getattr(self._event, name)


def flatten_events(value: Any) -> Any:
    """Convert each event in `value`, at any depth, to a model whose dynamic fields are extras.

    Such a model serialises and is edited by its fields, with the event's own declared types,
    serializers and exclusions.
    """
    active_ids: set[int] = set()

    def flatten(item: Any) -> Any:
        # A cycle is possible in a hidden field.
        if type(item) in JSON_SCALAR_TYPES or id(item) in active_ids:
            return item
        active_ids.add(id(item))
        result = _map_children(_flatten_event(item) if is_event(item) else item, flatten)
        active_ids.remove(id(item))
        return result

    return flatten(value)


def unflatten_events(value: Any) -> Any:
    """Invert `flatten_events`. An event outside a model or a dataclass becomes `EventFields`."""
    active_ids: set[int] = set()

    def unflatten(item: Any, is_in_record: bool) -> Any:
        if type(item) in JSON_SCALAR_TYPES or id(item) in active_ids:
            return item
        is_flat = "__chap_event_type__" in vars(type(item))
        is_record = is_in_record or (is_record_type(type(item)) and not is_flat)
        active_ids.add(id(item))
        result = _map_children(item, lambda child: unflatten(child, is_record))
        active_ids.remove(id(item))
        if not is_flat:
            return result
        event = _unflatten_event(result)
        return event if is_in_record else EventFields(_get_attributes(result), event)

    return unflatten(value, False)


@functools.lru_cache(maxsize=1024)
def _create_flat_type(event_type: Any) -> Any:
    namespace = {
        "__module__": event_type.__module__,
        "__chap_event_type__": event_type,
        "model_config": {"extra": "allow"},
    }
    return types.new_class(event_type.__name__, (event_type,), {}, lambda ns: ns.update(namespace))


def _flatten_event(event: Any) -> Any:
    flat = copy.copy(event)
    event_type: Any = type(event)
    private = flat.__pydantic_private__
    extra = {**(event.__pydantic_extra__ or {}), **private[DYNAMIC_FIELDS]}
    private[DYNAMIC_FIELDS] = {}
    if private.get("_result") is not None:  # The result of a `StopEvent`.
        extra["result"], private["_result"] = private["_result"], None
    object.__setattr__(flat, "__class__", _create_flat_type(event_type))
    object.__setattr__(flat, "__pydantic_extra__", extra)
    return flat


def _unflatten_event(flat: Any) -> Any:
    event, event_type = copy.copy(flat), type(flat).__chap_event_type__
    private, dynamic_fields = event.__pydantic_private__, dict(flat.__pydantic_extra__)
    if "_result" in private:
        private["_result"] = dynamic_fields.pop("result", None)
    private[DYNAMIC_FIELDS] = dynamic_fields
    allows_extra = event_type.model_config.get("extra") == "allow"
    object.__setattr__(event, "__class__", event_type)
    object.__setattr__(event, "__pydantic_extra__", {} if allows_extra else None)
    return event


def _map_children(value: Any, convert: Callable[[Any], Any]) -> Any:
    """Return a copy of `value` with converted children, or `value` if none of them changes."""

    def find_changes(members: Any) -> dict[Any, Any]:
        return {key: new for key, old in members if (new := convert(old)) is not old}

    if is_model_type(type(value)):
        fields = find_changes(vars(value).items())
        extra = find_changes((value.__pydantic_extra__ or {}).items())
        if fields or extra:
            value = copy.copy(value)
            vars(value).update(fields)
            if extra:
                value.__pydantic_extra__.update(extra)
    elif isinstance(value, Mapping):
        if changes := find_changes(value.items()):
            value = rebuild_mapping(value, {**value, **changes})
    elif isinstance(value, (list, tuple)):
        if changes := find_changes(enumerate(value)):
            items = [changes.get(index, item) for index, item in enumerate(value)]
            value = rebuild_sequence(value, items)
    elif dataclasses.is_dataclass(type(value)):
        for name, item in find_changes(_get_attributes(value).items()).items():
            value = copy.copy(value)
            object.__setattr__(value, name, item)
    return value
