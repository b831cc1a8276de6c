"""User workflows on each interface, timed on one artefact at a time.

A job is a context manager. It yields a `Measure` function, which runs the workflow once for an
artefact and returns the milliseconds of each step.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from chap_coordinator import Coordinator, Gate

from ..config import Metrics
from ..measurement import create_temporary_db
from ..workloads import AGENT, REVIEWER, WORKSPACE, JsonObject, create_workspace

Measure = Callable[[JsonObject], Metrics]
Job = Callable[[], AbstractContextManager[Measure]]

HISTORY_ENTRY_COUNT = 5
"""The entry count of a task that has been created, submitted, approved, claimed and settled."""
REVIEWER_PARAMS: JsonObject = {"workspace": WORKSPACE, "from_": REVIEWER}


@contextmanager
def open_sqlite_gate(
    signing_key: JsonObject | None = None,
) -> Iterator[tuple[str, Coordinator, Gate]]:
    """Yields a temporary SQLite store's path, its coordinator and a gate for `AGENT`."""
    with create_temporary_db() as db_path, create_workspace(db_path) as coordinator:
        gate = Gate(coordinator, workspace=WORKSPACE, agent=AGENT, signing_key=signing_key)
        yield db_path, coordinator, gate


def get_open_task_id(coordinator: Coordinator) -> str:
    """Returns the id of the only task with an open review."""
    (task,) = coordinator.api.task.list(open=True, **REVIEWER_PARAMS)["tasks"]
    return task["id"]
