"""Limits on the risk that capabilities declare."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from chap_coordinator._values import to_json_value

from ._protocols import CapabilityHost
from .descriptor import Risk


@dataclass(frozen=True)
class GuardrailDefinition:
    id: str
    capability_id_pattern: str
    max_risk_level: Risk


@dataclass(frozen=True)
class RuleBasedSafetyEvaluator:
    """Denies with `risk_tier_exceeded` above `max_risk_tier`, or with `safety_blocked`."""

    guardrails: Sequence[GuardrailDefinition] = ()
    _: KW_ONLY
    max_risk_tier: Risk | None = None


def register_safety_capability(host: CapabilityHost, evaluator: RuleBasedSafetyEvaluator) -> None:
    """Make `evaluator` the host's last gate, in place of any earlier one."""
    if type(evaluator) is not RuleBasedSafetyEvaluator:
        # Only its fields reach the core, so a subclass's own checks would never run.
        raise TypeError("the evaluator must be a RuleBasedSafetyEvaluator, and no subclass")
    host._native.set_safety(to_json_value(evaluator))
