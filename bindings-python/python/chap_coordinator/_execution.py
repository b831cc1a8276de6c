"""Waits for an approval, claims it, calls the action and settles the claim."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import inspect
import logging
from collections.abc import AsyncIterator, Callable, Generator, Sequence
from typing import Any

from . import _native
from .errors import CoordinatorError, NotApproved, create_exception
from .jsonrpc import E

Action = Callable[[Any], Any]
#: Validates the approved artefact before the claim, and returns the action's argument.
Prepare = Callable[[Any], Any]
Secrets = Sequence[str | float]

_logger = logging.getLogger("chap_coordinator")


async def wait_async(gate: _native.Gate, task_id: str, timeout: float | None) -> Any:
    """Return the result of `task.wait`, without occupying a thread."""
    loop = asyncio.get_running_loop()
    future: asyncio.Future[dict[str, Any]] = loop.create_future()

    def resolve_future(response: dict[str, Any]) -> None:
        if not future.done():
            future.set_result(response)

    def deliver_response(response: dict[str, Any]) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(resolve_future, response)

    handle = gate.start_wait(task_id, timeout, deliver_response)
    try:
        response = await future
    finally:
        handle.cancel()
    if "error" in response:
        raise create_exception(response["error"])
    return response["result"]


class EditRefused(NotApproved):
    """The agent's validation refused a reviewer's edit, and the review is pending again."""


def _refuse_edit(
    gate: _native.Gate, approval: Any, error: Exception, secrets: Secrets
) -> Exception:
    """Reopen the review if `error` concerns an edit, and return the exception to raise."""
    if not approval["edited"] or isinstance(error, CoordinatorError):
        return error
    cause = str(error) or type(error).__name__
    reason = gate.refuse_edit(approval["task_id"], approval.get("artefact"), cause, secrets)
    message = f"Not approved (pending): the edit was refused, and is under review again: {reason}"
    data = {"gate": "not_approved", "outcome": "pending", "reason": reason}
    return EditRefused(E.NOT_APPROVED, message, data)


def _copy_if_edited(approval: Any) -> Any:
    """A validator may mutate its input, and `_refuse_edit` needs the artefact as approved."""
    artefact = approval.get("artefact")
    return copy.deepcopy(artefact) if approval["edited"] else artefact


def prepare_approval(
    gate: _native.Gate, task_id: str, prepare: Prepare | None, secrets: Secrets
) -> tuple[str, str | None, Any]:
    """Return the task to claim and, if `prepare` ran, the artefact's digest and its result."""
    if prepare is None or (approval := gate.get_approval(task_id)).get("claim"):
        return task_id, None, None
    try:
        return approval["task_id"], approval["artefact_digest"], prepare(_copy_if_edited(approval))
    except Exception as error:
        raise _refuse_edit(gate, approval, error, secrets) from None


async def _prepare_approval_async(
    gate: _native.Gate, task_id: str, prepare: Prepare | None, secrets: Secrets
) -> tuple[str, str | None, Any]:
    """`prepare` may be sync or async."""
    if prepare is None:
        return task_id, None, None
    approval = await asyncio.to_thread(gate.get_approval, task_id)
    if approval.get("claim"):
        return task_id, None, None
    try:
        value = prepare(_copy_if_edited(approval))
        value = await value if inspect.isawaitable(value) else value
    except Exception as error:
        raise await asyncio.to_thread(_refuse_edit, gate, approval, error, secrets) from None
    return approval["task_id"], approval["artefact_digest"], value


def run_once(
    gate: _native.Gate,
    task_id: str,
    action: Action,
    secrets: Secrets = (),
    prepare: Prepare | None = None,
) -> tuple[bool, Any]:
    """Return whether `action` ran in this call, and its result or the stored one."""
    task_id, digest, prepared = prepare_approval(gate, task_id, prepare, secrets)
    token, value = gate.claim(task_id, secrets, digest)
    if token is None:
        return False, value
    value = value if digest is None else prepared
    execution = _Execution(gate, task_id, token)
    try:
        result = action(value)
    except Exception as error:
        execution.settle(error=error)
        raise
    if inspect.iscoroutine(result):
        return True, execution.run_async(lambda: result)
    if _is_generator(result):
        return True, execution.relay_generator(result)
    execution.settle(result)
    return True, result


async def run_once_async(
    gate: _native.Gate,
    task_id: str,
    action: Action,
    secrets: Secrets = (),
    prepare: Prepare | None = None,
) -> tuple[bool, Any]:
    """`run_once` for async code. `action` may be sync or async."""
    task_id, digest, prepared = await _prepare_approval_async(gate, task_id, prepare, secrets)

    def settle_unused_claim(future: asyncio.Future[tuple[_native.ClaimToken | None, Any]]) -> None:
        if not future.cancelled() and future.exception() is None and (unused := future.result()[0]):
            error = RuntimeError("cancelled before the action began")
            _Execution(gate, task_id, unused).settle(error=error)

    claim = asyncio.ensure_future(asyncio.to_thread(gate.claim, task_id, secrets, digest))
    try:
        token, value = await asyncio.shield(claim)
    except asyncio.CancelledError:
        claim.add_done_callback(settle_unused_claim)
        raise
    if token is None:
        return False, value
    value = value if digest is None else prepared
    return True, await _Execution(gate, task_id, token).run_async(lambda: action(value))


def _is_generator(value: Any) -> bool:
    return inspect.isgenerator(value) or inspect.isasyncgen(value)


class _Execution:
    """One claimed run. An action that returns a coroutine or a generator ends when that does."""

    def __init__(self, gate: _native.Gate, task_id: str, token: _native.ClaimToken) -> None:
        self._gate, self._task_id, self._token = gate, task_id, token

    async def run_async(self, start_action: Callable[[], Any]) -> Any:
        try:
            result = start_action()
            if inspect.isawaitable(result):
                result = await result
        except Exception as error:
            await self._settle_async(error=error)
            raise
        if _is_generator(result):
            return self.relay_generator(result)
        await self._settle_async(result)
        return result

    def relay_generator(self, generator: Any) -> Any:
        is_async = inspect.isasyncgen(generator)
        return self._relay_async(generator) if is_async else self._relay_sync(generator)

    def _relay_sync(self, generator: Any) -> Generator[Any, Any, Any]:
        try:
            result = yield from generator
        except Exception as error:
            self.settle(error=error)
            raise
        self.settle(result)
        return result

    async def _relay_async(self, generator: Any) -> AsyncIterator[Any]:
        try:
            async for item in generator:
                yield item
        except Exception as error:
            await self._settle_async(error=error)
            raise
        await self._settle_async()

    async def _settle_async(self, result: Any = None, error: Exception | None = None) -> None:
        await asyncio.shield(asyncio.to_thread(self.settle, result, error))

    def settle(self, result: Any = None, error: Exception | None = None) -> None:
        """Not called after an interrupt or a cancellation, whose effect is unknown."""
        try:
            if error is None:
                self._gate.record_success(self._token, result)
            else:
                self._gate.record_failure(self._token, f"{type(error).__name__}: {error}")
        except CoordinatorError as cause:
            # Raising would tell the caller that an action which ran had not.
            _logger.error("%s ran, but stays unsettled on the log: %s", self._task_id, cause)
