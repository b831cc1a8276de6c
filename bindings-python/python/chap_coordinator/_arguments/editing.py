"""Applies the runtime's `EditPlan` to the caller's own objects, copying only the edited path."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

from .._values import encode_value, is_model_type, is_record_type, sort_set, to_artefact
from .containers import rebuild_mapping, rebuild_sequence
from .conversion import parse_input, restore_value
from .hidden_state import check_no_mask, has_hidden_state, update_derived_attributes
from .model_fields import get_field_names, serialize_field, validate_field
from .type_hints import (
    get_class,
    get_field_types,
    get_member_types,
    list_alternatives,
    list_item_types,
)

EditPlan = Any


def apply_edit(value: Any, plan: EditPlan, approved: Any, declared: Any) -> Any:
    """Return `value` with the edit applied, as the type `declared`.

    Raises `TypeError` or `ValueError` if an edited part does not fit its type.
    """
    if plan == "keep":
        try:
            return parse_input(value, declared)
        except (TypeError, ValueError):
            return value  # Python does not enforce annotations on the caller's own values.
    if plan == "replace":
        check_no_mask(approved)
        return restore_value(approved, declared, value)
    if is_model_type(type(value)):
        return update_derived_attributes(value, _edit_model(value, plan, approved))
    if dataclasses.is_dataclass(value):
        return update_derived_attributes(value, _edit_dataclass(value, plan, approved))
    if isinstance(value, (set, frozenset)):
        return _edit_set(value, plan, approved, declared)
    if not isinstance(value, (Mapping, list, tuple)):
        return restore_value(approved, declared, value)
    edit = _edit_mapping if isinstance(value, Mapping) else _edit_sequence
    alternatives = list_alternatives(declared)
    for alternative in alternatives:
        if _is_container_of_type(value, alternative):
            return edit(value, plan, approved, alternative)
    # Raw input, such as a dict for a model, is edited first and validated once.
    edited = edit(value, plan, approved, Any)
    classes = filter(None, map(get_class, alternatives))
    can_parse = any(is_record_type(cls) or issubclass(cls, tuple) for cls in classes)
    return parse_input(edited, declared) if can_parse else edited


def _is_container_of_type(value: Any, declared: Any) -> bool:
    cls = get_class(declared)
    if hasattr(cls, "__required_keys__") or cls is dict:
        return isinstance(value, Mapping)
    if cls is list:
        return isinstance(value, (list, tuple))
    return cls is not None and not getattr(cls, "_is_protocol", False) and isinstance(value, cls)


def _edit_mapping(value: Any, plan: EditPlan, approved: Any, declared: Any) -> Any:
    key_type, get_value_type = get_member_types(declared)
    if missing := sorted(getattr(declared, "__required_keys__", set()) & {*plan["removed"]}):
        raise ValueError(f"the edit removes the required keys {missing}")
    keys = {encode_value(key): key for key in value}
    members = {}
    for name, key in keys.items():
        if name in approved:
            member_plan = plan["members"].get(name, "keep")
            members[key] = apply_edit(value[key], member_plan, approved[name], get_value_type(name))
    for name in plan["members"]:
        if name not in keys:
            check_no_mask(approved[name])
            key = restore_value(name, key_type, next(iter(value), None))
            members[key] = restore_value(approved[name], get_value_type(name))
    return rebuild_mapping(value, members)


def _edit_sequence(value: Any, plan: EditPlan, approved: Any, declared: Any) -> Any:
    item_types = list_item_types(
        type(value) if hasattr(value, "_make") else declared, len(approved)
    )
    if any(item.get("is_ambiguous") for item in plan["items"]) and has_hidden_state(value):
        raise ValueError(
            "the edit changes one item and removes a similar one, and the items have hidden "
            "values: make one of the two changes at a time"
        )
    items = []
    for index, item in enumerate(plan["items"]):
        # An added item takes only its type and its time zone from its neighbour.
        source = item.get("source", min(index, len(value) - 1))
        old_item = value[source] if value else None
        items.append(apply_edit(old_item, item["plan"], approved[index], item_types[index]))
    return rebuild_sequence(value, items)


def _edit_set(value: Any, plan: EditPlan, approved: Any, declared: Any) -> Any:
    matching = [
        entry for entry in list_alternatives(declared) if _is_container_of_type(value, entry)
    ]
    return type(value)(_edit_sequence(sort_set(value), plan, approved, [*matching, Any][0]))


def _edit_dataclass(value: Any, plan: EditPlan, approved: Any) -> Any:
    fields = {field.name: field for field in dataclasses.fields(value)}
    cls: Any = type(value)
    field_types, edited = get_field_types(cls), _copy_without_caches(value)
    for name, field_plan in plan["members"].items():
        if name not in fields:
            raise ValueError(f"{cls.__name__} has no field {name!r}")
        declared = field_types.get(name, Any)
        item = apply_edit(getattr(value, name), field_plan, approved[name], declared)
        object.__setattr__(edited, name, item)
    for name in plan["removed"]:
        default, factory = fields[name].default, fields[name].default_factory
        if default is dataclasses.MISSING and factory is dataclasses.MISSING:
            raise ValueError(f"the edit removes the required field {name!r}")
        object.__setattr__(edited, name, default if factory is dataclasses.MISSING else factory())
    return edited


def _edit_model(model: Any, plan: EditPlan, approved: Any) -> Any:
    edited, cls = _copy_without_caches(model), type(model)
    if cls.__pydantic_root_model__:
        return edited.model_copy(update={"root": _edit_field(model, "root", plan, approved)})
    if "members" not in plan:
        raise TypeError(f"{cls.__name__} serialises to a list, so its fields cannot be edited")
    field_names, extra = get_field_names(model), edited.__pydantic_extra__
    updates = {}
    for json_name in [*plan["members"], *plan["removed"]]:
        name, field_plan = field_names.get(json_name), plan["members"].get(json_name)
        if name is None and extra is None:
            raise ValueError(f"{cls.__name__} has no field {json_name!r}")
        if name is None and field_plan is None:
            extra.pop(json_name, None)
        elif name is None:
            extra[json_name] = apply_edit(
                extra.get(json_name), field_plan, approved[json_name], Any
            )
        elif field_plan is not None:
            updates[name] = _edit_field(model, name, field_plan, approved[json_name])
        elif cls.model_fields[name].is_required():
            raise ValueError(f"the edit removes the required field {json_name!r}")
        else:
            field = cls.model_fields[name]
            updates[name] = field.get_default(call_default_factory=True, validated_data=vars(model))
    return edited.model_copy(update=updates)


def _edit_field(model: Any, name: str, plan: EditPlan, approved: Any) -> Any:
    old_value = getattr(model, name)
    if _is_serialized_as_is(model, name, old_value) or plan != "replace":
        value = apply_edit(old_value, plan, approved, type(model).model_fields[name].annotation)
        if _is_serialized_as_is(model, name, value):
            _check_field(model, name, value)
            return value
        if plan != "replace" and serialize_field(model, name, value) == approved:
            return value
    # The reviewer edited a serializer's output, such as dollars for cents, so a validator has to
    # convert it back. Text for text is accepted as it is, since a mask has no inverse.
    if plan == "replace":
        value = validate_field(model, name, approved)
        if isinstance(value, str) or serialize_field(model, name, value) == approved:
            return value
    raise ValueError(f"the field {name!r} has a serializer whose output cannot be converted back")


def _is_serialized_as_is(model: Any, name: str, value: Any) -> bool:
    try:
        return bool(serialize_field(model, name, value) == to_artefact(value))
    except ValueError:
        return False


def _check_field(model: Any, name: str, value: Any) -> None:
    """Let the field's validators refuse `value`. It is already in its final form."""
    if is_record_type(type(value)):
        return

    def find_error(candidate: Any) -> Exception | None:
        try:
            validate_field(model, name, copy.copy(candidate))
        except Exception as error:
            return error
        return None

    # A validator that refuses its own earlier output expects another form, and cannot judge.
    error = find_error(value)
    if error is not None and find_error(getattr(model, name)) is None:
        raise ValueError(str(error)) from None


def _copy_without_caches(record: Any) -> Any:
    duplicate = copy.copy(record)
    attributes = getattr(duplicate, "__dict__", {})
    for name in list(attributes):
        if isinstance(getattr(type(record), name, None), functools.cached_property):
            del attributes[name]
    return duplicate
