"""The read-only records and views that `Coordinator.workspaces` and the callbacks give."""

from ._state.model import (
    AuditEntry,
    Deliberation,
    Handoff,
    HandoffTask,
    KeyRecord,
    Member,
    Mode,
    OverrideArtefact,
    ParticipantType,
    ReviewState,
    RouteDecisionArtefact,
    SnapshotArtefact,
    Task,
    TaskHistoryEntry,
    TaskState,
    WhisperPrompt,
)
from ._state.views import Workspace

__all__ = [
    "AuditEntry",
    "Deliberation",
    "Handoff",
    "HandoffTask",
    "KeyRecord",
    "Member",
    "Mode",
    "OverrideArtefact",
    "ParticipantType",
    "ReviewState",
    "RouteDecisionArtefact",
    "SnapshotArtefact",
    "Task",
    "TaskHistoryEntry",
    "TaskState",
    "WhisperPrompt",
    "Workspace",
]
