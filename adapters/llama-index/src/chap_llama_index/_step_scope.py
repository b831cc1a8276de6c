"""Binds reviews to the step invocation that opened them.

LlamaIndex does not serialise a waiter's `requirements`. After a restore, every event of the
waiter's type resolves it, or overwrites the event that had resolved it. This module checks each
delivery again, and is the only one that uses the framework's runtime internals.
"""

from __future__ import annotations

import dataclasses
import re
import sys
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

from chap_coordinator import NotApproved

from ._events import get_fields
from ._responses import STANDARD_FIELDS, build_response, meets_requirements
from ._review import StepReview

_SCOPE_ATTRIBUTE = "_chap_step_scope"
_TASK_ID_PATTERN = re.compile(r"tsk_[0-9A-Z]{26}")
_NOT_APPROVED_CODE = -32090


def get_step_scope() -> StepScope | None:
    """Return the running step's scope, which its nested tasks share, or None outside a step."""
    if sys.modules.get("workflows") is None:
        return None
    from workflows.runtime.types.results import StepWorkerStateContextVar

    worker = StepWorkerStateContextVar.get(None)
    if worker is None:
        return None
    attributes = vars(worker)  # The dataclass is frozen and unhashable.
    if _SCOPE_ATTRIBUTE not in attributes:
        attributes[_SCOPE_ATTRIBUTE] = StepScope(worker)
    scope: StepScope = attributes[_SCOPE_ATTRIBUTE]
    return scope


class StepScope:
    """One invocation of a step. Each replay has a new scope."""

    def __init__(self, worker: Any) -> None:
        self._worker = worker
        self._step_name: str = worker.state.step_name
        self._reviews: dict[str, StepReview] = {}
        #: Reviews that another step opened, and that this one names in `requirements`.
        self._required_task_ids: set[str] = set()

    def add_review(self, review: StepReview) -> None:
        if not self._reviews:
            self._wrap_wait_for_event()
        self._reviews[review.task_id] = review
        review.state.opening_step = review.state.opening_step or self._step_name

    def _wrap_wait_for_event(self) -> None:
        """The framework creates a `Context` for each invocation, so no other step is affected."""
        from workflows.runtime.types.results import InternalContextVar, WaitingForEvent

        context = InternalContextVar.get()()
        if context is None:  # A background task has outlived its step.
            return
        wait_unchecked = context.wait_for_event

        async def wait_for_event(
            event_type: Any,
            waiter_event: Any = None,
            waiter_id: str | None = None,
            requirements: dict[str, Any] | None = None,
            *args: Any,
            **kwargs: Any,
        ) -> Any:
            required = requirements or {}
            review = self._find_named_review(required, waiter_id, waiter_event)
            if review is not None:
                review.state.waiting_step = self._step_name
            try:
                event = await wait_unchecked(
                    event_type, waiter_event, waiter_id, requirements, *args, **kwargs
                )
            except WaitingForEvent as suspension:
                # Registering a waiter again discards a response that arrived during that replay.
                waiter = self._find_waiter(suspension.add.waiter_id)
                if review is None or waiter is None or not waiter.requirements:
                    raise
                response = await _recover_response(review, event_type, required, None)
                if response is None:
                    raise
                self._delete_waiter(waiter.waiter_id)
                return response
            if self._is_addressed_here(event, required, review):
                if isinstance(task_id := required.get("task_id"), str):
                    self._required_task_ids.add(task_id)
                return event
            waiter_id = self._worker.returns.return_values[-1].waiter_id
            if review is None and not required and len(self._reviews) == 1:
                (review,) = self._reviews.values()
            if review is not None:
                response = await _recover_response(review, event_type, required, event)
                if response is not None:
                    return response
            _suspend_step(waiter_id, event_type, required)

        context.wait_for_event = wait_for_event

    def _find_named_review(
        self, requirements: Mapping[str, Any], waiter_id: str | None, waiter_event: Any
    ) -> StepReview | None:
        """Return the step's review that the arguments of `wait_for_event` name."""
        if "task_id" in requirements:
            return self._reviews.get(str(requirements["task_id"]))
        names = f"{waiter_id} {getattr(waiter_event, 'task_id', None)}"
        reviews = [review for task_id, review in self._reviews.items() if task_id in names]
        return reviews[0] if len(reviews) == 1 else None

    def _is_addressed_here(
        self, event: Any, requirements: Mapping[str, Any], review: StepReview | None
    ) -> bool:
        if not meets_requirements(event, requirements):
            return False
        task_id = getattr(event, "task_id", None)
        if "task_id" in requirements or not _find_task_ids([task_id]):
            return True
        return task_id in self._reviews if review is None else task_id == review.task_id

    def _find_waiter(self, waiter_id: str) -> Any:
        waiters = self._worker.state.collected_waiters
        return next((waiter for waiter in waiters if waiter.waiter_id == waiter_id), None)

    def _delete_waiter(self, waiter_id: str) -> None:
        from workflows.runtime.types.results import DeleteWaiter

        self._worker.returns.return_values.append(DeleteWaiter(waiter_id=waiter_id))

    def get_review(self, task_id: str) -> StepReview | None:
        return self._reviews.get(task_id)

    def find_misdelivery(self, response: Any, task_id: str) -> Misdelivery | None:
        """Check a response that the step received while it had opened no review."""
        if self._reviews:
            return None
        # `wait_for_event` adds a `DeleteWaiter` result each time that it returns an event.
        for result in reversed(self._worker.returns.return_values):
            waiter = self._find_waiter(getattr(result, "waiter_id", ""))
            if waiter is None or waiter.resolved_event is not response:
                continue
            if "task_id" in waiter.requirements:
                return None
            expected = _find_task_ids([waiter.waiter_id]) or _find_task_ids(
                get_fields(self._worker.event).values()
            )
            if expected and task_id not in expected:
                if len(expected) > 1:
                    raise _create_ownership_error(task_id, self._step_name, sorted(expected))
                return Misdelivery(waiter, expected.pop())
            return None
        return None

    def check_delegation(self, response: Any, review: StepReview) -> None:
        """Raise `NotApproved` unless the step may run `review`, which it did not open."""
        event, task_id = self._worker.event, review.task_id
        if task_id in self._required_task_ids:
            return
        # The framework also routes a response to every step that accepts its type.
        if response is event and review.state.waiting_step not in (None, self._step_name):
            raise _create_ownership_error(task_id, self._step_name, list(self._reviews))
        # A step may open the next review before it runs the one that its input event names.
        is_input = response is event or any(response is item for item in get_fields(event).values())
        opening_steps = {own.state.opening_step for own in self._reviews.values()}
        if self._reviews and not (is_input and opening_steps == {self._step_name}):
            raise _create_ownership_error(task_id, self._step_name, list(self._reviews))


@dataclasses.dataclass(frozen=True)
class Misdelivery:
    """A waiter that was resolved by the response for a review other than `expected_task_id`."""

    waiter: Any
    expected_task_id: str

    def suspend_step(self) -> NoReturn:
        requirements = {"task_id": self.expected_task_id}
        _suspend_step(self.waiter.waiter_id, self.waiter.waiting_for_event, requirements)


def _suspend_step(waiter_id: str, event_type: Any, requirements: dict[str, Any]) -> NoReturn:
    """Register the waiter again. Its timeout keeps running, and its event is not republished."""
    from workflows.runtime.types.results import AddWaiter, WaitingForEvent

    raise WaitingForEvent(
        AddWaiter(waiter_id=waiter_id, event_type=event_type, requirements=requirements)
    )


def _find_task_ids(values: Iterable[Any]) -> set[str]:
    texts = [value for value in values if isinstance(value, str)]
    return {task_id for text in texts for task_id in _TASK_ID_PATTERN.findall(text)}


def _create_ownership_error(task_id: str, step_name: str, expected: list[str]) -> NotApproved:
    message = f"step {step_name!r} cannot run {task_id}, which belongs to another step"
    if expected:
        message += f"; its own reviews are {expected}"
    data = {"gate": "not_approved", "outcome": "pending", "reason": message}
    return NotApproved(_NOT_APPROVED_CODE, message, data)


async def _recover_response(
    review: StepReview, event_type: Any, requirements: Mapping[str, Any], misdelivered: Any
) -> Any:
    """Rebuild from the log a response that the framework may have discarded, or return None."""
    from workflows.events import HumanResponseEvent

    field_names = get_fields(misdelivered).keys()
    if field_names - STANDARD_FIELDS:
        review.cache.has_custom_response_fields = True
    if field_names >= STANDARD_FIELDS:
        review.cache.response_types.add(event_type)
    # A wait for another type, such as a separate confirmation, is not a wait for the outcome.
    if event_type is not HumanResponseEvent and event_type not in review.cache.response_types:
        return None
    status = await review.await_decision(0)
    fields = review.state.response_fields
    if misdelivered is not None and (past := await review.find_past_round(status)):
        status, fields = past, requirements
    elif fields is None and not review.cache.has_custom_response_fields:
        fields = {}
    if status.outcome == "pending" or fields is None:
        return None
    try:
        response = build_response(event_type, review.task_id, status, fields)
    except ValueError:
        return None
    return response if meets_requirements(response, requirements) else None
