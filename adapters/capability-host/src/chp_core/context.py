"""The context through which a handler emits events and calls other capabilities."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from chap_coordinator import _native
from chap_coordinator._values import to_json_value

from ._protocols import CapabilityHost
from .result import CorrelationContext, InvocationResult

JsonObject = Mapping[str, Any]


class CapabilityExecutionContext:
    __slots__ = ("_execution", "_identity", "actor", "host", "metadata", "subject")

    def __init__(
        self,
        host: CapabilityHost,
        execution: _native.Execution,
        subject: JsonObject | None,
        actor: JsonObject | None,
        metadata: JsonObject | None,
    ) -> None:
        self.host = host
        self.subject = subject
        self.actor = actor
        self.metadata = metadata
        self._execution = execution
        self._identity = execution.get_identity()

    @property
    def invocation_id(self) -> str:
        return self._identity[0]

    @property
    def correlation(self) -> CorrelationContext:
        return CorrelationContext._from_json(self._identity[1])

    @property
    def correlation_id(self) -> str:
        return self.correlation.correlation_id

    def child_correlation(self) -> CorrelationContext:
        """The correlation of a call that this one causes."""
        return replace(self.correlation, causation_id=self.invocation_id)

    def emit(self, event_type: str, payload: JsonObject | None = None) -> str:
        """Record an event, without its secrets, and return its id."""
        return self.host._native.emit(self._execution, event_type, to_json_value(payload or {}))

    def replay(self, correlation_id: str | None = None) -> list[dict[str, Any]]:
        return self.host.replay(correlation_id or self.correlation_id)

    def invoke(
        self, capability_id: str, payload: JsonObject | None = None, **options: Any
    ) -> InvocationResult:
        """Call another capability, through every gate, as caused by this call."""
        return self.host.invoke(capability_id, payload, **self._inherit_options(options))

    async def ainvoke(
        self, capability_id: str, payload: JsonObject | None = None, **options: Any
    ) -> InvocationResult:
        return await self.host.ainvoke(capability_id, payload, **self._inherit_options(options))

    def _inherit_options(self, options: dict[str, Any]) -> dict[str, Any]:
        return {"correlation": self.child_correlation(), "subject": self.subject, **options}
