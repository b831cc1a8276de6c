"""Reads of long logs. The reference skips the longest, for which it needs gigabytes of memory."""

from collections.abc import Iterator

from ..config import RunConfig
from ..implementations import IMPLEMENTATIONS, OURS, REFERENCE
from ..probes import reads
from ..stores import get_open_review_store, get_sign_off_store
from ..table import PARITY_RATIO, Row


def benchmark_verify(config: RunConfig) -> Iterator[Row]:
    """audit.verify_chain, in memory and on SQLite"""
    entry_count = config.scale_size(40_000)
    # The reference always keeps its log in memory, and loads one faster than it writes one.
    our_path, reference_path = (
        get_sign_off_store(implementation, entry_count).path for implementation in IMPLEMENTATIONS
    )
    in_memory, on_disk, reference = config.measure_medians(
        *(
            implementation.bind_probe(
                reads.measure_chain_verification, path, entry_count, config.seconds
            )
            for implementation, path in (
                (OURS, None),
                (OURS, our_path),
                (REFERENCE, reference_path),
            )
        )
    )
    for storage, metrics in (("in memory", in_memory), ("on SQLite", on_disk)):
        yield Row(
            f"{entry_count:,} entries {storage}",
            "entries/s",
            metrics["rate"],
            reference["rate"],
            40,
        )


def benchmark_history(config: RunConfig) -> Iterator[Row]:
    """One task's history in a long log, on SQLite"""
    short_count, long_count = config.scale_size(40_000), config.scale_size(1_000_000)
    measurements = []
    for implementation, entry_count in (
        (OURS, short_count),
        (REFERENCE, short_count),
        (OURS, long_count),
    ):
        store = get_sign_off_store(implementation, entry_count)
        measurements.append(
            implementation.bind_probe(
                reads.measure_history_reads, store.path, store.task_ids, config.seconds
            )
        )
    ours, reference, ours_long = (
        metrics["rate"] for metrics in config.measure_medians(*measurements)
    )
    yield Row(f"among {short_count:,} entries", "reads/s", ours, reference, 1000)
    yield Row(
        f"among {long_count:,}, against ours at {short_count:,}",
        "reads/s",
        ours_long,
        ours,
        PARITY_RATIO,
    )


def benchmark_open(config: RunConfig) -> Iterator[Row]:
    """From opening a store to its first response: time, memory and size on disk"""
    short_count, long_count = config.scale_size(100_000), config.scale_size(1_000_000)
    cases = ((OURS, short_count), (REFERENCE, short_count), (OURS, long_count))
    stores = [
        (implementation, get_sign_off_store(implementation, entry_count))
        for implementation, entry_count in cases
    ]
    ours, reference, ours_long = config.measure_medians(
        *(
            implementation.bind_probe(reads.measure_store_open, store.path, store.task_ids[0])
            for implementation, store in stores
        )
    )
    our_size, reference_size, long_size = (store.get_size_mb() for _, store in stores)
    yield Row(f"{short_count:,} entries, time", "ms", ours["ms"], reference["ms"], 200)
    yield Row(f"{short_count:,} entries, memory", "MB", ours["MB"], reference["MB"], limit=60)
    yield Row(f"{short_count:,} entries, on disk", "MB", our_size, reference_size, 2)
    yield Row(
        f"{long_count:,}, time, against theirs at {short_count:,}",
        "ms",
        ours_long["ms"],
        reference["ms"],
        200,
    )
    yield Row(f"{long_count:,} entries, memory", "MB", ours_long["MB"], limit=60)
    yield Row(f"{long_count:,} entries, on disk", "MB", long_size)


def benchmark_inbox(config: RunConfig) -> Iterator[Row]:
    """A page of 50 from a short inbox and from a long one"""
    short_count, long_count = 1000, config.scale_size(1_000_000)
    paths = [get_open_review_store(entry_count).path for entry_count in (short_count, long_count)]
    short_metrics, long_metrics = config.measure_medians(
        *(OURS.bind_probe(reads.measure_inbox_pages, path, config.seconds) for path in paths)
    )
    yield Row(f"{short_count:,} open reviews", "pages/s", short_metrics["rate"])
    yield Row(
        f"{long_count:,}, against ours at {short_count:,}",
        "pages/s",
        long_metrics["rate"],
        short_metrics["rate"],
        PARITY_RATIO,
    )
