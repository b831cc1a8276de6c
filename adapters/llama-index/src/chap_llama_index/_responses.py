"""Builds the response event for a review that has ended."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chap_coordinator.gate import Standing

#: The fields that `build_response` always sets.
STANDARD_FIELDS = frozenset(
    {"task_id", "outcome", "decision", "response", "rationale", "user_name"}
)


def build_response(
    event_type: Any, task_id: str, status: Standing, fields: Mapping[str, Any]
) -> Any:
    """Raises `ValueError` if `fields` contradicts the decision or does not fit `event_type`."""
    approval = "override" if status.edited else "approve"
    decisions = {"approved": approval, "rejected": "reject", "revise": "reject"}
    artefact = status.artefact if status.approved else None
    logged = {
        "task_id": task_id,
        "outcome": status.outcome,
        "decision": decisions.get(status.outcome),
        "response": artefact,
        "rationale": status.reason,
        "user_name": status.decided_by[-1] if status.decided_by else None,
    }
    for name in ("task_id", "outcome", "decision"):
        if fields.get(name, logged[name]) != logged[name]:
            raise ValueError(
                f"field {name}={fields[name]!r} contradicts {task_id}, "
                f"whose {name} is {logged[name]!r}"
            )
    response = fields.get("response", artefact)
    is_comment = isinstance(response, str) and not isinstance(status.artefact, str)
    if response != artefact and not is_comment:
        raise ValueError(f"field 'response' is not the approved artefact of {task_id}")
    # Without an approval, the proposal supplies only the fields that the event requires.
    members = status.artefact if isinstance(status.artefact, dict) else {}
    declared = {
        name: members[name]
        for name, field in event_type.model_fields.items()
        if name in members and (status.approved or field.is_required())
    }
    values = {**declared, **logged, **fields}
    fallbacks = _list_fallbacks(event_type, status)
    while True:
        try:
            return event_type(**values)
        except ValueError as error:
            names = [
                name for name in _get_invalid_fields(error) - set(fields) if fallbacks.get(name)
            ]
            if not names:
                raise
            values.update({name: fallbacks[name].pop(0) for name in names})


def _list_fallbacks(event_type: Any, status: Standing) -> dict[str, list[Any]]:
    """Return the values to try, in order, for a field whose type refuses the logged value."""
    # A text proposal must not read as the reviewer's response to it.
    proposals = [] if isinstance(status.artefact, str) else [status.artefact]
    responses = [*proposals, status.reason or status.outcome]
    if getattr(event_type.model_fields.get("response"), "annotation", None) is bool:
        responses = [status.approved]
    return {
        "response": responses,
        "approved": [status.approved],
        "decision": [status.outcome],
        "rationale": [""],
        "user_name": [""],
    }


def _get_invalid_fields(error: ValueError) -> set[str]:
    """Return the names of the fields in a pydantic `ValidationError`."""
    details = error.errors() if hasattr(error, "errors") else []
    return {detail["loc"][0] for detail in details if detail["loc"]}


def meets_requirements(event: Any, requirements: Mapping[str, Any]) -> bool:
    return all(getattr(event, name, None) == value for name, value in requirements.items())
