"""Sets of capabilities that are registered together. A provider's SDK is imported on first use."""

from .base import CapabilityAdapter, HostedCapability, register_adapter
from .models import ClaudeAdapter, GeminiAdapter, OpenAIAdapter

__all__ = [
    "CapabilityAdapter",
    "ClaudeAdapter",
    "GeminiAdapter",
    "HostedCapability",
    "OpenAIAdapter",
    "register_adapter",
]
