"""Passes each call to the runtime's gates, and runs the handler if they admit it."""

from __future__ import annotations

import asyncio
import marshal
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from chap_coordinator import Coordinator, Gate, _native
from chap_coordinator._arguments.snapshot import Snapshot
from chap_coordinator._client import Client
from chap_coordinator._values import to_json_value

from ._handler import Handler, describe_failure
from .context import CapabilityExecutionContext, JsonObject
from .descriptor import DESCRIPTOR_ATTRIBUTE, CapabilityDescriptor
from .result import CorrelationContext, InvocationResult
from .safety import RuleBasedSafetyEvaluator, register_safety_capability
from .store import IN_MEMORY, SQLiteEvidenceStore

_Self = TypeVar("_Self", bound="LocalCapabilityHost")
_Path = str | os.PathLike[str]

_ENFORCED_FIELDS = ("id", "version", "risk", "modes", "input_schema", "invariants", "autonomy")
_CANCELLED_BEFORE_START = {
    "type": "CancelledError",
    "message": "Cancelled before the handler began",
}


class LocalCapabilityHost:
    """Any number of threads may share a host, and any number of processes its store."""

    def __init__(
        self,
        host_id: str = "local-chp-host",
        *,
        version: str = "0.1.0",
        store: _Path | _native.Store | Client | None = None,
        metadata: JsonObject | None = None,
        policy: JsonObject | _Path | None = None,
        safety_evaluator: RuleBasedSafetyEvaluator | None = None,
        reviewers: Sequence[str] | str | None = None,
        approvals: Gate | None = None,
        workspace: str = "wsp_evidence",
    ) -> None:
        """`policy`, a mapping or a path, replaces the policy files.

        `reviewers` decide in the evidence's own workspace. With `approvals`, reviews are held
        wherever that gate is.
        """
        if approvals is not None and reviewers is not None:
            raise TypeError("with approvals=, name the reviewers in that Gate")
        self.host_id = host_id
        self.version = version
        self.metadata = dict(metadata or {})
        self.workspace = workspace
        self._owned_store = None
        if not isinstance(store, _native.Store | Client):
            store = self._owned_store = SQLiteEvidenceStore(store)
        self.coordinator = store if isinstance(store, Client) else Coordinator(store=store)
        self.approvals = approvals or Gate(
            self.coordinator, workspace=workspace, agent=f"agent:{host_id}", reviewers=reviewers
        )
        options: dict[str, Any] = {"host_id": host_id, "workspace": workspace}
        if isinstance(policy, str | os.PathLike):
            options["policy_file"] = os.path.abspath(policy)
        elif policy is not None:
            options["policy"] = to_json_value(policy)
        self._native = _native.Host(self.coordinator._native, self.approvals._native, options)
        self._is_blocking = approvals is not None or getattr(store, "path", None) != IN_MEMORY
        self._handlers: dict[str, Handler] = {}
        if safety_evaluator is not None:
            register_safety_capability(self, safety_evaluator)

    def register(
        self,
        descriptor: CapabilityDescriptor | Callable[..., Any],
        handler: Callable[..., Any] | None = None,
        *,
        enabled: bool = True,
    ) -> CapabilityDescriptor:
        """Takes a `@capability` function, or a descriptor and its handler."""
        declared: Any = descriptor
        if handler is None and callable(descriptor):
            declared, handler = getattr(descriptor, DESCRIPTOR_ATTRIBUTE, None), descriptor
        if not isinstance(declared, CapabilityDescriptor) or handler is None:
            raise TypeError("register takes a @capability function, or a descriptor and a handler")
        runner = Handler(handler, declared.timeout_s)
        if declared.input_schema is None:
            declared = replace(declared, input_schema=runner.schema)
        enforced = {
            name: value
            for name in _ENFORCED_FIELDS
            if (value := getattr(declared, name)) is not None
        }
        uri = declared.capability_uri
        # The handler is stored first: the runtime may admit a call as soon as it is registered.
        if self._handlers.setdefault(uri, runner) is not runner:
            raise ValueError(f"{uri} is registered already")
        try:
            self._native.register(to_json_value({**enforced, "enabled": enabled}))
        except Exception:
            del self._handlers[uri]
            raise
        return declared  # type: ignore[no-any-return]

    def invoke(
        self,
        capability_id: str,
        payload: JsonObject | None = None,
        *,
        version: str | None = None,
        correlation_id: str | None = None,
        correlation: CorrelationContext | JsonObject | None = None,
        subject: JsonObject | None = None,
        actor: JsonObject | None = None,
        mode: str = "sync",
        metadata: JsonObject | None = None,
        invocation_id: str | None = None,
        wait: float | None = None,
    ) -> InvocationResult:
        """A denial or a handler's exception is a result. Only unstorable evidence raises.

        `wait` is the timeout in seconds for a decision, if the call needs approval. A call that is
        sent again under its `invocation_id` returns the first result and runs nothing.
        """
        request = _build_request(
            capability_id,
            payload,
            version,
            correlation_id,
            correlation,
            subject,
            mode,
            invocation_id,
        )
        execution = self._native.begin(request)
        if wait and (task_id := _get_pending_task_id(execution)):
            status = self.approvals.review(task_id).wait(wait)
            if status.outcome != "pending":
                execution = self._native.begin(_build_retry_request(request, execution))
        if isinstance(execution, dict):
            return InvocationResult(execution, execution.get("data"))
        try:
            handler = self._handlers[execution.capability_uri]
            context = handler.takes_context and CapabilityExecutionContext(
                self, execution, request.get("subject"), actor, metadata
            )
            data = handler.run(context, _get_admitted_payload(execution, request))
        except BaseException as error:
            result = self._native.finish(execution, *describe_failure(error))
            if not isinstance(error, Exception):
                raise
            return InvocationResult(result, None)
        return InvocationResult(self._native.finish(execution, "success", data), data)

    async def ainvoke(
        self,
        capability_id: str,
        payload: JsonObject | None = None,
        *,
        version: str | None = None,
        correlation_id: str | None = None,
        correlation: CorrelationContext | JsonObject | None = None,
        subject: JsonObject | None = None,
        actor: JsonObject | None = None,
        mode: str = "sync",
        metadata: JsonObject | None = None,
        invocation_id: str | None = None,
        wait: float | None = None,
    ) -> InvocationResult:
        """`invoke` for async code. A sync handler runs in a thread."""
        request = _build_request(
            capability_id,
            payload,
            version,
            correlation_id,
            correlation,
            subject,
            mode,
            invocation_id,
        )
        execution = await self._begin_async(request)
        if wait and (task_id := _get_pending_task_id(execution)):
            status = await self.approvals.review(task_id).await_decision(wait)
            if status.outcome != "pending":
                execution = await self._begin_async(_build_retry_request(request, execution))
        if isinstance(execution, dict):
            return InvocationResult(execution, execution.get("data"))
        try:
            handler = self._handlers[execution.capability_uri]
            context = handler.takes_context and CapabilityExecutionContext(
                self, execution, request.get("subject"), actor, metadata
            )
            data = await handler.arun(context, _get_admitted_payload(execution, request))
        except BaseException as error:
            if not isinstance(error, Exception):
                self._native.finish(execution, *describe_failure(error))
                raise
            return InvocationResult(
                await self._finish_async(execution, *describe_failure(error)), None
            )
        return InvocationResult(await self._finish_async(execution, "success", data), data)

    async def _begin_async(self, request: dict[str, Any]) -> _native.Execution | dict[str, Any]:
        if not self._is_blocking:
            return self._native.begin(request)
        begin_future = asyncio.get_running_loop().run_in_executor(None, self._native.begin, request)
        try:
            return await asyncio.shield(begin_future)
        except asyncio.CancelledError:
            begin_future.add_done_callback(self._finish_unused)
            raise

    def _finish_unused(
        self, begin_future: asyncio.Future[_native.Execution | dict[str, Any]]
    ) -> None:
        if not begin_future.cancelled() and begin_future.exception() is None:
            execution = begin_future.result()
            if not isinstance(execution, dict):
                self._native.finish(execution, "failure", _CANCELLED_BEFORE_START)

    async def _finish_async(
        self, execution: _native.Execution, outcome: str, value: Any
    ) -> dict[str, Any]:
        if not self._is_blocking:
            return self._native.finish(execution, outcome, value)
        loop = asyncio.get_running_loop()
        finish_future = loop.run_in_executor(None, self._native.finish, execution, outcome, value)
        return await asyncio.shield(finish_future)

    def replay(self, correlation_id: str) -> list[dict[str, Any]]:
        """A correlation's events in order, without their chain hashes."""
        return self._native.replay(correlation_id, False)

    def export_bundle(self, correlation_id: str) -> dict[str, Any]:
        """A correlation's hash chain, in the form that other CHP hosts verify."""
        return self._native.export_bundle(correlation_id)

    def close(self) -> None:
        """Close the store, unless the caller opened it."""
        if self._owned_store is not None:
            self._owned_store.close()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _copy_json(value: Any) -> Any:
    """A deep copy, so that the gates and the handler see one value that no caller can change."""
    try:
        return marshal.loads(marshal.dumps(value, 2))  # Version 2 shares no parts.
    except ValueError:
        return to_json_value(value)


def _build_request(
    capability_id: str,
    payload: JsonObject | None,
    version: str | None,
    correlation_id: str | None,
    correlation: CorrelationContext | JsonObject | None,
    subject: JsonObject | None,
    mode: str,
    invocation_id: str | None,
) -> dict[str, Any]:
    request = {
        "capability_id": capability_id,
        "payload": {} if payload is None else _copy_json(payload),
    }
    if correlation_id is not None:
        request["correlation_id"] = correlation_id
    if version is not None:
        request["version"] = version
    if correlation is not None:
        correlation_fields = (
            correlation.to_dict() if isinstance(correlation, CorrelationContext) else correlation
        )
        request["correlation"] = _copy_json(correlation_fields)
    if subject is not None:
        request["subject"] = _copy_json(subject)
    if mode != "sync":
        request["mode"] = mode
    if invocation_id is not None:
        request["invocation_id"] = invocation_id
    return request


def _get_pending_task_id(execution: Any) -> str | None:
    denial = execution.get("denial") if isinstance(execution, dict) else None
    is_pending = denial and denial["code"] == "approval_required"
    return denial["details"].get("task_id") if denial and is_pending else None


def _build_retry_request(request: dict[str, Any], denied: Any) -> dict[str, Any]:
    return {**request, "correlation_id": denied["correlation"]["correlation_id"]}


def _get_admitted_payload(execution: _native.Execution, request: Mapping[str, Any]) -> Any:
    edited = execution.edited_payload
    payload = request["payload"]
    return payload if edited is None else Snapshot(payload).apply_approved(edited)
