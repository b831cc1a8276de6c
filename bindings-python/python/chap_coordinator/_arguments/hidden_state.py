"""Keeps state that a reviewer never sees consistent with their edit."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from .._values import SECRET_MASK, is_model_type, is_record_type, is_secret_type
from .secrets import get_attributes, list_excluded_values


def has_hidden_state(value: Any) -> bool:
    if is_record_type(type(value)):
        if list_excluded_values(value) or _get_non_field_attributes(value):
            return True
        value = get_attributes(value)
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, (list, tuple, set, frozenset)):
        return any(map(has_hidden_state, value))
    return is_secret_type(type(value))


def check_no_mask(approved: Any) -> None:
    """Refuse a new value that holds a secret's mask, which the function would take literally."""
    if isinstance(approved, (dict, list)):
        for item in approved.values() if isinstance(approved, dict) else approved:
            check_no_mask(item)
    elif approved == SECRET_MASK:
        raise ValueError("the edit moves or copies a masked secret")


def update_derived_attributes(original: Any, edited: Any) -> Any:
    """Recompute each non-field attribute that the post-init hook reproduces for `original`."""
    attributes = _get_non_field_attributes(original)
    if not attributes:
        return edited
    try:
        reproduced = _derive_attributes(original)
    except Exception:
        return edited  # The hook needs an `InitVar`, or refuses its own output.
    derived_names = []
    for name, value in attributes.items():
        with contextlib.suppress(ValueError):  # An array has no truth value.
            if name in reproduced and reproduced[name] == value:
                derived_names.append(name)
    updated = _derive_attributes(edited) if derived_names else {}
    for name in updated.keys() & derived_names:
        if is_model_type(type(edited)):
            edited.__pydantic_private__[name] = updated[name]
        else:
            object.__setattr__(edited, name, updated[name])
    return edited


def _derive_attributes(record: Any) -> dict[str, Any]:
    """Run the post-init hook on a deep copy of the fields, so that `record` stays unchanged."""
    scratch = copy.copy(record)
    if is_model_type(type(record)):
        object.__setattr__(scratch, "__pydantic_private__", None)
        scratch = copy.deepcopy(scratch)
        scratch.model_post_init(None)
    else:
        for name in _get_non_field_attributes(record):
            object.__delattr__(scratch, name)
        scratch = copy.deepcopy(scratch)
        scratch.__post_init__()
    return _get_non_field_attributes(scratch)


def _get_non_field_attributes(record: Any) -> dict[str, Any]:
    if is_model_type(type(record)):
        return dict(record.__pydantic_private__ or {})
    field_names = {field.name for field in dataclasses.fields(record)}
    return {name: item for name, item in get_attributes(record).items() if name not in field_names}
