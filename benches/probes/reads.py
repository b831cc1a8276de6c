"""Reads of a long log."""

import os
import time

from ..config import Metrics
from ..measurement import get_peak_memory_mb, measure_rate
from ..workloads import (
    REVIEWER,
    Dispatch,
    build_envelope,
    create_workspace,
    open_coordinator,
    unwrap_result,
)
from .populate import add_sign_offs


def measure_chain_verification(path: str | None, entry_count: int, seconds: float) -> Metrics:
    """If `path` is None, first writes a log of `entry_count` entries in memory."""
    coordinator = open_coordinator(path) if path else create_workspace()
    if not path:
        add_sign_offs(coordinator, entry_count // 4)
    call = build_envelope(REVIEWER, "audit.verify_chain")
    report = unwrap_result(coordinator.dispatch(call))
    assert report["ok"] and report["entries_checked"] >= entry_count, report
    return {"rate": report["entries_checked"] * measure_rate(coordinator.dispatch, [call], seconds)}


def _read_history(dispatch: Dispatch, task_id: str) -> None:
    page = dispatch(build_envelope(REVIEWER, "audit.read", filter={"task_id": task_id}))["result"]
    # The reference omits the `task.create` entry.
    assert len(page["entries"]) >= 3


def measure_history_reads(path: str, task_ids: list[str], seconds: float) -> Metrics:
    dispatch = open_coordinator(path).dispatch
    return {
        "rate": measure_rate(lambda task_id: _read_history(dispatch, task_id), task_ids, seconds)
    }


def measure_store_open(path: str, task_id: str) -> Metrics:
    """Times from opening the store to its first response. Memory is the process's peak RSS."""
    start = time.perf_counter()
    coordinator = open_coordinator(path)
    _read_history(coordinator.dispatch, task_id)
    return {"ms": (time.perf_counter() - start) * 1000, "MB": get_peak_memory_mb(os.getpid())}


def measure_inbox_pages(path: str, seconds: float) -> Metrics:
    dispatch = open_coordinator(path).dispatch

    def read_page(newest_first: bool) -> None:
        call = build_envelope(REVIEWER, "task.list", reviewer=REVIEWER, newest_first=newest_first)
        assert len(dispatch(call)["result"]["tasks"]) == 50

    return {"rate": measure_rate(read_page, [False, True], seconds)}
