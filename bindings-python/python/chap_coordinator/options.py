"""The options of an embedded coordinator."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Callable, Mapping
from typing import Any, Literal

from . import _native
from .types import AuditEntry, Task

JsonObject = dict[str, Any]
AuditListener = Callable[[str, AuditEntry], object]


@dataclasses.dataclass
class CoordinatorOptions:
    """Callbacks run with no lock held and may call the coordinator.

    One that raises is logged on the `chap_coordinator` logger. If the call needed its result,
    the call is refused.
    """

    deterministic_ids: bool = False
    """Generate sequential ids, so that two runs can be compared."""
    deterministic_clock: bool = False
    """Start at a fixed time and move one second for each call."""
    enable_chain: bool = True
    """Link each entry to the one before it."""
    require_signatures: bool = False
    """Refuse calls that no key of their sender has signed."""
    enforce_step_up: bool = False
    """Refuse privileged calls unless their sender signed in recently."""
    require_read_membership: bool = False
    """Let only members read a workspace."""
    max_envelope_bytes: int = 17 << 20
    """The largest call, in canonical form."""
    on_audit: AuditListener | None = None
    """Called with the workspace's name and each entry, after its commit."""
    on_auto_escalate: Callable[[Task, str], object] | None = None
    """Called with a task that `escalate.auto` escalated, and its recipient."""
    verify_oidc_token: Callable[[str], JsonObject | None] | None = None
    """Returns a token's claims, or `None` to refuse it."""
    verify_vc: Callable[[JsonObject], JsonObject | None] | None = None
    """Returns a presentation's subject, or `None` to refuse it."""
    scitt_submitter: Callable[[JsonObject], JsonObject | None] | None = None
    """Submits a statement and returns its receipt."""
    verify_scitt_receipt: Callable[[JsonObject], bool] | None = None
    """Returns whether a receipt is valid. Without this hook, no receipt is."""
    routing_policy: Callable[[Task, list[str]], JsonObject] | None = None
    """Chooses among candidates for `task.route`: `{"selected": ..., "rationale": ...}`."""
    review_depth_policy: Callable[[Task, JsonObject], JsonObject] | None = None
    """Computes `review.depth` from the routing hints: `{"depth": ..., "rationale": ...}`."""
    escalation_policy: Callable[[Task, JsonObject], JsonObject] | None = None
    """Computes `escalate.auto` from the routing hints: `{"escalate": ..., "to": ...}`."""
    default_profiles: list[str] = dataclasses.field(
        default_factory=lambda: ["core/1.0", "review/1.0"]
    )
    """The profiles of a workspace, unless it names its own."""
    store: _native.Store | None = None
    """A `SqliteStore` or a `MemoryStore`. Without one, workspaces last as long as the object."""
    on_store_error: Callable[[Exception, JsonObject], object] | None = None
    """Called on a store failure that `dispatch` or `dispatch_batch` returned as `-32603`.

    It gets a `StoreError` and `{"id": workspace}`. Typed calls and the gate raise instead.
    """
    record_refusals: bool = False
    """Log refused calls too, as CHAP 0.3 does."""
    integers_only: bool = False
    """Refuse fractions, for a log that the reference coordinator must verify."""
    signature_policy: Literal["all", "humans"] = "all"
    """Whose calls must be signed, where signatures are required."""
    checkpoint_key: str | os.PathLike[str] | None = None
    """The file of the key that signs checkpoints. By default one is made beside the store."""
    oidc: Mapping[str, Any] | None = None
    """Verifies ID tokens: `{"issuer": url, "audience": client id}`."""
    credentials: Mapping[str, Any] | None = None
    """Verifies presentations: `{"trusted_issuers": [did, ...], "audience": name}`."""
    scitt: Mapping[str, Any] | None = dataclasses.field(default=None, repr=False)
    """A transparency service: `{"url": ..., "public_key": jwk}`, and a bearer `"token"` if any."""

    def __setattr__(self, name: str, value: Any) -> None:
        # A check that is enabled after the start would silently have no effect.
        if vars(self).get("_is_frozen"):
            raise AttributeError(
                f"{name} is fixed once a coordinator starts: pass it to Coordinator"
            )
        super().__setattr__(name, value)

    def _freeze(self, **changes: Any) -> CoordinatorOptions:
        frozen = dataclasses.replace(self, **changes)
        vars(frozen)["_is_frozen"] = True
        return frozen
