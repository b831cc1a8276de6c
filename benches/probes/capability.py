"""Capability invocations on the `chp_core` package of the running interpreter."""

import contextlib
import itertools
from collections.abc import Callable
from typing import Any

import chp_core

from ..config import Metrics
from ..measurement import create_temporary_db, measure_rate
from ..workloads import JsonObject, build_artefacts

CALLS_PER_CORRELATION = 10
CORRELATIONS_PER_BATCH = 5


def _create_invoker(path: str) -> Callable[[JsonObject], None]:
    @chp_core.capability(id="payments.transfer", version="1.0.0", description="Transfer funds.")
    def transfer(amount: float, to: str, order: JsonObject | None = None) -> JsonObject:
        return {"status": "ok", "amount": amount}

    store = chp_core.SQLiteEvidenceStore(path)
    # Only chp-core's store has `_conn`. It defaults to synchronous=NORMAL; ours always uses FULL.
    if connection := getattr(store, "_conn", None):
        connection.execute("PRAGMA synchronous = FULL")
    host = chp_core.LocalCapabilityHost("bench", store=store)
    host.register(transfer)
    counter = itertools.count()

    def invoke(extra_fields: JsonObject) -> None:
        index = next(counter)
        result = host.invoke(
            "payments.transfer",
            {"amount": index + 0.5, "to": "acct_456", **extra_fields},
            correlation_id=f"order-{index // CALLS_PER_CORRELATION}",
        )
        if not result.success:
            raise RuntimeError(f"invocation of payments.transfer failed: {result}")

    return invoke


def measure_invocations(seconds: float, durable: bool, shape: str | None = None) -> Metrics:
    """The payload has two fields, plus an artefact if `shape` is given."""
    extra_fields = [{"order": artefact} for artefact in build_artefacts(shape)] if shape else [{}]
    with create_temporary_db() if durable else contextlib.nullcontext(":memory:") as path:
        return {"rate": measure_rate(_create_invoker(path), extra_fields, seconds)}


def _record_append_calls(correlations: range) -> list[Any]:
    """Returns the envelopes that an in-memory host logs for `correlations`."""
    from chap_coordinator import Coordinator

    calls: list[Any] = []
    coordinator = Coordinator()
    host = chp_core.LocalCapabilityHost("bench", store=coordinator)
    host.register(chp_core.CapabilityDescriptor("payments.transfer", "1.0.0", ""), lambda: None)
    coordinator.add_audit_listener(lambda _, entry: calls.append(entry.envelope))
    for index in correlations:
        for _ in range(CALLS_PER_CORRELATION):
            host.invoke("payments.transfer", correlation_id=f"past-{index}")
    return calls


def populate_events(path: str, event_count: int) -> None:
    """Commits events in batches, to avoid an fsync for each. It does not run on chp-core."""
    correlations = range(event_count // (2 * CALLS_PER_CORRELATION))
    with chp_core.LocalCapabilityHost("bench", store=path) as host:
        for start in correlations[::CORRELATIONS_PER_BATCH]:
            batch = _record_append_calls(correlations[start : start + CORRELATIONS_PER_BATCH])
            if any("error" in response for response in host.coordinator.dispatch_batch(batch)):
                raise RuntimeError(f"evidence.append failed in the batch at correlation {start}")


def measure_invocations_in_store(path: str, seconds: float) -> Metrics:
    return {"rate": measure_rate(_create_invoker(path), [{}], seconds)}
