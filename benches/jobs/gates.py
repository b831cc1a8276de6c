"""The gate in each language, on SQLite: request, claim and settle, then read the task's history.

The approval between request and claim is not timed. A probe in another language reads one artefact
per line and prints its times in milliseconds.
"""

import contextlib
import json
from collections.abc import Iterator
from functools import partial
from typing import Any
from uuid import uuid4

from chap_coordinator import Coordinator, Gate, NotApproved, connect
from chap_coordinator.crypto import new_signing_key
from chap_coordinator.storage.postgres import PostgresStore

from ..clients import open_line_process
from ..config import Metrics
from ..languages import PROBES_DIR, RUST_EXAMPLES_DIR, build_uniffi_command
from ..measurement import create_temporary_db, measure_ms
from ..postgres import start_postgres
from ..server_process import start_server
from ..workloads import AGENT, REVIEWER, WORKSPACE, JsonObject
from . import HISTORY_ENTRY_COUNT, REVIEWER_PARAMS, Measure, get_open_task_id, open_sqlite_gate


def _measure_python_gate(name: str, gate: Gate, reviewer: Any, artefact: JsonObject) -> Metrics:
    reviews = []
    request_ms = measure_ms(lambda: reviews.append(gate.request(artefact, kind="payment")))
    (review,) = reviews
    reviewer.api.decide.approve(task_id=review.task_id, **REVIEWER_PARAMS)
    executed_artefacts: list[JsonObject] = []
    run_ms = measure_ms(lambda: review.run(executed_artefacts.append))
    read_history = partial(
        reviewer.api.audit.read, filter={"task_id": review.task_id}, **REVIEWER_PARAMS
    )
    history_ms = measure_ms(read_history)
    assert (
        executed_artefacts == [artefact] and len(read_history()["entries"]) == HISTORY_ENTRY_COUNT
    )
    return {f"gate, {name}": request_ms + run_ms, f"history, {name}": history_ms}


@contextlib.contextmanager
def start_python_job(signed: bool = False) -> Iterator[Measure]:
    with open_sqlite_gate(new_signing_key() if signed else None) as (_, coordinator, gate):
        yield partial(
            _measure_python_gate, "Python, signed" if signed else "Python", gate, coordinator
        )


@contextlib.contextmanager
def start_postgres_job() -> Iterator[Measure]:
    with (
        start_postgres() as postgres,
        Coordinator(store=PostgresStore(postgres.create_database())) as coordinator,
    ):
        gate = Gate(coordinator, workspace=WORKSPACE, agent=AGENT, reviewers=REVIEWER)
        yield partial(_measure_python_gate, "Python, on PostgreSQL", gate, coordinator)


@contextlib.contextmanager
def start_guarded_function_job() -> Iterator[Measure]:
    """Times the call that finds its review approved with an edit, and executes the function."""
    with open_sqlite_gate() as (_, coordinator, gate):
        patch = [{"op": "replace", "path": "/order/amount", "value": -1}]

        @gate.guard(kind="payment", key="invoice", timeout=0)
        def pay(invoice: str, order: JsonObject) -> None:
            assert order["amount"] == patch[0]["value"]

        def measure(artefact: JsonObject) -> Metrics:
            call = partial(pay, uuid4().hex, artefact)
            with contextlib.suppress(NotApproved):
                call()
            coordinator.api.decide.override(
                task_id=get_open_task_id(coordinator),
                diff=patch,
                rationale="less",
                **REVIEWER_PARAMS,
            )
            return {"a guarded Python function, after an edit": measure_ms(call)}

        yield measure


@contextlib.contextmanager
def start_remote_python_job() -> Iterator[Measure]:
    with start_server() as server:
        agent, reviewer = (
            connect(server.url, token=server.tokens[uri]) for uri in (AGENT, REVIEWER)
        )
        gate = Gate(agent, workspace=WORKSPACE, agent=AGENT)
        yield partial(_measure_python_gate, "Python to a server", gate, reviewer)


@contextlib.contextmanager
def _start_probe(labels: list[str], *command: object) -> Iterator[Measure]:
    with open_line_process(*command) as exchange:

        def measure(artefact: JsonObject) -> Metrics:
            times = exchange(json.dumps(artefact, ensure_ascii=False).encode()).split()
            return dict(zip(labels, map(float, times), strict=True))

        yield measure


@contextlib.contextmanager
def _start_gate_probe(name: str, *command: object) -> Iterator[Measure]:
    labels = [f"gate, {name}", f"history, {name}"]
    with (
        create_temporary_db() as db_path,
        _start_probe(labels, *command, db_path, WORKSPACE, AGENT, REVIEWER) as measure,
    ):
        yield measure


start_rust_job = partial(_start_gate_probe, "Rust", RUST_EXAMPLES_DIR / "gate_times")
start_node_job = partial(_start_gate_probe, "Node", "node", PROBES_DIR / "gate_times.mjs")
start_node_host_job = partial(
    _start_probe, ["invoke in memory, Node"], "node", PROBES_DIR / "invoke_times.mjs"
)


def start_uniffi_job(language: str) -> contextlib.AbstractContextManager[Measure]:
    return _start_gate_probe(language, *build_uniffi_command(language, "GateTimes"))
