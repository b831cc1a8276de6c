from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Protocol

from ..descriptor import CapabilityDescriptor
from ..host import LocalCapabilityHost


@dataclass(frozen=True)
class HostedCapability:
    descriptor: CapabilityDescriptor
    handler: Callable[..., Any]
    enabled: bool = True


class CapabilityAdapter(Protocol):
    def capabilities(self) -> Iterable[HostedCapability]: ...


def register_adapter(
    host: LocalCapabilityHost, adapter: CapabilityAdapter
) -> list[CapabilityDescriptor]:
    return [
        host.register(hosted.descriptor, hosted.handler, enabled=hosted.enabled)
        for hosted in adapter.capabilities()
    ]
