"""The review that `open_review` returns, and the in-memory state of each review."""

from __future__ import annotations

import asyncio
import collections
import dataclasses
import threading
from collections.abc import Callable, Mapping
from typing import Any

from chap_coordinator import Gate, Review
from chap_coordinator._arguments.callables import wrap_sync_action
from chap_coordinator._execution import Prepare, Secrets, run_once, run_once_async
from chap_coordinator._values import SECRET_MASK
from chap_coordinator.gate import Standing

from ._events import is_event
from ._proposal import Proposal, create_proposal

_MAX_CACHED_REVIEWS = 10_000


@dataclasses.dataclass
class ReviewState:
    """What the log does not store. It is lost on a restart, and a replay rebuilds it."""

    #: The proposal with the highest revision count so far.
    proposal: Proposal | None = None
    revision_count: int = 0
    #: The first step that opened the review.
    opening_step: str | None = None
    #: The step that opened the review and waits for its response itself.
    waiting_step: str | None = None
    #: The `fields` of the last `await_response`.
    response_fields: Mapping[str, Any] | None = None


class ReviewStateCache:
    """A thread-safe LRU cache, by task id."""

    def __init__(self) -> None:
        self._states: collections.OrderedDict[str, ReviewState] = collections.OrderedDict()
        self._lock = threading.Lock()
        #: Whether the driver adds fields to its responses, which the log cannot supply.
        self.has_custom_response_fields = False
        #: The event types that are known to carry a review's outcome.
        self.response_types: set[type] = set()

    def get_or_create(self, task_id: str) -> ReviewState:
        with self._lock:
            state = self._states.setdefault(task_id, ReviewState())
            self._states.move_to_end(task_id)
            if len(self._states) > _MAX_CACHED_REVIEWS:
                self._states.popitem(last=False)
            return state


class StepReview(Review):
    """A review whose revisions can be replayed, and whose action gets the caller's own values."""

    def __init__(
        self,
        gate: Gate,
        task_id: str,
        cache: ReviewStateCache,
        signing_key: Mapping[str, Any] | None,
    ) -> None:
        super().__init__(gate, task_id)
        self.cache = cache
        self.state = cache.get_or_create(task_id)
        self.revision_count = 0
        self._signing_key = signing_key

    def store_proposal(self, proposal: Proposal) -> None:
        # A replay submits the earlier drafts again, and may stop before the latest.
        if self.revision_count >= self.state.revision_count:
            self.state.proposal, self.state.revision_count = proposal, self.revision_count

    def revise(self, artefact: Any) -> None:
        """Submit the next revision. Replaying it with the same `artefact` changes nothing."""
        self._submit_revision(_create_revision(artefact))

    async def arevise(self, artefact: Any) -> None:
        await asyncio.to_thread(self._submit_revision, _create_revision(artefact))

    def _submit_revision(self, proposal: Proposal) -> None:
        self._native.revise(self.task_id, proposal.artefact, self.revision_count)
        self.revision_count += 1
        self.store_proposal(proposal)

    async def find_past_round(self, current: Standing) -> Standing | None:
        """Return how the round that this replay has reached ended, if a later round has begun."""
        gate = self.gate
        query: Any = {"task_id": self.task_id, "method": "decide.reject"}
        page = await asyncio.to_thread(
            gate.coordinator.signed_api(self._signing_key).audit.read,
            workspace=gate.workspace,
            from_=gate.agent,
            filter=query,
        )
        rejections: list[Any] = [entry["envelope"]["params"] for entry in page["entries"]]
        revision_requests = [params for params in rejections if params.get("request_revision")]
        if current.outcome == "revise":
            del revision_requests[-1:]
        if self.revision_count >= len(revision_requests):
            return None
        request = revision_requests[self.revision_count]
        return dataclasses.replace(
            current, outcome="revise", decided_by=[request["from"]], reason=request.get("comment")
        )

    def run(self, action: Callable[[Any], Any]) -> Any:
        call_action = wrap_sync_action(action)
        if (proposal := self.state.proposal) is None:
            self._check_unmasked(self.wait(0))
        result = run_once(self._native, self.task_id, call_action, *_bind_proposal(proposal))[1]
        self.state.proposal = None
        return result

    async def arun(self, action: Callable[[Any], Any]) -> Any:
        if (proposal := self.state.proposal) is None:
            self._check_unmasked(await self.await_decision(0))
        _, result = await run_once_async(
            self._native, self.task_id, action, *_bind_proposal(proposal)
        )
        self.state.proposal = None
        return result

    def _check_unmasked(self, status: Standing) -> None:
        """Without a snapshot, the action would get the mask instead of the secret."""
        if status.approved and status.claim is None and _contains_mask(status.artefact):
            raise ValueError(
                f"the artefact of {self.task_id} has a masked secret that this bridge does not "
                "hold; call open_review with the same key before run_approved"
            )


def _create_revision(artefact: Any) -> Proposal:
    return create_proposal(artefact) if is_event(artefact) else Proposal(artefact)


def _bind_proposal(proposal: Proposal | None) -> tuple[Secrets, Prepare | None]:
    return ((), None) if proposal is None else (proposal.secrets, proposal.apply_approved)


def _contains_mask(value: Any) -> bool:
    if isinstance(value, (dict, list)):
        return any(map(_contains_mask, value.values() if isinstance(value, dict) else value))
    return bool(value == SECRET_MASK)
