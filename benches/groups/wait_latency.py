"""Wake-up latency and idle cost of agents that wait for a decision."""

import contextlib
import json
import random
import resource
import socket
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from ..config import Metrics, RunConfig
from ..implementations import OURS
from ..measurement import create_temporary_db, get_peak_memory_mb, measure_cpu_percent
from ..probes import waiters
from ..server_process import RunningServer, start_server
from ..table import Row
from ..workloads import (
    AGENT,
    REVIEWER,
    WORKSPACE,
    build_envelope,
    build_small_artefact,
    create_workspace,
)

REFERENCE_POLL_MS = 2000
"""Not measured: the reference has no blocking wait, and its later bridges poll at this interval."""
IDLE_CPU_LIMIT_PERCENT = 2


def _request_reviews(location: str, token: str | None, count: int) -> list[str]:
    gate = waiters.open_gate(location, token)
    return [
        gate.request(build_small_artefact(index), kind="payment").task_id for index in range(count)
    ]


def _measure_wake_latency(location: str, tokens: dict[str, str], count: int) -> Metrics:
    """Times from sending a decision, before its commit, to a wait's return in another process."""
    task_ids = _request_reviews(location, tokens.get(AGENT), count + 1)
    approve = waiters.open_gate(location, tokens.get(REVIEWER)).coordinator.api.decide.approve
    send_times = []
    with ThreadPoolExecutor() as pool:
        wake_times = pool.submit(
            OURS.bind_probe(waiters.record_wake_times, location, tokens.get(AGENT), task_ids)
        )
        time.sleep(1)
        for task_id in task_ids:
            # Jitter prevents decisions from synchronising with a polling interval.
            time.sleep(random.uniform(0.02, 0.06))
            send_times.append(time.monotonic())
            approve(workspace=WORKSPACE, from_=REVIEWER, task_id=task_id)
        _warm_up, *latencies = (
            end - start for start, end in zip(send_times, wake_times.result(), strict=True)
        )
    percentiles = statistics.quantiles(latencies, n=100, method="inclusive")
    return {"p50": percentiles[49] * 1000, "p99": percentiles[98] * 1000}


def benchmark_wake(config: RunConfig) -> Iterator[Row]:
    """Latency from a decision to its waiter, through a shared file and through a server"""
    count = int(100 * config.seconds)

    def measure_shared_file() -> Metrics:
        with create_temporary_db() as path, create_workspace(path):
            return _measure_wake_latency(path, {}, count)

    def measure_server() -> Metrics:
        with start_server() as server:
            return _measure_wake_latency(server.url, server.tokens, count)

    def measure_idle() -> Metrics:
        with create_temporary_db() as path:
            return OURS.bind_probe(
                waiters.measure_idle_cpu, path, config.scale_size(1000), 3 * config.seconds
            )()

    file_metrics, server_metrics, idle_metrics = config.measure_medians(
        measure_shared_file, measure_server, measure_idle
    )
    for location, latencies, target in (
        ("shared file", file_metrics, 40),
        ("server", server_metrics, 100),
    ):
        yield Row(f"{location}, median", "ms", latencies["p50"])
        yield Row(
            f"{location}, p99, against a 2 s poll",
            "ms",
            latencies["p99"],
            REFERENCE_POLL_MS,
            target,
        )
    label = f"shared file, {config.scale_size(1000):,} idle waiters"
    yield Row(label, "% of a core", idle_metrics["cpu"], limit=IDLE_CPU_LIMIT_PERCENT)


def _open_wait(server: RunningServer, task_id: str) -> socket.socket:
    body = json.dumps(build_envelope(AGENT, "task.wait", task_id=task_id, timeout=50))
    headers = f"Authorization: Bearer {server.tokens[AGENT]}\r\nContent-Length: {len(body)}"
    client = socket.create_connection(("127.0.0.1", urlsplit(server.url).port or 80))
    client.sendall(f"POST /chap HTTP/1.1\r\nHost: localhost\r\n{headers}\r\n\r\n{body}".encode())
    return client


def benchmark_waiters(config: RunConfig) -> Iterator[Row]:
    """A server with thousands of open waits, each on its own connection and task"""
    count, hard_limit = config.scale_size(5000), resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))

    def measure_open_waits() -> Metrics:
        with start_server() as server, contextlib.ExitStack() as clients:
            for task_id in _request_reviews(server.url, server.tokens[AGENT], count):
                clients.enter_context(_open_wait(server, task_id))
            time.sleep(2 * config.seconds)
            cpu = measure_cpu_percent(server.pid, 3 * config.seconds)
            assert f"chap_open_waits {count}\n".encode() in server.fetch("metrics")
            return {"MB": get_peak_memory_mb(server.pid), "cpu": cpu}

    (metrics,) = config.measure_medians(measure_open_waits)
    yield Row(f"{count:,} waiting clients, memory", "MB", metrics["MB"], limit=200)
    yield Row(
        f"{count:,} waiting clients, idle",
        "% of a core",
        metrics["cpu"],
        limit=IDLE_CPU_LIMIT_PERCENT,
    )
