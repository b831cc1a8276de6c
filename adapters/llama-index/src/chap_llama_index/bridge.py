"""Translates a workflow's events into sign-offs, and sign-offs back into events."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from chap_coordinator import CoordinatorError, Gate, Review, _native, content_hash
from chap_coordinator._client import Client
from chap_coordinator._values import is_model_type, to_json_value
from chap_coordinator.errors import NoJsonForm

from ._events import get_fields, get_proposed_value
from ._proposal import LegacyProposal, create_proposal
from ._responses import build_response
from ._review import ReviewStateCache, StepReview
from ._sign_off import (
    SIGN_OFF_FIELDS,
    has_only_builtin_types,
    render_response_fields,
    render_sign_off,
)
from ._step_scope import get_step_scope

if TYPE_CHECKING:
    from workflows.events import HumanResponseEvent

_DEFAULT_KIND = "workflow_output"
_Event = TypeVar("_Event")


class ChapBridgeError(CoordinatorError, RuntimeError):
    """The coordinator returned an error, and nothing was written."""


def _wrap_error(error: CoordinatorError) -> ChapBridgeError:
    return ChapBridgeError(error.code, error.message, error.data)


class ChapHitlBridge:
    """Connects one agent's workflows to one workspace. Runs and threads can share it.

    `record_decision` logs a decision that the application collected itself. `open_review`,
    `await_response` and `run_approved` wait for a decision made through another client.
    """

    def __init__(
        self,
        coord: Client,
        workspace: str,
        agent: str,
        reviewer: str,
        profiles: Sequence[str] = ("core/1.0", "review/1.0"),
        on_envelope: Callable[[str, dict[str, Any]], None] | None = None,
        *,
        signing_key: Mapping[str, Any] | None = None,
    ) -> None:
        """On an embedded coordinator, creates the workspace and joins `agent` and `reviewer`.

        `on_envelope(method, params)` is called for each request of a recorded decision, after
        the commit. `signing_key` is the agent's private JWK.
        """
        self.coord = coord
        self.workspace = workspace
        self.agent = agent
        self.profiles = tuple(profiles)
        self.on_envelope = on_envelope
        self._signing_key = signing_key
        self._review_states = ReviewStateCache()
        try:
            self._recorder = _native.Recorder(
                coord._native, workspace, agent, reviewer, self.profiles, signing_key
            )
        except CoordinatorError as error:
            raise _wrap_error(error) from None

    @property
    def reviewer(self) -> str:
        """The default reviewer's URI."""
        return self._recorder.reviewer

    def record_decision(
        self,
        input_event: Any,
        response_event: Any,
        *,
        decision: str,
        proposed: Any = None,
        returned: Any = None,
        diff: Sequence[Mapping[str, Any]] | None = None,
        rationale: str | None = None,
        tags: Sequence[str] | None = None,
        intent_preserved: bool | None = None,
        approver: str | None = None,
        kind: str = _DEFAULT_KIND,
        key: str | None = None,
    ) -> str:
        """Log a proposal and its `approve`, `override` or `reject` in one transaction.

        Returns the task's id; a repeat under one `key` returns the first task's. Omitted keywords
        are read from the events. An inconsistent decision raises `ValueError`.
        """
        response = get_fields(response_event)
        if intent_preserved is None:
            intent_preserved = response.get("intent_preserved")
        sign_off = {
            "approver": approver or response.get("user_name") or None,
            "decision": decision,
            "diff": diff,
            "intent_preserved": intent_preserved,
            "key": key,
            "kind": kind,
            "proposed": get_proposed_value(input_event) if proposed is None else proposed,
            "rationale": response.get("rationale") if rationale is None else rationale,
            "response": response.get("response") if returned is None else None,
            "returned": returned,
            "tags": response.get("tags") if tags is None else tags,
        }
        rendered = sign_off
        is_model_proposal = proposed is None and is_model_type(type(input_event))
        if is_model_proposal or not has_only_builtin_types(sign_off):
            rendered = render_sign_off(sign_off, input_event if proposed is None else None)
        if not SIGN_OFF_FIELDS.issuperset(response) and (
            fields := render_response_fields(response_event, response, rendered["proposed"])
        ):
            rendered = {**rendered, "response_fields": fields}
        try:
            task_id, envelopes = self._recorder.record(rendered, self.on_envelope is not None)
        except CoordinatorError as error:
            task_id, envelopes = self._find_legacy_record(sign_off, error)
        if self.on_envelope is not None:
            for envelope in envelopes:
                self.on_envelope(envelope["method"], envelope["params"])
        return task_id

    def _find_legacy_record(self, sign_off: dict[str, Any], error: CoordinatorError) -> Any:
        """After a key conflict, repeat `sign_off` as 0.4.0 rendered it. Otherwise raise `error`."""
        if isinstance(error.data, dict) and error.data.get("path") == "idempotency_key":
            with contextlib.suppress(CoordinatorError, ValueError):
                return self._recorder.record(sign_off, self.on_envelope is not None)
        raise _wrap_error(error) from None

    def audit(self) -> list[dict[str, Any]]:
        """Return the workspace's log. Behind a server, only the agent's own entries."""
        try:
            return self._recorder.read_log()
        except CoordinatorError as error:
            raise _wrap_error(error) from None

    @functools.cached_property
    def gate(self) -> Gate:
        """The gate that opens and runs this bridge's reviews."""
        return Gate(
            self.coord,
            workspace=self.workspace,
            agent=self.agent,
            reviewers=self.reviewer,
            signing_key=self._signing_key,
        )

    async def open_review(
        self,
        input_event: Any,
        *,
        key: str,
        kind: str = _DEFAULT_KIND,
        expires_in: float | None = None,
        reviewers: Sequence[str] | str | None = None,
    ) -> Review:
        """Open a review of the event's proposal. A replayed step finds it again by `key`.

        The review belongs to the calling step, whose `ctx.wait_for_event` then ignores the
        responses for other reviews.
        """
        request_review = functools.partial(
            self.gate.arequest, kind=kind, key=key, expires_in=expires_in, reviewers=reviewers
        )
        proposal = create_proposal(input_event)
        try:
            try:
                task_id = (await request_review(proposal.artefact)).task_id
            except CoordinatorError as error:
                value = get_proposed_value(input_event)
                if not _is_legacy_key_conflict(error, value):
                    raise
                proposal = LegacyProposal(value)
                task_id = (await request_review(value)).task_id
        except CoordinatorError as error:
            raise _wrap_error(error) from None
        review = self._create_review(task_id)
        review.store_proposal(proposal)
        if scope := get_step_scope():
            scope.add_review(review)
        return review

    def _create_review(self, task_id: str) -> StepReview:
        return StepReview(self.gate, task_id, self._review_states, self._signing_key)

    @overload
    async def await_response(
        self,
        task_id: str,
        event_type: type[_Event],
        *,
        timeout: float | None = None,
        **fields: Any,
    ) -> _Event: ...

    @overload
    async def await_response(
        self, task_id: str, *, timeout: float | None = None, **fields: Any
    ) -> HumanResponseEvent: ...

    async def await_response(
        self,
        task_id: str,
        event_type: Any = None,
        *,
        timeout: float | None = None,
        **fields: Any,
    ) -> Any:
        """Wait for the review to end, and return an `event_type` to send, with `fields` added.

        After `timeout` seconds it raises `TimeoutError`, and the review stays open. The event's
        `decision` is `None` if the review ended without one. A field that contradicts the
        decision raises `ValueError`.
        """
        from workflows.events import HumanResponseEvent

        if not isinstance(event_type, type):
            if event_type is not None:  # An ordinary field that has the parameter's name.
                fields["event_type"] = event_type
            event_type = HumanResponseEvent
        review = self._create_review(task_id)
        try:
            status = await review.await_decision(timeout)
        except CoordinatorError as error:
            raise _wrap_error(error) from None
        if status.outcome == "pending":
            raise TimeoutError(
                f"{task_id} is still pending after timeout={timeout} s; its review stays open"
            )
        response = build_response(event_type, task_id, status, fields)
        review.state.response_fields = fields
        self._review_states.response_types.add(event_type)
        if fields:
            self._review_states.has_custom_response_fields = True
        return response

    async def run_approved(self, response_event: Any, action: Callable[[Any], Any]) -> Any:
        """Call `action` at most once, with the proposed value and the reviewer's changes.

        Only the event's `task_id` is read; the decision comes from the log. In a step, a response
        for another step's review raises `NotApproved`.
        """
        task_id = get_fields(response_event).get("task_id")
        if task_id is None:
            raise ValueError("response_event has no task_id; create it with await_response")
        scope = get_step_scope()
        if scope is None:
            return await self._create_review(task_id).arun(action)
        if misdelivery := scope.find_misdelivery(response_event, task_id):
            expected = self._create_review(misdelivery.expected_task_id)
            if (await expected.await_decision(0)).outcome == "pending":
                misdelivery.suspend_step()
            return await expected.arun(action)
        review = scope.get_review(task_id)
        if review is None:
            review = self._create_review(task_id)
            scope.check_delegation(response_event, review)
        return await review.arun(action)


def _is_legacy_key_conflict(error: CoordinatorError, value: Any) -> bool:
    """Whether the key's task holds `value` as 0.4.0 rendered it."""
    if not isinstance(error.data, dict) or "first_digest" not in error.data:
        return False
    try:
        return bool(content_hash(to_json_value(value)) == error.data["first_digest"])
    except NoJsonForm:
        return False
