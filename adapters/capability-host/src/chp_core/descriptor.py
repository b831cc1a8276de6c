"""What a capability declares about itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeVar

Risk = Literal["low", "medium", "high", "critical"]
Function = TypeVar("Function", bound=Callable[..., Any])

DESCRIPTOR_ATTRIBUTE = "__chp_descriptor__"


@dataclass(frozen=True)
class AutonomyProfile:
    tier: Literal["automated", "supervised", "approval_required", "human_driven"] = "supervised"
    action_limit: int | None = None
    """How many executions one correlation may start."""


@dataclass(frozen=True)
class InvariantDescriptor:
    id: str
    kind: str
    description: str = ""
    enforcement: str = "declarative"
    """Only `host` invariants are checked."""
    failure_behavior: str = "deny"
    parameters: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class CapabilityDescriptor:
    id: str
    version: str
    description: str
    _: KW_ONLY
    risk: Risk = "low"
    modes: Sequence[str] | None = None
    input_schema: Mapping[str, Any] | None = None
    """By default, derived from the handler's signature."""
    invariants: Sequence[InvariantDescriptor | Mapping[str, Any]] | None = None
    autonomy: AutonomyProfile | Mapping[str, Any] | None = None
    timeout_s: float | None = None

    # Descriptive fields, which the host does not enforce.
    name: str | None = None
    category: str | None = None
    provider: str | None = None
    owner: str | None = None
    status: str = "draft"
    idempotency: str = "optional"
    output_schema: Mapping[str, Any] | None = None
    side_effects: Sequence[str] | None = None
    emits: Sequence[str] | None = None
    tags: Sequence[str] | None = None
    metadata: Mapping[str, Any] | None = None

    @property
    def capability_uri(self) -> str:
        return f"{self.id}:{self.version}"


def capability(
    *, id: str, version: str, description: str, **fields: Any
) -> Callable[[Function], Function]:
    """Declare a function for `host.register`. The keywords are `CapabilityDescriptor`'s.

    The function is left as it is, so calling it directly passes no gate.
    """
    descriptor = CapabilityDescriptor(id, version, description, **fields)

    def attach_descriptor(function: Function) -> Function:
        setattr(function, DESCRIPTOR_ATTRIBUTE, descriptor)
        return function

    return attach_descriptor
