"""A toolset that defers each call until its review ends, then runs the approved call."""

from __future__ import annotations

import dataclasses
import inspect
import json
from typing import Any

from chap_coordinator import AlreadyClaimed, Gate, NotApproved
from chap_coordinator._arguments.conversion import hide_validation_input
from chap_coordinator._arguments.secrets import collect_secrets, find_credentials
from chap_coordinator._arguments.snapshot import Snapshot
from chap_coordinator._execution import run_once_async
from chap_coordinator.errors import NoJsonForm
from pydantic_ai import ApprovalRequired, RunContext, ToolDenied, ToolFailed, ToolReturn
from pydantic_ai.messages import ToolCallPart
from pydantic_ai.tools import AgentDepsT
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from .resume import TASK_ID


@dataclasses.dataclass
class GatedToolset(WrapperToolset[AgentDepsT]):
    """Every call of a wrapped tool is reviewed.

    A review's kind is the tool's name, and its artefact is `{"tool": ..., "arguments": ...}`.
    """

    gate: Gate
    expires_in: float | None = None

    async def call_tool(
        self,
        name: str,
        tool_args: dict[str, Any],
        ctx: RunContext[AgentDepsT],
        tool: ToolsetTool[AgentDepsT],
    ) -> Any:
        # The key includes the count because some models reuse call ids across messages.
        calls = _find_calls_with_id(ctx)
        # The model's raw arguments: a validated default, such as the time, may differ on a resume.
        # A call that another tool dispatches is in no message, and has only validated arguments.
        snapshot = Snapshot(calls[-1].args_as_dict() if calls else tool_args)
        review = await self.gate.arequest(
            {"tool": name, "arguments": snapshot.artefact},
            kind=name,
            key=f"pydantic-ai:{ctx.conversation_id}:{ctx.tool_call_id}:{len(calls)}",
            expires_in=self.expires_in,
        )
        status = await review.await_decision(0)
        if status.outcome == "pending":
            raise ApprovalRequired(metadata={TASK_ID: review.task_id})
        results: list[Any] = []
        has_started = False

        async def build_arguments(approved: Any) -> Any:
            arguments = snapshot.apply_approved(approved["arguments"])
            with hide_validation_input():
                if calls:
                    arguments = _validate_arguments(arguments, ctx, tool)
                    await _call_args_validator(arguments, ctx, tool)
                elif snapshot.plan_edit(approved["arguments"]) != "keep":
                    _check_edit(snapshot.artefact, approved["arguments"], ctx, tool)
                    await _call_args_validator(arguments, ctx, tool)
            return arguments

        async def call_wrapped_tool(arguments: Any) -> Any:
            nonlocal has_started
            has_started = True
            result = await self.wrapped.call_tool(name, arguments, ctx, tool)
            results.append(result)
            return result.return_value if isinstance(result, ToolReturn) else result

        secrets = collect_secrets(snapshot.hidden_values + _find_hidden_values(tool_args))
        try:
            _, stored = await run_once_async(
                self.gate._native, review.task_id, call_wrapped_tool, secrets, build_arguments
            )
        except NotApproved as error:
            if error.outcome == "pending" and not has_started:
                raise ApprovalRequired(metadata={TASK_ID: review.task_id}) from None
            return ToolDenied(error.message)
        except AlreadyClaimed as error:
            raise ToolFailed(error.message) from error
        result = results[0] if results else stored
        if status.edited:
            return _add_edit_notice(result, name, status.artefact["arguments"])
        return result


def _find_calls_with_id(ctx: RunContext[Any]) -> list[ToolCallPart]:
    return [
        part
        for message in ctx.messages
        for part in message.parts
        if isinstance(part, ToolCallPart) and part.tool_call_id == ctx.tool_call_id
    ]


def _find_hidden_values(validated_arguments: dict[str, Any]) -> list[Any]:
    """Return the secrets and excluded fields in the arguments, including their defaults."""
    hidden_values = []
    for value in validated_arguments.values():
        try:
            hidden_values += Snapshot(value).hidden_values
        except NoJsonForm:
            hidden_values += find_credentials(value)
    return hidden_values


def _validate_arguments(raw_arguments: Any, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
    """Convert raw arguments to their declared types.

    The framework's own result is not reused: `override_args` or a hook may have changed it.
    """
    try:
        # JSON mode lets a strict type take a date or a decimal as text.
        text = json.dumps(raw_arguments)
    except TypeError:
        return tool.args_validator.validate_python(raw_arguments, context=ctx.validation_context)
    return tool.args_validator.validate_json(text, context=ctx.validation_context)


def _check_edit(proposed: Any, approved: Any, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> None:
    """Let the schema refuse an edit of validated arguments, without transforming them again."""
    try:
        _validate_arguments(proposed, ctx, tool)
    except ValueError:
        return  # A schema that refuses its own output cannot check an edit of that output.
    _validate_arguments(approved, ctx, tool)


async def _call_args_validator(
    arguments: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
) -> None:
    if tool.args_validator_func is not None:
        result = tool.args_validator_func(ctx, **arguments)
        if inspect.isawaitable(result):
            await result


def _add_edit_notice(result: Any, name: str, arguments: Any) -> ToolReturn[Any]:
    """The message history still has the arguments that the model proposed."""
    output = result if isinstance(result, ToolReturn) else ToolReturn(result)
    content = [output.content] if isinstance(output.content, str) else list(output.content or ())
    notice = f"A reviewer changed the arguments of {name} to {json.dumps(arguments)}."
    return dataclasses.replace(output, content=[*content, notice])
