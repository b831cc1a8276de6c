"""Converts a proposed value to an artefact, and an approved artefact back to the caller's value."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from chap_coordinator._arguments.secrets import collect_secrets
from chap_coordinator._arguments.snapshot import Snapshot
from chap_coordinator._values import is_record_type, simplify_value
from chap_coordinator.errors import NoJsonForm

from ._events import (
    DYNAMIC_FIELDS,
    EventFields,
    flatten_events,
    get_fields,
    get_proposed_value,
    unflatten_events,
)


class Proposal:
    """A snapshot of a proposed value."""

    def __init__(self, value: Any) -> None:
        try:
            self._snapshot = Snapshot(flatten_events(value))
        except RecursionError:
            raise NoJsonForm("the value is nested too deeply") from None
        self.artefact = self._snapshot.artefact
        self.secrets = collect_secrets(self._snapshot.hidden_values)

    def apply_approved(self, approved: Any) -> Any:
        """Return the caller's value with only the reviewer's changes applied."""
        return unflatten_events(self._snapshot.apply_approved(approved))


class _RecordProposal(Proposal):
    """All the fields of an event, a model or a dataclass that has no `proposed` value."""

    def __init__(self, record: Any) -> None:
        super().__init__(record)
        self._omitted_fields = {"proposed": None} if "proposed" in self.artefact else {}
        self.artefact = {name: item for name, item in self.artefact.items() if name != "proposed"}

    def apply_approved(self, approved: Any) -> Any:
        if not isinstance(approved, dict):
            return approved
        record = super().apply_approved({**self._omitted_fields, **approved})
        fields = (
            record if isinstance(record, EventFields) else EventFields(get_fields(record), record)
        )
        if "proposed" not in approved:
            fields.pop("proposed", None)
        return fields


class LegacyProposal(Proposal):
    """The proposal of a review that 0.4.0 opened, with nested events' dynamic fields in `_data`."""

    def apply_approved(self, approved: Any) -> Any:
        return super().apply_approved(_hoist_dynamic_fields(approved, self.artefact))


def create_proposal(event: Any) -> Proposal:
    """Take a snapshot of the event's `proposed` field or, without one, of all of its fields."""
    is_whole_record = (
        is_record_type(type(event))
        and not getattr(type(event), "__pydantic_root_model__", False)
        and get_fields(event).get("proposed") is None
        and isinstance(simplify_value(event), dict)
    )
    return _RecordProposal(event) if is_whole_record else Proposal(get_proposed_value(event))


def _hoist_dynamic_fields(value: Any, template: Any) -> Any:
    """Merge each `_data` object into its parent, unless `template` has that key there too."""
    if isinstance(value, list):
        templates = template if isinstance(template, list) and template else [None]
        return [
            _hoist_dynamic_fields(item, templates[min(index, len(templates) - 1)])
            for index, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    members, template = dict(value), template if isinstance(template, Mapping) else {}
    if DYNAMIC_FIELDS not in template and isinstance(members.get(DYNAMIC_FIELDS), dict):
        members.update(members.pop(DYNAMIC_FIELDS))
    return {name: _hoist_dynamic_fields(item, template.get(name)) for name, item in members.items()}
