"""The overhead of MCP, A2A and the proxy on a small call."""

import contextlib
import statistics
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

from ..clients import connect_chap_mcp, connect_http, start_echo_proxy
from ..config import Metrics, RunConfig
from ..jobs import get_open_task_id
from ..measurement import create_temporary_db, measure_ms
from ..probes import echo_server, waiters
from ..server_process import start_server
from ..table import Row
from ..workloads import (
    AGENT,
    REVIEWER,
    JsonObject,
    build_envelope,
    build_small_artefact,
    unwrap_result,
)

PROXY_LIMIT_MS = 1


def _measure_median_ms(actions: Iterable[Callable[[], object]]) -> float:
    return statistics.median(map(measure_ms, actions))


def _measure_transports(call_count: int) -> Metrics:
    """Times a review status query, which commits nothing, on each transport."""
    with (
        create_temporary_db() as db_path,
        start_server(db_path) as server,
        contextlib.ExitStack() as clients,
    ):
        gate = waiters.open_gate(db_path, None)
        task_id = gate.request(build_small_artefact(0), kind="payment").task_id
        wait_envelope = build_envelope(AGENT, "task.wait", task_id=task_id, timeout=0)
        tool_call = ("wait_for_decision", {"task_id": task_id, "wait_seconds": 0})
        stdio_client = clients.enter_context(connect_chap_mcp(db_path))
        paths = ("/chap", "/mcp", "/a2a")
        rpc, mcp, a2a = (clients.enter_context(connect_http(server, path)) for path in paths)
        calls: dict[str, Callable[[], object]] = {
            "embedded": lambda: unwrap_result(gate.coordinator.dispatch(wait_envelope)),
            "JSON-RPC over HTTP": partial(rpc.send, "task.wait", wait_envelope["params"]),
            "MCP on stdio": partial(stdio_client.call_tool, *tool_call),
            "MCP over HTTP": partial(mcp.call_tool, *tool_call),
            "A2A": partial(a2a.send, "GetTask", {"id": task_id}),
        }
        return {name: _measure_median_ms([call] * call_count) for name, call in calls.items()}


def _measure_proxy(call_count: int) -> Metrics:
    """Times proxied calls minus the upstream's time, and the same commits made in process."""
    with start_echo_proxy() as (coordinator, direct, proxy):

        def call_method(sender: str, method: str, **params: Any) -> Any:
            return unwrap_result(coordinator.dispatch(build_envelope(sender, method, **params)))

        def approve_open_task() -> None:
            call_method(REVIEWER, "decide.approve", task_id=get_open_task_id(coordinator))

        def log_call_and_result(payment: JsonObject) -> None:
            for kind in ("tool_call", "tool_result"):
                call_method(AGENT, "audit.note", kind=kind, body=payment)

        def claim_settle_release(task_id: str) -> None:
            call_method(AGENT, "task.claim", task_id=task_id)
            call_method(
                AGENT, "task.settle", task_id=task_id, result=echo_server.RESULTS["tools/call"]
            )
            call_method(AGENT, "task.release_key", task_id=task_id, key="bench")

        def measure(payment: JsonObject) -> Metrics:
            """Interleaves the measurements, so that disk latency affects them equally."""
            task_params = {
                "kind": "pay",
                "input": payment,
                "assignee": AGENT,
                "review_required": True,
            }
            task_id = call_method(AGENT, "task.create", key="bench", **task_params)["task_id"]
            call_method(AGENT, "task.complete", task_id=task_id, output=payment)
            approve_open_task()
            proxy.send("tools/call", {"name": "pay", "arguments": payment})
            approve_open_task()
            upstream_ms = measure_ms(partial(direct.call_tool, "look", payment))
            return {
                "allowed": measure_ms(partial(proxy.call_tool, "look", payment)) - upstream_ms,
                "allowed commits": measure_ms(partial(log_call_and_result, payment)),
                "approved": measure_ms(partial(proxy.call_tool, "pay", payment)) - upstream_ms,
                "approved commits": measure_ms(partial(claim_settle_release, task_id)),
            }

        samples = [measure(build_small_artefact(index)) for index in range(call_count)]
        return {name: statistics.median(sample[name] for sample in samples) for name in samples[0]}


def benchmark_agents(config: RunConfig) -> Iterator[Row]:
    """Per-call overhead of MCP, A2A and the MCP proxy"""
    transport_metrics, proxy_metrics = config.measure_medians(
        partial(_measure_transports, config.scale_size(1000)),
        partial(_measure_proxy, config.scale_size(400)),
    )
    embedded_ms = transport_metrics.pop("embedded")
    for name, elapsed_ms in transport_metrics.items():
        yield Row(f"{name}, beyond an embedded read", "ms", elapsed_ms - embedded_ms)
    for kind, commit_count in (("allowed", 2), ("approved", 3)):
        yield Row(f"proxy, {kind} call, beyond the upstream", "ms", proxy_metrics[kind])
        overhead_ms = proxy_metrics[kind] - proxy_metrics[f"{kind} commits"]
        label = f"proxy, {kind} call, beyond its {commit_count} commits too"
        yield Row(label, "ms", overhead_ms, limit=PROXY_LIMIT_MS)
