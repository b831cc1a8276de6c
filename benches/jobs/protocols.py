"""The gate workflow over JSON-RPC, MCP and A2A, on SQLite. Only response latency is timed."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any
from uuid import uuid4

from ..clients import RpcClient, connect_chap_mcp, connect_http, start_echo_proxy
from ..config import Metrics
from ..measurement import create_temporary_db
from ..server_process import start_server
from ..workloads import AGENT, REVIEWER, WORKSPACE, JsonObject
from . import HISTORY_ENTRY_COUNT, REVIEWER_PARAMS, Measure, get_open_task_id


def _approve_task(reviewer: RpcClient, task_id: str) -> None:
    reviewer.send("decide.approve", {"workspace": WORKSPACE, "from": REVIEWER, "task_id": task_id})


@contextlib.contextmanager
def _connect_clients(path: str | None) -> Iterator[tuple[RpcClient, RpcClient]]:
    """Yields the agent's client (HTTP at `path`, or stdio if it is None) and the reviewer's."""
    with (
        create_temporary_db() as db_path,
        start_server(db_path) as server,
        connect_http(server, path) if path else connect_chap_mcp(db_path) as agent,
        connect_http(server, "/chap", REVIEWER) as reviewer,
    ):
        agent.pop_elapsed_ms()
        yield agent, reviewer


@contextlib.contextmanager
def start_json_rpc_job() -> Iterator[Measure]:
    with _connect_clients("/chap") as (agent, reviewer):

        def call_method(method: str, **params: Any) -> Any:
            return agent.send(method, {"workspace": WORKSPACE, "from": AGENT, **params})

        def measure(artefact: JsonObject) -> Metrics:
            task_params = {"kind": "payment", "assignee": AGENT, "review_required": True}
            task_id = call_method("task.create", input=artefact, **task_params)["task_id"]
            call_method("task.complete", task_id=task_id, output=artefact)
            _approve_task(reviewer, task_id)
            call_method("task.claim", task_id=task_id)
            call_method("task.settle", task_id=task_id, result="paid")
            gate_ms = agent.pop_elapsed_ms()
            assert (
                len(call_method("audit.read", filter={"task_id": task_id})["entries"])
                == HISTORY_ENTRY_COUNT
            )
            return {
                "gate, JSON-RPC over HTTP": gate_ms,
                "history, JSON-RPC over HTTP": agent.pop_elapsed_ms(),
            }

        yield measure


@contextlib.contextmanager
def _start_mcp_job(name: str, path: str | None) -> Iterator[Measure]:
    with _connect_clients(path) as (agent, reviewer):

        def measure(artefact: JsonObject) -> Metrics:
            result = agent.call_tool("request_approval", {"artefact": artefact, "kind": "payment"})
            task_reference = {"task_id": result["task_id"]}
            _approve_task(reviewer, **task_reference)
            assert agent.call_tool("claim_approval", task_reference)["artefact"] == artefact
            agent.call_tool("report_result", {**task_reference, "result": "paid"})
            gate_ms = agent.pop_elapsed_ms()
            assert (
                len(agent.call_tool("read_audit", task_reference)["entries"]) == HISTORY_ENTRY_COUNT
            )
            return {f"gate, {name}": gate_ms, f"history, {name}": agent.pop_elapsed_ms()}

        yield measure


start_mcp_stdio_job = partial(_start_mcp_job, "MCP on stdio", None)
start_mcp_http_job = partial(_start_mcp_job, "MCP over HTTP", "/mcp")


@contextlib.contextmanager
def start_a2a_job() -> Iterator[Measure]:
    with _connect_clients("/a2a") as (agent, reviewer):

        def send_message(**data: object) -> Any:
            message = {"messageId": uuid4().hex, "role": "ROLE_USER", "parts": [{"data": data}]}
            configuration = {"returnImmediately": True}
            return agent.send("SendMessage", {"message": message, "configuration": configuration})

        def measure(artefact: JsonObject) -> Metrics:
            task_reference = {
                "task_id": send_message(artefact=artefact, kind="payment")["task"]["id"]
            }
            _approve_task(reviewer, **task_reference)
            send_message(skill="task.claim", params=task_reference)
            send_message(skill="task.settle", params={**task_reference, "result": "paid"})
            gate_ms = agent.pop_elapsed_ms()
            (part,) = send_message(skill="audit.read", params={"filter": task_reference})[
                "message"
            ]["parts"]
            assert len(part["data"]["entries"]) == HISTORY_ENTRY_COUNT
            return {"gate, A2A": gate_ms, "history, A2A": agent.pop_elapsed_ms()}

        yield measure


@contextlib.contextmanager
def start_proxy_job() -> Iterator[Measure]:
    """Times a proxied call minus the same call sent directly to the upstream server."""
    with start_echo_proxy() as (coordinator, direct, proxied):

        def measure_tool_call(client: RpcClient, tool: str, arguments: JsonObject) -> float:
            client.pop_elapsed_ms()
            client.call_tool(tool, arguments)
            return client.pop_elapsed_ms()

        def measure(artefact: JsonObject) -> Metrics:
            proxied.send("tools/call", {"name": "pay", "arguments": artefact})
            coordinator.api.decide.approve(task_id=get_open_task_id(coordinator), **REVIEWER_PARAMS)
            upstream_ms = measure_tool_call(direct, "lookup", artefact)
            return {
                "MCP proxy, an allowed call": measure_tool_call(proxied, "lookup", artefact)
                - upstream_ms,
                "MCP proxy, an approved call": measure_tool_call(proxied, "pay", artefact)
                - upstream_ms,
            }

        yield measure
