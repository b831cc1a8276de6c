"""The capability host. Its reference is chp-core."""

from collections.abc import Iterator

from ..config import RunConfig
from ..implementations import IMPLEMENTATIONS, OURS
from ..measurement import create_temporary_db
from ..probes import capability
from ..table import PARITY_RATIO, Row
from ..workloads import SHAPES


def benchmark_host(config: RunConfig) -> Iterator[Row]:
    """Capability calls against chp-core, whose store is set to synchronous=FULL like ours"""
    for label, durable, target in (("in memory", False, 15), ("on disk", True, 4)):
        measurements = (
            implementation.bind_probe(capability.measure_invocations, config.seconds, durable)
            for implementation in IMPLEMENTATIONS
        )
        ours, reference = (metrics["rate"] for metrics in config.measure_medians(*measurements))
        yield Row(f"invoke, {label}", "calls/s", ours, reference, target)
    for shape in SHAPES:
        measurements = (
            implementation.bind_probe(capability.measure_invocations, config.seconds, False, shape)
            for implementation in IMPLEMENTATIONS
        )
        ours, reference = (metrics["rate"] for metrics in config.measure_medians(*measurements))
        yield Row(f"invoke, in memory, {shape}", "calls/s", ours, reference)
    event_count = config.scale_size(1_000_000)
    with create_temporary_db() as path:
        OURS.bind_probe(capability.populate_events, path, event_count)()
        populated, empty = config.measure_medians(
            OURS.bind_probe(capability.measure_invocations_in_store, path, config.seconds),
            OURS.bind_probe(capability.measure_invocations, config.seconds, True),
        )
    label = f"after {event_count:,} events, against ours when empty"
    yield Row(label, "calls/s", populated["rate"], empty["rate"], PARITY_RATIO)
