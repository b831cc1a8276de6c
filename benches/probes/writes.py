"""Sign-off throughput of a single caller."""

import contextlib
from collections import deque
from functools import partial
from itertools import cycle, islice
from types import SimpleNamespace

from ..config import Metrics
from ..measurement import create_temporary_db, measure_ms, measure_rate
from ..workloads import (
    AGENT,
    REVIEWER,
    WORKSPACE,
    build_artefacts,
    create_workspace,
    get_round_size,
    open_coordinator,
    run_sign_off,
    run_typed_sign_off,
)


def measure_sign_offs(shape: str, seconds: float, durable: bool = False) -> Metrics:
    with create_temporary_db() if durable else contextlib.nullcontext() as path:
        return {
            "rate": measure_rate(
                partial(run_sign_off, create_workspace(path).dispatch),
                build_artefacts(shape),
                seconds,
            )
        }


def measure_sign_off_rounds(shape: str, seconds: float, typed: bool = False) -> Metrics:
    """Uses a new in-memory coordinator per round, so both implementations do the same work."""
    artefacts = build_artefacts(shape)
    artefacts = list(islice(cycle(artefacts), get_round_size(shape)))

    def measure_round() -> float:
        coordinator = create_workspace()
        sign_off = partial(run_sign_off, coordinator.dispatch)
        if typed:
            sign_off = partial(run_typed_sign_off, coordinator.api)
        return measure_ms(lambda: deque(map(sign_off, artefacts), maxlen=0)) / 1000

    measure_round()
    round_count, elapsed = 0, 0.0
    while elapsed < seconds:
        round_count, elapsed = round_count + 1, elapsed + measure_round()
    return {"rate": round_count * len(artefacts) / elapsed}


def measure_bridge_decisions(shape: str, seconds: float) -> Metrics:
    """Each decision is an override, whose diff the bridge computes."""
    from chap_llama_index import ChapHitlBridge

    event = SimpleNamespace()
    with create_temporary_db() as path:
        bridge = ChapHitlBridge(open_coordinator(path), WORKSPACE, AGENT, REVIEWER)

        def record_decision(artefact: dict[str, object]) -> None:
            bridge.record_decision(
                event,
                event,
                decision="override",
                proposed=artefact,
                returned={**artefact, "amount": 50},
                rationale="over the limit",
            )

        return {"rate": measure_rate(record_decision, build_artefacts(shape), seconds)}
