"""Runs a sync or async handler from a sync or async caller, with a timeout."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent import futures
from typing import Any

from ._signature import inspect_handler


class HandlerStillRunning(Exception):
    """A thread cannot be stopped, so the handler's effect is unknown."""


def _start_in_thread(target: Callable[..., Any], *arguments: Any) -> futures.Future[Any]:
    """A daemon thread, so that a handler which timed out does not keep the process alive."""
    future: futures.Future[Any] = futures.Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(target(*arguments))
        except StopIteration as error:  # An asyncio future cannot hold one.
            future.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


def _has_running_loop() -> bool:
    try:
        return asyncio.get_running_loop() is not None
    except RuntimeError:
        return False


class Handler:
    __slots__ = ("call", "is_async", "schema", "takes_context", "timeout")

    def __init__(self, function: Callable[..., Any], timeout: float | None) -> None:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator cannot be a handler: its work would run after the call")
        if timeout is not None and not 0 < timeout < threading.TIMEOUT_MAX:
            raise ValueError(f"timeout_s must be a positive number of seconds, not {timeout}")
        self.call, self.takes_context, self.schema = inspect_handler(function)
        self.is_async = inspect.iscoroutinefunction(function)
        self.timeout = timeout

    def run(self, context: Any, payload: dict[str, Any]) -> Any:
        if self.timeout is None or self.is_async:
            value = self.call(context, payload)
        else:
            future = _start_in_thread(self.call, context, payload)
            if not futures.wait([future], self.timeout).done:
                raise HandlerStillRunning(self._format_timeout_message())
            value = future.result()
        if not hasattr(type(value), "__await__"):
            return value
        coroutine = self._await_with_timeout(value)
        return (
            _start_in_thread(asyncio.run, coroutine).result()
            if _has_running_loop()
            else asyncio.run(coroutine)
        )

    async def arun(self, context: Any, payload: dict[str, Any]) -> Any:
        if self.is_async:
            return await self._await_with_timeout(self.call(context, payload))
        future = asyncio.wrap_future(_start_in_thread(self.call, context, payload))
        try:
            if not (await asyncio.wait([future], timeout=self.timeout))[0]:
                raise HandlerStillRunning(self._format_timeout_message())
        finally:
            future.cancel()
        value = future.result()
        return await self._await_with_timeout(value) if inspect.isawaitable(value) else value

    async def _await_with_timeout(self, target: Awaitable[Any]) -> Any:
        if self.timeout is None:
            return await target
        task = asyncio.ensure_future(target)
        try:
            return await asyncio.wait_for(task, self.timeout)
        except asyncio.TimeoutError:
            if task.cancelled():
                raise TimeoutError(self._format_timeout_message()) from None
            raise

    def _format_timeout_message(self) -> str:
        return f"The handler did not end within {self.timeout} seconds"


def describe_failure(error: BaseException) -> tuple[str, dict[str, str]]:
    """Return the outcome and the error. An interrupt or a cancellation is indeterminate."""
    has_timed_out = isinstance(error, HandlerStillRunning)
    outcome = "failure" if isinstance(error, Exception) and not has_timed_out else "indeterminate"
    try:
        message = str(error).encode(errors="backslashreplace").decode()
    except Exception:
        message = "The error has no text"
    return outcome, {
        "type": "TimeoutError" if has_timed_out else type(error).__name__,
        "message": message,
    }
