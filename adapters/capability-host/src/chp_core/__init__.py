"""A capability host: calls pass through policy and approval, and leave evidence."""

from . import _coordinator_check  # noqa: F401
from .adapters import CapabilityAdapter, HostedCapability, register_adapter
from .context import CapabilityExecutionContext
from .descriptor import AutonomyProfile, CapabilityDescriptor, InvariantDescriptor, capability
from .host import LocalCapabilityHost
from .result import CorrelationContext, DenialReason, InvocationResult
from .safety import GuardrailDefinition, RuleBasedSafetyEvaluator, register_safety_capability
from .store import SQLiteEvidenceStore

__all__ = [
    "AutonomyProfile",
    "CapabilityAdapter",
    "CapabilityDescriptor",
    "CapabilityExecutionContext",
    "CorrelationContext",
    "DenialReason",
    "GuardrailDefinition",
    "HostedCapability",
    "InvariantDescriptor",
    "InvocationResult",
    "LocalCapabilityHost",
    "RuleBasedSafetyEvaluator",
    "SQLiteEvidenceStore",
    "capability",
    "register_adapter",
    "register_safety_capability",
]
