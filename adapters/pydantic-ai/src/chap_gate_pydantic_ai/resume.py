"""Resumes a run that was deferred for reviews. The results carry no decision: the log does."""

from __future__ import annotations

from chap_coordinator import Gate
from pydantic_ai import DeferredToolRequests, DeferredToolResults

TASK_ID = "chap_task_id"


def wait_results(
    gate: Gate, requests: DeferredToolRequests, timeout: float | None = None
) -> DeferredToolResults:
    """Wait for the reviews behind `requests`, and return the results that resume the run.

    After `timeout` seconds they are still returned, and a pending call is deferred again.
    """
    task_ids = _get_task_ids(requests)
    gate.wait_all(task_ids.values(), timeout)
    return DeferredToolResults(approvals=dict.fromkeys(task_ids, True))


async def await_results(
    gate: Gate, requests: DeferredToolRequests, timeout: float | None = None
) -> DeferredToolResults:
    """`wait_results` for async code."""
    task_ids = _get_task_ids(requests)
    await gate.await_all(task_ids.values(), timeout)
    return DeferredToolResults(approvals=dict.fromkeys(task_ids, True))


def _get_task_ids(requests: DeferredToolRequests) -> dict[str, str]:
    """Return the task ids by tool call id, omitting calls that another toolset deferred."""
    return {
        call_id: metadata[TASK_ID]
        for call_id, metadata in requests.metadata.items()
        if TASK_ID in metadata
    }
