"""`chap serve` under load, and the latency of the console's requests."""

import json
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from ..config import Metrics, RunConfig
from ..implementations import OURS, REFERENCE, run_command
from ..measurement import measure_ms
from ..probes import writes
from ..server_process import RunningServer, start_server
from ..stores import get_sign_off_store
from ..table import Row
from ..workloads import REVIEWER, SHAPES, build_envelope, build_sign_off_calls, unwrap_result

CLIENT_COUNT = 64
PAGE_LIMIT_MS = 200


def _measure_load(server: RunningServer, shape: str, seconds: int) -> Metrics:
    """Uses wrk, whose low CPU usage leaves the cores to the server."""
    steps = []
    for index, call in enumerate(build_sign_off_calls(SHAPES[shape](0), "@task"), start=1):
        body = json.dumps({**call, "id": f"{index}:@task"}, separators=(",", ":"))
        steps += [server.tokens[call["params"]["from"]], body]
    script = Path(__file__).with_name("http_load.lua")
    options = ["-t1", f"-c{CLIENT_COUNT}", f"-d{seconds}s", "-s", script]
    initial_entry_count = json.loads(server.fetch("api/changes"))["length"]
    output = run_command("wrk", *options, server.url + "chap", "--", *steps)
    report = json.loads(output.splitlines()[-1])
    new_entry_count = json.loads(server.fetch("api/changes"))["length"] - initial_entry_count
    assert report["failures"] == 0 and new_entry_count >= report["calls"], (report, new_entry_count)
    assert report["sign_offs"] >= report["calls"] / 4 - 2 * CLIENT_COUNT, report
    return {"rate": report["calls"] / report["seconds"], "p99": report["p99_ms"]}


def benchmark_http(config: RunConfig) -> Iterator[Row]:
    """Durable sign-offs over HTTP, with tokens; requires wrk"""

    def measure_server(shape: str) -> Metrics:
        with start_server() as server:
            _measure_load(server, shape, 1)
            return _measure_load(server, shape, math.ceil(3 * config.seconds))

    for shape, target in (("small", 10), ("large", None)):
        measure_reference = REFERENCE.bind_probe(
            writes.measure_sign_offs, shape, config.seconds, durable=True
        )
        metrics, reference = config.measure_medians(
            partial(measure_server, shape), measure_reference
        )
        label = f"{CLIENT_COUNT} clients, {shape}, against theirs in process"
        yield Row(label, "calls/s", metrics["rate"], 4 * reference["rate"], target)
        yield Row(f"{CLIENT_COUNT} clients, {shape}, p99 of a call", "ms", metrics["p99"])


def benchmark_console(config: RunConfig) -> Iterator[Row]:
    """The console's API requests, on a long log"""
    entry_count = config.scale_size(1_000_000)
    store = get_sign_off_store(OURS, entry_count)
    task_id = store.task_ids[0]
    calls = {
        "inbox": build_envelope(REVIEWER, "task.list", reviewer=REVIEWER),
        "finished tasks": build_envelope(
            REVIEWER, "task.list", state="completed", newest_first=True
        ),
        "a task": build_envelope(REVIEWER, "task.describe", task_id=task_id),
        "questions and votes": build_envelope(REVIEWER, "workspace.pending"),
        "members": build_envelope(REVIEWER, "workspace.describe"),
    }
    paths = {
        "log": "api/log",
        "a task's timeline": f"api/log?task_id={task_id}",
        "a search that finds nothing": "api/log?q=absent",
        "insights": "api/insights",
    }
    with store.copy() as path, start_server(path) as server:

        def send_call(call: object) -> None:
            unwrap_result(json.loads(server.fetch("chap", json.dumps(call).encode())))

        requests: dict[str, Callable[[], object]] = {
            **{name: partial(send_call, call) for name, call in calls.items()},
            **{name: partial(server.fetch, url_path) for name, url_path in paths.items()},
        }
        verify_chain = partial(send_call, build_envelope(REVIEWER, "audit.verify_chain"))
        (times,) = config.measure_medians(
            lambda: {name: measure_ms(request) for name, request in requests.items()}
        )
        (chain_metrics,) = config.measure_medians(lambda: {"ms": measure_ms(verify_chain)})
    for name, elapsed_ms in times.items():
        yield Row(f"{name}, {entry_count:,} entries", "ms", elapsed_ms, limit=PAGE_LIMIT_MS)
    yield Row(f"checking the chain, {entry_count:,} entries", "ms", chain_metrics["ms"])
