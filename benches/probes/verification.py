"""Proof generation on a long log, and offline verification of its export."""

import os
import random
import time

from chap_coordinator.proof import verify

from ..config import Metrics
from ..measurement import get_peak_memory_mb, measure_rate
from ..workloads import REVIEWER, build_envelope, open_coordinator, unwrap_result


def measure_proofs(path: str, seconds: float) -> Metrics:
    """Times the first checkpoint, then calls that return an inclusion and a consistency proof."""
    dispatch = open_coordinator(path).dispatch
    start = time.perf_counter()
    size = unwrap_result(dispatch(build_envelope(REVIEWER, "audit.checkpoint")))["size"]
    first_checkpoint_ms = (time.perf_counter() - start) * 1000
    calls = [
        build_envelope(REVIEWER, "audit.prove", seq=seq, old_size=seq + 1)
        for seq in random.Random(0).choices(range(size), k=1000)
    ]
    return {
        "first": first_checkpoint_ms,
        "ms": 1000 / measure_rate(lambda call: unwrap_result(dispatch(call)), calls, seconds),
    }


def measure_offline_verification(path: str, entry_count: int) -> Metrics:
    """Verifies the chain, the Merkle tree and the rules. Memory is the process's peak RSS."""
    start = time.perf_counter()
    report = verify(path)
    assert report.ok and report.entries >= entry_count, report
    return {"s": time.perf_counter() - start, "MB": get_peak_memory_mb(os.getpid())}
