"""A private copy of the caller's value, from which the approved value is built."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Mapping
from typing import Any

from .. import _native
from .._values import (
    JSON_SCALAR_TYPES,
    is_model_type,
    is_numpy_type,
    is_secret_type,
    to_artefact,
    to_unencoded_artefact,
)
from ..errors import NoJsonForm
from .containers import rebuild_mapping, rebuild_sequence
from .editing import EditPlan, apply_edit
from .secrets import find_credentials, list_excluded_values
from .value_types import ValueTypes, list_value_types


class Snapshot:
    """Copies containers, dataclasses and pydantic models. Other objects are shared."""

    def __init__(self, value: Any) -> None:
        #: Secrets and excluded fields in `value`, for `collect_secrets`.
        self.hidden_values: list[Any] = []
        self._active_ids: set[int] = set()
        try:
            self.value = self._copy_value(value)
        except RecursionError:
            raise NoJsonForm("the value is nested too deeply") from None
        self._is_encoded = False
        try:
            #: What the reviewer sees.
            self.artefact = to_unencoded_artefact(self.value)
        except NoJsonForm:
            self._is_encoded = True
        if self._is_encoded:
            self.artefact = to_artefact(self.value)

    def list_value_types(self) -> ValueTypes:
        return list_value_types(self.value) if self._is_encoded else []

    def plan_edit(self, approved: Any) -> EditPlan:
        return _native.plan_edit(self.artefact, approved)

    def apply_approved(self, approved: Any, declared: Any = Any) -> Any:
        """Return the value with only the differences between `artefact` and `approved` applied.

        Raises `TypeError` or `ValueError` if an edited part does not fit its type.
        """
        return apply_edit(self.value, self.plan_edit(approved), approved, declared)

    def _copy_value(self, value: Any) -> Any:
        # A cycle is possible in a hidden field, such as a reference to a parent.
        if type(value) in JSON_SCALAR_TYPES or id(value) in self._active_ids:
            return value
        self._active_ids.add(id(value))
        duplicate = self._copy_object(value)
        self._active_ids.remove(id(value))
        return duplicate

    def _copy_object(self, value: Any) -> Any:
        cls = type(value)
        if cls is not dict and is_model_type(cls):
            return self._copy_model(value)
        if isinstance(value, (list, tuple)):
            return rebuild_sequence(value, [self._copy_value(item) for item in value])
        if isinstance(value, Mapping):
            return rebuild_mapping(value, self._copy_members(value))
        if dataclasses.is_dataclass(cls):
            duplicate = copy.copy(value)
            for field in dataclasses.fields(cls):
                item = self._copy_value(getattr(value, field.name))
                object.__setattr__(duplicate, field.name, item)
            self.hidden_values += list_excluded_values(value)
            return duplicate
        if is_secret_type(cls):
            self.hidden_values.append(value)
        if isinstance(value, (set, frozenset)):
            for item in value:
                self._copy_value(item)  # Collects its hidden values.
        is_mutable = isinstance(value, (set, bytearray)) or is_numpy_type(cls)
        return copy.copy(value) if is_mutable else value

    def _copy_members(self, members: Mapping[Any, Any]) -> dict[Any, Any]:
        return {key: self._copy_value(item) for key, item in members.items()}

    def _copy_model(self, model: Any) -> Any:
        duplicate = copy.copy(model)
        for storage in (vars(duplicate), duplicate.model_extra, duplicate.__pydantic_private__):
            if storage:
                storage.update(self._copy_members(storage))
        self.hidden_values += list_excluded_values(model)
        self.hidden_values += find_credentials(model.__pydantic_private__ or {})
        return duplicate
