"""A tool node that interrupts until its reviews end, then runs the approved calls."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from typing import Any

from chap_coordinator import AlreadyClaimed, Gate, NotApproved
from chap_coordinator._arguments.secrets import collect_secrets
from chap_coordinator._arguments.snapshot import Snapshot
from chap_coordinator._execution import prepare_approval, run_once, run_once_async
from chap_coordinator._values import is_secret_type
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool
from langgraph.errors import GraphInterrupt
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command

from .edits import apply_validated_edit
from .resume import hide_resume_values, pause_until_decided

ToolOutput = ToolMessage | Command[Any]


def gated_tool_node(
    gate: Gate,
    tools: Sequence[BaseTool | Callable[..., Any]],
    *,
    only: Collection[str] | None = None,
    expires_in: float | None = None,
    messages_key: str = "messages",
) -> Runnable[Any, Any]:
    """Create a `ToolNode(tools)` that reviews calls of the tools in `only`, by default all.

    A review's kind is the tool's name, and its artefact is `{"tool": ..., "arguments": ...}`.
    """
    tools_by_name = ToolNode(tools).tools_by_name
    names = tools_by_name.keys()
    reviewed_names = set(names if only is None else only)
    if unknown := reviewed_names - names:
        raise ValueError(f"`only` has unknown tools {sorted(unknown)}; `tools` has {sorted(names)}")
    reviewed_tools = {name: tools_by_name[name] for name in reviewed_names}
    calls = _GatedCalls(gate, reviewed_tools, expires_in, messages_key)
    node = ToolNode(
        tools,
        messages_key=messages_key,
        wrap_tool_call=calls.run_call,
        awrap_tool_call=calls.arun_call,
    )
    # An interrupt would abandon the tools that are running, so the pause precedes them all.
    return RunnableLambda(calls.pause_for_reviews) | node


class _ToolError(Exception):
    """A tool's error that is reported to the model. Raising it settles the claim as failed."""


class _GatedCalls:
    def __init__(
        self, gate: Gate, tools: dict[str, BaseTool], expires_in: float | None, messages_key: str
    ) -> None:
        self._gate = gate
        self._tools = tools
        self._expires_in = expires_in
        self._messages_key = messages_key
        #: Each running reviewed call's completion future, and its node's checkpoint namespace.
        self._running_calls: dict[asyncio.Future[None], str | None] = {}

    def pause_for_reviews(self, state: Any, config: RunnableConfig) -> Any:
        task_ids = []
        for call in self._get_last_ai_message(state).tool_calls:
            if (tool := self._tools.get(call["name"])) is None:
                continue
            snapshot = Snapshot(call["args"])
            task_ids.append(self._request_review(call, snapshot, state, config))
            # A refused edit reopens its review, and the graph then pauses for it again.
            with contextlib.suppress(NotApproved):
                prepare = functools.partial(apply_validated_edit, tool, snapshot)
                secrets = _collect_call_secrets(tool, snapshot)
                prepare_approval(self._gate._native, task_ids[-1], prepare, secrets)
        pause_until_decided(self._gate, task_ids, config)
        return state

    def run_call(
        self, request: ToolCallRequest, execute: Callable[[ToolCallRequest], ToolOutput]
    ) -> ToolOutput:
        if request.tool_call["name"] not in self._tools:
            return execute(request)
        execution = _ToolExecution(request)

        def call_tool(approved_request: ToolCallRequest) -> Any:
            with _refuse_interrupt(request):
                return execution.record_output(execute(approved_request))

        task_id = self._request_review(
            request.tool_call, execution.snapshot, request.state, request.runtime.config
        )
        try:
            _, stored = run_once(
                self._gate._native, task_id, call_tool, execution.secrets, execution.build_request
            )
        except (NotApproved, AlreadyClaimed, _ToolError) as error:
            return execution.build_error_message(error)
        return execution.build_output(stored)

    async def arun_call(
        self, request: ToolCallRequest, execute: Callable[[ToolCallRequest], Awaitable[ToolOutput]]
    ) -> ToolOutput:
        namespace = request.runtime.config.get("configurable", {}).get("checkpoint_ns")
        try:
            if request.tool_call["name"] not in self._tools:
                return await execute(request)
            return await self._arun_reviewed_call(request, execute, namespace)
        except Exception:
            # The node ends at its first interrupt or error, and a reviewed call that is abandoned
            # cannot run again. The sleep lets the node's other calls register.
            await asyncio.sleep(0)
            loop, running = asyncio.get_running_loop(), self._running_calls.copy()
            if siblings := [
                future
                for future in running
                if running[future] == namespace and future.get_loop() is loop
            ]:
                await asyncio.wait(siblings)
            raise

    async def _arun_reviewed_call(
        self,
        request: ToolCallRequest,
        execute: Callable[[ToolCallRequest], Awaitable[ToolOutput]],
        namespace: str | None,
    ) -> ToolOutput:
        execution = _ToolExecution(request)

        async def call_tool(approved_request: ToolCallRequest) -> Any:
            with _refuse_interrupt(request):
                return execution.record_output(await execute(approved_request))

        completion = asyncio.get_running_loop().create_future()
        self._running_calls[completion] = namespace
        try:
            task_id = await asyncio.to_thread(
                self._request_review,
                request.tool_call,
                execution.snapshot,
                request.state,
                request.runtime.config,
            )
            _, stored = await run_once_async(
                self._gate._native, task_id, call_tool, execution.secrets, execution.build_request
            )
        except (NotApproved, AlreadyClaimed, _ToolError) as error:
            return execution.build_error_message(error)
        finally:
            del self._running_calls[completion]
            completion.set_result(None)
        return execution.build_output(stored)

    def _get_last_ai_message(self, state: Any) -> AIMessage:
        """Return the message whose calls the node runs."""
        if isinstance(state, dict):
            messages = state.get(self._messages_key, [])
        else:
            messages = getattr(state, self._messages_key, state)
        for message in reversed(messages):
            if isinstance(message, AIMessage):
                return message
        raise ValueError(f"the node's input has no AIMessage under {self._messages_key!r}")

    def _request_review(
        self, call: ToolCall, arguments: Snapshot, state: Any, config: RunnableConfig
    ) -> str:
        # The key includes the message's id because some models reuse call ids across messages.
        thread_id = config.get("configurable", {}).get("thread_id")
        return self._gate.request(
            {"tool": call["name"], "arguments": arguments.artefact},
            kind=call["name"],
            key=f"langgraph:{thread_id}:{self._get_last_ai_message(state).id}:{call['id']}",
            expires_in=self._expires_in,
        ).task_id


@contextlib.contextmanager
def _refuse_interrupt(request: ToolCallRequest) -> Iterator[None]:
    """A reviewed tool is not replayed, so the value for its interrupt would reach another tool."""
    hide_resume_values(request.runtime.config)
    try:
        yield
    except GraphInterrupt:
        raise _ToolError(
            f"tool {request.tool_call['name']!r} called interrupt(), "
            "but a reviewed tool runs once and cannot be resumed"
        ) from None


def _collect_call_secrets(tool: BaseTool | None, snapshot: Snapshot) -> list[str | float]:
    fields = getattr(getattr(tool, "args_schema", None), "model_fields", {})
    defaults = [field.default for field in fields.values()]
    secret_defaults = [value for value in defaults if is_secret_type(type(value))]
    return collect_secrets(snapshot.hidden_values + secret_defaults)


class _ToolExecution:
    """Converts one call's output to a stored result, and back on a replay."""

    def __init__(self, request: ToolCallRequest) -> None:
        self._request = request
        self._call = request.tool_call
        self._edit_notice: str | None = None
        self._output: ToolOutput | None = None
        self.snapshot = Snapshot(self._call["args"])
        self.secrets = _collect_call_secrets(request.tool, self.snapshot)

    def build_request(self, approved: Any) -> ToolCallRequest:
        arguments = approved["arguments"]
        if self.snapshot.plan_edit(arguments) != "keep":
            # The message history still has the arguments that the model proposed.
            self._edit_notice = f"A reviewer changed the arguments to {json.dumps(arguments)}."
        edited = apply_validated_edit(self._request.tool, self.snapshot, approved)
        return self._request.override(tool_call={**self._call, "args": edited})

    def record_output(self, output: ToolOutput) -> Any:
        """Keep `output` for `build_output`, and return the result to store."""
        self._output = output
        if not isinstance(output, ToolMessage):
            return {"command": output}
        if output.status == "error":
            raise _ToolError(output.text)
        if (notice := self._edit_notice) is not None:
            content = output.content
            output.content = (
                f"{content}\n\n{notice}" if isinstance(content, str) else [*content, notice]
            )
        return {"content": output.content, "artifact": output.artifact}

    def build_output(self, stored: Any) -> ToolOutput:
        if self._output is not None:
            return self._output
        match stored:
            case {"command": dict(fields)}:
                return Command(**fields)
            case {"content": content, "artifact": artifact}:
                return self._build_message(content, artifact=artifact)
        return self._build_message("The tool has run already. Its result was not stored.")

    def build_error_message(self, error: NotApproved | AlreadyClaimed | _ToolError) -> ToolOutput:
        content = str(error) if isinstance(error, _ToolError) else error.message
        return self._build_message(content, status="error")

    def _build_message(self, content: Any, **fields: Any) -> ToolMessage:
        call = self._call
        return ToolMessage(content, name=call["name"], tool_call_id=call["id"], **fields)
