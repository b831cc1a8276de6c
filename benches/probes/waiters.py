"""An agent that waits for decisions. The reference has no gate."""

import asyncio
import os
import time

from chap_coordinator import Gate, connect

from ..config import Metrics
from ..measurement import measure_cpu_percent
from ..workloads import AGENT, WORKSPACE, build_small_artefact, create_workspace, open_coordinator


def open_gate(location: str, token: str | None) -> Gate:
    """`location` is a server URL if `token` is given, and otherwise a store path."""
    client = connect(location, token=token) if token else open_coordinator(location)
    return Gate(client, workspace=WORKSPACE, agent=AGENT)


def record_wake_times(location: str, token: str | None, task_ids: list[str]) -> list[float]:
    """Returns the time at which each wait returned, on the system-wide monotonic clock."""
    gate, times = open_gate(location, token), []
    for task_id in task_ids:
        assert gate.review(task_id).wait(60).approved
        times.append(time.monotonic())
    return times


def measure_idle_cpu(path: str, waiter_count: int, seconds: float) -> Metrics:
    gate = Gate(create_workspace(path), workspace=WORKSPACE, agent=AGENT)
    task_ids = [
        gate.request(build_small_artefact(index), kind="payment").task_id
        for index in range(waiter_count)
    ]

    async def sample_cpu() -> float:
        wait_task = asyncio.create_task(gate.await_all(task_ids))
        await asyncio.sleep(1)
        cpu_percent = await asyncio.to_thread(measure_cpu_percent, os.getpid(), seconds)
        assert not wait_task.done()
        return cpu_percent

    return {"cpu": asyncio.run(sample_cpu())}
