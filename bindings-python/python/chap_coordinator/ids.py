"""ULIDs, with the prefixes that CHAP gives them."""

from __future__ import annotations

from . import _native


class IdFactory:
    """`Coordinator.ids` draws from the coordinator's own sequence. A new factory has its own."""

    def __init__(self, deterministic: bool = False) -> None:
        _, self._source = _native.create_embedded_client(
            None, {"deterministic_ids": deterministic}, [], None
        )

    @classmethod
    def _from_coordinator(cls, source: _native.EmbeddedCoordinator) -> IdFactory:
        factory = cls.__new__(cls)
        factory._source = source
        return factory

    def ulid(self) -> str:
        return self.task_id().partition("_")[2]

    def envelope_id(self) -> str:
        return self.ulid()

    def task_id(self) -> str:
        return self._source.generate_id("tsk")

    def artefact_id(self) -> str:
        return self._source.generate_id("art")

    def logical_id(self) -> str:
        return self._source.generate_id("lgl")

    def workspace_id(self) -> str:
        return self._source.generate_id("wsp")

    def deliberation_id(self) -> str:
        return self._source.generate_id("dlb")

    def handoff_id(self) -> str:
        return self._source.generate_id("hnd")

    def snapshot_id(self) -> str:
        return self._source.generate_id("snp")
