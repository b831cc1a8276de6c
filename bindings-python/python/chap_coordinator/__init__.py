"""CHAP: an agent proposes, a person decides, and every accepted change goes on a log."""

from ._native import VERSION as __version__
from .canonical import ZERO_HASH, canonicalize, content_hash, sha256_hex
from .coordinator import Coordinator
from .crypto import Keyring, new_signing_key, public_jwk, sign, sign_envelope, verify
from .errors import (
    AlreadyClaimed,
    CoordinatorError,
    NoJsonForm,
    NotApproved,
    RunFailed,
    RunUnsettled,
    StoreError,
)
from .gate import Gate, Review, Standing
from .ids import IdFactory
from .jsonrpc import E, is_valid_envelope, make_response, rpc_error
from .options import CoordinatorOptions
from .patch import PatchError, apply_json_patch, diff_json
from .remote import Connection, connect
from .storage.sqlite import SqliteStore
from .storage.store import MemoryStore
from .types import (
    AuditEntry,
    Deliberation,
    Handoff,
    HandoffTask,
    KeyRecord,
    Member,
    OverrideArtefact,
    ReviewState,
    RouteDecisionArtefact,
    SnapshotArtefact,
    Task,
    TaskHistoryEntry,
    WhisperPrompt,
    Workspace,
)

__all__ = [
    "ZERO_HASH",
    "AlreadyClaimed",
    "AuditEntry",
    "Connection",
    "Coordinator",
    "CoordinatorError",
    "CoordinatorOptions",
    "Deliberation",
    "E",
    "Gate",
    "Handoff",
    "HandoffTask",
    "IdFactory",
    "KeyRecord",
    "Keyring",
    "Member",
    "MemoryStore",
    "NoJsonForm",
    "NotApproved",
    "OverrideArtefact",
    "PatchError",
    "Review",
    "ReviewState",
    "RouteDecisionArtefact",
    "RunFailed",
    "RunUnsettled",
    "SnapshotArtefact",
    "SqliteStore",
    "Standing",
    "StoreError",
    "Task",
    "TaskHistoryEntry",
    "WhisperPrompt",
    "Workspace",
    "__version__",
    "apply_json_patch",
    "canonicalize",
    "connect",
    "content_hash",
    "diff_json",
    "is_valid_envelope",
    "make_response",
    "new_signing_key",
    "public_jwk",
    "rpc_error",
    "sha256_hex",
    "sign",
    "sign_envelope",
    "verify",
]
