"""Export verification and proofs on long logs. The reference has no equivalent."""

import math
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ..config import Metrics, RunConfig
from ..implementations import CHAP, OURS
from ..probes import verification
from ..stores import get_sign_off_store
from ..table import PARITY_RATIO, Row


def benchmark_export(config: RunConfig) -> Iterator[Row]:
    """Verifying an export offline: time and memory"""
    entry_count = config.scale_size(1_000_000)
    with get_sign_off_store(OURS, entry_count).copy() as db_path:
        path = Path(db_path).with_name("log.jsonl")
        with path.open("wb") as file:
            subprocess.run([CHAP, "export", "--db", db_path], stdout=file, check=True)
        (metrics,) = config.measure_medians(
            OURS.bind_probe(verification.measure_offline_verification, str(path), entry_count)
        )
    yield Row(f"{entry_count:,} entries, time", "s", metrics["s"])
    yield Row(f"{entry_count:,} entries, memory", "MB", metrics["MB"], limit=100)


def benchmark_proofs(config: RunConfig) -> Iterator[Row]:
    """audit.prove as the log grows, on SQLite"""
    entry_counts = [config.scale_size(full_size) for full_size in (40_000, 100_000, 1_000_000)]
    baseline: Metrics = {}
    for entry_count in entry_counts:
        with get_sign_off_store(OURS, entry_count).copy() as db_path:
            measure = OURS.bind_probe(verification.measure_proofs, db_path, config.seconds)
            yield Row(f"{entry_count:,} entries, the first checkpoint", "ms", measure()["first"])
            (metrics,) = config.measure_medians(measure)
        if not baseline:
            baseline = metrics
            yield Row(f"{entry_count:,} entries, a proof", "ms", metrics["ms"])
        else:
            expected_ms = baseline["ms"] * math.log(entry_count) / math.log(entry_counts[0])
            label = f"{entry_count:,} entries, against logarithmic growth"
            yield Row(label, "ms", metrics["ms"], expected_ms, PARITY_RATIO)
