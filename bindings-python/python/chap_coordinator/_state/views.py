"""Views that read the store on access, so that none holds a log or a workspace in memory.

A deep copy of a view is plain data, which is how `dataclasses.asdict` converts one.
"""

# ruff: noqa: RUF009
from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Generic, Literal, TypeVar, cast, overload

from .. import _native
from ..canonical import ZERO_HASH
from . import model
from .model import AuditEntry
from .record import Record

_Record = TypeVar("_Record", bound=Record)
_Value = TypeVar("_Value")
_PAGE_SIZE = 256


class CollectionView(Mapping[str, _Record]):
    """One collection of a workspace, by id, oldest first."""

    def __init__(self, workspace: Workspace, name: str, record_type: type[_Record]) -> None:
        self._source, self._workspace = workspace._source, workspace.id
        self._name, self._record_type = name, record_type

    def __getitem__(self, key: str) -> _Record:
        stored = isinstance(key, str) and self._source.get_object(self._workspace, self._name, key)
        if not stored:
            raise KeyError(key)
        return self._record_type._from_json(stored)

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.list_ids(self._workspace, self._name))

    def __len__(self) -> int:
        stored_count: int | None = self._source.get_head(self._workspace).get(self._name)
        return (
            len(self._source.list_ids(self._workspace, self._name))
            if stored_count is None
            else stored_count
        )

    def __repr__(self) -> str:
        return f"<{len(self)} {self._name} of {self._workspace}>"

    def __deepcopy__(self, memo: object) -> dict[str, Any]:
        return {key: asdict(record) for key, record in self.items()}


class LogView(Sequence[AuditEntry]):
    """A workspace's entries. A slice is a list."""

    def __init__(self, workspace: Workspace) -> None:
        self._source, self._workspace = workspace._source, workspace.id

    def __len__(self) -> int:
        return int(self._source.get_head(self._workspace)["length"])

    @overload
    def __getitem__(self, index: int) -> AuditEntry: ...
    @overload
    def __getitem__(self, index: slice) -> list[AuditEntry]: ...
    def __getitem__(self, index: int | slice) -> AuditEntry | list[AuditEntry]:
        selection = range(len(self))[index]
        if isinstance(selection, int):
            return self._read_entries(selection, selection + 1)[0]
        if selection.step == 1 and selection:
            return self._read_entries(selection.start, selection.stop)
        return [self._read_entries(seq, seq + 1)[0] for seq in selection]

    def __iter__(self) -> Iterator[AuditEntry]:
        length = len(self)
        for start in range(0, length, _PAGE_SIZE):
            yield from self._read_entries(start, min(start + _PAGE_SIZE, length))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, LogView | list):
            return NotImplemented
        return len(self) == len(other) and all(
            left == right for left, right in zip(self, other, strict=False)
        )

    def __repr__(self) -> str:
        return f"<{len(self)} entries of {self._workspace}>"

    def __deepcopy__(self, memo: object) -> list[dict[str, Any]]:
        return [asdict(entry) for entry in self]

    def _read_entries(self, start: int, stop: int) -> list[AuditEntry]:
        return list(
            map(AuditEntry._from_json, self._source.read_entries(self._workspace, start, stop))
        )


class _LiveAttribute(Generic[_Value]):
    """An attribute that `read(workspace, name)` computes on each access."""

    def __init__(self, read: Callable[[Workspace, str], _Value]) -> None:
        self._read_value = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, workspace: Workspace | None, owner: type) -> _Value:
        return cast(_Value, self) if workspace is None else self._read_value(workspace, self._name)


def _define_setting() -> _LiveAttribute[Any]:
    return _LiveAttribute(lambda workspace, name: workspace._read_settings().get(name))


def _define_collection(record_type: type[_Record]) -> _LiveAttribute[Mapping[str, _Record]]:
    return _LiveAttribute(lambda workspace, name: CollectionView(workspace, name, record_type))


def _get_state(workspace: Workspace, _: str) -> Literal["active", "paused"]:
    return "paused" if workspace._read_settings()["paused"] else "active"


def _get_chain_head(workspace: Workspace, _: str) -> str | None:
    link: str = workspace._source.get_head(workspace.id)["link"]
    return None if link == ZERO_HASH else link


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Workspace:
    """A live view: each attribute shows what the store holds now.

    `dataclasses.asdict` copies the whole workspace, log included, into plain data.
    """

    id: str
    created: _LiveAttribute[str] = _define_setting()
    state: _LiveAttribute[Literal["active", "paused"]] = _LiveAttribute(_get_state)
    profiles: _LiveAttribute[list[str]] = _define_setting()
    mode: _LiveAttribute[model.Mode] = _define_setting()
    mode_ceiling: _LiveAttribute[model.Mode] = _define_setting()
    routing_policy_uri: _LiveAttribute[str | None] = _define_setting()
    step_up_window_sec: _LiveAttribute[int] = _define_setting()
    min_acr: _LiveAttribute[str | None] = _define_setting()
    join_policy: _LiveAttribute[Literal["open", "invite"]] = _define_setting()
    review_rule: _LiveAttribute[str] = _define_setting()
    members: _LiveAttribute[Mapping[str, model.Member]] = _define_collection(model.Member)
    tasks: _LiveAttribute[Mapping[str, model.Task]] = _define_collection(model.Task)
    overrides: _LiveAttribute[Mapping[str, model.OverrideArtefact]] = _define_collection(
        model.OverrideArtefact
    )
    whispers: _LiveAttribute[Mapping[str, model.WhisperPrompt]] = _define_collection(
        model.WhisperPrompt
    )
    deliberations: _LiveAttribute[Mapping[str, model.Deliberation]] = _define_collection(
        model.Deliberation
    )
    handoffs: _LiveAttribute[Mapping[str, model.Handoff]] = _define_collection(model.Handoff)
    snapshots: _LiveAttribute[Mapping[str, model.SnapshotArtefact]] = _define_collection(
        model.SnapshotArtefact
    )
    route_decisions: _LiveAttribute[Mapping[str, model.RouteDecisionArtefact]] = _define_collection(
        model.RouteDecisionArtefact
    )
    audit: _LiveAttribute[Sequence[AuditEntry]] = _LiveAttribute(
        lambda workspace, _: LogView(workspace)
    )
    chain_head: _LiveAttribute[str | None] = _LiveAttribute(_get_chain_head)
    chain_enabled: _LiveAttribute[bool] = _LiveAttribute(
        lambda workspace, _: workspace.chain_head is not None
    )

    def __init__(self, name: str, source: _native.EmbeddedCoordinator) -> None:
        self._source: _native.EmbeddedCoordinator
        vars(self).update(id=name, _source=source)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, dict):
            return asdict(self) == other
        return isinstance(other, Workspace) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return f"<workspace {self.id}>"

    def __deepcopy__(self, memo: object) -> dict[str, Any]:
        return asdict(self)

    def has_profile(self, profile_id: str) -> bool:
        """`profile_id` is `review/1.0`, or `review` for any version."""
        return any(profile_id in (name, name.partition("/")[0]) for name in self.profiles)

    def _read_settings(self) -> dict[str, Any]:
        return self._source.get_object(self.id, "workspace", "") or {}


class WorkspacesView(Mapping[str, Workspace]):
    def __init__(self, source: _native.EmbeddedCoordinator) -> None:
        self._source = source

    def __getitem__(self, name: str) -> Workspace:
        if isinstance(name, str) and (workspace := Workspace(name, self._source))._read_settings():
            return workspace
        raise KeyError(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._source.list_workspace_names())

    def __len__(self) -> int:
        return len(self._source.list_workspace_names())

    def __repr__(self) -> str:
        return f"<{len(self)} workspaces>"
