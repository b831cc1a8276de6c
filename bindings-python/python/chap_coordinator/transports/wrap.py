"""Records a finished MCP tool call or A2A exchange as a task that cites it by digest."""

from __future__ import annotations

from typing import Any

from .._client import Client
from ..canonical import content_hash
from ..jsonrpc import E

__all__ = ["content_hash", "wrap_a2a_message_exchange", "wrap_mcp_tool_call"]


def wrap_mcp_tool_call(
    coord: Client,
    workspace: str,
    *,
    caller: str,
    tool: str,
    args: dict[str, Any],
    result: Any,
    server: str | None = None,
    task_kind: str | None = None,
    routing_hints: dict[str, Any] | None = None,
    confidence: float | str | None = None,
    review_required: bool = False,
    fulfils: str | None = None,
) -> dict[str, str]:
    """Returns `task_id`, `input_hash` and `output_hash`. `caller` must be a member.

    With `review_required`, the task waits for a person instead of completing. `fulfils` names the
    decision that the call carried out; nothing checks it.
    """
    _require_arguments(workspace=workspace, caller=caller, tool=tool)
    hashes = {"input_hash": content_hash(args), "output_hash": content_hash(result)}
    citation = {"kind": "mcp_tool_call", "server": server or "unknown", "tool": tool, **hashes}
    task = {"kind": task_kind or f"mcp_call:{tool}", "input": args}
    task |= _omit_empty(routing_hints=routing_hints, review_required=review_required)
    output = {"result": result, "citations": [citation], **_omit_empty(fulfils=fulfils)}
    return {
        "task_id": _record_task(coord, workspace, caller, tool, task, output, confidence),
        **hashes,
    }


def wrap_a2a_message_exchange(
    coord: Client,
    workspace: str,
    *,
    bridge_uri: str,
    remote_agent: str,
    sent: dict[str, Any],
    received: dict[str, Any],
    task_kind: str = "a2a_exchange",
    routing_hints: dict[str, Any] | None = None,
    confidence: float | str | None = None,
    fulfils: str | None = None,
) -> dict[str, str]:
    """Returns `task_id`, `sent_hash` and `received_hash`.

    `bridge_uri` is the member that represents `remote_agent`, which need not be one.
    """
    _require_arguments(workspace=workspace, bridge_uri=bridge_uri, remote_agent=remote_agent)
    hashes = {"sent_hash": content_hash(sent), "received_hash": content_hash(received)}
    citation = {"kind": "a2a_exchange", "remote_agent": remote_agent, **hashes}
    task = {"kind": task_kind, "input": {"remote_agent": remote_agent, "sent": sent}}
    task |= _omit_empty(routing_hints=routing_hints)
    output = {"received": received, "citations": [citation], **_omit_empty(fulfils=fulfils)}
    task_id = _record_task(coord, workspace, bridge_uri, "a2a", task, output, confidence)
    return {"task_id": task_id, **hashes}


def _require_arguments(**arguments: str) -> None:
    for name, value in arguments.items():
        if not value:
            raise ValueError(f"{name} is required")


def _omit_empty(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


def _record_task(
    coord: Client,
    workspace: str,
    sender: str,
    label: str,
    task: dict[str, Any],
    output: dict[str, Any],
    confidence: float | str | None,
) -> str:
    """Commits the task's three entries together, or raises `RuntimeError` and commits none."""
    task_reference = {"task_id": {"$ref": "0.task_id"}}
    confidence_param = {} if confidence is None else {"confidence": confidence}
    steps = {
        "create": {**task, "assignee": sender},
        "update": {**task_reference, "state": "in_progress"},
        "complete": {**task_reference, "output": output, **confidence_param},
    }
    responses = coord.dispatch_batch(
        [
            {
                "jsonrpc": "2.0",
                "id": f"wrap-{label}-{step}",
                "method": f"task.{step}",
                "params": {"workspace": workspace, "from": sender, **params},
            }
            for step, params in steps.items()
        ]
    )
    for step, response in zip(steps, responses, strict=True):
        if "error" in response and response["error"]["code"] != E.BATCH_ABORTED:
            raise RuntimeError(f"task.{step} failed: {response['error']}")
    return str(responses[0]["result"]["task_id"])
