"""Validates a reviewer's edit with the tool's schema, which otherwise runs only after the claim."""

from __future__ import annotations

import copy
from typing import Any

from chap_coordinator._arguments.snapshot import Snapshot
from langchain_core.tools import BaseTool
from pydantic import ValidationError


def apply_validated_edit(tool: BaseTool | None, snapshot: Snapshot, approved: Any) -> Any:
    """Return the approved call's arguments, or raise if the tool would refuse the edit."""
    arguments = snapshot.apply_approved(approved["arguments"])
    if snapshot.plan_edit(approved["arguments"]) == "keep":
        return arguments
    if not isinstance(arguments, dict):
        raise TypeError(f"arguments must be an object, not {type(arguments).__name__}")
    # The proposal's own errors include the arguments that the node injects later.
    if errors := _list_errors(tool, arguments) - _list_errors(tool, snapshot.value):
        raise ValueError("; ".join(sorted(errors)))
    return arguments


def _list_errors(tool: BaseTool | None, arguments: dict[str, Any]) -> set[str]:
    schema: Any = getattr(tool, "args_schema", None)
    if not hasattr(schema, "model_validate"):
        return set()
    errors = set()
    if schema.model_config.get("extra") != "allow":
        fields = schema.model_fields
        names = {*fields, *(field.alias for field in fields.values())}
        errors = {f"{name}: the tool has no such argument" for name in arguments.keys() - names}
    try:
        schema.model_validate(copy.deepcopy(arguments))  # A validator may mutate its input.
    except ValidationError as error:
        errors |= {f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors()}
    return errors
