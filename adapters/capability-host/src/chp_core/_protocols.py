"""What a handler's context and the safety evaluator need of a host."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from chap_coordinator import _native

from .result import InvocationResult


class CapabilityHost(Protocol):
    _native: _native.Host

    @property
    def invoke(self) -> Callable[..., InvocationResult]: ...
    @property
    def ainvoke(self) -> Callable[..., Awaitable[InvocationResult]]: ...
    def replay(self, correlation_id: str) -> list[dict[str, Any]]: ...
