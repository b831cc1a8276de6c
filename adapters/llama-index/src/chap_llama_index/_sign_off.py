"""Converts the events of a recorded decision to JSON's types."""

from __future__ import annotations

import contextlib
import marshal
from collections.abc import Mapping
from typing import Any

from chap_coordinator._values import is_model_type
from chap_coordinator.errors import NoJsonForm

from ._proposal import Proposal, create_proposal

#: The response's fields that a sign-off has parameters for.
SIGN_OFF_FIELDS = frozenset({"response", "user_name", "rationale", "tags", "intent_preserved"})


def has_only_builtin_types(value: Any) -> bool:
    """`marshal` refuses every other type, and is much faster than a traversal in Python."""
    try:
        marshal.dumps(value)
    except ValueError:
        return False
    return True


def render_sign_off(sign_off: Mapping[str, Any], input_event: Any) -> dict[str, Any]:
    """Flatten events and mask secrets. `input_event` is None if `proposed` was passed."""
    rendered = {**sign_off}
    for name in ("diff", "response", "returned"):
        rendered[name] = Proposal(sign_off[name]).artefact
    is_explicit = input_event is None
    proposal = Proposal(sign_off["proposed"]) if is_explicit else create_proposal(input_event)
    return {**rendered, "proposed": proposal.artefact}


def render_response_fields(event: Any, fields: Mapping[str, Any], proposed: Any) -> dict[str, Any]:
    """Return the fields in which a typed response can edit or reject.

    A field with no JSON form is omitted, unless `proposed` has a field of that name.
    """
    if is_model_type(type(event)):
        with contextlib.suppress(NoJsonForm):
            artefact = Proposal(event).artefact
            fields = artefact if isinstance(artefact, dict) else fields
    rendered = {}
    for name, value in fields.items():
        if name in SIGN_OFF_FIELDS or not isinstance(name, str):
            continue
        try:
            rendered[name] = value if type(value) is str else Proposal(value).artefact
        except NoJsonForm:
            if name == "proposed" or (isinstance(proposed, Mapping) and name in proposed):
                raise
    return rendered
